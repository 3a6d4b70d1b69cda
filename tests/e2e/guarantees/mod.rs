//! What real clusters do to a controller under default settings: it must lose no work, contain each fault, and leak nothing.

mod containment;
mod leaks;
mod lost_work;
mod writes;

use serde_json::Value;
use warmlog_harness::eventually;

use crate::scene::Scene;

impl Scene {
    /// Waits until `status` has a controller wait for something whose name holds `what`, with this many keys.
    pub async fn waiting_for(&self, controller: &str, what: &str, keys: usize) -> Value {
        eventually(&format!("{keys} keys of {controller} to wait for {what}"), async || {
            let status: Value = serde_json::from_slice(&self.warmlog.output("status -o json").await.stdout).ok()?;
            let found = status["controllers"].as_array()?.iter().find(|found| found["name"] == controller)?;
            let is_it = |wait: &&Value| wait["for"].as_str().unwrap().contains(what) && wait["keys"] == keys;
            found["waits"].as_array()?.iter().find(is_it).cloned()
        })
        .await
    }
}
