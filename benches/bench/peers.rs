//! The programs that are measured, besides the `warmlog` command. Those in Rust are this program, run again.

use std::env;
use std::path::Path;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use futures::{Stream, StreamExt};
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::core::Selector;
use kube::runtime::reflector::ObjectRef;
use kube::runtime::{WatchStreamExt, reflector, watcher};
use kube::{Client, Resource, ResourceExt};
use tokio::process::Command;
use warmlog::{Action, Cache, CacheError, Controller, Feed, Manager};
use warmlog_harness::{Api, Run};

use crate::counters;

const VARIABLE: &str = "WARMLOG_BENCH_PEER";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Peer {
    /// A kube-rs reflector of pods, with managedFields dropped.
    KubePaged,
    KubeStreaming,
    /// Controllers for ReplicaSets, which read each one's pods from their cache.
    KubeController,
    WarmlogController,
    /// The same two, which measure how fast they run.
    KubeRates,
    WarmlogRates,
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
            Self::KubeRates,
            Self::WarmlogRates,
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
            Self::KubeController | Self::KubeRates => counters::with_kube(client.await, self == Self::KubeRates).await,
            Self::WarmlogController | Self::WarmlogRates => {
                counters::with_warmlog(self == Self::WarmlogRates).await.expect("the manager runs")
            }
            Self::Reader | Self::Follower => read_with_warmlog(self == Self::Follower).await.expect("the manager runs"),
        }
    }
}

pub fn lean<K>(client: Client, config: watcher::Config) -> impl Stream<Item = watcher::Result<watcher::Event<K>>> + Send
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
