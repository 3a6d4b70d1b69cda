//! `warmlog queue`.

use std::io;

use anyhow::Result;
use jiff::Timestamp;
use warmlog_admin::StoreClient;
use warmlog_engine::text::{clipped, variant_name};
use warmlog_inspect::report::{QueueQuery, QueueReport, QueuedKey};
use warmlog_store::Key;

use crate::args::QueueArgs;
use crate::output::{self, notice, or_dash, relative_to, table};

/// `-o json` has the rest.
const ERROR_BYTES: usize = 120;

pub async fn show(store: &StoreClient, QueueArgs { at, format }: QueueArgs) -> Result<()> {
    let report = store.ask(QueueQuery { at, ..QueueQuery::default() }).await?;
    output::notices(&report.notices);
    output::report(&report, format.output, print)
}

fn print(QueueReport { time, items, .. }: &QueueReport) -> io::Result<()> {
    if items.is_empty() {
        notice("No key is running, failing, due or on a timer.");
        return Ok(());
    }
    table(
        &["CONTROLLER", "KEY", "STATE", "REASON", "WHEN", "FAILURES", "LAST ERROR"],
        items.iter().map(|item| row(item, *time)),
    )
}

fn row(item: &QueuedKey, now: Timestamp) -> [String; 7] {
    let wait = item.waits_for.as_ref().map(|what| format!("waits for {what}"));
    let key = Key::new(item.namespace.as_deref(), &item.name);
    [
        item.controller.clone(),
        if item.removal { format!("{key} (removed)") } else { key.to_string() },
        variant_name(item.state),
        variant_name(item.reason),
        or_dash(wait.or(item.at.map(|at| relative_to(now, at))).as_deref()),
        item.failures.to_string(),
        or_dash(item.last_error.as_deref().map(|error| clipped(error, ERROR_BYTES)).as_deref()),
    ]
}
