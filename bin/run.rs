//! `warmlog run`.

use std::path::PathBuf;

use anyhow::Result;

use crate::args::RunArgs;
use crate::config;
use crate::telemetry::Log;

pub async fn run(store: Option<PathBuf>, args: RunArgs, log: &Log) -> Result<()> {
    let (mut plan, connection, host) = config::settings(store, args)?;
    plan.dropped_log_lines = log.dropped_lines();
    let start = warmlog_runtime::connect_and_start(plan, &connection, |handle, wiring| host.attach(handle, wiring));
    Ok(warmlog_runtime::until_signal(start).await?)
}
