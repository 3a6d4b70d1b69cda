//! `warmlog history` and `warmlog diff`.

use std::io::{self, Write};

use anyhow::Result;
use warmlog_admin::StoreClient;
use warmlog_engine::text::counted;
use warmlog_inspect::history::{DiffQuery, DiffReport, HistoryQuery, HistoryReport};

use crate::args::{DiffArgs, HistoryArgs};
use crate::changes::{self, line, stamp};
use crate::output::{self, notice};

pub async fn history(store: &StoreClient, args: HistoryArgs) -> Result<()> {
    let report = store.ask(HistoryQuery(args.query().await?)).await?;
    output::notices(&report.notices);
    output::report(&report, args.format.output, print_history)
}

fn print_history(HistoryReport { items, marks, omitted, .. }: &HistoryReport) -> io::Result<()> {
    if *omitted > 0 {
        notice(&format!("note: {} left out; --limit shows more", counted(*omitted, "earlier version")));
    }
    let mut out = io::stdout().lock();
    let mut marks = marks.iter().peekable();
    let mut print_marks = |out: &mut dyn Write, before| {
        std::iter::from_fn(|| marks.next_if(|mark| Some(mark.position) <= before || before.is_none()))
            .try_for_each(|mark| line(out, 0, &format!("{}  -- {}", stamp(mark.time, mark.position), mark.message)))
    };
    for change in items {
        print_marks(&mut out, Some(change.position))?;
        line(&mut out, 0, &format!("{}  {}", stamp(change.time, change.position), changes::summary(change)))?;
        changes::print_fields(&mut out, 1, &change.fields)?;
    }
    print_marks(&mut out, None)
}

pub async fn diff(store: &StoreClient, args: DiffArgs) -> Result<()> {
    let query = DiffQuery {
        resource: args.resource,
        namespace: args.namespace.map(|namespace| namespace.as_str().into()),
        label_selector: args.selector.map(|selector| selector.to_string()),
        since: args.since,
        until: args.until,
        limit: args.limit,
        managed_fields: args.show_managed_fields,
    };
    let report = store.ask(query).await?;
    output::notices(&report.notices);
    output::report(&report, args.format.output, print_diff)
}

fn print_diff(DiffReport { since, until, items, omitted, .. }: &DiffReport) -> io::Result<()> {
    let mut out = io::stdout().lock();
    for change in items {
        line(&mut out, 0, &format!("{}  {}", changes::subject(change), changes::summary(change)))?;
        changes::print_fields(&mut out, 1, &change.fields)?;
    }
    let more = if *omitted > 0 { format!(", of which --limit left out {omitted}") } else { String::new() };
    let since = stamp(since.time, since.position);
    let until = stamp(until.time, until.position);
    notice(&format!("{} changed from {since} to {until}{more}", counted(items.len() + omitted, "object")));
    Ok(())
}
