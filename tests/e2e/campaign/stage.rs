//! A controller for ReplicaSets that own ConfigMaps, changes for it to see, and the checks that it has seen them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};
use warmlog_harness::{Admin, Answer, Run, eventually, until};

use crate::scene::{Scene, reference};

const SETS: [&str; 5] = ["a", "b", "c", "d", "e"];
/// A set that never changes.
pub const SETTLED: &str = "settled";
/// A set and an ownerless map that change for the feeds' sake. On the other keys that would hide a lost trigger.
const TICKER: &str = "ticker";

pub struct Stage {
    pub scene: Scene,
    pub seen: Seen,
    /// Then positions say nothing of which call is the later.
    pub has_many_stores: bool,
    /// The keys whose calls do not succeed for now.
    held: BTreeSet<&'static str>,
}

/// What the hook has been told.
#[derive(Clone, Default)]
pub struct Seen {
    /// The last call that succeeded, by name.
    pub calls: BTreeMap<String, Value>,
    /// The UIDs that it has heard of, and not heard the end of.
    living: BTreeSet<String>,
    removed: BTreeSet<String>,
    /// All calls, by name.
    counts: BTreeMap<String, usize>,
}

impl Stage {
    pub async fn new(namespace: &'static str) -> Self {
        let (scene, _) = Scene::shared(namespace).await;
        for name in SETS.into_iter().chain([SETTLED, TICKER]) {
            scene.create_set(name).await;
        }
        scene.api.create(&scene.url("configmaps"), json!({"metadata": {"name": TICKER}})).await;
        Self { scene, seen: Seen::default(), has_many_stores: false, held: BTreeSet::new() }
    }

    pub fn flags(&self, more: &str) -> String {
        self.controller(&format!("--backoff 50ms..50ms --shutdown-grace 1ms {more}"))
    }

    pub fn controller(&self, more: &str) -> String {
        let Scene { namespace, hook, .. } = &self.scene;
        format!("-n {namespace} --for rs --owns cm --hook {} --revision 1 --notify-removed {more}", hook.url)
    }

    pub fn admin(&self) -> Admin {
        Admin::of(&self.scene.warmlog)
    }

    /// The log's folders, oldest first.
    pub fn generations(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.scene.warmlog.store().join("log-1.v1")).unwrap();
        let folders = BTreeSet::from_iter(entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()));
        folders.into_iter().collect()
    }

    /// Waits until the process is ready, or has ended. An event of its own spares a feed the wait for a bookmark.
    pub async fn becomes_ready(&self, run: &mut Run) -> bool {
        eventually("the process to be ready", async || {
            let log = run.log();
            if log.contains("ready after") || run.has_ended() {
                return Some(log.contains("ready after"));
            }
            if log.contains("the admin endpoint is at") {
                self.scene.touch(&format!("replicasets/{TICKER}")).await;
                self.add_noise(&mut Rng::new(), 8).await;
            }
            None
        })
        .await
    }

    pub async fn start(&self, more: &str) -> Run {
        let mut run = self.scene.warmlog.spawn(&self.flags(more));
        assert!(self.becomes_ready(&mut run).await, "the process ended");
        run
    }

    /// Makes the log grow, with no key due.
    pub async fn add_noise(&self, rng: &mut Rng, bytes: usize) {
        let noise: String = std::iter::repeat_with(|| rng.alphanumeric()).take(bytes).collect();
        self.scene.api.patch(&self.scene.url(&format!("configmaps/{TICKER}")), json!({"data": {"noise": noise}})).await;
    }

    /// Changes a set, or adds, changes or deletes its child.
    pub async fn change(&self, name: &str, rng: &mut Rng) {
        let scene = &self.scene;
        let set = format!("replicasets/{name}");
        let child = format!("configmaps/{name}");
        if rng.u8(..3) == 0 {
            scene.touch(&set).await;
        } else if scene.api.try_text(&scene.url(&child)).await.is_none() {
            let owner = reference(&scene.api.get(&scene.url(&set)).await);
            let map = json!({"metadata": {"name": name, "ownerReferences": [owner]}});
            scene.api.create(&scene.url("configmaps"), map).await;
        } else if rng.u8(..3) == 0 {
            scene.api.delete(&scene.url(&child)).await;
        } else {
            scene.touch(&child).await;
        }
    }

    pub fn any_set(rng: &mut Rng) -> &'static str {
        SETS[rng.usize(..SETS.len())]
    }

    /// Deletes a set and its child, and makes another of its name.
    pub async fn replace(&self, name: &str) {
        let child = self.scene.url(&format!("configmaps/{name}"));
        if self.scene.api.try_text(&child).await.is_some() {
            self.scene.api.delete(&child).await;
        }
        self.scene.api.delete(&self.scene.url(&format!("replicasets/{name}"))).await;
        self.scene.create_set(name).await;
    }

    /// For a run in which some process sees every change, so that even a set which never ran is owed its removal.
    pub async fn replace_and_expect_removal(&mut self, name: &str) {
        let set = self.scene.api.get(&self.scene.url(&format!("replicasets/{name}"))).await;
        self.seen.living.insert(text(&set["metadata"]["uid"]));
        self.replace(name).await;
    }

    /// Keeps a key running or failing, so that its work is still owed when the process ends.
    pub fn hold(&mut self, name: &'static str, rng: &mut Rng) {
        self.hold_with(name, if rng.bool() { Answer::Later } else { Answer::With(500, String::new()) });
    }

    pub fn hold_with(&mut self, name: &'static str, answer: Answer) {
        self.take_calls();
        self.scene.hook.answer(name, answer);
        self.held.insert(name);
    }

    pub fn release(&mut self) {
        self.take_calls();
        for name in std::mem::take(&mut self.held) {
            self.scene.hook.answer(name, Answer::With(200, String::new()));
        }
    }

    /// How often each has been called.
    pub fn calls_for<const N: usize>(&mut self, names: [&str; N]) -> [Option<usize>; N] {
        self.take_calls();
        names.map(|name| self.seen.counts.get(name).copied())
    }

    pub async fn until_called(&mut self, name: &str) {
        let before = self.calls_for([name]);
        until(&format!("a call for {name}"), async || self.calls_for([name]) > before).await;
    }

    fn take_calls(&mut self) {
        for call in self.scene.hook.take() {
            let name = text(&call["key"]["name"]);
            let uid = text(&call["object"]["metadata"]["uid"]);
            self.seen.living.insert(uid.clone());
            *self.seen.counts.entry(name.clone()).or_default() += 1;
            if self.held.contains(name.as_str()) {
                continue;
            }
            if call.get("removed").is_some() {
                self.seen.removed.insert(uid);
            } else if self
                .seen
                .calls
                .get(&name)
                .is_none_or(|last| self.has_many_stores || last["position"].as_u64() < call["position"].as_u64())
            {
                self.seen.calls.insert(name, call);
            }
        }
        let Seen { living, removed, .. } = &mut self.seen;
        living.retain(|uid| !removed.contains(uid));
    }

    /// Waits until the cache equals the server, and the hook has seen it all.
    pub async fn check(&mut self) {
        self.until_cached("replicasets").await;
        self.until_cached("configmaps").await;
        self.check_hook().await;
    }

    /// Waits until the hook has succeeded on the newest of every set, and on each removal.
    pub async fn check_hook(&mut self) {
        let sets = self.listed("replicasets").await;
        let maps = self.listed("configmaps").await;
        let uids = BTreeSet::from_iter(sets.iter().map(|set| text(&set["metadata"]["uid"])));
        for set in &sets {
            let name = text(&set["metadata"]["name"]);
            let is_child = |map: &&Value| map["metadata"]["ownerReferences"][0]["uid"] == set["metadata"]["uid"];
            let newest = json!([set, Vec::from_iter(maps.iter().filter(is_child))]);
            until(&format!("the hook to be called with the newest of {name}"), async || {
                self.take_calls();
                let call = self.seen.calls.get(&name);
                call.is_some_and(|call| json!([call["object"], call["owned"]["ConfigMap.v1"]]) == newest)
            })
            .await;
        }
        until("the hook to be told of every removal", async || {
            self.take_calls();
            self.seen.living.is_subset(&uids)
        })
        .await;
    }

    async fn listed(&self, resource: &str) -> Vec<Value> {
        let mut list = self.scene.api.get(&self.scene.url(resource)).await;
        let version = list["apiVersion"].clone();
        let kind = text(&list["kind"]).replace("List", "");
        // The server leaves the type out of a list's items.
        for item in list["items"].as_array_mut().unwrap() {
            item["apiVersion"] = version.clone();
            item["kind"] = kind.as_str().into();
        }
        serde_json::from_value(list["items"].take()).unwrap()
    }

    async fn until_cached(&self, resource: &str) {
        let listed = Value::from(self.listed(resource).await);
        let admin = self.admin();
        until(&format!("the cache of {resource} to equal the server"), async || {
            let (status, page) = admin.send("GET", &format!("/v1/objects?resource={resource}"), "").await;
            status == 200 && serde_json::from_str::<Value>(&page).unwrap()["items"] == listed
        })
        .await;
    }
}

pub async fn pause(rng: &mut Rng, most: Duration) {
    tokio::time::sleep(most.mul_f64(rng.f64())).await;
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().into()
}
