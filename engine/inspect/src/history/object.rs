//! What `history` and `why` ask about: one object over a period.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use warmlog_engine::cache::Cached;
use warmlog_engine::{NoAnswer, resolve};
use warmlog_store::record::Resource;
use warmlog_store::{Key, Moment, Position, Topics};

use super::changes::Detail;
use crate::recording::walk::{Range, Step, walk};
use crate::recording::{Recording, When, key_in, never_seen};

pub(super) const MAX_LIMIT: usize = 10_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ObjectQuery {
    pub resource: String,
    pub namespace: Option<String>,
    pub name: String,
    /// Narrows the period to the life of the object that had this UID.
    pub uid: Option<String>,
    pub since: Option<When>,
    pub until: Option<When>,
    /// How many of the newest versions, attempts or writes to give.
    pub limit: Option<usize>,
    pub managed_fields: bool,
    /// Paths to leave out, between commas.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub ignore: String,
    /// Gives each changed field as `lines`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lines: bool,
    /// Folds versions that repeat the same change.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub fold: bool,
}

pub(super) struct Located {
    pub(super) resource: Resource,
    pub(super) key: Key,
    pub(super) range: Range,
    pub(super) limit: usize,
    pub(super) detail: Detail,
    pub(super) notices: Vec<String>,
}

impl ObjectQuery {
    pub(super) fn locate(&self, recording: &Recording, default_limit: usize) -> Result<Located, NoAnswer> {
        let (range, notices) = recording.range(self.since, self.until)?;
        let resource = resolve(&self.resource, recording.resources(range)?.iter())?.clone();
        let key = key_in(&resource, self.namespace.as_deref(), &self.name)?;
        let limit = self.limit.unwrap_or(default_limit).clamp(1, MAX_LIMIT);
        let range = self.uid.as_deref().map_or(Ok(range), |uid| life(recording, range, &resource, &key, uid))?;
        let detail = Detail::new(self.managed_fields, self.lines, &self.ignore)?;
        Ok(Located { resource, key, range, limit, detail, notices })
    }
}

/// The part of `range` in which `key` had this UID.
fn life(recording: &Recording, range: Range, resource: &Resource, key: &Key, uid: &str) -> Result<Range, NoAnswer> {
    let mut life = None::<Range>;
    let is_it = |object: &Cached| object.envelope().uid.as_str() == uid;
    let before = |position: Position| Some(Moment::Position(Position::new(position.get().saturating_sub(1))));
    walk(recording.history()?, range, Some(&Topics::named(key.name())), |at, step| match step {
        Step::Begin if at.state.cache.best(resource, key).as_ref().is_some_and(is_it) => _ = life.get_or_insert(range),
        Step::Change(changed) if at.is_in_range && is_it(&changed.new) => {
            let life = life.get_or_insert(Range { since: before(at.stamp.position), ..range });
            life.until = changed.is_removal.then_some(Moment::Position(at.stamp.position)).or(range.until);
        }
        Step::Change(changed) if changed.old.as_ref().is_some_and(is_it) => {
            life.iter_mut().for_each(|life| life.until = before(at.stamp.position));
        }
        _ => {}
    })?;
    life.ok_or_else(|| never_seen(resource, key, &format!("with the UID {uid} in this period")))
}
