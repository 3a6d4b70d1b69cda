//! The places in a history where it may not be whole.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use warmlog_store::record::{EpochCause, FeedSpec, ListReason};
use warmlog_store::{Position, Record};

use crate::recording::walk::WalkCursor;

/// A place where changes may have been missed, or seen late.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Mark {
    pub position: Position,
    pub time: Timestamp,
    pub kind: MarkKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum MarkKind {
    Restart,
    Gap,
    Epoch,
}

impl Mark {
    /// The gaps of a feed count only if it `is_shown`.
    pub(super) fn of(record: &Record, at: WalkCursor<'_>, is_shown: impl Fn(&FeedSpec) -> bool) -> Option<Self> {
        let (kind, message) = match record {
            Record::Started { .. } => Some((
                MarkKind::Restart,
                "warmlog started; changes that it missed are logged after this, later than they were made".into(),
            )),
            Record::ListStarted { feed, reason } | Record::RepairStarted { feed, reason }
                if *reason != ListReason::FirstUse =>
            {
                let verb = if matches!(record, Record::ListStarted { .. }) { "listed" } else { "was repaired" };
                let spec = &at.state.cache.table(*feed)?.spec;
                is_shown(spec)
                    .then(|| (MarkKind::Gap, format!("changes may have been missed: {spec} {verb}, because {reason}")))
            }
            Record::EpochBegan { cause } => Some((
                MarkKind::Epoch,
                match cause {
                    EpochCause::Damage(what) => format!("records may have been lost to damage: {what}"),
                    EpochCause::PowerLoss => "the machine stopped, and the last second may have been lost".into(),
                    EpochCause::NewerFormat => "the log began anew beside that of a newer release".into(),
                    EpochCause::Outage => "the store could not be written for a while before this".into(),
                    EpochCause::Seeded => "the store was seeded from another, which has what came before".into(),
                    EpochCause::OtherCluster => "the store was pointed at another cluster".into(),
                },
            )),
            _ => None,
        }?;
        Some(Self { position: at.stamp.position, time: at.stamp.time.into(), kind, message })
    }
}
