//! `warmlog run`.

use std::path::PathBuf;

use anyhow::Result;
use warmlog_adapters::run;

use crate::args::RunArgs;
use crate::config;

pub async fn run(store: Option<PathBuf>, args: RunArgs) -> Result<()> {
    let (plan, connection) = config::settings(store, args)?;
    Ok(run::until_signal(run::connect_and_start(plan, &connection)).await?)
}
