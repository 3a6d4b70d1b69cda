//! What one feed has open, and the cluster's answers to it.

use fastrand::Rng;
use warmlog_apimachinery::Incoming;
use warmlog_engine::feed::{End, Event, Fault, FaultKind, Identity, Lookup, Page, Query, Reply, Request, Source};
use warmlog_store::record::{ClusterIdentity, FeedSpec, Schema};
use warmlog_store::{Key, ResourceVersion};

use super::cluster::{Cluster, Name, Object, default_for, name_of};
use crate::server::fault;

const PAGE: usize = 2;

#[derive(Default)]
pub struct Connection {
    /// That of the server which it has reached.
    release: u64,
    list: Option<List>,
    audit: Option<List>,
    watched_to: u64,
    is_short: bool,
}

struct List {
    query: Query,
    /// Set by the first page.
    at: Option<u64>,
    is_mixed: bool,
    /// The first name that has not reached the engine.
    next: Name,
}

/// A feed's view of the cluster, for one answer.
pub struct Scope<'a> {
    pub cluster: &'a Cluster,
    pub kind: usize,
    pub spec: &'a FeedSpec,
}

fn text(version: u64) -> ResourceVersion {
    version.to_string().as_str().into()
}

impl Connection {
    /// The engine has made this request. A failure may take the place of its answer.
    pub fn take_request(&mut self, request: &Request) {
        let list = |query: &Query| Some(List { query: query.clone(), at: None, is_mixed: false, next: 0 });
        match request {
            Request::List(query) => {
                self.list = list(query);
                self.audit = None;
            }
            Request::Audit(query) => self.audit = list(query),
            _ => {}
        }
    }

    /// This reply reaches the engine.
    pub fn take_reply(&mut self, reply: &Reply) {
        let (list, page) = match reply {
            Reply::Page(page) => (&mut self.list, page),
            Reply::Audited(Ok(page)) => (&mut self.audit, page),
            Reply::Audited(Err(_)) => return self.audit = None,
            _ => return,
        };
        list.take_if(|_| page.end.is_some());
        if let Some((list, last)) = list.as_mut().zip(page.objects.last()) {
            list.next = name_of(&last.envelope.key) + 1;
        }
    }

    /// Returns `None` while a watch has nothing to say.
    pub fn answer(&mut self, scope: &Scope<'_>, request: &Request, rng: &mut Rng) -> Option<Reply> {
        let Scope { cluster, kind, spec } = scope;
        Some(match request {
            Request::Identify => {
                self.release = cluster.release - u64::from(cluster.is_upgrading && rng.bool());
                let system_uid = Some(cluster.id.to_string().as_str().into());
                Reply::Identified(Identity {
                    cluster: ClusterIdentity { system_uid, authorities: vec![] },
                    schema: Schema { server: self.release.to_string().into(), definition: None },
                    resource: spec.resource.clone(),
                })
            }
            Request::Probe { consistent, witnesses } => {
                let at = if *consistent { cluster.version() } else { cluster.cached };
                let look_up = |key: &Key| {
                    let found = cluster.at(at, *kind).get(&name_of(key));
                    let found = found.map(|object| scope.incoming(name_of(key), *object, self.release));
                    Lookup { key: key.clone(), at: text(at), found }
                };
                Reply::Probed { target: text(at), lookups: witnesses.iter().map(look_up).collect() }
            }
            Request::List(_) | Request::NextPage => {
                self.list.as_mut().unwrap().page(scope, self.release, rng).map_or_else(Reply::Failed, Reply::Page)
            }
            Request::Watch { from, timeout, .. } => {
                self.watched_to = from.number().unwrap();
                self.is_short = timeout.as_secs() <= 3;
                Reply::Opened
            }
            Request::Read | Request::Audit(_) => match self.audit.as_mut().filter(|_| rng.bool()) {
                Some(audit) => Reply::Audited(audit.page(scope, self.release, rng)),
                None => return self.read(scope, rng),
            },
        })
    }

    fn read(&mut self, scope: &Scope<'_>, rng: &mut Rng) -> Option<Reply> {
        let Scope { cluster, kind, .. } = *scope;
        let from = self.watched_to;
        if from < cluster.compacted {
            return Some(fault(FaultKind::Expired));
        }
        let event = |version: u64| {
            let name = cluster.event(version, kind)?;
            let incoming = |object| scope.incoming(name, object, self.release);
            self.watched_to = version;
            Some(match cluster.at(version, kind).get(&name) {
                Some(object) => Event::Put(incoming(*object)),
                None => Event::Removed(incoming(Object { version, ..cluster.at(version - 1, kind)[&name] })),
            })
        };
        let events = Vec::from_iter((from + 1..=cluster.cached).filter_map(event).take(rng.usize(1..5)));
        if !events.is_empty() {
            Some(Reply::Events(events))
        } else if from < cluster.cached && rng.u8(..5) > 0 {
            self.watched_to = cluster.cached;
            Some(Reply::Events(vec![Event::Bookmark(text(cluster.cached))]))
        } else {
            self.is_short.then_some(Reply::Ended)
        }
    }
}

impl List {
    fn page(&mut self, scope: &Scope<'_>, release: u64, rng: &mut Rng) -> Result<Page, Fault> {
        let cluster = scope.cluster;
        let mut at = *self.at.get_or_insert_with(|| version_for(&self.query, cluster));
        if at < cluster.compacted {
            if !matches!(self.query, Query::Bodies(_)) || rng.bool() {
                return Err(Fault { kind: FaultKind::Expired, message: "injected".into() });
            }
            at = *self.at.insert(cluster.version());
            self.is_mixed = true;
        }
        let is_asked = |name: Name| match &self.query {
            Query::Keys { keys, .. } => keys.iter().any(|key| name_of(key) == name),
            _ => true,
        };
        let mut rest = cluster.at(at, scope.kind).range(self.next..).filter(|(name, _)| is_asked(**name));
        let objects = rest.by_ref().take(PAGE).map(|(name, object)| scope.incoming(*name, *object, release)).collect();
        let end = rest.next().is_none().then(|| if self.is_mixed { End::Mixed } else { End::At(text(at)) });
        Ok(Page { objects, bytes: 1, remaining: None, is_resumable: rng.bool(), end })
    }
}

fn version_for(query: &Query, cluster: &Cluster) -> u64 {
    match query {
        Query::Bodies(source) | Query::Metadata(source) => match *source {
            Source::Cache => cluster.cached,
            Source::AtLeast(version) if version <= cluster.cached => cluster.cached,
            _ => cluster.version(),
        },
        Query::Keys { at: Some(at), .. } => at.number().unwrap(),
        Query::Keys { at: None, .. } | Query::Namespace(_) => cluster.cached,
    }
}

impl Scope<'_> {
    fn incoming(&self, name: Name, object: Object, release: u64) -> Incoming {
        Incoming::parse(&object.json(self.kind, name, default_for(name, self.spec, release)), self.spec).unwrap()
    }
}
