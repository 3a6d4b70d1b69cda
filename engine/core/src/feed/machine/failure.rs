//! What follows a request that failed, in any phase.

use std::time::Duration;

use tracing::{info, warn};
use warmlog_store::record::ListReason;

use super::{Feed, Phase};
use crate::Backoff;
use crate::feed::{Fault, FaultKind, NextRequest, Request, Sink};
use crate::health::{FeedError, FeedState};
use crate::text::{human_duration, printable};

const LONGEST_THROTTLE: Duration = Duration::from_mins(5);
/// How often one page is asked for before its list starts over.
const PAGE_TRIES: u32 = 4;

impl Feed {
    pub(super) fn failed(&mut self, phase: Phase, Fault { kind, message }: Fault, sink: &mut Sink<'_>) -> NextRequest {
        if self.learn_from(kind, sink) {
            return self.abandon(&phase, sink).into();
        }
        if matches!(&phase, Phase::Watching(watching) if watching.was_healthy(sink.journal.now)) {
            self.note_healthy_watch();
        }
        self.failures = self.failures.saturating_add(1);
        self.is_unbroken = false;
        let backoff = self.jittered(Backoff::RECONNECT.delay(self.failures));

        if let (Phase::Watching(_) | Phase::Probing | Phase::Confirming(_), FaultKind::Expired | FaultKind::TooNew) =
            (&phase, kind)
        {
            let reason = if kind == FaultKind::Expired { ListReason::Gap } else { ListReason::Rewound };
            // Gaps are routine. Only one right after another is reason to wait.
            let after = if std::mem::replace(&mut self.had_gap, true) { backoff } else { Duration::ZERO };
            // The outage before it is over.
            self.failures = if after.is_zero() { 1 } else { self.failures };
            self.fall_behind(reason);
            return NextRequest { after, request: Request::Identify };
        }

        // Unlike in an outage, the objects go on changing unseen.
        let is_refused_again = kind == FaultKind::Refused && self.failures > 1;
        self.current &= !matches!(kind, FaultKind::NotServed | FaultKind::Forbidden) && !is_refused_again;
        self.report(kind, message, sink);
        let (after, goes_on) = match (kind, phase.listing()) {
            (FaultKind::Throttled(asked), listing) => (asked.min(LONGEST_THROTTLE).max(backoff), listing.is_some()),
            (FaultKind::Other, Some(listing)) => (backoff, listing.is_resumable && self.failures < PAGE_TRIES),
            _ => (backoff, false),
        };
        if goes_on {
            return NextRequest { after, request: self.enter(phase, Request::NextPage) };
        }
        // One answer may be too slow for the server's time limit, and pages for the life of their token.
        self.takes_pages ^= phase.reads_whole_feed() && matches!(kind, FaultKind::Other | FaultKind::Expired);
        NextRequest { after, request: self.abandon(&phase, sink) }
    }

    pub(super) fn note_healthy_watch(&mut self) {
        self.failures = 0;
        self.had_gap = false;
    }

    /// Says whether the fault only tells in which form to ask from now on.
    pub(super) fn learn_from(&mut self, kind: FaultKind, sink: &Sink<'_>) -> bool {
        let (flag, news) = match kind {
            FaultKind::NoMetadataForm => (&mut self.lacks_metadata_form, "the server cannot send metadata alone"),
            FaultKind::UnknownField => {
                (&mut self.takes_json, "taking JSON, because of a field that is newer than this release")
            }
            _ => return false,
        };
        let is_news = !std::mem::replace(flag, true);
        if is_news {
            info!("{}: {news}", sink.table().spec);
        }
        is_news
    }

    /// The cache is not to be used until a list or a repair has ended.
    pub(super) fn fall_behind(&mut self, reason: ListReason) {
        self.current = false;
        self.owed_list = Some(reason);
    }

    fn abandon(&mut self, phase: &Phase, sink: &mut Sink<'_>) -> Request {
        phase.listing().into_iter().for_each(|listing| sink.count(listing.transfer, listing.bytes));
        Request::Identify
    }

    fn report(&mut self, kind: FaultKind, message: String, sink: &Sink<'_>) {
        let repeated = self.trouble.is_some() && self.last_error.as_ref().is_some_and(|last| last.message == message);
        if !repeated {
            let cap = human_duration(Backoff::RECONNECT.delay(u32::MAX));
            warn!("{}: {}; retrying, with up to {cap} between tries", sink.table().spec, printable(&message));
        }
        self.trouble = Some(if kind == FaultKind::NotServed { FeedState::Waiting } else { FeedState::Retrying });
        self.last_error = Some(FeedError { time: sink.journal.now.into(), message });
    }
}
