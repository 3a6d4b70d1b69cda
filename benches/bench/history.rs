//! Looking back in a long log, beside a warm restore of it.
//!
//! An API server would take hours to make this many changes. So they are made from its pods, and
//! given to the real engine and log.

use std::process::Stdio;
use std::time::{Duration, Instant};

use serde_json::Value;
use warmlog_apimachinery::Incoming;
use warmlog_engine::feed::{End, Event, Identity, Page, Reply};
use warmlog_engine::{Engine, State};
use warmlog_harness::Run;
use warmlog_store::record::{FeedId, FeedSpec, Resource};
use warmlog_store::{Log, Opened, Position, Retention, Store, Time};

use crate::cluster::Cluster;
use crate::runs;
use crate::samples::{Samples, mebibytes};

const PODS: usize = 50_000;
const LENGTHS: [u64; 2] = [250_000, 1_000_000];
const EVENTS_IN_A_COMMIT: usize = 10;
const KEEP_ALL: Retention = Retention { max_bytes: u64::MAX, max_age: Duration::from_hours(1000) };

struct Writer {
    log: Log,
    engine: Engine,
    feed: FeedId,
    /// Pods as JSON, with a mark for each part that varies.
    templates: Vec<String>,
    spec: FeedSpec,
    version: u64,
}

/// Returns the bytes that the store keeps for each change.
pub async fn run(cluster: &Cluster) -> f64 {
    let pods = cluster.api.items("/api/v1/pods").await;
    let name = pods[0]["metadata"]["name"].as_str().expect("a name");
    let namespace = &pods[0]["metadata"]["namespace"];
    let one = format!("pod {name}-0 -n {}", namespace.as_str().expect("a namespace"));
    let mut sizes = Vec::new();
    for length in LENGTHS {
        eprintln!("writing {length} records");
        let warmlog = cluster.warmlog();
        let store = Store::at(warmlog.store()).expect("the folder is new");
        Writer::new(&store, &pods).write(length);

        let mut restore = Samples::default();
        for _ in 0..runs() {
            let start = Instant::now();
            let opened = open(&store);
            restore.add(start.elapsed().as_secs_f64());
            assert_eq!(opened.state.cache().tables().map(|(_, table)| table.count()).sum::<usize>(), PODS);
        }
        let usage = store.usage().expect("the store can be measured");
        sizes.push(usage.bytes as f64);
        let size = mebibytes(usage.bytes);
        println!("\n{length} changes to {PODS} pods, in {size:.0} MiB; median (range) of {} runs\n", runs());
        println!("| | Seconds | Peak RSS, MiB | Warm restores |\n|---|---|---|---|");
        println!("| A warm restore | {restore:.2} | | 1 |");
        let middle = Position::new(length / 2);
        for (name, args) in [
            ("`get` one pod `--at`", format!("get {one} --at @{middle} -o json")),
            ("`get` all pods `--at`, as names", format!("get pods -A --at @{middle} -o name")),
            ("`history` of one pod", format!("history {one}")),
        ] {
            let (mut seconds, mut memory) = <(Samples, Samples)>::default();
            for _ in 0..runs() {
                let mut command = warmlog.command(&args);
                command.stdout(Stdio::null());
                let (elapsed, peak) = Run::spawn(command).measure().await;
                seconds.add(elapsed.as_secs_f64());
                memory.add(mebibytes(peak));
            }
            println!("| {name} | {seconds:.2} | {memory} | {:.1} |", seconds.median() / restore.median());
        }
    }
    (sizes[1] - sizes[0]) / (LENGTHS[1] - LENGTHS[0]) as f64
}

fn open(store: &Store) -> Opened<State> {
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
    fn new(store: &Store, pods: &[Value]) -> Self {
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

    fn write(mut self, records: u64) {
        let (cluster, schema) = Default::default();
        self.take(Reply::Identified(Identity { cluster, schema, resource: self.spec.resource.clone() }));
        for first in (0..PODS).step_by(500) {
            let objects = (first..first + 500).map(|pod| self.next_version_of(pod)).collect();
            let version = self.version.to_string().as_str().into();
            let end = (first + 500 >= PODS).then_some(End::At(version));
            self.take(Reply::Page(Page { objects, end, ..Page::default() }));
        }
        self.take(Reply::Opened);
        let mut rng = fastrand::Rng::with_seed(1);
        while self.log.next_position().get() <= records {
            let events = (0..EVENTS_IN_A_COMMIT).map(|_| Event::Put(self.next_version_of(rng.usize(..PODS)))).collect();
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
