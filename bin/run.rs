//! `warmlog run`.

use std::path::PathBuf;

use anyhow::Result;

use crate::args::RunArgs;
use crate::config;
use crate::telemetry::Log;

pub async fn run(store: Option<PathBuf>, args: RunArgs, log: &Log) -> Result<()> {
    let (mut plan, connection) = config::settings(store, args)?;
    plan.dropped_log_lines = log.dropped_lines();
    Ok(warmlog_runtime::until_signal(warmlog_runtime::connect_and_start(plan, &connection)).await?)
}
