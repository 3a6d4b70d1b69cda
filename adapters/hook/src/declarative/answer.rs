//! The answer of a sync or a finalize hook. All of it is checked before anything is written.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use serde_json::{Map, Value};
use warmlog_apimachinery::{Namespace, Selector};
use warmlog_engine::controller::Secrets;
use warmlog_store::Key;

use super::applied::clean;
use super::claims::{Claims, DECORATOR_ANNOTATION};
use super::manifest::Flavor;
use super::parent::{Parent, UID_LABEL};
use crate::reply::Fields;

/// Null deletes an entry.
pub(super) type Entries = BTreeMap<String, Option<String>>;

#[derive(Default)]
pub(super) struct Answer {
    pub(super) children: Vec<Child>,
    /// `None` leaves it as it is.
    pub(super) status: Option<Map<String, Value>>,
    pub(super) labels: Entries,
    pub(super) annotations: Entries,
    pub(super) resync: Option<Duration>,
    pub(super) finalized: bool,
}

pub(super) struct Child {
    /// Its place in [`Claims::kinds`].
    pub(super) kind: usize,
    pub(super) key: Key,
    /// What is to be applied, but for its controller.
    pub(super) object: Value,
}

impl Answer {
    /// Takes the fields that it knows. An error begins with a field.
    pub(super) fn read(
        fields: &mut Fields,
        parent: &Parent<'_>,
        claims: &Claims<'_>,
        secrets: &Secrets,
    ) -> Result<Self, String> {
        let flavor = parent.manifest.flavor;
        let list = flavor.children();
        let has_list = fields.has(list);
        let objects = fields.take::<Vec<Map<String, Value>>>(list, secrets)?.unwrap_or_default();
        let seconds = fields.take::<f64>("resyncAfterSeconds", secrets)?.unwrap_or_default();
        let mut answer = Self {
            status: fields.take("status", secrets)?,
            resync: Duration::try_from_secs_f64(seconds).ok().filter(|delay| !delay.is_zero()),
            finalized: fields.take("finalized", secrets)?.unwrap_or_default(),
            ..Self::default()
        };
        if flavor == Flavor::Decorator {
            answer.labels = fields.take("labels", secrets)?.unwrap_or_default();
            answer.annotations = fields.take("annotations", secrets)?.unwrap_or_default();
        } else {
            answer.status.get_or_insert_default();
        }
        check_spelling(list, has_list, fields, claims.kinds.iter().any(|kind| !kind.children.is_empty()))?;

        let selector = parent.selector()?;
        let mut places = HashMap::new();
        for (index, object) in objects.into_iter().enumerate() {
            let child = Child::read(object.into(), parent, claims, selector.as_ref());
            let child = child.map_err(|problem| format!("{list}[{index}].{problem}"))?;
            if claims.kinds[child.kind].cache.is_sensitive() {
                secrets.note_json("", &child.object);
            }
            // Of two with one name, the later counts.
            let place = *places.entry((child.kind, child.key.clone())).or_insert(answer.children.len());
            match answer.children.get_mut(place) {
                Some(earlier) => *earlier = child,
                None => answer.children.push(child),
            }
        }
        Ok(answer)
    }
}

/// A list that is absent is an empty one, unless one of the `unknown` fields may be a misspelling of it.
pub(super) fn check_spelling(list: &str, has_list: bool, unknown: &Fields, would_delete: bool) -> Result<(), String> {
    match unknown.first_list().or(unknown.names().next().filter(|_| would_delete)) {
        Some(name) if !has_list => Err(format!("{name}: it is an unknown field, and `{list}` is missing")),
        _ => Ok(()),
    }
}

impl Child {
    fn read(
        mut object: Value,
        parent: &Parent<'_>,
        claims: &Claims<'_>,
        selector: Option<&Selector>,
    ) -> Result<Self, String> {
        let [api_version, kind] = [text(&object, "/apiVersion")?, text(&object, "/kind")?];
        let resources = || claims.kinds.iter().map(|kind| kind.cache.resource());
        let place = resources().position(|resource| resource.kind == kind && resource.api_version() == api_version);
        let place =
            place.ok_or_else(|| format!("kind: the controller does not declare {kind} of {api_version} as a child"))?;
        let cache = claims.kinds[place].cache;
        let name = text(&object, "/metadata/name")?;
        if [".", ".."].contains(&name) || name.contains(['/', '%']) {
            return Err(format!("metadata.name: no object can be named {name:?}"));
        }

        let own = parent.envelope().key.namespace();
        let is_given = !object["metadata"]["namespace"].is_null() && object["metadata"]["namespace"] != "";
        let given = is_given.then(|| text(&object, "/metadata/namespace")).transpose()?;
        let namespace = match (cache.resource().namespaced, given.or(own), own) {
            (false, _, None) => None,
            (false, _, Some(_)) => {
                return Err(format!("kind: a namespaced parent cannot own a {kind}, which is cluster-scoped"));
            }
            (true, None, _) => return Err("metadata.namespace: it is missing, and the parent has none".into()),
            (true, Some(other), Some(own)) if other != own => {
                return Err(format!("metadata.namespace: {other:?} is not the parent's, which is {own}"));
            }
            (true, Some(namespace), _) if !cache.covers(namespace) => {
                return Err(format!("metadata.namespace: warmlog does not cover {namespace:?}"));
            }
            (true, Some(namespace), _) => Some(namespace),
        };
        namespace
            .map(str::parse::<Namespace>)
            .transpose()
            .map_err(|problem| format!("metadata.namespace: {problem}"))?;
        let key = Key::new(namespace, name);

        clean(&mut object, &key, &parent.envelope().uid)?;
        let metadata = &mut object["metadata"];
        match parent.manifest.flavor {
            Flavor::Decorator => metadata["annotations"][DECORATOR_ANNOTATION] = parent.manifest.name.as_str().into(),
            Flavor::Composite { generates_selector: true } if metadata["labels"].get(UID_LABEL).is_none() => {
                metadata["labels"][UID_LABEL] = parent.envelope().uid.as_str().into();
            }
            Flavor::Composite { .. } => {}
        }
        // It would be released as soon as it was made.
        match selector.filter(|selector| !selector.matches_labels(|name| metadata["labels"][name].as_str())) {
            Some(selector) => Err(format!("metadata.labels: they do not match the parent's selector, {selector}")),
            None => Ok(Self { kind: place, key, object }),
        }
    }
}

fn text<'a>(object: &'a Value, pointer: &str) -> Result<&'a str, String> {
    let text = object.pointer(pointer).and_then(Value::as_str).filter(|text| !text.is_empty());
    text.ok_or_else(|| format!("{}: it is missing, or is not a string", pointer[1..].replace('/', ".")))
}
