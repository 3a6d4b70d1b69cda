//! `verify`: whether all of a store or an archive can be read.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use warmlog_engine::NoAnswer;

use super::Point;
use crate::recording::{Question, Recording};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VerifyQuery {}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct VerifyReport {
    pub since: Point,
    pub until: Point,
    pub records: u64,
    pub snapshots: usize,
    pub damage: Vec<String>,
    pub notices: Vec<String>,
}

impl Question for VerifyQuery {
    type Answer = VerifyReport;

    fn answer(&self, recording: &Recording) -> Result<VerifyReport, NoAnswer> {
        let history = recording.history()?;
        let verified = history.verify()?;
        Ok(VerifyReport {
            since: history.start().into(),
            until: history.end.into(),
            records: verified.records,
            snapshots: verified.snapshots,
            damage: verified.damage.iter().map(ToString::to_string).collect(),
            notices: history.notes.iter().map(|note| format!("the archive {note}")).collect(),
        })
    }
}
