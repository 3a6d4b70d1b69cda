//! `warmlog history` and `warmlog diff`.

use std::io::{self, Write};

use anyhow::{Result, ensure};
use warmlog_admin::StoreClient;
use warmlog_engine::text::counted;
use warmlog_inspect::history::{DiffQuery, DiffReport, HistoryQuery, HistoryReport, TimelineQuery};

use crate::args::{DiffArgs, HistoryArgs, split};
use crate::changes::{self, line, stamp};
use crate::output::{self, notice};

pub async fn history(store: &StoreClient, args: HistoryArgs) -> Result<()> {
    let (resource, name) = args.resource.as_deref().map(|it| split(it, args.name.as_deref())).transpose()?.unzip();
    let object = resource.clone().zip(name.flatten());
    ensure!(object.is_some() || !args.tree, "--tree needs the object at its root, as RESOURCE/NAME");
    ensure!(object.is_none() || !args.all_namespaces, "an object is found in one namespace, so leave out -A");
    ensure!(object.is_none() || args.tree || args.selector.is_none(), "give a name or a selector, not both");
    let namespace = args.cluster.namespace_or_default(args.namespace.as_ref()).await?;
    let timeline = TimelineQuery {
        namespace: (!args.all_namespaces).then(|| namespace.clone()),
        label_selector: args.selector.unwrap_or_default().to_string(),
        ..args.shown.of_timeline()
    };
    let is_timeline = object.is_none() || args.tree;
    let report = match object {
        None => store.ask(TimelineQuery { resource, ..timeline }).await?,
        Some((root, name)) if args.tree => {
            store.ask(TimelineQuery { tree: Some(format!("{root}/{name}")), ..timeline }).await?
        }
        Some((resource, name)) => {
            store.ask(HistoryQuery(args.shown.of_object((resource, Some(namespace.clone()), name)))).await?
        }
    };
    output::notices(&report.notices);
    output::report(&report, args.shown.format.output, |report| {
        match (report.items.is_empty(), args.all_namespaces || args.tree || !is_timeline) {
            (true, true) => notice("Nothing happened in this period."),
            (true, false) => {
                notice(&format!("Nothing happened in namespace {namespace} in this period; -A covers all."))
            }
            (false, _) => {}
        }
        print_history(report, is_timeline)
    })
}

fn print_history(HistoryReport { items, marks, omitted, .. }: &HistoryReport, is_timeline: bool) -> io::Result<()> {
    if *omitted > 0 {
        let earlier = counted(*omitted, if is_timeline { "earlier change" } else { "earlier version" });
        notice(&format!("note: {earlier} left out; --limit shows more"));
    }
    let mut out = io::stdout().lock();
    let mut marks = marks.iter().peekable();
    let mut print_marks = |out: &mut dyn Write, before| {
        std::iter::from_fn(|| marks.next_if(|mark| Some(mark.position) <= before || before.is_none()))
            .try_for_each(|mark| line(out, 0, &format!("{}  -- {}", stamp(mark.time, mark.position), mark.message)))
    };
    for change in items {
        print_marks(&mut out, Some(change.position))?;
        changes::print_entry(&mut out, change, is_timeline)?;
    }
    print_marks(&mut out, None)
}

pub async fn diff(store: &StoreClient, args: DiffArgs) -> Result<()> {
    let (resource, name) = args.resource.as_deref().map(|it| split(it, args.name.as_deref())).transpose()?.unzip();
    let query = DiffQuery {
        resource,
        namespace: args.namespace.map(|namespace| namespace.as_str().into()),
        name: name.flatten(),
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
        changes::print_details(&mut out, change)?;
    }
    let more = if *omitted > 0 { format!(", of which --limit left out {omitted}") } else { String::new() };
    let since = stamp(since.time, since.position);
    let until = stamp(until.time, until.position);
    notice(&format!("{} changed from {since} to {until}{more}", counted(items.len() + omitted, "object")));
    Ok(())
}
