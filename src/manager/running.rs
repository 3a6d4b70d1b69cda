//! Asking about a run from Rust, and stopping it.

use warmlog_admin::StoreClient;
use warmlog_runtime::Started;

use crate::error::Error;
use crate::query::Reader;

/// A manager that has started. Dropping it stops it with no grace.
#[must_use = "a manager stops when this is dropped"]
pub struct Running(pub(super) Started);

impl Running {
    /// Waits until every feed has caught up.
    pub async fn ready(&self) -> Result<(), Error> {
        self.0.handle.ready().await.map_err(Error::from_cause)
    }

    /// Whether its controllers may run: it holds its lease, or was given none.
    pub fn is_leading(&self) -> bool {
        self.0.handle.view().is_leading() && !self.0.handle.has_stopped()
    }

    /// A reader of this manager's store.
    pub fn reader(&self) -> Reader {
        Reader(StoreClient::of(self.0.handle.clone()))
    }

    /// Runs until `signal` ends. Then it starts no more attempts, lets running ones end, closes the
    /// store and gives up its lease.
    pub async fn shutdown_on(mut self, signal: impl Future<Output = ()>) -> Result<(), Error> {
        tokio::select! {
            ended = self.0.driver.ended() => return ended.map_err(Error::from_cause),
            () = signal => self.0.driver.stop(self.0.grace),
        }
        self.0.driver.ended().await.map_err(Error::from_cause)?;
        self.0.resign().await;
        Ok(())
    }

    /// The same, at once.
    pub async fn shutdown(self) -> Result<(), Error> {
        self.shutdown_on(async {}).await
    }
}
