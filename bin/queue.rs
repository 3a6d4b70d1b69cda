//! `warmlog queue`.

use std::io;

use anyhow::Result;
use warmlog::Reader;
use warmlog_adapters::query::command;
use warmlog_engine::Key;
use warmlog_engine::report::{QueueQuery, QueueReport, QueuedKey};
use warmlog_engine::text::clipped;

use crate::args::QueueArgs;
use crate::output::{self, notice, or_dash, relative, table, word};

/// `-o json` has the rest.
const ERROR_BYTES: usize = 120;

pub async fn show(reader: &Reader, QueueArgs { at, format }: QueueArgs) -> Result<()> {
    output::report(&command::ask(reader, QueueQuery { at, ..QueueQuery::default() }).await?, format.output, print)
}

fn print(QueueReport { items, .. }: &QueueReport) -> io::Result<()> {
    if items.is_empty() {
        notice("No key is running, failing, due or on a timer.");
        return Ok(());
    }
    table(&["CONTROLLER", "KEY", "STATE", "REASON", "WHEN", "FAILURES", "LAST ERROR"], items.iter().map(row))
}

fn row(item: &QueuedKey) -> [String; 7] {
    let key = Key::new(item.namespace.as_deref(), &item.name);
    [
        item.controller.clone(),
        if item.removal { format!("{key} (removed)") } else { key.to_string() },
        word(item.state),
        word(item.reason),
        or_dash(item.at.map(relative).as_deref()),
        item.failures.to_string(),
        or_dash(item.last_error.as_deref().map(|error| clipped(error, ERROR_BYTES)).as_deref()),
    ]
}
