//! `warmlog run`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing::info;
use warmlog_adapters::admin::Server;
use warmlog_adapters::run::start;
use warmlog_engine::text::span;

use crate::args::RunArgs;
use crate::config::Settings;

pub async fn run(store: Option<PathBuf>, args: RunArgs) -> Result<()> {
    let began = Instant::now();
    let Settings { plan, admin, probes, shutdown_grace } = Settings::new(store, args)?;
    let mut signals = Signals([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]);
    let mut server = Server::bind(admin, probes).await?;

    let store = plan.store.clone();
    let (mut driver, handle) = tokio::select! {
        started = start(plan) => started?,
        () = signals.next() => return Ok(()),
    };
    server.attach(handle.clone(), &store)?;
    info!("the store is {}, and the admin endpoint is at http://{}", store.display(), server.address());
    tokio::spawn(async move {
        if handle.ready().await.is_ok() {
            info!("ready after {}", span(began.elapsed()));
        }
    });

    let mut grace = shutdown_grace;
    loop {
        tokio::select! {
            ended = driver.ended() => break ended?,
            () = signals.next() => {
                info!("stopping; running attempts have {} to end", span(grace));
                driver.stop(grace);
                // A second signal means now.
                grace = Duration::ZERO;
            }
        }
    }
    info!("stopped");
    Ok(())
}

struct Signals([Signal; 2]);

impl Signals {
    async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}
