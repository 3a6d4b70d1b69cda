//! What `history` and `why` ask about: one object over a period.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use warmlog_engine::{NoAnswer, resolve};
use warmlog_store::Key;
use warmlog_store::record::Resource;

use crate::recording::walk::Range;
use crate::recording::{Recording, When, key_in};

pub(super) const MAX_LIMIT: usize = 10_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ObjectQuery {
    pub resource: String,
    pub namespace: Option<String>,
    pub name: String,
    pub since: Option<When>,
    pub until: Option<When>,
    /// How many of the newest versions, attempts or writes to give.
    pub limit: Option<usize>,
    pub managed_fields: bool,
}

pub(super) struct Located {
    pub(super) resource: Resource,
    pub(super) key: Key,
    pub(super) range: Range,
    pub(super) limit: usize,
    pub(super) notices: Vec<String>,
}

impl ObjectQuery {
    pub(super) fn locate(&self, recording: &Recording, default_limit: usize) -> Result<Located, NoAnswer> {
        let (range, notices) = recording.range(self.since, self.until)?;
        let resource = resolve(&self.resource, recording.resources(range)?.iter())?.clone();
        let key = key_in(&resource, self.namespace.as_deref(), &self.name)?;
        let limit = self.limit.unwrap_or(default_limit).clamp(1, MAX_LIMIT);
        Ok(Located { resource, key, range, limit, notices })
    }
}
