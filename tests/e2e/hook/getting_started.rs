//! `docs/getting-started.md`, run as one shell script.

use std::path::Path;
use std::{env, fs};

use serde_json::json;
use tokio::process::Command;
use warmlog_harness::{ControlPlane, Warmlog, free_port};

use crate::scene::assert_has;

#[tokio::test]
async fn its_commands_end_with_a_controller_that_resumed_without_a_list() {
    let plane = ControlPlane::start().await;
    let binary = Path::new(env!("CARGO_BIN_EXE_warmlog"));
    let warmlog = Warmlog::new(binary, plane.kubeconfig());
    let page = include_str!("../../../docs/getting-started.md").replace("8080", &free_port().to_string());
    let blocks = |fence| String::from_iter(page.split(fence).skip(1).filter_map(|rest| rest.split("```").next()));
    fs::write(warmlog.path("hook.py"), blocks("```python\n")).unwrap();

    let script = format!("trap 'kill $(jobs -p) 2>/dev/null || true' EXIT; exec 2>&1\n{}", blocks("```sh\n"));
    let mut shell = Command::new("bash");
    shell.args(["-ec", &script]).current_dir(warmlog.path("")).env("KUBECONFIG", plane.kubeconfig());
    shell.env("PATH", format!("{}:{}", binary.parent().unwrap().display(), env::var("PATH").unwrap()));
    let output = shell.output().await.unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{printed}");
    assert_has(&printed, &["configmap/second condition met", "because of itself"]);
    let feed = warmlog.feed("configmaps").await;
    assert_eq!((&feed["lists"], &feed["resumes"]), (&json!({"firstUse": 1}), &json!(1)), "{printed}");
}
