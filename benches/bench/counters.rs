//! One controller, which counts each ReplicaSet's pods, written for warmlog and for kube-rs.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::{Arc, RwLock};

use futures::channel::mpsc;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::Pod;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::{WatchStreamExt, controller, reflector, watcher};
use kube::{Client, ResourceExt};
use warmlog::{Action, Cache, CacheError, Controller, Feed, Manager};

use crate::peers::{lean, microseconds_now};
use crate::rates::{self, Rounds};

/// warmlog's default.
const WORKERS: u16 = 4;
/// Several times what the decoded cache holds.
const PODS_THAT_FILL_THE_CACHE: usize = 10_000;

/// The work of both reconcilers, once they have counted.
fn report(began: u128, set: &ReplicaSet, pods: usize) {
    let line = format!("reconciled {} with {pods} pods at {began}\n", set.name_any());
    eprint!("{line}");
}

fn running(pods: &[Arc<Pod>]) -> usize {
    pods.iter().filter(|pod| pod.status.as_ref().is_some_and(|status| status.pod_ip.is_some())).count()
}

pub async fn with_warmlog(measures_rates: bool) -> Result<(), warmlog::Error> {
    let reconcile = async |set: Arc<ReplicaSet>, context: Arc<(Cache<Pod>, Rounds)>| {
        let (pods, rounds) = &*context;
        let began = microseconds_now();
        let count = if rounds.reads_only_metadata() {
            pods.metadata().owned_by(&*set)?.iter().filter(|pod| pod.deletion_timestamp().is_none()).count()
        } else {
            running(&pods.owned_by(&*set)?)
        };
        report(began, &set, count);
        Ok::<_, CacheError>(rounds.count(&set).map_or_else(Action::await_change, Action::requeue))
    };
    let all_pods = || Feed::<Pod>::all().drop_managed_fields();
    let mut manager = Manager::builder("store").build().await?;
    let context = Arc::new((manager.cache(all_pods()), Rounds::default()));
    let controller = Controller::new("counter", Feed::all().drop_managed_fields(), reconcile, context.clone());
    let controller = controller.owns(all_pods()).revision("1");
    if !measures_rates {
        manager.add(controller);
        return manager.run().await;
    }

    // kube-rs has no limit for one key.
    let trigger = manager.add(controller.key_rate(1_000_000));
    let few = manager.cache(all_pods().labels(&rates::busy_pods()));
    let _running = manager.start().await?;
    let (pods, rounds) = &*context;
    let sweep = async || trigger.reconcile_all().await.expect("the manager runs");
    rounds.measure(sweep, || few.state().expect("the cache is ready")).await;
    for pod in pods.metadata().state().expect("the cache is ready").iter().take(PODS_THAT_FILL_THE_CACHE) {
        pods.get(&ObjectRef::new(pod.name()).within(pod.namespace().unwrap_or_default())).expect("it decodes");
    }
    rates::finish().await
}

/// kube-rs has no index by owner, and a scan of every pod for each reconcile would not be it at its best.
struct Owned {
    pods: Store<Pod>,
    by_owner: RwLock<HashMap<String, HashSet<ObjectRef<Pod>>>>,
    rounds: Rounds,
}

pub async fn with_kube(client: Client, measures_rates: bool) {
    let (sets, set_writer) = reflector::store::<ReplicaSet>();
    let (pods, pod_writer) = reflector::store::<Pod>();
    let owned = Arc::new(Owned { pods, by_owner: RwLock::default(), rounds: Rounds::default() });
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
        let pods = Vec::from_iter(keys.into_iter().flatten().filter_map(|key| owned.pods.get(key)));
        let count = if owned.rounds.reads_only_metadata() {
            pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none()).count()
        } else {
            running(&pods)
        };
        report(began, &set, count);
        let again = owned.rounds.count(&set).map(controller::Action::requeue);
        Ok::<_, Infallible>(again.unwrap_or_else(controller::Action::await_change))
    };
    let (sweeper, sweeps) = mpsc::unbounded();
    let set_changes = lean(client.clone(), watcher::Config::default()).reflect(set_writer).applied_objects();
    let pod_changes = lean(client.clone(), watcher::Config::default()).reflect(pod_writer).touched_objects();
    let controller = controller::Controller::for_stream(set_changes, sets)
        .owns_stream(pod_changes.inspect_ok(note_owner))
        .reconcile_all_on(sweeps)
        .with_config(controller::Config::default().concurrency(WORKERS))
        .run(reconcile, |_, _, _| controller::Action::await_change(), owned.clone())
        .for_each(async |_| ());
    if !measures_rates {
        return controller.await;
    }

    let measure = async {
        let (few, writer) = reflector::store::<Pod>();
        let selected = lean(client, watcher::Config::default().labels(&rates::busy_pods()));
        tokio::spawn(selected.reflect(writer).for_each(async |_| ()));
        few.wait_until_ready().await.expect("the reflector runs");
        let sweep = async || sweeper.unbounded_send(()).expect("the controller runs");
        owned.rounds.measure(sweep, || few.state()).await;
        rates::finish::<()>().await
    };
    tokio::join!(controller, measure);
}
