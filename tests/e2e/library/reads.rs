//! Reads are watches.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use kube::ResourceExt;
use kube::core::Selector;
use serde_json::{Value, json};
use tokio::sync::watch;
use warmlog::{Action, Builder, Cache, CacheError, Controller, Index, Manager, ObjectRef};
use warmlog_harness::{Admin, Browser, ControlPlane, Warmlog, free_port, until};

use super::embedded::Notes;
use crate::scene::{Scene, assert_has};

struct Context {
    maps: Cache<ConfigMap>,
    by_color: Index<ConfigMap>,
    pods: Cache<Pod>,
    ran: Notes<String>,
    /// An attempt ends only while it is true.
    gate: watch::Receiver<bool>,
}

/// A ReplicaSet's name says what it reads.
async fn reconcile(set: Arc<ReplicaSet>, context: Arc<Context>) -> Result<Action, CacheError> {
    let (name, namespace) = (set.name_any(), set.namespace().unwrap());
    let get = |name: &str| context.maps.get(&ObjectRef::new(name).within(&namespace));
    match name.split_once('-').unwrap() {
        ("get", map) => drop(get(map)?),
        ("via", map) => drop(get(map)?.map(|map| get(&map.data.as_ref().unwrap()["next"])).transpose()?),
        ("select", team) => {
            drop(context.maps.select(Some(&namespace), &Selector::from_iter([("team".to_owned(), team.to_owned())]))?)
        }
        ("index", color) => drop(context.by_color.get(color)?),
        ("owner", _) => drop(context.pods.owned_by(&*set)?),
        ("many", count) => (0..count.parse().unwrap()).try_for_each(|n: usize| get(&format!("m{n}")).map(drop))?,
        _ => {}
    }
    context.ran.push(name);
    context.gate.clone().wait_for(|open| *open).await.unwrap();
    Ok(Action::await_change())
}

struct Readers {
    scene: Scene,
    ran: Notes<String>,
    gate: watch::Sender<bool>,
}

impl Readers {
    async fn on(plane: &ControlPlane, namespace: &'static str, sets: &[&str]) -> Self {
        let scene = Scene::on(plane, namespace).await;
        for name in sets {
            scene.create_set(name).await;
        }
        Self { scene, ran: Notes::new(), gate: watch::Sender::new(true) }
    }

    async fn shared(namespace: &'static str, sets: &[&str]) -> Self {
        Self::on(crate::scene::shared_plane().await, namespace, sets).await
    }

    async fn manager(&self, builder: Builder) -> Manager {
        let scene = &self.scene;
        let mut manager = builder.build().await.unwrap();
        let color = |map: &ConfigMap| map.data.as_ref().and_then(|data| data.get("color")).cloned();
        let context = Context {
            maps: manager.cache(scene.feed()),
            by_color: manager.index(scene.feed(), "color", 1, color),
            pods: manager.cache(scene.feed()),
            ran: self.ran.clone(),
            gate: self.gate.subscribe(),
        };
        manager.add(Controller::new("sets", scene.feed(), reconcile, Arc::new(context)).follow_reads().revision("1"));
        manager
    }

    async fn start(&self) -> warmlog::Running {
        self.scene.start(self.manager(self.scene.builder().await).await).await
    }

    /// The keys that have run since the last call, once the engine has every change.
    async fn ran(&self) -> Vec<String> {
        for resource in ["configmaps", "pods"] {
            self.scene.until_in_step(resource).await;
        }
        self.scene.warmlog.settle().await;
        let mut ran = self.ran.take();
        ran.sort();
        ran.dedup();
        ran
    }

    async fn edit(&self, map: &str, patch: Value) {
        self.scene.api.patch(&self.scene.url(&format!("configmaps/{map}")), patch).await;
    }
}

#[tokio::test]
async fn a_change_runs_exactly_the_keys_that_read_it() {
    let sets = ["get-a", "get-b", "index-red", "no-reads", "owner-1", "select-x", "via-b"];
    let it = Readers::shared("read-sets", &sets).await;
    let scene = &it.scene;
    scene.create_map("b", json!({"next": "c"})).await;
    let _running = it.start().await;
    assert_eq!(it.ran().await, sets);

    scene.create_map("a", json!({})).await;
    assert_eq!(it.ran().await, ["get-a"], "an absent object appears");
    it.edit("a", json!({"metadata": {"labels": {"team": "x"}}, "data": {"color": "red"}})).await;
    assert_eq!(it.ran().await, ["get-a", "index-red", "select-x"], "it joins two selections");
    it.edit("a", json!({"metadata": {"labels": {"team": "y"}}})).await;
    assert_eq!(it.ran().await, ["get-a", "index-red", "select-x"], "it leaves one");
    scene.api.delete(&scene.url("configmaps/a")).await;
    assert_eq!(it.ran().await, ["get-a", "index-red"]);
    scene.create_pod("p", &scene.api.get(&scene.url("replicasets/owner-1")).await).await;
    assert_eq!(it.ran().await, ["owner-1"]);

    it.edit("b", json!({"data": {"next": "d"}})).await;
    assert_eq!(it.ran().await, ["get-b", "via-b"]);
    scene.create_map("c", json!({})).await;
    assert_eq!(it.ran().await, [""; 0], "only the last attempt's reads count");
    scene.create_map("d", json!({})).await;
    assert_eq!(it.ran().await, ["via-b"]);

    let why = scene.warmlog.text("why rs via-b -n read-sets").await;
    assert_has(
        &why,
        &["because it read configmaps read-sets/b: @", "data.next", "depends on:", "configmaps read-sets/d"],
    );
    let Admin { url, token } = Admin::of(&scene.warmlog);
    let browser = Browser::start().await;
    browser.open(&format!("{url}/#token={token}")).await;
    browser.wait_for("#controllers", "sets").await;
    for (name, read) in [("via-b", "read-sets/d"), ("select-x", "team=x"), ("index-red", "\"red\" in the index color")]
    {
        browser.open(&format!("{url}/#/object?resource=replicasets.apps&namespace=read-sets&name={name}")).await;
        browser.wait_for("#reads", read).await;
    }
    browser.wait_for("#timeline", "because it read").await;
    assert_eq!(browser.take_errors().await, [""; 0]);
}

#[tokio::test]
async fn changes_during_a_downtime_run_their_readers_even_across_a_gap() {
    let mut plane = ControlPlane::start().await;
    let it = Readers::on(&plane, "downtime", &["get-a", "get-b", "get-c", "select-x"]).await;
    it.scene.create_map("c", json!({})).await;
    it.start().await.shutdown().await.unwrap();
    assert_eq!(it.ran.take().len(), 4);

    it.scene.create_map("a", json!({})).await;
    let running = it.start().await;
    assert_eq!(it.ran().await, ["get-a"]);
    running.shutdown().await.unwrap();

    it.edit("a", json!({"metadata": {"labels": {"team": "x"}}})).await;
    it.scene.api.delete(&it.scene.url("configmaps/c")).await;
    plane.halt();
    plane.resume().await;
    let _running = it.start().await;
    assert_eq!(it.ran().await, ["get-a", "get-c", "select-x"]);
    assert_eq!(it.scene.recoveries("configmaps").await["repairs"]["gap"], 1);
}

#[tokio::test]
async fn a_change_that_comes_during_the_first_attempt_to_read_it_is_not_lost() {
    let it = Readers::shared("meanwhile", &["get-a", "get-b"]).await;
    it.gate.send_replace(false);
    let running = it.manager(it.scene.builder().await).await.start().await.unwrap();
    running.ready().await.unwrap();
    let _both = (it.ran.next().await, it.ran.next().await);
    it.scene.create_map("a", json!({})).await;
    it.scene.until_in_step("configmaps").await;
    it.gate.send_replace(true);
    assert_eq!(it.ran().await, ["get-a"]);
    assert_has(&it.scene.warmlog.text("why rs get-a -n meanwhile").await, &["because it read configmaps meanwhile/a"]);
}

#[tokio::test]
async fn past_the_limit_a_key_follows_the_whole_namespace() {
    let it = Readers::shared("widened", &["many-256", "many-257"]).await;
    let _running = it.start().await;
    it.ran().await;
    it.scene.create_map("m256", json!({})).await;
    it.scene.create_map("other", json!({})).await;
    assert_eq!(it.ran().await, ["many-257"]);
    let depends_on = async |name| it.scene.warmlog.json(&format!("why rs {name} -n widened")).await["dependsOn"].take();
    assert_eq!(depends_on("many-256").await.as_array().unwrap().len(), 256);
    assert_has(&it.scene.warmlog.text("why rs many-257 -n widened").await, &["all configmaps in widened\n"]);
}

#[tokio::test]
async fn the_next_leader_has_the_read_sets_and_runs_only_the_readers_of_what_changed() {
    let mut it = Readers::shared("read-peers", &["get-a", "get-b", "via-c"]).await;
    it.scene.create_map("c", json!({"next": "d"})).await;
    let ports = [free_port(), free_port()];
    let token = it.scene.warmlog.path("token");
    std::fs::write(&token, "0123456789abcdef".repeat(2)).unwrap();
    let start = async |it: &Readers, number: usize| {
        let builder = it.scene.builder().await.lease("read-peers/lease").peer_token_file(&token);
        let builder = builder.peer_listen(([127, 0, 0, 1], ports[number]).into());
        it.manager(builder.peers(&format!("127.0.0.1:{}", ports[1 - number]))).await.start().await.unwrap()
    };
    let leader = start(&it, 0).await;
    until("the lease", async || leader.is_leading()).await;
    assert_eq!(it.ran().await.len(), 3);

    let standbys = Warmlog::new(env!("CARGO_BIN_EXE_warmlog"), it.scene.warmlog.kubeconfig.clone());
    let _leaders = std::mem::replace(&mut it.scene.warmlog, standbys);
    let standby = start(&it, 1).await;
    // Its seed is older than this read set.
    it.edit("c", json!({"data": {"next": "e"}})).await;
    assert_eq!(it.ran.next().await, "via-c");
    let follows = async || it.scene.warmlog.json("status").await["lease"]["following"]["wouldSweep"] == false;
    until("the standby to follow", follows).await;
    leader.shutdown().await.unwrap();
    it.scene.create_map("a", json!({})).await;
    until("the takeover", async || standby.is_leading()).await;
    assert_eq!(it.ran().await, ["get-a"]);
    it.scene.create_map("d", json!({})).await;
    assert_eq!(it.ran().await, [""; 0]);
    it.scene.create_map("e", json!({})).await;
    assert_eq!(it.ran().await, ["via-c"]);
}

#[tokio::test]
async fn a_read_that_quotes_a_secret_is_widened_and_stays_off_the_disk() {
    let (scene, _) = Scene::shared("read-secrets").await;
    scene.create_set("a").await;
    scene
        .api
        .create(&scene.url("secrets"), json!({"metadata": {"name": "key"}, "stringData": {"id": "hunter2-hunter2"}}))
        .await;
    let mut manager = scene.manager().await;
    let ran = Notes::new();
    let by_id = manager.index(scene.feed(), "id", 1, |secret: &Secret| [secret.name_any()]);
    let context = (manager.cache(scene.feed::<Secret>()), by_id, manager.cache(scene.feed::<ConfigMap>()), ran.clone());
    type Context = (Cache<Secret>, Index<Secret>, Cache<ConfigMap>, Notes<()>);
    let reconcile = async |_: Arc<ReplicaSet>, context: Arc<Context>| {
        let (secrets, by_id, maps, ran) = &*context;
        let secret = secrets.get(&ObjectRef::new("key").within("read-secrets"))?.unwrap();
        let id = String::from_utf8(secret.data.as_ref().unwrap()["id"].0.clone())?;
        by_id.get("swordfish")?;
        maps.get(&ObjectRef::new(&format!("for-{id}")).within("read-secrets"))?;
        ran.push(());
        anyhow::Ok(Action::await_change())
    };
    manager.add(Controller::new("sets", scene.feed(), reconcile, Arc::new(context)).follow_reads());
    let _running = scene.start(manager).await;
    ran.next().await;
    let why = scene.warmlog.text("why rs a -n read-secrets").await;
    assert_has(&why, &["all configmaps in read-secrets\n", "all secrets\n", "secrets read-secrets/key\n"]);
    for (path, bytes) in scene.warmlog.stored_files() {
        let text = String::from_utf8_lossy(&bytes);
        assert!(!text.contains("hunter2") && !text.contains("swordfish"), "{}", path.display());
    }
    scene.create_map("for-hunter2-hunter2", json!({})).await;
    ran.next().await;
}
