//! A model of the API server: one line of versions, and the events that it can still replay.

use std::collections::{BTreeMap, VecDeque};

use serde_json::{Value, json};
use warmlog_apimachinery::Incoming;
use warmlog_engine::feed::*;
use warmlog_store::record::{ClusterIdentity, FeedSpec, Schema};
use warmlog_store::{Key, ResourceVersion};

const PAGE: usize = 3;

#[derive(Clone, Default)]
pub struct Server {
    pub cluster: &'static str,
    pub schema: Schema,
    pub version: u64,
    /// Watches from before this version get a 410.
    pub compacted: u64,
    /// Whether the watch cache follows other resources' writes, and so sends bookmarks.
    pub quiet: bool,
    pub no_bookmarks: bool,
    pub no_metadata_form: bool,
    /// It is in every object that the server sends, and in none that it stores.
    pub default: Option<&'static str>,
    /// The version, the object, and whether it still exists.
    history: Vec<(u64, Value, bool)>,
}

/// What one feed has open.
#[derive(Default)]
pub struct Connection {
    pages: VecDeque<Page>,
    audit: VecDeque<Page>,
    watched_to: u64,
    /// A short watch ends once it has nothing more to say.
    short: bool,
}

fn key_of(object: &Value) -> Key {
    Key::new(object["metadata"]["namespace"].as_str(), object["metadata"]["name"].as_str().unwrap())
}

fn version(number: u64) -> ResourceVersion {
    number.to_string().as_str().into()
}

pub fn fault(kind: FaultKind) -> Reply {
    Reply::Failed(Fault { kind, message: "injected".into() })
}

impl Server {
    fn stored(&self, kind: &str, at: u64) -> BTreeMap<Key, &Value> {
        let mut objects = BTreeMap::new();
        for (_, object, exists) in self.history.iter().filter(|(version, it, _)| *version <= at && it["kind"] == kind) {
            _ = if *exists { objects.insert(key_of(object), object) } else { objects.remove(&key_of(object)) };
        }
        objects
    }

    pub fn objects(&self, kind: &str) -> BTreeMap<Key, Value> {
        self.stored(kind, self.version).into_iter().map(|(key, object)| (key, self.spelled(object))).collect()
    }

    fn spelled(&self, object: &Value) -> Value {
        let mut object = object.clone();
        self.default.inspect(|default| object["default"] = (*default).into());
        object
    }

    fn incoming(&self, object: &Value, spec: &FeedSpec) -> Incoming {
        Incoming::parse(&self.spelled(object).to_string(), spec).unwrap()
    }

    /// Creates or changes an object.
    pub fn edit(&mut self, kind: &str, key: &Key, change: impl FnOnce(&mut Value)) {
        let uid = format!("{}-{}", self.cluster, self.version + 1);
        let fresh = json!({"kind": kind, "apiVersion": "v1", "metadata": {"namespace": key.namespace(), "name": key.name(), "uid": uid}});
        let mut object = self.stored(kind, self.version).get(key).map_or(fresh, |object| (*object).clone());
        change(&mut object);
        self.record(object, true);
    }

    pub fn delete(&mut self, kind: &str, key: &Key) {
        if let Some(object) = self.stored(kind, self.version).get(key) {
            self.record((*object).clone(), false);
        }
    }

    pub fn compact(&mut self) {
        self.version += 1;
        self.compacted = self.version;
        self.quiet = false;
    }

    fn record(&mut self, mut object: Value, exists: bool) {
        self.version += 1;
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        self.history.push((self.version, object, exists));
    }

    fn cache_version(&self, kind: &str) -> u64 {
        let own =
            self.history.iter().rfind(|(_, object, _)| object["kind"] == kind).map_or(0, |(version, ..)| *version);
        if self.quiet { own } else { self.version }
    }

    /// Returns `None` while a watch has nothing to say.
    pub fn answer(&self, spec: &FeedSpec, connection: &mut Connection, request: &Request) -> Option<Reply> {
        let resource = &spec.resource;
        Some(match request {
            Request::Identify => {
                let cluster = ClusterIdentity { system_uid: Some(self.cluster.into()), authorities: Vec::new() };
                Reply::Identified(Identity { cluster, schema: self.schema.clone(), resource: resource.clone() })
            }
            Request::Probe { consistent, witnesses } => {
                let at = version(if *consistent { self.version } else { self.cache_version(&resource.kind) });
                let objects = self.stored(&resource.kind, self.version);
                let found = |key| objects.get(key).map(|object| self.incoming(object, spec));
                let lookups =
                    witnesses.iter().map(|key| Lookup { key: key.clone(), at: at.clone(), found: found(key) });
                Reply::Probed { lookups: lookups.collect(), target: at }
            }
            Request::List(Query::Metadata(_)) if self.no_metadata_form => fault(FaultKind::NoMetadataForm),
            Request::List(query) => {
                connection.audit.clear();
                connection.pages = self.pages(spec, query);
                Reply::Page(connection.pages.pop_front().unwrap())
            }
            Request::NextPage => Reply::Page(connection.pages.pop_front().unwrap()),
            Request::Audit(query) => {
                connection.audit = self.pages(spec, query);
                Reply::Events(Vec::new())
            }
            Request::Watch { from, timeout, .. } => {
                connection.watched_to = from.number().unwrap();
                connection.short = timeout.as_secs() <= 3;
                Reply::Opened
            }
            Request::Read => {
                return connection
                    .audit
                    .pop_front()
                    .map(Ok)
                    .map(Reply::Audited)
                    .or_else(|| self.read(spec, connection));
            }
        })
    }

    fn pages(&self, spec: &FeedSpec, query: &Query) -> VecDeque<Page> {
        let at = if let Query::Keys { at: Some(at), .. } = query { at.number().unwrap() } else { self.version };
        let mut objects = self.stored(&spec.resource.kind, at);
        objects.retain(|key, _| match query {
            Query::Namespace(namespace) => key.namespace() == Some(namespace),
            Query::Keys { keys, .. } => keys.contains(key),
            Query::Bodies(_) | Query::Metadata(_) => true,
        });
        let objects = Vec::from_iter(objects.into_values().map(|object| self.incoming(object, spec)));
        let page = |objects: &[Incoming]| Page { objects: objects.into(), bytes: 1, ..Page::default() };
        objects.chunks(PAGE).map(page).chain([Page { end: Some(End::At(version(at))), ..page(&[]) }]).collect()
    }

    fn read(&self, spec: &FeedSpec, connection: &mut Connection) -> Option<Reply> {
        let resource = &spec.resource;
        if connection.watched_to < self.compacted {
            return Some(fault(FaultKind::Expired));
        }
        let is_next = |(version, object, _): &&(u64, Value, bool)| {
            *version > connection.watched_to && object["kind"] == resource.kind.as_str()
        };
        let event = match self.history.iter().find(is_next) {
            Some((version, object, exists)) => {
                connection.watched_to = *version;
                let object = self.incoming(object, spec);
                if *exists { Event::Put(object) } else { Event::Removed(object) }
            }
            None if !self.no_bookmarks && self.cache_version(&resource.kind) > connection.watched_to => {
                connection.watched_to = self.cache_version(&resource.kind);
                Event::Bookmark(version(connection.watched_to))
            }
            None => return connection.short.then_some(Reply::Ended),
        };
        Some(Reply::Events(vec![event]))
    }
}
