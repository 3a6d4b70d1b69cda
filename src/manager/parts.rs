//! Changing what a manager has while it runs.

use std::collections::HashMap;
use std::sync::Arc;

use kube::Client;
use parking_lot::Mutex;
use tokio::task::AbortHandle;
use warmlog_engine::driver::Handle;

use super::{Manager, spawn};
use crate::error::Error;
use crate::scope::Link;

/// Adds controllers, caches and listeners to a running manager, and removes them. Cloning is cheap.
///
/// A part is what one set-up function adds, under a name. After a restart, a part that is added again goes on from
/// its cursors and its queues. The store forgets one that the program has not added for a week.
#[derive(Clone)]
pub struct Parts {
    link: Link,
    client: Client,
    tasks: Arc<Mutex<HashMap<String, Vec<AbortHandle>>>>,
}

impl Parts {
    pub(super) fn new(link: Link, client: Client) -> Self {
        Self { link, client, tasks: Arc::default() }
    }

    /// Starts all that `set_up` adds to the manager that it is given, and returns what `set_up` does.
    ///
    /// It waits for the manager to start, and makes the same checks. If one fails, or `name` is in use, nothing is
    /// added. It does not wait for the new feeds to catch up.
    pub async fn add<T>(&self, name: &str, set_up: impl FnOnce(&mut Manager) -> T) -> Result<T, Error> {
        let wiring = self.link.wiring().await.map_err(Error::from_cause)?;
        let mut manager = Manager { parts: self.clone(), ..Manager::offline(self.link.clone(), self.client.clone()) };
        let made = set_up(&mut manager);
        let Manager { plan, tasks, .. } = manager;
        let running = self.tasks.clone();
        let part = name.to_owned();
        let start_tasks = move |handle: &Handle| drop(running.lock().insert(part, spawn(tasks, handle)));
        let plan = plan.map_err(Error::from_cause)?;
        wiring.add(name.into(), plan.main, start_tasks).await.map_err(Error::from_cause)?;
        Ok(made)
    }

    /// Stops a part. It is no error if there is none of that name.
    ///
    /// Its controllers start no more attempts, and running ones go on to their end. Its caches give
    /// [`CacheError::Removed`](crate::cache::CacheError::Removed). The store drops the feeds that nothing else uses,
    /// but keeps a controller that is still owed work.
    pub async fn remove(&self, name: &str) -> Result<(), Error> {
        let wiring = self.link.wiring().await.map_err(Error::from_cause)?;
        let running = self.tasks.clone();
        let part = name.to_owned();
        let end_tasks = move || running.lock().remove(&part).into_iter().flatten().for_each(|task| task.abort());
        wiring.remove(name.into(), end_tasks).await.map_err(Error::from_cause)
    }
}
