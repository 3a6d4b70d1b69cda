//! Standbys that follow the leader's queue, and stores that are seeded over the same link.

use std::fs;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::{Value, json};
use warmlog::{CacheError, Change, Listener, Running};
use warmlog_harness::{Admin, Answer, Browser, Run, free_port, until};

use super::{LONG, SHORT};
use crate::library::embedded::Notes;
use crate::scene::{Scene, assert_has};
use crate::store::secrets::{SECRET, raw_text};

pub const TOKEN: &str = "0123456789abcdef0123456789abcdef";

impl Scene {
    /// The flags of a peer that listens on `own`, and dials `all`.
    pub fn peer(&self, own: u16, all: &[u16]) -> String {
        if !self.warmlog.path("token").exists() {
            self.set_tokens(&[TOKEN]);
        }
        let peers = String::from_iter(all.iter().map(|port| format!(" --peers 127.0.0.1:{port}")));
        format!("--peer-token-file token --peer-listen {own}{peers}")
    }

    /// As the kubelet does, it never shows half a file.
    pub fn set_tokens(&self, tokens: &[&str]) {
        fs::write(self.warmlog.path("token.new"), tokens.join("\n")).unwrap();
        fs::rename(self.warmlog.path("token.new"), self.warmlog.path("token")).unwrap();
    }

    /// Waits until it would go on with the queue of the replica that leads.
    pub async fn until_following(&self, leader: &Scene) {
        let identity = leader.election().await["identity"].take();
        until("the standby to follow", async || {
            let following = self.election().await["following"].take();
            following["leader"] == identity && following["wouldSweep"] == false
        })
        .await;
    }

    async fn until_queue_is_that_of(&self, leader: &Scene) -> Vec<Value> {
        self.until_following(leader).await;
        leader.warmlog.settle().await;
        until("the queues to agree", async || self.warmlog.items("queue").await == leader.warmlog.items("queue").await)
            .await;
        leader.warmlog.items("queue").await
    }

    /// Makes a key fail this many times more, with its backoff cut short by changes.
    pub async fn fail(&self, name: &str, times: usize) {
        self.hook.answer(name, Answer::With(500, "broken".into()));
        let failures = async || {
            let queue = self.warmlog.items("queue").await;
            queue.iter().find(|key| key["name"] == name && key["state"] == "retrying")?["failures"].as_u64()
        };
        for _ in 0..times {
            let before = failures().await;
            self.touch(&format!("replicasets/{name}")).await;
            until("a failure", async || failures().await > before).await;
        }
    }
}

/// A leader with a settled key, one that has failed 8 times, one with a timer for tomorrow, and a failing removal.
async fn busy_leader(namespace: &'static str, flags: impl Fn(&Scene) -> String) -> (Scene, Run) {
    let (scene, _) = Scene::shared(namespace).await;
    scene.create_sets(&["changed", "gone", "settled", "stuck", "timer"]).await;
    scene.hook.answer("timer", Answer::With(200, json!({"requeueAfterSeconds": 86_400}).to_string()));
    let run = scene.warmlog.run(&flags(&scene)).await;
    scene.until_leading().await;
    scene.fail("stuck", 8).await;
    scene.hook.answer("gone", Answer::With(500, String::new()));
    scene.api.delete(&scene.url("replicasets/gone")).await;
    scene.queued("gone", "retrying").await;
    (scene, run)
}

#[tokio::test]
async fn a_takeover_keeps_failures_timers_and_removals_and_runs_only_what_is_due() {
    let ports = [(); 3].map(|()| free_port());
    let flags = |scene: &Scene, own| {
        scene.candidate("web", &format!("{SHORT} --backoff 1h..1h --notify-removed {}", scene.peer(ports[own], &ports)))
    };
    let (one, first) = busy_leader("followed", |scene| flags(scene, 0)).await;
    let two = one.replica().await;
    let second = two.warmlog.run(&flags(&two, 1)).await;
    assert_has(&second.log(), &["seeded with 9 objects from peer 127.0.0.1:"]);
    one.fail("stuck", 1).await;
    let owed = two.until_queue_is_that_of(&one).await;
    let failures = Vec::from_iter(owed.iter().map(|key| json!([key["name"], key["failures"]])));
    assert_eq!(json!(failures), json!([["gone", 1], ["stuck", 9], ["timer", 0]]));

    first.kill().await;
    one.touch("pods/changed-0").await;
    two.until_leading().await;
    assert_eq!(two.hook.take_names(), ["changed"]);
    assert_eq!(two.warmlog.items("queue").await, owed);

    // A pause, and an attempt that a clean stop lets end, reach the next leader too.
    let three = one.replica().await;
    let _third = three.warmlog.run(&flags(&three, 2)).await;
    three.until_following(&two).await;
    two.hook.answer("changed", Answer::Later);
    one.touch("pods/changed-0").await;
    two.hook.next("changed").await;
    two.warmlog.text("pause replicaset").await;
    let mut second = second;
    second.send_sigterm().await;
    second.wait_for("stopping").await;
    two.hook.answer("changed", Answer::With(200, String::new()));
    assert!(second.exit().await.success());
    three.until_leading().await;
    assert_eq!(three.warmlog.json("status").await["controllers"][0]["paused"], true);
    assert_eq!(three.warmlog.items("queue").await, owed);

    three.warmlog.text("resume replicaset").await;
    three.warmlog.text("retry replicaset").await;
    let removal = three.hook.next("gone").await;
    assert_eq!(json!([removal["removed"], removal["attempt"]]), json!(["deleted", 2]));
    assert_eq!(three.hook.next("stuck").await["attempt"], 10);
    three.warmlog.settle().await;
    assert_eq!(three.hook.take_names(), [""; 0]);
}

#[tokio::test]
async fn a_new_revision_sweeps_and_a_frozen_standby_holds_nothing_up() {
    let ports = [(); 2].map(|()| free_port());
    let flags = |scene: &Scene, own| {
        scene.candidate("web", &format!("{LONG} --backoff 1h..1h --notify-removed {}", scene.peer(ports[own], &ports)))
    };
    let (one, first) = busy_leader("peers-revised", |scene| flags(scene, 0)).await;
    let two = one.replica().await;
    let second = two.warmlog.run(&flags(&two, 1).replace("--revision 1", "--revision 2")).await;
    until("a report", async || two.election().await["following"]["wouldSweep"] == true).await;

    second.signal("STOP").await;
    one.fail("stuck", 4).await;
    first.stop().await;
    assert_eq!(one.lease("web").await["holderIdentity"], "");
    second.signal("CONT").await;
    two.until_leading().await;
    assert_eq!(two.hook.take_names(), ["changed", "gone", "settled", "stuck", "timer"]);
}

#[tokio::test]
async fn without_peers_a_standby_keeps_a_removal_until_the_lease_says_that_it_is_done() {
    let (one, _) = Scene::shared("marked").await;
    let two = one.replica().await;
    one.create_sets(&["done", "failing"]).await;
    let flags = |scene: &Scene| scene.candidate("web", &format!("{LONG} --backoff 1h..1h --notify-removed"));
    let first = one.warmlog.run(&flags(&one)).await;
    one.until_leading().await;
    let _second = two.warmlog.run(&flags(&two)).await;
    one.hook.answer("failing", Answer::With(500, String::new()));
    for name in ["failing", "done"] {
        one.api.delete(&one.url(&format!("replicasets/{name}"))).await;
    }
    two.until_in_step("replicasets").await;
    until("the mark", async || two.warmlog.items("queue").await.len() == 1).await;

    first.stop().await;
    two.until_leading().await;
    let calls = Vec::from_iter(two.hook.take().iter().map(|call| json!([call["key"]["name"], call["removed"]])));
    assert_eq!(calls, [json!(["failing", "deleted"])]);
}

#[tokio::test]
async fn status_the_page_and_the_metrics_show_each_peer_and_a_standbys_lag() {
    let (one, _) = Scene::shared("shown").await;
    let two = one.replica().await;
    let ports = [(); 3].map(|()| free_port());
    // The name leads to the standby a second time.
    let flags = |scene: &Scene, own| {
        scene.candidate("web", &format!("{LONG} {} --peers localhost:{}", scene.peer(ports[own], &ports), ports[1]))
    };
    let _first = one.warmlog.run(&flags(&one, 0)).await;
    one.until_leading().await;
    let _second = two.warmlog.run(&flags(&two, 1)).await;
    two.until_following(&one).await;
    let [leader, standby, absent] = ports.map(|port| format!("127.0.0.1:{port}"));
    let peer = async |scene: &Scene, address: &str| {
        let peers = scene.warmlog.json("status").await["peers"].take();
        peers.as_array().unwrap().iter().find(|peer| peer["address"] == address).cloned().unwrap_or_default()
    };
    until("the leader to hear", async || peer(&one, &standby).await["following"]["wouldSweep"] == false).await;
    until("the standby to show it", async || peer(&two, &leader).await["state"] == "leading").await;
    assert_eq!(peer(&one, &standby).await["identity"], two.election().await["identity"]);
    assert_eq!(peer(&one, &leader).await, Value::Null);
    assert_has(&one.warmlog.text("status").await, &[&standby, "s behind the leader's queue", &absent, "unreachable"]);

    let admin = Admin::of(&two.warmlog);
    let linked = format!("warmlog_peer{{peer=\"{leader}\",state=\"leading\"}} 1");
    let metrics = admin.send("GET", "/metrics", "").await.1;
    assert_has(&metrics, &[&linked, "\nwarmlog_standby_lag_seconds ", "\nwarmlog_standby_would_sweep 0"]);
    let browser = Browser::start().await;
    browser.open(&format!("{}/#token={}", admin.url, admin.token)).await;
    assert_has(&browser.wait_for("#peers", &leader).await, &["leading", &absent, "unreachable"]);
    browser.wait_for("#health", "Behind the leader by").await;
    assert_eq!(browser.take_errors().await, [""; 0]);
}

#[tokio::test]
async fn secrets_are_seeded_only_between_peers_that_share_the_key() {
    let (scene, plane) = Scene::shared("seeded-secrets").await;
    scene.api.create(&scene.url("secrets"), json!({"metadata": {"name": "a"}, "data": {"key": SECRET[1]}})).await;
    let port = free_port();
    let start = async |pod: &Scene, own, key: &str| {
        fs::write(pod.warmlog.path("keys"), key.repeat(64)).unwrap();
        let controller = format!("-n seeded-secrets --for secrets --hook {}", pod.hook.url);
        let run = pod.warmlog.run(&format!("{controller} --encryption-key-file keys {}", pod.peer(own, &[port]))).await;
        assert_eq!(pod.hook.next("a").await["object"]["data"]["key"], SECRET[1]);
        assert!(SECRET.iter().all(|secret| !raw_text(pod).contains(secret)));
        run
    };
    let _first = start(&scene, port, "1").await;
    let lists = || plane.full_lists("/namespaces/seeded-secrets/secrets");
    let before = lists();

    let same = start(&scene.replica().await, free_port(), "1").await;
    assert_has(&same.log(), &["seeded with 1 object", "resumed 1 object"]);
    assert_eq!(lists(), before);
    let other = start(&scene.replica().await, free_port(), "2").await;
    assert_has(&other.log(), &["seeded with 1 object", "listed 1 object"]);
}

#[tokio::test]
async fn a_leader_only_listener_goes_on_at_the_next_leader_with_no_reset() {
    let (one, _) = Scene::shared("relayed").await;
    let two = one.replica().await;
    let set = one.create_set("a").await;
    let ports = [(); 2].map(|()| free_port());
    let heard = Notes::new();
    let start = async |scene: &Scene, own: usize| -> Running {
        scene.set_tokens(&[TOKEN]);
        let builder = scene.builder().await.lease("relayed/web").peer_token_file(scene.warmlog.path("token"));
        let builder = builder.peer_listen(([127, 0, 0, 1], ports[own]).into());
        let mut manager = builder.peers(&format!("127.0.0.1:{}", ports[1 - own])).build().await.unwrap();
        let heard = heard.clone();
        let handler = move |change: Change<Pod>| {
            let name = |pod: Arc<Pod>| pod.name_any();
            let what = match change {
                Change::Added(pod) => name(pod),
                other => format!("{other:?}"),
            };
            // The first leader never gets past this one.
            let is_stuck = own == 0 && what == "a-2";
            heard.push(format!("{own}: {what}"));
            async move { if is_stuck { std::future::pending().await } else { Ok::<_, CacheError>(()) } }
        };
        manager.listen(Listener::new("pods", scene.feed(), handler).leader_only());
        scene.start(manager).await
    };
    let first = start(&one, 0).await;
    assert_eq!(heard.next().await, "0: Reset([])");
    let _second = start(&two, 1).await;
    one.create_pod("a-1", &set).await;
    assert_eq!(heard.next().await, "0: a-1");
    let behind = async || two.warmlog.json("status").await["listeners"][0].take();
    two.until_in_step("pods").await;
    until("the standby to follow", async || {
        behind().await == json!({"name": "pods", "backlog": 0, "needsReset": false})
    })
    .await;
    one.create_pod("a-2", &set).await;
    one.create_pod("a-3", &set).await;
    assert_eq!(heard.next().await, "0: a-2");

    first.shutdown().await.unwrap();
    assert_eq!([heard.next().await, heard.next().await], ["1: a-2", "1: a-3"]);
}
