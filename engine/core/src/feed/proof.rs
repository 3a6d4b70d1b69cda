//! The proof that a feed has caught up, and with the history that it was recording.
//!
//! Reaching a version read from the server shows the first. It does not show the second: an etcd
//! that was restored hands out the same versions again. So the objects logged last are looked up
//! too, as witnesses, and must turn out the same here as there.

use warmlog_store::{Envelope, Key, ResourceVersion, Uid};

use super::Lookup;
use crate::cache::Table;

const WITNESSES: usize = 3;

pub(super) type Instance = (Uid, ResourceVersion);

pub(super) struct Proof {
    target: u64,
    witnesses: Vec<Witness>,
    /// Keys that the watch cache was too far behind to speak for.
    unanswered: Vec<Key>,
}

struct Witness {
    key: Key,
    /// Their state at `at`, and ours as far as the feed has come towards it.
    at: u64,
    theirs: Option<Instance>,
    ours: Option<Instance>,
}

/// The keys up to `version` that a restore is most likely to have undone.
pub(super) fn choose_witnesses(table: &Table, version: u64) -> Vec<Key> {
    let mut newest: Vec<_> =
        table.objects().map(|object| (object.envelope.version.number(), &object.envelope.key)).collect();
    newest.retain(|(own, _)| *own <= Some(version));
    let older = newest.len().saturating_sub(WITNESSES);
    if older > 0 {
        newest.select_nth_unstable(older);
    }
    newest[older..].iter().map(|(_, key)| (*key).clone()).collect()
}

impl Proof {
    /// Returns `None` if the server's versions are not numbers, and so prove nothing.
    pub(super) fn new(target: &ResourceVersion, lookups: Vec<Lookup>, table: &Table) -> Option<Self> {
        let mut proof = Self { target: target.number()?, witnesses: Vec::new(), unanswered: Vec::new() };
        for Lookup { key, at, found } in lookups {
            let at = at.number()?;
            let ours = instance_in(table, &key);
            if version_of(&ours) > Some(at) {
                proof.unanswered.push(key);
            } else {
                proof.target = proof.target.max(at);
                proof.witnesses.push(Witness { key, at, theirs: found.map(|found| instance(&found.envelope)), ours });
            }
        }
        Some(proof)
    }

    /// The keys to read consistently, if the cursor is past what the watch cache could vouch for.
    pub(super) fn needs_confirming(&self, cursor: u64) -> Option<Vec<Key>> {
        (cursor > self.target || !self.unanswered.is_empty()).then(|| self.unanswered.clone())
    }

    /// Follows a watch event. `exists` is false for a removal.
    pub(super) fn observe(&mut self, envelope: &Envelope, exists: bool) {
        let applies =
            |witness: &&mut Witness| witness.key == envelope.key && envelope.version.number() <= Some(witness.at);
        if let Some(witness) = self.witnesses.iter_mut().find(applies) {
            witness.ours = exists.then(|| instance(envelope));
        }
    }

    pub(super) fn is_reached(&self, cursor: u64) -> bool {
        cursor >= self.target
    }

    /// Whether a witness differs, with no event left that could explain it.
    pub(super) fn is_contradicted(&self, cursor: u64) -> bool {
        let settled = |witness: &Witness| cursor >= version_of(&witness.theirs).unwrap_or(witness.at);
        self.witnesses.iter().any(|witness| settled(witness) && witness.ours != witness.theirs)
    }
}

/// Whether a consistent read fits a history that holds `cursor`. An object that was deleted while
/// the watch cache lagged does not, and costs a list.
pub(super) fn confirms(latest: &ResourceVersion, lookups: &[Lookup], cursor: u64, table: &Table) -> bool {
    let fits = |Lookup { key, found, .. }: &Lookup| {
        let theirs = found.as_ref().map(|found| instance(&found.envelope));
        theirs == instance_in(table, key) || version_of(&theirs) > Some(cursor)
    };
    latest.number() >= Some(cursor) && lookups.iter().all(fits)
}

pub(super) fn instance(envelope: &Envelope) -> Instance {
    (envelope.uid.clone(), envelope.version.clone())
}

pub(super) fn instance_in(table: &Table, key: &Key) -> Option<Instance> {
    table.get(key).map(|cached| instance(cached.envelope()))
}

fn version_of(instance: &Option<Instance>) -> Option<u64> {
    instance.as_ref()?.1.number()
}
