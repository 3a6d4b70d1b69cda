//! An API server that remembers every state it has been in, behind a watch cache that lags.

use std::collections::BTreeMap;
use std::rc::Rc;

use fastrand::Rng;
use warmlog_apimachinery::Incoming;
use warmlog_engine::feed::{Event, FaultKind, Identity, Lookup, Page, Reply, Request};
use warmlog_store::record::{ClusterIdentity, FeedSpec, Schema};
use warmlog_store::{Envelope, Key, ResourceVersion};

use crate::server::fault;
use crate::world::{PODS, SETS};

/// It is in every body, and in no record of a sensitive feed.
pub const SECRET: &str = "hunter2";
pub const CONFIGS: usize = 2;
pub const LINKS: usize = 3;
const KINDS: [&str; 4] = ["Set", "Pod", "Config", "Link"];
const PAGE: usize = 2;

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
    /// How far the watch cache has come.
    pub cached: u64,
    /// Watches from before this version get a 410.
    pub compacted: u64,
    /// The version of the last etcd restore.
    pub restored: u64,
    history: Vec<Revision>,
}

/// What one feed has open.
#[derive(Default)]
pub struct Connection {
    /// The version of the list under way.
    listing: u64,
    watched_to: u64,
    is_short: bool,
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

fn text(version: u64) -> ResourceVersion {
    version.to_string().as_str().into()
}

impl Object {
    pub fn json(&self, kind: usize, name: Name) -> String {
        let Self { uid, version, content, owner } = self;
        let owner = owner.map(|owner| format!(r#"{{"apiVersion":"apps/v1","kind":"Set","name":"{owner}"}}"#));
        let kind = KINDS[kind];
        let owner = owner.unwrap_or_default();
        let identity = format!(r#""namespace":"ns","name":"{name}","uid":"{uid}","resourceVersion":"{version}""#);
        let metadata = format!(r#"{{{identity},"generation":{content},"ownerReferences":[{owner}]}}"#);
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
        Self { id: 0, release: 0, cached: 1, compacted: 0, restored: 0, history: vec![Revision::default(); 2] }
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

    /// Returns `None` while a watch has nothing to say.
    pub fn answer(
        &self,
        (kind, spec): (usize, &FeedSpec),
        connection: &mut Connection,
        request: &Request,
        rng: &mut Rng,
    ) -> Option<Reply> {
        Some(match request {
            Request::Identify => Reply::Identified(Identity {
                cluster: ClusterIdentity { system_uid: Some(self.id.to_string().as_str().into()), authorities: vec![] },
                schema: Schema { server: self.release.to_string().into(), definition: None },
                resource: spec.resource.clone(),
            }),
            Request::Probe { consistent, witnesses } => {
                let at = if *consistent { self.version() } else { self.cached };
                let sighting = |key: &Key| {
                    let found = self.at(at, kind).get(&name_of(key));
                    let found = found.map(|object| (object.uid.to_string().as_str().into(), text(object.version)));
                    Lookup { key: key.clone(), at: text(at), found }
                };
                Reply::Probed { target: text(at), lookups: witnesses.iter().map(sighting).collect() }
            }
            Request::List { token } => self.page((kind, spec), connection, token.as_deref()),
            Request::Watch { from, timeout, .. } => {
                connection.watched_to = from.number().unwrap();
                connection.is_short = timeout.as_secs() <= 3;
                Reply::Opened
            }
            Request::Read => return self.read((kind, spec), connection, rng),
        })
    }

    fn page(&self, (kind, spec): (usize, &FeedSpec), connection: &mut Connection, token: Option<&str>) -> Reply {
        if token.is_none() {
            connection.listing = self.version();
        } else if connection.listing < self.compacted {
            return fault(FaultKind::Expired);
        }
        let mut rest = self.at(connection.listing, kind).range(token.map_or(0, |token| token.parse().unwrap())..);
        let incoming = |(name, object): (&Name, &Object)| Incoming::parse(&object.json(kind, *name), spec).unwrap();
        let objects = rest.by_ref().take(PAGE).map(incoming).collect();
        let token = rest.next().map(|(name, _)| name.to_string());
        Reply::Page(Page { objects, version: text(connection.listing), token, remaining: None })
    }

    fn read(&self, (kind, spec): (usize, &FeedSpec), connection: &mut Connection, rng: &mut Rng) -> Option<Reply> {
        let from = connection.watched_to;
        if from < self.compacted {
            return Some(fault(FaultKind::Expired));
        }
        let event = |version: u64| {
            let (_, name) = self.history[version as usize].event.filter(|(changed, _)| *changed == kind)?;
            let incoming = |object: Object| Incoming::parse(&object.json(kind, name), spec).unwrap();
            connection.watched_to = version;
            Some(match self.at(version, kind).get(&name) {
                Some(object) => Event::Put(incoming(*object)),
                None => Event::Removed(incoming(Object { version, ..self.at(version - 1, kind)[&name] })),
            })
        };
        let events = Vec::from_iter((from + 1..=self.cached).filter_map(event).take(rng.usize(1..5)));
        if !events.is_empty() {
            Some(Reply::Events(events))
        } else if from < self.cached && rng.u8(..5) > 0 {
            connection.watched_to = self.cached;
            Some(Reply::Events(vec![Event::Bookmark(text(self.cached))]))
        } else {
            connection.is_short.then_some(Reply::Ended)
        }
    }
}
