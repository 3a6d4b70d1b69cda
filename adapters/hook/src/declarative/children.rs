//! Bringing a parent's children in line with an answer. One that fails holds up none of the others.

use std::collections::{HashMap, HashSet};

use http::StatusCode;
use serde_json::Value;
use warmlog_engine::cache::Cached;

use super::answer::Child;
use super::api::{Answered, Api, url};
use super::applied::{are_alike, configuration, is_right, taken_over, was_applied};
use super::claims::{Claims, Kind, refused};
use super::manifest::Method;
use super::parent::Parent;
use crate::caches::Halt;

/// What an attempt's writes have left undone.
#[derive(Default)]
pub(super) struct Undone {
    pub(super) problems: Vec<String>,
    /// Some object had changed since the cache had it.
    pub(super) is_stale: bool,
}

impl Undone {
    /// Gives the answer to a write that succeeded.
    pub(super) fn note(&mut self, verb: &str, object: &Cached, answered: Answered) -> Option<Value> {
        match answered {
            Ok(written) => return Some(written),
            Err(refusal) if refusal.is_stale() => self.is_stale = true,
            Err(refusal) => self.problems.push(refused(verb, object, &refusal)),
        }
        None
    }

    pub(super) fn is_nothing(&self) -> bool {
        self.problems.is_empty() && !self.is_stale
    }
}

pub(super) struct Writer<'a> {
    pub(super) parent: &'a Parent<'a>,
    pub(super) api: &'a Api,
    pub(super) undone: &'a mut Undone,
}

impl Writer<'_> {
    /// It writes in the order of the answer, and deletes last.
    pub(super) async fn write(&mut self, desired: &[Child], claims: &Claims<'_>) -> Result<(), Halt> {
        let mut observed = Vec::new();
        for (place, kind) in claims.kinds.iter().enumerate() {
            observed.extend(kind.children.iter().map(|child| ((place, &child.envelope().key), child)));
        }
        let by_name: HashMap<_, _> = observed.iter().copied().collect();
        for child in desired {
            let kind = &claims.kinds[child.kind];
            match by_name.get(&(child.kind, &child.key)) {
                None => self.create(child, kind).await?,
                Some(old) if kind.method == Method::OnDelete || old.envelope().deleted.is_some() => {}
                Some(old) => self.update(child, old, kind.method).await?,
            }
        }
        let wanted: HashSet<_> = desired.iter().map(|child| (child.kind, &child.key)).collect();
        observed.retain(|(name, child)| !wanted.contains(name) && child.envelope().deleted.is_none());
        for (_, child) in observed {
            self.undone.note("delete", child, self.api.delete(child).await);
        }
        Ok(())
    }

    async fn create(&mut self, child: &Child, Kind { cache, .. }: &Kind<'_>) -> Result<(), Halt> {
        let title = format!("{} {}", cache.resource().kind, child.key);
        // Only a name that is taken is followed. To follow every new child's would widen the read set.
        if let Some(other) = cache.peek(&child.key).map(|_| cache.get(&child.key)).transpose()?.flatten() {
            let whose = match other.envelope().owners.iter().find(|owner| owner.controller) {
                Some(owner) => format!("it belongs to {} {} with UID {}", owner.kind, owner.name, owner.uid),
                None => "it exists already, and is no child of this parent".into(),
            };
            self.undone
                .problems
                .extend(other.envelope().deleted.is_none().then(|| format!("cannot create {title}: {whose}")));
            return Ok(());
        }
        let mut object = self.configuration(child);
        // No object is at version 1, so this takes over none that the cache has yet to see.
        object["metadata"]["resourceVersion"] = "1".into();
        match self.api.apply(&url(cache.resource(), &child.key), &object, false).await {
            Err(refusal) if refusal.is(StatusCode::CONFLICT) => self.undone.is_stale = true,
            Err(refusal) if !refusal.is_for_a_dying_namespace() => {
                self.undone.problems.push(format!("cannot create {title}: {}", refusal.text(cache.is_sensitive())));
            }
            _ => {}
        }
        Ok(())
    }

    async fn update(&mut self, child: &Child, old: &Cached, method: Method) -> Result<(), Halt> {
        let observed: Value = old.decode()?;
        if is_right(&child.object, &observed, &child.key, &self.parent.envelope().uid) {
            return Ok(());
        }
        let written = self.replace(child, old, observed, method).await;
        self.undone.note("update", old, written);
        Ok(())
    }

    async fn replace(&self, child: &Child, old: &Cached, mut observed: Value, method: Method) -> Answered {
        if let Some(entries) = taken_over(&observed) {
            observed = self.api.patch_metadata(old, "managedFields", entries).await?;
        }
        let mut object = self.configuration(child);
        for precondition in ["uid", "resourceVersion"] {
            object["metadata"][precondition] = observed["metadata"][precondition].clone();
        }
        let url = url(&old.feed.resource, &child.key);
        if method == Method::InPlace {
            return self.api.apply(&url, &object, false).await;
        }
        // Only the server knows its defaults, and which fields are immutable.
        match self.api.apply(&url, &object, true).await {
            Ok(after) if are_alike(&after, &observed) => self.api.apply(&url, &object, false).await,
            Ok(_) => self.api.delete(old).await,
            Err(refusal) if !refusal.is(StatusCode::UNPROCESSABLE_ENTITY) => Err(refusal),
            // Nobody can have changed what is immutable, so the server itself made it differ, and would again.
            Err(_) if was_applied(&child.object, &observed, &child.key, &self.parent.envelope().uid) => Ok(observed),
            Err(_) => match self.api.check_new(&url, &self.configuration(child)).await {
                Err(refusal) if refusal.is_for_an_invalid_object() => Err(refusal),
                _ => self.api.delete(old).await,
            },
        }
    }

    fn configuration(&self, child: &Child) -> Value {
        configuration(&child.object, &self.parent.envelope().uid, self.parent.reference())
    }
}
