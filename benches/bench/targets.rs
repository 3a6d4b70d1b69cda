//! The medians against what warmlog aims for.

use crate::churn::Churn;
use crate::controllers::Controllers;
use crate::lists::Lists;
use crate::rates::{self, Rates};
use crate::samples::Samples;
use crate::scale::Restore;
use crate::starts::{Start, Starts};
use crate::takeovers::Takeovers;

/// What the parts that ran have measured.
#[derive(Default)]
pub struct Found {
    pub starts: Option<Starts>,
    /// With a tenth of the pods.
    pub smaller_starts: Option<Starts>,
    pub churn: Option<Churn>,
    pub controllers: Option<Controllers>,
    pub rates: Option<Rates>,
    /// The time of a streaming list through the gateway, over that of a direct one.
    pub streaming: Option<f64>,
    pub smaller_streaming: Option<f64>,
    pub restores: Option<[Restore; 2]>,
    pub takeovers: Option<Takeovers>,
    pub bytes_per_update: Option<f64>,
    pub lists: Option<Lists>,
}

enum Target {
    AtLeast(f64),
    AtMost(f64),
}

use Target::{AtLeast, AtMost};

pub fn print(found: &Found) {
    let Found { starts, smaller_starts, churn, controllers, takeovers, bytes_per_update, lists, .. } = found;
    let mut rows = Vec::new();
    let time = |a: &Start, b: &Start| a.seconds.median() / b.seconds.median();
    let memory = |a: &Start, b: &Start| a.mebibytes.median() / b.mebibytes.median();
    if let Some(it) = starts {
        let server_share = it.warm.server_seconds.median() / it.kube_paged.server_seconds.median();
        rows.extend([
            ("Restart: times faster than client-go", time(&it.client_go, &it.warm), AtLeast(50.0)),
            ("Restart: times faster than kube-rs", time(it.kube(), &it.warm), AtLeast(40.0)),
            ("Restart with a bookmark: times faster than client-go", time(&it.client_go, &it.bookmark), AtLeast(4.0)),
            ("Restart: % of a JSON list's bytes", 100.0 * it.warm_bytes as f64 / it.list_bytes as f64, AtMost(1.0)),
            ("Restart: % of a JSON list's server CPU", 100.0 * server_share, AtMost(1.0)),
            ("First start: times less memory than client-go", memory(&it.client_go, &it.first), AtLeast(15.0)),
            ("Restart: times less memory than client-go", memory(&it.client_go, &it.warm), AtLeast(20.0)),
            ("First start: times faster than kube-rs", time(it.kube(), &it.first), AtLeast(1.0)),
            ("First start: times faster than client-go", time(&it.client_go, &it.first), AtLeast(1.5)),
            ("After a gap: times faster than client-go", time(&it.client_go, &it.gap), AtLeast(3.0)),
            ("After a gap with a fifth changed: the same", time(&it.client_go, &it.wide_gap), AtLeast(1.0)),
        ]);
    }
    if let Some(Churn { client_go, kube, warmlog, empty_tail, full_tail }) = churn {
        let cpu = warmlog.microseconds.median() / kube.microseconds.median();
        rows.extend([
            ("Restart before a snapshot: times the best case", time(full_tail, empty_tail), AtMost(2.0)),
            ("Churn: times less memory than client-go", client_go.mebibytes / warmlog.mebibytes, AtLeast(15.0)),
            ("CPU an event: times that of kube-rs", cpu, AtMost(1.0)),
        ]);
    }
    if let Some(Controllers { kube, warmlog }) = controllers {
        let faster = kube.restart_seconds.median() / warmlog.restart_seconds.median();
        let later = warmlog.p99_milliseconds.median() - kube.p99_milliseconds.median();
        rows.extend([
            ("Restart to a reconcile: times faster than kube-rs", faster, AtLeast(20.0)),
            ("Event to reconciler, p99: ms more than kube-rs", later, AtMost(2.0)),
        ]);
    }
    if let Some(it) = &found.rates {
        rows.extend([
            ("Busy owners: times the rate of kube-rs", it.ratio(rates::BUSY), AtLeast(0.5)),
            ("A sweep: the same", it.ratio(rates::SWEEP), AtLeast(0.125)),
            ("A sweep of metadata: the same", it.ratio(rates::METADATA), AtLeast(1.0)),
            ("`state()` again: times the time of kube-rs", it.ratio(rates::STATE), AtMost(5.0)),
        ]);
    }
    rows.extend(found.streaming.map(|ratio| ("Streaming list through the gateway: times direct", ratio, AtMost(1.0))));
    rows.extend(found.smaller_streaming.map(|ratio| ("The same with a tenth of the pods", ratio, AtMost(1.0))));
    if let Some([small, large]) = &found.restores {
        let times = |of: fn(&Restore) -> &Samples| of(large).median() / of(small).median();
        rows.extend([
            ("A store of ten times the pods: times the restore", times(|it| &it.seconds), AtMost(11.0)),
            ("The same: times the memory", times(|it| &it.mebibytes), AtMost(11.0)),
        ]);
    }
    if let Some(it) = lists {
        rows.extend([
            ("Restart of Secrets: % of a list's bytes", it.secrets_restart_percent, AtMost(1.0)),
            ("The same after a gap", it.secrets_gap_percent, AtMost(5.0)),
            ("List of large objects: MiB over the settled cache", it.excess_mebibytes, AtMost(64.0)),
            ("Restart of a controller manager's feeds: requests", it.restart_requests, AtMost(250.0)),
        ]);
    }
    rows.extend(takeovers.as_ref().map(|it| ("Attempts at a takeover", it.attempts.median(), AtMost(99.0))));
    rows.extend(bytes_per_update.map(|bytes| ("Bytes kept for a status update", bytes, AtMost(1000.0))));
    if let (Some(large), Some(small)) = (starts, smaller_starts) {
        rows.extend([
            ("Ten times the pods: times the first start", time(&large.first, &small.first), AtMost(12.0)),
            ("Ten times the pods: times the restart", time(&large.warm, &small.warm), AtMost(12.0)),
            ("Ten times the pods: times the memory", memory(&large.warm, &small.warm), AtMost(12.0)),
        ]);
    }

    if !rows.is_empty() {
        println!("\n| | Measured | Target | |\n|---|---|---|---|");
    }
    for (name, measured, target) in rows {
        let (target, is_met) = match target {
            AtLeast(least) => (format!("at least {least}"), measured >= least),
            AtMost(most) => (format!("at most {most}"), measured <= most),
        };
        let digits = if measured < 3.0 { 2 } else { usize::from(measured < 30.0) };
        println!("| {name} | {measured:.digits$} | {target} | {} |", if is_met { "met" } else { "**missed**" });
    }
}
