//! An API server that remembers every state it has been in, behind a watch cache that lags.

use std::collections::BTreeMap;
use std::rc::Rc;

use warmlog_store::record::FeedSpec;
use warmlog_store::{Envelope, Key};

use crate::world::{PODS, SETS};

/// It is in every body, and in no record of a sensitive feed.
pub const SECRET: &str = "hunter2";
pub const CONFIGS: usize = 2;
pub const LINKS: usize = 3;
const KINDS: [&str; 4] = ["Set", "Pod", "Config", "Link"];

pub type Name = u8;
pub type Objects = BTreeMap<Name, Object>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Object {
    pub uid: u64,
    pub version: u64,
    /// Stands for everything but the version.
    pub content: u64,
    pub owner: Option<Name>,
}

/// The cluster at one version.
#[derive(Clone, Default)]
struct Revision {
    objects: [Rc<Objects>; KINDS.len()],
    /// The last version that changed each kind.
    changed_at: [u64; KINDS.len()],
    event: Option<(usize, Name)>,
}

pub struct Cluster {
    pub id: u64,
    pub release: u64,
    /// A server of the release before is still behind the balancer.
    pub is_upgrading: bool,
    /// How far the watch cache has come.
    pub cached: u64,
    /// Watches from before this version get a 410.
    pub compacted: u64,
    /// The version of the last etcd restore.
    pub restored: u64,
    history: Vec<Revision>,
}

pub fn key(name: Name) -> Key {
    Key::new(Some("ns"), &name.to_string())
}

pub fn name_of(key: &Key) -> Name {
    key.name().parse().unwrap()
}

pub fn uid_of(envelope: &Envelope) -> u64 {
    envelope.uid.as_str().parse().unwrap()
}

pub fn default_of(envelope: &Envelope) -> u64 {
    envelope.label("default").unwrap().parse().unwrap()
}

/// Each release has a new default for some objects. A sensitive feed that lists has no old body to tell that by.
pub fn default_for(name: Name, spec: &FeedSpec, release: u64) -> u64 {
    if name.is_multiple_of(2) && !spec.sensitive { release } else { 0 }
}

impl Object {
    /// `default` is what the server adds to what it has stored.
    pub fn json(&self, kind: usize, name: Name, default: u64) -> String {
        let Self { uid, version, content, owner } = self;
        let label = owner.map(|owner| format!(r#","set":"{owner}""#)).unwrap_or_default();
        let owner = owner.map(|it| format!(r#"{{"apiVersion":"apps/v1","kind":"Set","name":"{it}","uid":"{it}"}}"#));
        let kind = KINDS[kind];
        let owner = owner.unwrap_or_default();
        let identity = format!(r#""namespace":"ns","name":"{name}","uid":"{uid}","resourceVersion":"{version}""#);
        let metadata = format!(
            r#"{{{identity},"labels":{{"default":"{default}"{label}}},"generation":{content},"ownerReferences":[{owner}]}}"#
        );
        format!(r#"{{"kind":"{kind}","apiVersion":"v1","metadata":{metadata},"spec":"{SECRET}"}}"#)
    }

    pub fn of(envelope: &Envelope) -> Self {
        Self {
            uid: uid_of(envelope),
            version: envelope.version.number().unwrap(),
            content: envelope.generation.unwrap().cast_unsigned(),
            owner: envelope.owners.first().map(|owner| owner.name.parse().unwrap()),
        }
    }
}

impl Cluster {
    pub fn new() -> Self {
        Self {
            id: 0,
            release: 0,
            is_upgrading: false,
            cached: 1,
            compacted: 0,
            restored: 0,
            history: vec![Revision::default(); 2],
        }
    }

    pub fn version(&self) -> u64 {
        self.history.len() as u64 - 1
    }

    pub fn at(&self, version: u64, kind: usize) -> &Objects {
        &self.history[version as usize].objects[kind]
    }

    pub fn newest(&self, kind: usize) -> &Objects {
        self.at(self.version(), kind)
    }

    /// The lowest cursor that has every change to `kind` up to `version`.
    pub fn last_change(&self, version: u64, kind: usize) -> u64 {
        self.history[version as usize].changed_at[kind]
    }

    /// The object of `kind` that changed at this version.
    pub fn event(&self, version: u64, kind: usize) -> Option<Name> {
        self.history[version as usize].event.filter(|(changed, _)| *changed == kind).map(|(_, name)| name)
    }

    pub fn put(&mut self, kind: usize, name: Name, owner: Option<Name>) -> Object {
        let version = self.version() + 1;
        let uid = self.newest(kind).get(&name).map_or(version, |old| old.uid);
        let object = Object { uid, version, content: version, owner };
        self.change(kind, name, Some(object));
        object
    }

    /// An update that changes nothing but the version.
    pub fn rewrite(&mut self, kind: usize, name: Name) {
        if let Some(&old) = self.newest(kind).get(&name) {
            self.change(kind, name, Some(Object { version: self.version() + 1, ..old }));
        }
    }

    pub fn delete(&mut self, kind: usize, name: Name) {
        if self.newest(kind).contains_key(&name) {
            self.change(kind, name, None);
        }
    }

    /// The API server restarts, and can replay nothing from before.
    pub fn forget_events(&mut self) {
        self.advance();
        (self.cached, self.compacted) = (self.version(), self.version());
    }

    /// An etcd restore, with its revision bumped and marked as compacted.
    pub fn restore(&mut self, version: u64) {
        let objects = self.history[version as usize].objects.clone();
        let next = self.version() + 1;
        self.history.push(Revision { objects, changed_at: [next; KINDS.len()], event: None });
        self.restored = next;
        self.forget_events();
    }

    /// Another cluster takes its place, with objects of the same names.
    pub fn replace(&mut self) {
        self.id += 1;
        self.restore(0);
        self.put(SETS, 0, None);
        self.put(PODS, 0, Some(0));
    }

    fn advance(&mut self) -> &mut Revision {
        self.history.push(Revision { event: None, ..self.history.last().unwrap().clone() });
        self.history.last_mut().unwrap()
    }

    fn change(&mut self, kind: usize, name: Name, object: Option<Object>) {
        let version = self.version() + 1;
        let revision = self.advance();
        revision.event = Some((kind, name));
        revision.changed_at[kind] = version;
        let objects = Rc::make_mut(&mut revision.objects[kind]);
        match object {
            Some(object) => objects.insert(name, object),
            None => objects.remove(&name),
        };
    }
}
