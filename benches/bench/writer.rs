//! Stores that are larger than an API server could fill in an hour. Their pods are made from the server's, and given to
//! the real engine and log.

use std::time::Duration;

use serde_json::Value;
use warmlog_apimachinery::Incoming;
use warmlog_engine::feed::{End, Event, Identity, Page, Reply};
use warmlog_engine::{Engine, State};
use warmlog_store::record::{FeedId, FeedSpec, Resource};
use warmlog_store::{Log, Opened, Retention, Store, Time};

const EVENTS_IN_A_COMMIT: usize = 10;
const KEEP_ALL: Retention = Retention { max_bytes: u64::MAX, max_age: Duration::from_hours(1000) };

pub struct Writer {
    log: Log,
    engine: Engine,
    feed: FeedId,
    /// Pods as JSON, with a mark for each part that varies.
    templates: Vec<String>,
    spec: FeedSpec,
    version: u64,
}

pub fn open(store: &Store) -> Opened<State> {
    Log::open(store.lock().expect("the store is free"), KEEP_ALL, Time::now()).expect("the store opens")
}

fn template(pod: &Value) -> String {
    let mut pod = pod.clone();
    for (field, mark) in [("name", "-@COPY"), ("uid", "-@COPY")] {
        pod["metadata"][field] = format!("{}{mark}", pod["metadata"][field].as_str().expect("text")).into();
    }
    pod["metadata"]["resourceVersion"] = "@VERSION".into();
    pod["status"]["containerStatuses"][0]["containerID"] = "containerd://@ID".into();
    pod.to_string()
}

impl Writer {
    pub fn new(store: &Store, pods: &[Value]) -> Self {
        let version = "v1".into();
        let plural = "pods".into();
        let singular = "pod".into();
        let kind = "Pod".into();
        let resource = Resource { version, plural, singular, kind, namespaced: true, ..Resource::default() };
        let spec = FeedSpec { resource, ..FeedSpec::default() };
        let Opened { log, state, .. } = open(store);
        let mut engine = Engine::new(state, log.next_position(), Time::now(), fastrand::Rng::with_seed(0));
        let (feed, _) = engine.open_feed(spec.clone(), Duration::from_mins(5));
        Self { log, engine, feed, templates: pods.iter().map(template).collect(), spec, version: 0 }
    }

    /// Lists `pods`, and then changes them until the log has `records`.
    pub fn write(mut self, pods: usize, records: u64) {
        let (cluster, schema) = Default::default();
        self.take(Reply::Identified(Identity { cluster, schema, resource: self.spec.resource.clone() }));
        for first in (0..pods).step_by(500) {
            let objects = (first..first + 500).map(|pod| self.next_version_of(pod)).collect();
            let version = self.version.to_string().as_str().into();
            let end = (first + 500 >= pods).then_some(End::At(version));
            self.take(Reply::Page(Page { objects, end, ..Page::default() }));
        }
        self.take(Reply::Opened);
        let mut rng = fastrand::Rng::with_seed(1);
        while self.log.next_position().get() <= records {
            let events = (0..EVENTS_IN_A_COMMIT).map(|_| Event::Put(self.next_version_of(rng.usize(..pods)))).collect();
            self.take(Reply::Events(events));
        }
        self.log.close().expect("the log closes");
    }

    fn next_version_of(&mut self, pod: usize) -> Incoming {
        self.version += 1;
        let mut rng = fastrand::Rng::with_seed(self.version);
        let json = self.templates[pod % self.templates.len()]
            .replace("@COPY", &(pod / self.templates.len()).to_string())
            .replace("@VERSION", &self.version.to_string())
            .replace("@ID", &format!("{:032x}{:032x}", rng.u128(..), rng.u128(..)));
        Incoming::parse(&json, &self.spec).expect("a pod parses")
    }

    fn take(&mut self, reply: Reply) {
        let now = Time::now();
        self.engine.set_time(now);
        self.engine.advance(self.feed, reply);
        self.log.commit(now, &self.engine.step().records);
        self.log.maintain(now, self.engine.state());
    }
}
