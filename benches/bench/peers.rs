//! The programs that are measured, besides the `warmlog` command. Those in Rust are this program, run again.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::env;
use std::path::Path;
use std::sync::{Arc, RwLock};
use std::time::{SystemTime, UNIX_EPOCH};

use futures::{Stream, StreamExt, TryStreamExt};
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::core::Selector;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::{WatchStreamExt, controller, reflector, watcher};
use kube::{Client, Resource, ResourceExt};
use tokio::process::Command;
use warmlog::{Action, Cache, CacheError, Controller, Feed, Manager};
use warmlog_harness::{Api, Run};

const VARIABLE: &str = "WARMLOG_BENCH_PEER";
/// warmlog's default.
const WORKERS: u16 = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Peer {
    /// A kube-rs reflector of pods, with managedFields dropped.
    KubePaged,
    KubeStreaming,
    /// Controllers for ReplicaSets, which read each one's pods from their cache.
    KubeController,
    WarmlogController,
    /// A controller whose attempts read ConfigMaps, and the same that follows those reads.
    Reader,
    Follower,
}

/// A client-go informer of pods, on protobuf.
pub fn informer(kubeconfig: &Path, streams: bool) -> Run {
    let mut command = Command::new("warmlog-bench-informer");
    command.env("KUBECONFIG", kubeconfig).env("KUBE_FEATURE_WatchListClient", streams.to_string());
    Run::spawn(command)
}

pub fn microseconds_now() -> u128 {
    SystemTime::now().duration_since(UNIX_EPOCH).expect("it is past 1970").as_micros()
}

impl Peer {
    pub fn command(self, kubeconfig: &Path) -> Command {
        let mut command = Command::new(env::current_exe().expect("this program has a path"));
        command.env(VARIABLE, format!("{self:?}")).env("KUBECONFIG", kubeconfig);
        command
    }

    pub fn of_this_process() -> Option<Self> {
        let name = env::var(VARIABLE).ok()?;
        let all = [
            Self::KubePaged,
            Self::KubeStreaming,
            Self::KubeController,
            Self::WarmlogController,
            Self::Reader,
            Self::Follower,
        ];
        all.into_iter().find(|peer| format!("{peer:?}") == name)
    }

    pub async fn run(self) {
        let client = async { Api::new(env::var_os("KUBECONFIG").expect("it is set").as_ref()).await.client };
        match self {
            Self::KubePaged => reflect(client.await, watcher::Config::default()).await,
            Self::KubeStreaming => reflect(client.await, watcher::Config::default().streaming_lists()).await,
            Self::KubeController => control_with_kube(client.await).await,
            Self::WarmlogController => control_with_warmlog().await.expect("the manager runs"),
            Self::Reader | Self::Follower => read_with_warmlog(self == Self::Follower).await.expect("the manager runs"),
        }
    }
}

fn lean<K>(client: Client, config: watcher::Config) -> impl Stream<Item = watcher::Result<watcher::Event<K>>> + Send
where
    K: Resource<DynamicType = ()> + Clone + serde::de::DeserializeOwned + std::fmt::Debug + Send + 'static,
{
    let drop_managed_fields = |object: &mut K| object.meta_mut().managed_fields = None;
    watcher(kube::Api::all(client), config).default_backoff().modify(drop_managed_fields)
}

async fn reflect(client: Client, config: watcher::Config) {
    let (store, writer) = reflector::store::<Pod>();
    tokio::spawn(lean(client, config).reflect(writer).for_each(async |_| ()));
    store.wait_until_ready().await.expect("the reflector runs");
    eprintln!("holds {} pods", store.len());
    std::future::pending().await
}

/// The work of both reconcilers, once they have their objects.
fn report(began: u128, set: &ReplicaSet, pods: &[Arc<Pod>]) {
    let running = pods.iter().filter(|pod| pod.status.as_ref().is_some_and(|status| status.pod_ip.is_some())).count();
    let line = format!("reconciled {} with {running} pods at {began}\n", set.name_any());
    eprint!("{line}");
}

async fn control_with_warmlog() -> Result<(), warmlog::Error> {
    let reconcile = async |set: Arc<ReplicaSet>, pods: Arc<Cache<Pod>>| {
        report(microseconds_now(), &set, &pods.owned_by(&*set)?);
        Ok::<_, CacheError>(Action::await_change())
    };
    let mut manager = Manager::builder("store").build().await?;
    let pods = Arc::new(manager.cache(Feed::<Pod>::all().drop_managed_fields()));
    let controller = Controller::new("counter", Feed::all().drop_managed_fields(), reconcile, pods);
    manager.add(controller.owns(Feed::<Pod>::all().drop_managed_fields()).revision("1"));
    manager.run().await
}

/// Each ReplicaSet reads the ConfigMap of its own name, and those of its team.
async fn read_with_warmlog(follows: bool) -> Result<(), warmlog::Error> {
    let reconcile = async |set: Arc<ReplicaSet>, maps: Arc<Cache<ConfigMap>>| {
        let team = Selector::from_iter(set.labels().clone());
        let own = maps.get(&ObjectRef::new(&set.name_any()).within("default"))?;
        let read = maps.select(Some("default"), &team)?.len() + own.iter().len();
        let line = format!("read {read} at {}\n", microseconds_now());
        eprint!("{line}");
        Ok::<_, CacheError>(Action::await_change())
    };
    let mut manager = Manager::builder("store").build().await?;
    let maps = Arc::new(manager.cache(Feed::<ConfigMap>::all()));
    let controller = Controller::new("reader", Feed::all(), reconcile, maps).revision("1");
    manager.add(if follows { controller.follow_reads() } else { controller });
    manager.run().await
}

/// kube-rs has no index by owner, and a scan of every pod for each reconcile would not be it at its best.
struct Owned {
    pods: Store<Pod>,
    by_owner: RwLock<HashMap<String, HashSet<ObjectRef<Pod>>>>,
}

async fn control_with_kube(client: Client) {
    let (sets, set_writer) = reflector::store::<ReplicaSet>();
    let (pods, pod_writer) = reflector::store::<Pod>();
    let owned = Arc::new(Owned { pods, by_owner: RwLock::default() });
    let index = owned.clone();
    let note_owner = move |pod: &Pod| {
        let mut by_owner = index.by_owner.write().expect("no holder panics");
        for owner in pod.owner_references() {
            by_owner.entry(owner.uid.clone()).or_default().insert(ObjectRef::from_obj(pod));
        }
    };
    let reconcile = async |set: Arc<ReplicaSet>, owned: Arc<Owned>| {
        owned.pods.wait_until_ready().await.expect("the reflector runs");
        let began = microseconds_now();
        let by_owner = owned.by_owner.read().expect("no holder panics");
        let keys = set.metadata.uid.as_ref().and_then(|uid| by_owner.get(uid));
        report(began, &set, &Vec::from_iter(keys.into_iter().flatten().filter_map(|key| owned.pods.get(key))));
        Ok::<_, Infallible>(controller::Action::await_change())
    };
    let set_changes = lean(client.clone(), watcher::Config::default()).reflect(set_writer).applied_objects();
    let pod_changes = lean(client, watcher::Config::default()).reflect(pod_writer).touched_objects();
    controller::Controller::for_stream(set_changes, sets)
        .owns_stream(pod_changes.inspect_ok(note_owner))
        .with_config(controller::Config::default().concurrency(WORKERS))
        .run(reconcile, |_, _, _| controller::Action::await_change(), owned)
        .for_each(async |_| ())
        .await;
}
