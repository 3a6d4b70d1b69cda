//! Small files that a full disk has no room for. The run goes on without them, and they are written later.

use std::time::Duration;

use tokio::task::spawn_blocking;
use tokio_util::task::AbortOnDropHandle;

const TRY_EVERY: Duration = Duration::from_secs(1);

/// The tries end when it is dropped.
pub type Retrying = AbortOnDropHandle<()>;

pub fn keep_trying(write: impl Fn() -> bool + Clone + Send + 'static) -> Retrying {
    AbortOnDropHandle::new(tokio::spawn(async move {
        loop {
            tokio::time::sleep(TRY_EVERY).await;
            if spawn_blocking(write.clone()).await.unwrap_or(true) {
                return;
            }
        }
    }))
}
