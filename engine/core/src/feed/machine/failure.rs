//! What follows a request that failed, in any phase.

use std::time::Duration;

use tracing::warn;
use warmlog_store::record::ListReason;

use super::{Feed, Phase};
use crate::Backoff;
use crate::feed::{Fault, FaultKind, NextRequest, Request, Sink};
use crate::health::{FeedError, FeedState};
use crate::text::{human_duration, printable};

const LONGEST_THROTTLE: Duration = Duration::from_mins(5);

impl Feed {
    pub(super) fn failed(&mut self, phase: Phase, Fault { kind, message }: Fault, sink: &mut Sink<'_>) -> NextRequest {
        if matches!(&phase, Phase::Watching(watching) if watching.was_healthy(sink.journal.now)) {
            self.failures = 0;
        }
        self.failures = self.failures.saturating_add(1);
        let backoff = self.jittered(Backoff::RECONNECT.delay(self.failures));

        if let (Phase::Watching(_) | Phase::Probing | Phase::Confirming(_), FaultKind::Expired | FaultKind::TooNew) =
            (&phase, kind)
        {
            let reason = if kind == FaultKind::Expired { ListReason::Gap } else { ListReason::Rewound };
            // Gaps are routine. Only one right after another is reason to wait.
            let after = if self.failures == 1 { Duration::ZERO } else { backoff };
            self.current = false;
            self.owed_list = Some(reason);
            return NextRequest { after, request: Request::Identify };
        }

        // Unlike in an outage, the objects go on changing unseen.
        let is_refused_again = kind == FaultKind::Refused && self.failures > 1;
        self.current &= !matches!(kind, FaultKind::NotServed | FaultKind::Forbidden) && !is_refused_again;
        self.report(kind, message, sink);
        let FaultKind::Throttled(asked) = kind else {
            return NextRequest { after: backoff, request: Request::Identify };
        };
        let request = match phase {
            Phase::Listing(listing) => {
                let token = listing.token.clone();
                self.enter(Phase::Listing(listing), Request::List { token })
            }
            _ => Request::Identify,
        };
        NextRequest { after: asked.min(LONGEST_THROTTLE).max(backoff), request }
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
