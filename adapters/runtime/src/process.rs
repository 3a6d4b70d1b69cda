//! A run that lasts as long as its process: it starts, and drains on SIGTERM or SIGINT.

use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing::info;
use warmlog_engine::text::human_duration;

use crate::{StartError, Started};

const DRAIN: Duration = Duration::from_secs(5);

/// A signal that comes during the start ends it. A second one cuts the grace short.
pub async fn until_signal(start: impl Future<Output = Result<Started, StartError>>) -> Result<(), StartError> {
    let mut signals = Signals::listen()?;
    let mut started = tokio::select! {
        started = start => started?,
        () = signals.next() => return Ok(()),
    };
    let mut grace = started.grace;
    loop {
        tokio::select! {
            ended = started.driver.ended() => break ended?,
            () = signals.next() => {
                info!("stopping; running attempts have {} to end", human_duration(grace));
                tokio::select! {
                    _ = tokio::time::timeout(grace.min(DRAIN), started.endpoints.drain()) => {}
                    () = signals.next() => grace = Duration::ZERO,
                }
                started.driver.stop(std::mem::replace(&mut grace, Duration::ZERO));
            }
        }
    }
    started.resign().await;
    info!("stopped");
    Ok(())
}

pub async fn signalled() -> Result<(), StartError> {
    Signals::listen()?.next().await;
    Ok(())
}

struct Signals([Signal; 2]);

impl Signals {
    fn listen() -> Result<Self, StartError> {
        let listen = |kind| signal(kind).map_err(StartError::Signals);
        Ok(Self([listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?]))
    }

    async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}
