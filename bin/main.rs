//! The `warmlog` command: it parses, wires and prints.

mod actions;
mod archive;
mod args;
mod changes;
mod config;
mod get;
mod history;
mod output;
mod queue;
mod replay;
mod run;
mod serve;
mod status;
mod telemetry;
mod top;
mod tree;
mod ui;
mod values;
mod why;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use warmlog::QueryError;
use warmlog_otel::Export;

use crate::args::{Args, Command, SourceArgs};
use crate::telemetry::Log;

/// glibc's keeps what each thread has freed to itself, which doubles the memory under churn.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> ExitCode {
    let Args { source, log_format, command } = Args::parse();
    let is_run = matches!(command, Command::Run(_));
    let log = Log::start(log_format, is_run);
    // A reading command in the same container has the same variables, and nothing to export.
    let export = if is_run { Export::install() } else { Export::default() };
    let result = execute(source, command, &log).await;
    export.finish();

    let code = match result {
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
            each.iter().for_each(|error| log.report_failure(error));
            ExitCode::FAILURE
        }
    };
    log.finish().await;
    code
}

async fn execute(source: SourceArgs, command: Command, log: &Log) -> anyhow::Result<()> {
    let store = output::open(&source);
    match command {
        Command::Run(args) => run::run(source.store.clone(), *args, log).await,
        Command::Status(format) => status::show(&store.await?, format.output).await,
        Command::Queue(args) => queue::show(&store.await?, args).await,
        Command::Get(args) => get::show(store, *args).await,
        Command::History(args) => history::history(&store.await?, args).await,
        Command::Diff(args) => history::diff(&store.await?, args).await,
        Command::Why(args) => why::show(&store.await?, args).await,
        Command::Tree(args) => tree::show(&store.await?, args).await,
        Command::Top(args) => top::show(&store.await?, args).await,
        Command::Replay(args) => replay::replay(&store.await?, args).await,
        Command::Export(args) => archive::export(&store.await?, args).await,
        Command::Verify(format) => archive::verify(&store.await?, format.output).await,
        Command::Action(command) => actions::take(&store.await?, command).await,
        Command::Ui(args) => ui::show(&source, args).await,
        Command::Serve(args) => serve::serve(&store.await?, args).await,
        Command::Completion { shell } => {
            // Straight into a closed pipe, it would panic.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Args::command(), "warmlog", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
    }
}
