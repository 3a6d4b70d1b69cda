//! `warmlog status`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::Result;
use bytesize::ByteSize;
use serde::Serialize;
use warmlog_admin::StoreClient;
use warmlog_engine::health::{FeedState, FollowingStatus, LeaseStatus, PeerState, PeerStatus};
use warmlog_engine::text::{counted, printable, variant_name};
use warmlog_inspect::report::{ControllerStatus, FeedStatus, GatewayStatus, ListenerStatus, Status, StatusQuery};
use warmlog_store::record::Transfer;

use crate::args::Output;
use crate::output::{self, or_dash, relative, table};

pub async fn show(store: &StoreClient, output: Output) -> Result<()> {
    output::report(&store.ask(StatusQuery {}).await?, output, print)
}

fn print(
    Status { live, ready, store, feeds, controllers, listeners, lease, peers, gateway }: &Status,
) -> io::Result<()> {
    let mut out = io::stdout();
    let process = match (live, ready) {
        (true, true) => "running, ready",
        (true, false) => "running, not ready",
        (false, _) => "stopped",
    };
    writeln!(out, "Process:  {process}")?;
    writeln!(
        out,
        "Log:      position {} of epoch {}, last written {}",
        store.position,
        printable(&store.epoch),
        if *live { relative(store.newest) } else { format!("at {:.3}", store.newest) }
    )?;
    let oldest = store.oldest.map(|oldest| format!(", going back to {oldest:.0}")).unwrap_or_default();
    writeln!(out, "Disk:     {} in {}{oldest}", ByteSize(store.bytes), counted(store.generations, "generation"))?;
    if !store.durable {
        writeln!(out, "          NOT DURABLE: the store cannot be written, so a restart loses what happens now")?;
    }
    if store.set_aside > 0 {
        writeln!(out, "Damage:   {} in set-aside/", counted(store.set_aside, "generation"))?;
    }
    lease.iter().try_for_each(print_lease)?;
    gateway.iter().try_for_each(print_gateway)?;

    writeln!(out)?;
    table(
        &["FEED", "NAMESPACE", "SELECTOR", "STATE", "OBJECTS", "CURSOR", "RESUMES", "REPAIRS", "LISTS"],
        feeds.iter().map(feed_row),
    )?;
    if !controllers.is_empty() {
        writeln!(out)?;
        table(
            &["CONTROLLER", "REVISION", "STATE", "RUNNING", "DUE", "RETRYING", "SCHEDULED", "FAILED"],
            controllers.iter().map(controller_row),
        )?;
    }
    let waits = Vec::from_iter(controllers.iter().flat_map(wait_rows));
    if !waits.is_empty() {
        writeln!(out)?;
        table(&["CONTROLLER", "KEYS", "WAITS FOR", "BECAUSE"], waits)?;
    }
    if !listeners.is_empty() {
        writeln!(out)?;
        let behind = |listener: &ListenerStatus| {
            if listener.needs_reset { "a reset".into() } else { counted(listener.backlog, "change") }
        };
        table(&["LISTENER", "BEHIND BY"], listeners.iter().map(|listener| [listener.name.clone(), behind(listener)]))?;
    }
    if !peers.is_empty() {
        writeln!(out)?;
        table(&["PEER", "IDENTITY", "RELEASE", "STATE", "DETAIL"], peers.iter().map(peer_row))?;
    }
    let errors: Vec<_> = feeds.iter().filter_map(error_row).collect();
    if !errors.is_empty() {
        writeln!(out)?;
        table(&["FEED", "WHEN", "LAST ERROR"], errors)?;
    }
    Ok(())
}

fn print_lease(lease: &LeaseStatus) -> io::Result<()> {
    let LeaseStatus { name, leading, holder, last_error, following, dropped_removals, .. } = lease;
    let role = match holder {
        _ if *leading => "leading".into(),
        Some(holder) => format!("standing by; the holder is {}", printable(holder)),
        None => "standing by; it has no holder".into(),
    };
    writeln!(io::stdout(), "Lease:    {}, {role}", printable(name))?;
    if !leading {
        writeln!(io::stdout(), "          {}", lag(following.as_ref()))?;
    }
    if *dropped_removals > 0 {
        writeln!(io::stdout(), "          DROPPED: {dropped_removals} removals that no leader said it had dealt with")?;
    }
    let Some(error) = last_error else { return Ok(()) };
    writeln!(io::stdout(), "          last error {}: {}", relative(error.time), printable(&error.message))
}

fn lag(following: Option<&FollowingStatus>) -> String {
    match following {
        Some(FollowingStatus { behind_seconds, would_sweep, .. }) => {
            let sweep = if *would_sweep { "; a takeover would run every key" } else { "" };
            format!("{behind_seconds:.1}s behind the leader's queue{sweep}")
        }
        None => "not following the leader's queue; a takeover would run every key".into(),
    }
}

fn peer_row(PeerStatus { address, identity, release, state, following, error }: &PeerStatus) -> [String; 5] {
    let detail = error.clone().or_else(|| (*state == PeerState::Standby).then(|| lag(following.as_ref())));
    [
        address.clone(),
        or_dash(identity.as_deref()),
        or_dash(release.as_deref()),
        variant_name(state),
        or_dash(detail.as_deref()),
    ]
}

fn print_gateway(gateway: &GatewayStatus) -> io::Result<()> {
    let mut out = io::stdout();
    let bypass = if gateway.bypass { ", bypassed" } else { "" };
    let used = match gateway.last_request {
        Some(time) => format!("last used {}", relative(time)),
        None => "no client has used it; check the controller's KUBECONFIG".into(),
    };
    writeln!(out, "Gateway:  {}{bypass}, {used}", printable(&gateway.url))?;
    writeln!(out, "Local:    {}", tally(&gateway.local))?;
    writeln!(out, "Upstream: {}", tally(&gateway.upstream))?;
    let troubles = [
        (gateway.unauthorized, "without a valid token"),
        (gateway.cut_off, "cut off"),
        (gateway.writes_dropped, "not logged"),
    ];
    let troubles =
        Vec::from_iter(troubles.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")));
    if troubles.is_empty() { Ok(()) } else { writeln!(out, "Trouble:  {}", troubles.join(", ")) }
}

fn tally(counts: &BTreeMap<impl Serialize, u64>) -> String {
    or_dash(Some(
        &Vec::from_iter(counts.iter().map(|(kind, count)| format!("{count} {}", variant_name(kind)))).join(", "),
    ))
}

fn feed_row(feed: &FeedStatus) -> [String; 9] {
    let selectors = Vec::from_iter([&feed.selector, &feed.field_selector].into_iter().flatten().map(String::as_str));
    let forms = [
        (feed.metadata_only, "metadata"),
        (feed.protobuf, "protobuf"),
        (feed.drops_managed_fields, "no managedFields"),
    ];
    let forms = Vec::from_iter(forms.into_iter().filter_map(|(holds, form)| holds.then_some(form)));
    let form = if forms.is_empty() { String::new() } else { format!(" ({})", forms.join(", ")) };
    let with_bytes = |counts, transfer| match feed.bytes.get(&transfer) {
        Some(&bytes) => format!("{} ({})", tally(counts), ByteSize(bytes)),
        None => tally(counts),
    };
    [
        format!("{}{form}", feed.resource),
        feed.namespace.clone().unwrap_or_else(|| "*".into()),
        or_dash(Some(&selectors.join(","))),
        variant_name(feed.state),
        feed.objects.to_string(),
        or_dash(feed.cursor.as_deref()),
        feed.resumes.to_string(),
        with_bytes(&feed.repairs, Transfer::Repair),
        with_bytes(&feed.lists, Transfer::List),
    ]
}

fn controller_row(controller: &ControllerStatus) -> Vec<String> {
    let counts = [controller.running, controller.due, controller.retrying, controller.scheduled, controller.failed]
        .map(|count| count.to_string());
    let state = variant_name(controller.state) + if controller.paused { ", paused" } else { "" };
    [controller.name.clone(), or_dash(controller.revision.as_deref()), state].into_iter().chain(counts).collect()
}

fn wait_rows(controller: &ControllerStatus) -> impl Iterator<Item = [String; 4]> {
    controller.waits.iter().map(|wait| {
        let reason = wait.reason.as_deref().unwrap_or("it has not caught up");
        [controller.name.clone(), wait.keys.to_string(), wait.what.clone(), reason.into()]
    })
}

fn error_row(feed: &FeedStatus) -> Option<[String; 3]> {
    let error = feed.last_error.as_ref()?;
    let when = if matches!(feed.state, FeedState::Waiting | FeedState::Retrying) {
        "now".into()
    } else {
        relative(error.time)
    };
    let scope = feed.namespace.as_ref().map(|namespace| format!(" in {namespace}")).unwrap_or_default();
    let selectors =
        String::from_iter([&feed.selector, &feed.field_selector].into_iter().flatten().map(|it| format!(" ({it})")));
    Some([format!("{}{scope}{selectors}", feed.resource), when, error.message.clone()])
}
