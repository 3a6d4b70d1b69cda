//! A parent, and what its manifest makes of it.

use serde_json::value::RawValue;
use serde_json::{Value, json};
use warmlog_apimachinery::Selector;
use warmlog_engine::cache::{Cached, DecodeError};
use warmlog_store::Envelope;

use super::manifest::{Flavor, HookName, Manifest, ParentRule};
use crate::caches::{Caches, Halt};

pub(super) const UID_LABEL: &str = "controller-uid";
/// While the garbage collector deals with the children, nothing else may.
const GARBAGE_COLLECTORS_FINALIZERS: [&str; 2] = ["orphan", "foregroundDeletion"];

pub(super) struct Parent<'a> {
    pub(super) manifest: &'a Manifest,
    pub(super) cached: &'a Cached,
    pub(super) raw: Box<RawValue>,
    pub(super) json: Value,
    is_selected: bool,
}

impl<'a> Parent<'a> {
    pub(super) fn of(caches: Caches<'a>, manifest: &'a Manifest) -> Result<Self, Halt> {
        let cached = &caches.attempt.object;
        let raw = caches.json(cached)?;
        let json: Value = serde_json::from_str(raw.get()).map_err(|_| "the parent is nested too deeply".to_owned())?;
        let is_for_it = |rule: &&ParentRule| rule.resource.find([&cached.feed.resource]).is_some();
        let is_selected = manifest.parents.iter().filter(is_for_it).any(|rule| rule.selects(cached.envelope(), &json));
        Ok(Self { manifest, cached, raw, json, is_selected })
    }

    pub(super) fn envelope(&self) -> &'a Envelope {
        self.cached.envelope()
    }

    pub(super) fn is_deleting(&self) -> bool {
        self.envelope().deleted.is_some()
    }

    pub(super) fn has_finalizer(&self) -> bool {
        self.envelope().finalizers.contains(&self.manifest.finalizer().into())
    }

    /// Whether it should have the finalizer. One that has left the selector keeps it until it is finalized.
    pub(super) fn wants_finalizer(&self) -> bool {
        self.manifest.hook(HookName::Finalize).is_some()
            && (self.has_finalizer() || (self.is_selected && !self.is_deleting()))
    }

    /// Its finalizers, with or without the controller's.
    pub(super) fn finalizers(&self, with_own: bool) -> Value {
        let own = self.manifest.finalizer();
        let others = self.envelope().finalizers.iter().map(|name| name.as_str()).filter(|name| *name != own);
        others.chain(with_own.then_some(own.as_str())).collect()
    }

    /// The hook that it is due, if any.
    pub(super) fn hook(&self) -> Option<HookName> {
        let is_leaving = self.is_deleting() || !self.is_selected;
        let hooks = is_leaving.then_some(HookName::Finalize).into_iter().chain([HookName::Sync]);
        hooks.filter(|_| self.is_selected || self.has_finalizer()).find(|hook| self.manifest.hook(*hook).is_some())
    }

    /// Whether its children follow an answer that says `finalized` or not.
    pub(super) fn keeps_children(&self, finalized: bool) -> bool {
        let is_collected =
            self.envelope().finalizers.iter().any(|it| GARBAGE_COLLECTORS_FINALIZERS.contains(&it.as_str()));
        !self.is_deleting() || (self.has_finalizer() && !finalized && !is_collected)
    }

    /// What the labels of its children must match. A decorator has none.
    pub(super) fn selector(&self) -> Result<Option<Selector>, String> {
        let Flavor::Composite { generates_selector } = self.manifest.flavor else { return Ok(None) };
        let generated = json!({"matchLabels": {UID_LABEL: self.envelope().uid}});
        let fields = if generates_selector { &generated } else { &self.json["spec"]["selector"] };
        match serde_path_to_error::deserialize::<_, Option<Selector>>(fields) {
            Ok(Some(selector)) if selector != Selector::default() => Ok(Some(selector)),
            Ok(_) => {
                Err("the parent's spec.selector is empty; fill it in, or set generateSelector in the controller".into())
            }
            Err(_) if self.cached.feed.sensitive => Err("the parent's spec.selector is not a label selector".into()),
            Err(error) => Err(format!("the parent's spec.selector: {error}")),
        }
    }

    pub(super) fn reference(&self) -> Value {
        let resource = &self.cached.feed.resource;
        json!({
            "apiVersion": resource.api_version(), "kind": resource.kind, "name": self.envelope().key.name(),
            "uid": self.envelope().uid, "controller": true, "blockOwnerDeletion": true,
        })
    }
}

impl ParentRule {
    fn selects(&self, envelope: &Envelope, object: &Value) -> bool {
        self.labels.matches(envelope) && self.annotations.matches_labels(|name| annotations(object)[name].as_str())
    }

    /// Whether a hook may be due a call for this update.
    pub(super) fn passes(&self, old: &Cached, new: &Cached, finalizer: &str) -> Result<bool, DecodeError> {
        let (before, after) = (old.envelope(), new.envelope());
        if !self.labels.matches(after) && after.finalizers.iter().all(|name| name != finalizer) {
            return Ok(false);
        }
        let is_news = after.is_new_generation(before)
            || after.deleted.is_some()
            || (&before.labels, &before.finalizers) != (&after.labels, &after.finalizers);
        Ok(!self.ignores_status || is_news || annotations(&old.decode()?) != annotations(&new.decode()?))
    }
}

pub(super) fn annotations(object: &Value) -> &Value {
    &object["metadata"]["annotations"]
}
