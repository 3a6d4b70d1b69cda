//! `warmlog top`.

use std::io::{self, Write};

use anyhow::Result;
use warmlog_admin::StoreClient;
use warmlog_engine::text::{counted, human_duration};
use warmlog_inspect::history::{BusyKey, TopQuery, TopReport};
use warmlog_store::Key;

use crate::args::TopArgs;
use crate::changes::line;
use crate::output::{self, notice, table};

pub async fn show(store: &StoreClient, args: TopArgs) -> Result<()> {
    let namespace = args.namespace.map(|namespace| namespace.as_str().into());
    let query = TopQuery {
        buckets: 0,
        resource: args.resource,
        namespace,
        since: args.period.since,
        until: args.period.until,
        limit: args.limit,
    };
    let report = store.ask(query).await?;
    output::notices(&report.notices);
    output::report(&report, args.format.output, print)
}

fn print(TopReport { since, until, items, omitted, .. }: &TopReport) -> io::Result<()> {
    let period =
        format!("the {} up to {:.0}", human_duration(until.time.duration_since(since.time).unsigned_abs()), until.time);
    if items.len() + omitted == 0 {
        notice(&format!("Nothing changed or ran in {period}."));
        return Ok(());
    }
    let more =
        if *omitted > 0 { format!(", without {} past --limit", counted(*omitted, "key")) } else { String::new() };
    notice(&format!("In {period}{more}:"));
    let key = |item: &BusyKey| Key::new(item.namespace.as_deref(), &item.name).to_string();
    let row = |item: &BusyKey| {
        let counts =
            [item.changes, item.writes, item.idle_writes, item.attempts, item.failures].map(|count| count.to_string());
        Vec::from_iter([item.resource.clone(), key(item)].into_iter().chain(counts))
    };
    table(&["RESOURCE", "KEY", "CHANGES", "WRITES", "IDLE WRITES", "ATTEMPTS", "FAILURES"], items.iter().map(row))?;
    let mut out = io::stdout().lock();
    for item in items.iter().filter(|item| !item.findings.is_empty()) {
        writeln!(out)?;
        line(&mut out, 0, &format!("{} {}", item.resource, key(item)))?;
        item.findings.iter().try_for_each(|finding| line(&mut out, 1, &finding.message))?;
    }
    Ok(())
}
