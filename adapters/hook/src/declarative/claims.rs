//! Which objects are a parent's children, and which it should adopt or release.

use serde_json::Value;
use warmlog_engine::cache::Cached;

use super::api::{Api, Refusal, url_of};
use super::manifest::{ChildRule, Method};
use super::parent::{Parent, annotations};
use crate::caches::{Cache, Caches, Halt};

/// It names the decorator that an attachment is of, since several may share a parent.
pub(super) const DECORATOR_ANNOTATION: &str = "metacontroller.k8s.io/decorator-controller";

/// One of the manifest's child resources.
pub(super) struct Kind<'a> {
    pub(super) cache: Cache<'a>,
    pub(super) method: Method,
    pub(super) children: Vec<Cached>,
}

#[derive(Default)]
pub(super) struct Claims<'a> {
    pub(super) kinds: Vec<Kind<'a>>,
    /// They match its selector, and have no controller.
    orphans: Vec<Cached>,
    /// They are its own, and no longer match.
    strays: Vec<Cached>,
}

impl<'a> Claims<'a> {
    pub(super) fn of(parent: &Parent<'_>, caches: Caches<'a>) -> Result<Self, Halt> {
        let mut claims = Self::default();
        let selector = parent.selector()?;
        let namespace = parent.envelope().key.namespace();
        let uid = &parent.envelope().uid;
        let controller =
            |object: &Cached| object.envelope().owners.iter().find(|it| it.controller).map(|it| it.uid.clone());
        for ChildRule { resource, method } in &parent.manifest.children {
            let cache = caches.of(resource)?;
            let mut kind = Kind { cache, method: *method, children: Vec::new() };
            // A namespaced object can own nothing that is cluster-scoped.
            let can_own = namespace.is_none() || cache.resource().namespaced;
            let owned = if can_own { cache.owned_by(namespace, uid)? } else { Vec::new() };
            for object in owned.into_iter().filter(|object| controller(object).as_ref() == Some(uid)) {
                match &selector {
                    Some(selector) if !selector.matches(object.envelope()) => claims.strays.push(object),
                    None if !is_attached_by(&parent.manifest.name, &object)? => {}
                    _ => kind.children.push(object),
                }
            }
            if let Some(selector) = selector.as_ref().filter(|_| can_own) {
                let is_orphan = |object: &Cached| {
                    controller(object).is_none() && object.envelope().deleted.is_none() && object.envelope().uid != *uid
                };
                claims.orphans.extend(cache.select(namespace, selector)?.into_iter().filter(is_orphan));
            }
            claims.kinds.push(kind);
        }
        if parent.is_deleting() {
            claims.orphans.clear();
            claims.strays.clear();
        }
        Ok(claims)
    }

    pub(super) fn are_settled(&self) -> bool {
        self.orphans.is_empty() && self.strays.is_empty()
    }

    /// Adopts and releases. What has changed meanwhile is left for the next attempt.
    pub(super) async fn settle(&self, parent: &Parent<'_>, api: &Api) -> Result<(), Halt> {
        let may_adopt = !self.orphans.is_empty() && is_alive(parent, api).await?;
        let orphans = self.orphans.iter().filter(|_| may_adopt).map(|object| ("adopt", object));
        for (verb, object) in Vec::from_iter(orphans.chain(self.strays.iter().map(|object| ("release", object)))) {
            let mut owners =
                object.decode::<Value>()?["metadata"]["ownerReferences"].as_array().cloned().unwrap_or_default();
            owners.retain(|owner| owner["uid"] != parent.envelope().uid.as_str());
            owners.extend((verb == "adopt").then(|| parent.reference()));
            if let Err(refusal) = api.patch_metadata(object, "ownerReferences", owners.into()).await
                && !refusal.is_stale()
            {
                return Err(refused(verb, object, &refusal).into());
            }
        }
        Ok(())
    }
}

pub(super) fn refused(verb: &str, object: &Cached, refusal: &Refusal) -> String {
    let Cached { feed, .. } = object;
    format!("cannot {verb} {} {}: {}", feed.resource.kind, object.envelope().key, refusal.text(feed.sensitive))
}

/// A replay has no annotations of a sensitive object.
fn is_attached_by(decorator: &str, object: &Cached) -> Result<bool, Halt> {
    Ok(!object.has_body() || annotations(&object.decode()?)[DECORATOR_ANNOTATION] == decorator)
}

/// The cache may lack a deletion. The garbage collector would then delete the orphans that it has just made.
async fn is_alive(parent: &Parent<'_>, api: &Api) -> Result<bool, Halt> {
    match api.get(&url_of(parent.cached)).await {
        Ok(now) => {
            Ok(now["metadata"]["uid"] == parent.envelope().uid.as_str()
                && now["metadata"]["deletionTimestamp"].is_null())
        }
        Err(refusal) if refusal.is_stale() => Ok(false),
        Err(refusal) => Err(refused("read", parent.cached, &refusal).into()),
    }
}
