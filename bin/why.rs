//! `warmlog why`.

use std::io::{self, Write};

use anyhow::Result;
use jiff::Timestamp;
use warmlog_admin::StoreClient;
use warmlog_engine::text::{counted, human_duration, variant_name};
use warmlog_inspect::history::{
    AttemptReport, AttemptResult, ChangeReport, ClientWriteReport, Dependency, Trigger, Way, WhyQuery, WhyReport,
};
use warmlog_store::Key;

use crate::args::WhyArgs;
use crate::changes::{self, line, stamp};
use crate::output::{self, notice};

pub async fn show(store: &StoreClient, args: WhyArgs) -> Result<()> {
    let report = store.ask(WhyQuery(args.shown.of_object(args.object.resolve().await?))).await?;
    output::notices(&report.notices);
    output::report(&report, args.shown.format.output, print)
}

fn print(WhyReport { attempts, client_writes, changes, omitted, next, depends_on, .. }: &WhyReport) -> io::Result<()> {
    if *omitted > 0 {
        notice(&format!("note: {omitted} earlier attempts, writes or changes left out; --limit shows more"));
    }
    if !changes.is_empty() {
        notice("No controller covers it, and no client of the gateway wrote to it. These are its changes:");
    } else if attempts.is_empty() && client_writes.is_empty() {
        notice("No attempt ran for it, and no client of the gateway wrote to it or its dependents.");
    }
    let mut out = io::stdout().lock();
    changes.iter().try_for_each(|change| changes::print_entry(&mut out, change, false))?;
    attempts.iter().try_for_each(|attempt| print_attempt(&mut out, attempt))?;
    client_writes.iter().try_for_each(|write| print_client_write(&mut out, write))?;
    for key in next {
        let wait = key.waits_for.as_ref().map(|what| format!("; it waits for {what}")).unwrap_or_default();
        let at = key.at.map(|at| format!(", {at:.3}")).unwrap_or_default();
        line(
            &mut out,
            0,
            &format!(
                "Now: {} for controller {} ({}{at}){wait}",
                variant_name(key.state),
                key.controller,
                variant_name(key.reason)
            ),
        )?;
    }
    for reads in depends_on.chunk_by(|a, b| a.controller == b.controller) {
        line(&mut out, 0, &format!("For controller {}, it depends on:", reads[0].controller))?;
        reads.iter().try_for_each(|read| line(&mut out, 1, &dependency(read)))?;
    }
    Ok(())
}

fn dependency(
    Dependency { resource, namespace, name, selector, owner_uid, index, index_value, .. }: &Dependency,
) -> String {
    if let Some(name) = name {
        return format!("{resource} {}", Key::new(namespace.as_deref(), name));
    }
    let parts = [
        namespace.as_ref().map(|namespace| format!(" in {namespace}")),
        selector.as_ref().map(|selector| format!(" with the labels {selector}")),
        owner_uid.as_ref().map(|uid| format!(" owned by {uid}")),
        index.as_ref().zip(index_value.as_ref()).map(|(index, value)| format!(" under {value:?} in the index {index}")),
    ];
    format!("all {resource}{}", String::from_iter(parts.into_iter().flatten()))
}

fn print_attempt(out: &mut dyn Write, attempt: &AttemptReport) -> io::Result<()> {
    let what = if attempt.removal { "removal, attempt" } else { "attempt" };
    line(
        out,
        0,
        &format!(
            "{}  controller {}, {what} {}",
            stamp(attempt.time, attempt.position),
            attempt.controller,
            attempt.number
        ),
    )?;
    if attempt.omitted_triggers > 0 {
        line(out, 1, &format!("because of {}, and", counted(attempt.omitted_triggers, "earlier change")))?;
    }
    attempt.triggers.iter().try_for_each(|trigger| print_trigger(out, trigger, attempt.removal))?;
    for request in &attempt.requests {
        let url = request.url.trim_end_matches('?').replacen("?&", "?", 1);
        line(
            out,
            1,
            &format!("{} {url} -> {}", request.method, outcome(request.status, request.resource_version.as_deref())),
        )?;
        request.body.iter().try_for_each(|body| line(out, 2, &changes::value(body)))?;
    }
    if attempt.omitted_requests > 0 {
        line(out, 1, &format!("and {}", counted(attempt.omitted_requests, "more request")))?;
    }
    let between = |from: Timestamp, to: Timestamp| human_duration(to.duration_since(from).unsigned_abs());
    let took = attempt.ended.map(|ended| format!(" after {}", between(attempt.time, ended))).unwrap_or_default();
    let next = attempt
        .ended
        .zip(attempt.next_at)
        .map(|(ended, at)| format!("; to run again in {}, at {at:.3}", between(ended, at)));
    let next =
        next.unwrap_or_else(|| if attempt.result == AttemptResult::Failed { "; not to be retried" } else { "" }.into());
    let error = attempt.error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
    line(out, 1, &format!("{}{took}{next}{error}", variant_name(attempt.result)))
}

fn print_trigger(
    out: &mut dyn Write,
    Trigger { way, change, reason, .. }: &Trigger,
    is_removal: bool,
) -> io::Result<()> {
    let cause = match way {
        Way::Itself if is_removal => "its removal",
        Way::Itself => "itself",
        Way::Owned => "a child",
        Way::Mapping => "a mapping",
        Way::Read => "something that it read",
        Way::Scope => "a namespace or a cache that came or went",
        Way::Outside => "a call by the program",
        Way::Admin => "an operator's trigger",
        Way::AdminRetry => "an operator's retry",
        Way::Revision => "a new revision",
        Way::Retry => "a retry",
        Way::Timer => "its timer",
        Way::Sweep => "a sweep",
        Way::Earlier => "an earlier change",
    };
    match change {
        Some(change) if *way == Way::Read => {
            let read = format!("because it read {}", changes::subject(change));
            line(out, 1, &format!("{read}: @{} {}", change.position, changes::summary(change)))?;
            changes::print_fields(out, 2, &change.fields)
        }
        Some(change) => print_change(out, &format!("because of {cause}"), change),
        None => line(
            out,
            1,
            &format!(
                "because of {cause}{}",
                reason.as_ref().map(|reason| format!(", as {reason}")).unwrap_or_default()
            ),
        ),
    }
}

fn print_change(out: &mut dyn Write, lead: &str, change: &ChangeReport) -> io::Result<()> {
    line(out, 1, &format!("{lead}: @{} {} {}", change.position, changes::subject(change), changes::summary(change)))?;
    changes::print_fields(out, 2, &change.fields)
}

fn print_client_write(out: &mut dyn Write, write: &ClientWriteReport) -> io::Result<()> {
    line(out, 0, &format!("{}  {}", stamp(write.time, write.position), write.writer))?;
    if write.omitted_sent > 0 {
        line(out, 1, &format!("after {}, and", counted(write.omitted_sent, "earlier change")))?;
    }
    write.sent.iter().try_for_each(|change| print_change(out, "after", change))?;
    let subresource = write.subresource.as_ref().map(|name| format!("/{name}")).unwrap_or_default();
    let key = Key::new(write.namespace.as_deref(), &write.name);
    line(
        out,
        1,
        &format!(
            "{} {}{subresource} {key} -> {}",
            write.verb,
            write.resource,
            outcome(write.status, write.resource_version.as_deref())
        ),
    )
}

fn outcome(status: Option<u16>, version: Option<&str>) -> String {
    let version = version.map(|version| format!(", version {version}")).unwrap_or_default();
    status.map_or("no answer".into(), |status| format!("{status}{version}"))
}
