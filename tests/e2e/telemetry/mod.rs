//! Traces, metrics and logs.

mod collector;
mod export;
mod library;
mod logs;
mod metrics;

use warmlog_harness::Run;

use crate::scene::Scene;

impl Scene {
    /// Starts `warmlog run` with these variables and no other `OTEL_*`, and waits until it is ready.
    async fn run_with(&self, flags: &str, variables: &[(&str, &str)]) -> Run {
        let mut command = self.warmlog.command(&format!("run {flags}"));
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("OTEL_")) {
            command.env_remove(name);
        }
        command.envs(variables.iter().copied());
        let mut run = Run::spawn(command);
        run.wait_for("ready after").await;
        run
    }
}
