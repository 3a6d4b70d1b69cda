//! `docs/getting-started.md`, run as one shell script.

use std::fs;

use serde_json::json;
use warmlog_harness::{ControlPlane, Warmlog, free_port};

use crate::scene::assert_has;

#[tokio::test]
async fn its_commands_end_with_a_controller_that_resumed_without_a_list() {
    let plane = ControlPlane::start().await;
    let warmlog = Warmlog::new(env!("CARGO_BIN_EXE_warmlog"), plane.kubeconfig());
    let page = include_str!("../../../docs/getting-started.md").replace("8080", &free_port().to_string());
    let hook = page.split("```python\n").nth(1).and_then(|rest| rest.split("```").next());
    fs::write(warmlog.path("hook.py"), hook.unwrap()).unwrap();
    let printed = warmlog.follow(&page).await;
    assert_has(&printed, &["configmap/second condition met", "because of itself"]);
    let feed = warmlog.feed("configmaps").await;
    assert_eq!((&feed["lists"], &feed["resumes"]), (&json!({"firstUse": 1}), &json!(1)), "{printed}");
}
