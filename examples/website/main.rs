//! An operator that serves static sites. `examples/website/README.md` shows how to run it.

mod children;
mod crd;
mod operator;
mod reconcile;

use std::io::{self, IsTerminal};
use std::net::SocketAddr;
use std::path::PathBuf;

use clap::Parser;
use kube::CustomResourceExt;
use warmlog::{Manager, Reader, Replay};

#[derive(Parser)]
enum Command {
    /// Print the CustomResourceDefinition
    Crd,
    /// Run the operator
    Run {
        /// warmlog's folder
        #[arg(long)]
        store: PathBuf,
        /// The one namespace to serve [default: all]
        #[arg(short, long)]
        namespace: Option<String>,
        /// Where /livez and /readyz listen
        #[arg(long, default_value = "127.0.0.1:0")]
        probes: SocketAddr,
    },
    /// Run this build over recorded attempts, with no cluster, and show where it does something else
    Replay {
        /// A store's folder, or an archive
        #[arg(long)]
        store: PathBuf,
        /// Only this NAMESPACE/NAME
        #[arg(long)]
        key: Vec<String>,
        /// Only attempts after this time, age or @position
        #[arg(long)]
        since: Option<String>,
        /// Only attempts up to it
        #[arg(long)]
        until: Option<String>,
        /// A path to leave out of the comparison
        #[arg(long)]
        ignore: Vec<String>,
    },
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Crd => print!("{}", serde_saphyr::to_string(&crd::Website::crd())?),
        Command::Run { store, namespace, probes } => {
            tracing_subscriber::fmt()
                .with_target(false)
                .with_writer(io::stderr)
                .with_ansi(io::stderr().is_terminal())
                .init();
            let mut manager = Manager::builder(store).probes(probes).build().await?;
            operator::set_up(&mut manager, namespace.as_deref());
            manager.run().await?;
        }
        Command::Replay { store, key, since, until, ignore } => {
            let mut replay = Replay::new(&Reader::open(store).await?);
            replay = key.iter().map(String::as_str).fold(replay, Replay::key);
            replay = since.as_deref().into_iter().fold(replay, Replay::since);
            replay = until.as_deref().into_iter().fold(replay, Replay::until);
            replay = ignore.iter().map(String::as_str).fold(replay, Replay::ignore);
            let report = replay.run(|manager| operator::set_up(manager, None)).await?;
            println!("{report}");
            std::process::exit(i32::from(!report.is_same()));
        }
    }
    Ok(())
}
