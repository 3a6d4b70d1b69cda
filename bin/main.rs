//! The `warmlog` command: it parses, wires and prints.

mod args;
mod config;
mod get;
mod objects;
mod output;
mod queue;
mod run;
mod status;
mod values;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use clap::Parser;
use tracing_subscriber::EnvFilter;
use warmlog::QueryError;

use crate::args::{Args, Command};

#[tokio::main]
async fn main() -> ExitCode {
    let Args { store, command } = Args::parse();
    // Failures of sled and kube reach the log through warmlog's own messages.
    let filter = EnvFilter::try_from_env("WARMLOG_LOG").unwrap_or_else(|_| "off,warmlog=info".into());
    let subscriber = tracing_subscriber::fmt().with_env_filter(filter).with_target(false).log_internal_errors(false);
    subscriber.with_writer(io::stderr).with_ansi(io::stderr().is_terminal()).init();

    let result = match command {
        Command::Run(args) => run::run(store, *args).await,
        Command::Status(format) => status::show(store, format.output).await,
        Command::Queue(format) => queue::show(store, format.output).await,
        Command::Get(args) => get::show(store, *args).await,
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        // The reader has seen enough, as with `| head`.
        Err(error)
            if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            let each = match error.downcast_ref() {
                Some(QueryError::Several(errors)) => errors.iter().map(ToString::to_string).collect(),
                _ => vec![error.to_string()],
            };
            each.iter().for_each(|error| output::notice(&format!("error: {error}")));
            ExitCode::FAILURE
        }
    }
}
