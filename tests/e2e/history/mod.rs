//! Debugging from a recording.

mod archives;
mod incident;
mod loops;
mod moments;
mod pages;
mod past;
mod protobuf;
mod replay;
mod rollout;
mod serve;
mod timeline;
mod tree;
mod why;
mod writers;

use serde_json::Value;

use crate::scene::Scene;

/// One field of each element.
fn column(list: &Value, field: &str) -> Value {
    list.as_array()
        .unwrap_or_else(|| panic!("{list} is no list"))
        .iter()
        .map(|element| element[field].clone())
        .collect()
}

impl Scene {
    /// The end of the log, as `--at` takes it.
    pub async fn position(&self) -> String {
        format!("@{}", self.warmlog.json("status").await["store"]["position"])
    }

    /// What a command that succeeds says on standard error.
    async fn notices(&self, args: &str) -> String {
        let output = self.warmlog.output(args).await;
        let notices = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "warmlog {args}: {notices}");
        notices
    }

    /// A merge patch under a field manager's name.
    pub async fn patch_as(&self, manager: &str, path: &str, patch: Value) -> Value {
        self.api.patch(&self.url(&format!("{path}?fieldManager={manager}")), patch).await
    }
}
