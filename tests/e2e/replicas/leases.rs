//! Leader election.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::apps::v1::ReplicaSet;
use serde_json::json;
use warmlog::{Action, CacheError, Controller};
use warmlog_harness::{Admin, Answer, Injection, eventually, until};

use super::LONG;
use crate::library::embedded::Notes;
use crate::scene::{Scene, assert_has, rule, time};

#[tokio::test]
async fn a_standby_is_warm_and_idle_and_takes_over_from_a_clean_stop_at_once() {
    let (one, plane) = Scene::shared("handover").await;
    let two = one.replica().await;
    one.create_sets(&["a", "b", "c"]).await;
    let flags = |scene: &Scene| scene.candidate("web", &format!("{LONG} --workers 1 --notify-removed"));
    let first = one.warmlog.run(&flags(&one)).await;
    one.until_leading().await;
    let mut second = two.warmlog.run(&flags(&two)).await;
    second.wait_for("standing by for").await;
    let lease = one.lease("web").await;
    let status = two.warmlog.json("status").await;
    assert_eq!(json!([lease["leaseDurationSeconds"], lease["leaseTransitions"]]), json!([3600, 0]));
    assert_eq!([&one.election().await["identity"], &status["lease"]["holder"]], [&lease["holderIdentity"]; 2]);
    assert_eq!(json!([status["ready"], status["controllers"][0]["state"]]), json!([true, "standby"]));

    // A restart on the same store neither waits nor sweeps.
    assert_eq!(one.hook.take_names(), ["a", "b", "c"]);
    first.kill().await;
    let first = one.warmlog.run(&flags(&one)).await;
    one.until_leading().await;
    one.touch("pods/c-0").await;
    one.api.delete(&one.url("replicasets/b")).await;
    until("the removal", async || one.warmlog.feed("replicasets.apps").await["objects"] == 2).await;
    one.until_in_step("pods").await;
    one.warmlog.settle().await;
    assert_eq!(one.hook.take_names(), ["b", "c"]);
    two.until_in_step("pods").await;
    assert_eq!(two.hook.take_names(), [""; 0]);
    let metrics = async |scene: &Scene| Admin::of(&scene.warmlog).send("GET", "/metrics", "").await.1;
    assert_has(&metrics(&one).await, &["leader_election_master_status{name=\"web\"} 1"]);
    assert_has(&metrics(&two).await, &["leader_election_master_status{name=\"web\"} 0"]);

    first.stop().await;
    two.until_leading().await;
    let calls = two.hook.take();
    let names = Vec::from_iter(calls.iter().map(|call| call["key"]["name"].as_str().unwrap()));
    assert_eq!(names, ["c", "a"], "the change comes ahead of the sweep, and the removal was done");
    assert_has(&two.warmlog.text("why rs a -n handover").await, &["taken over as leader"]);
    assert_eq!(one.lease("web").await["leaseTransitions"], 1);
    assert_eq!(plane.full_lists("/namespaces/handover/pods"), 2);

    second.stop().await;
    let released = one.lease("web").await;
    assert_eq!(json!([released["holderIdentity"], released["leaseDurationSeconds"]]), json!(["", 1]));
}

#[tokio::test]
async fn a_leader_that_is_cut_off_drops_its_attempts_before_another_starts_any() {
    let (mut one, _) = Scene::shared("partitioned").await;
    let two = one.replica().await;
    let proxy = one.proxy().await;
    one.create_sets(&["a"]).await;

    struct Dropped(Notes<Timestamp>);
    impl Drop for Dropped {
        fn drop(&mut self) {
            self.0.push(Timestamp::now());
        }
    }
    let moments = Notes::new();
    let seconds = Duration::from_secs;
    let never_ends = async |_: Arc<ReplicaSet>, moments: Arc<Notes<Timestamp>>| {
        moments.push(Timestamp::now());
        let _dropped = Dropped(Notes::clone(&moments));
        std::future::pending::<Result<Action, CacheError>>().await
    };
    let builder = one.builder().await.lease("partitioned/web").lease_timings(seconds(8), seconds(5), seconds(1));
    let mut manager = builder.shutdown_grace(Duration::ZERO).build().await.unwrap();
    manager.add(Controller::new("sets", one.feed(), never_ends, Arc::new(moments.clone())).timeout(seconds(3600)));
    let running = manager.start().await.unwrap();
    moments.next().await;
    assert!(running.is_leading());
    let mut second = two.warmlog.run(&two.candidate("web", LONG)).await;
    second.wait_for("standing by for").await;

    proxy.set_rule(|url| url.contains("/leases").then_some(Injection::Silence));
    let dropped = moments.next().await;
    let called = time(&two.hook.next("a").await["received"]);
    assert!(dropped < time(&two.lease("web").await["acquireTime"]) && dropped < called);
    assert!(!running.is_leading());
    let key = one.warmlog.items("queue").await.remove(0);
    assert_eq!(json!([key["state"], key["failures"]]), json!(["due", 0]));
    assert_has(&one.warmlog.text("status").await, &["standing by", "went silent"]);

    // It stands again, and does not release a lease under which an attempt was cut off.
    proxy.set_rule(|_| None);
    second.stop().await;
    moments.next().await;
    let identity = one.election().await["identity"].take();
    running.shutdown().await.unwrap();
    assert_eq!(one.lease("web").await["holderIdentity"], identity);
}

#[tokio::test]
async fn it_shares_a_lease_with_client_go_and_takes_over_from_a_crash() {
    let (scene, plane) = Scene::shared("mixed").await;
    scene.create_sets(&["a"]).await;
    let first = scene.warmlog.run(&scene.candidate("web", LONG)).await;
    scene.until_leading().await;
    let ours = scene.lease("web").await["holderIdentity"].take();
    let flags = "--leader-elect-resource-namespace=mixed --leader-elect-resource-name=web \
                 --leader-elect-lease-duration=5s --leader-elect-renew-deadline=4s --leader-elect-retry-period=500ms";
    let manager = plane.idle_controller_manager(flags);
    until("client-go to try", async || plane.log("kube-controller-manager").contains("attempting to acquire")).await;
    assert_eq!(scene.lease("web").await["holderIdentity"], ours);

    first.stop().await;
    let held = async || Some(scene.lease("web").await).filter(|lease| lease["leaseTransitions"] == 1);
    assert_ne!(eventually("client-go to lead", held).await["holderIdentity"], ours);
    let mut again = scene.warmlog.run(&scene.candidate("web", LONG)).await;
    again.wait_for("standing by for").await;
    scene.hook.take();

    drop(manager);
    let last = scene.lease("web").await;
    scene.hook.next("a").await;
    let lease = scene.lease("web").await;
    assert_eq!((&lease["holderIdentity"], &lease["leaseTransitions"]), (&ours, &json!(2)));
    assert!(time(&lease["acquireTime"]) >= time(&last["renewTime"]) + Duration::from_secs(5));
}

#[tokio::test]
async fn a_lease_that_is_taken_or_deleted_ends_the_term() {
    let (scene, _) = Scene::shared("usurped").await;
    scene.create_sets(&["a"]).await;
    scene.hook.answer("a", Answer::Later);
    let mut run = scene.warmlog.run(&scene.candidate("web", &format!("{LONG} --timeout 1h"))).await;
    scene.hook.next("a").await;
    let hold = json!({"metadata": {"labels": {"kept": "yes"}}, "spec": {"holderIdentity": "\u{1b}[2Jother", "leaseDurationSeconds": 4}});
    scene.api.patch(&scene.lease_url("web"), hold).await;
    run.wait_for("its key is due again").await;
    assert!(!scene.warmlog.text("status").await.contains('\u{1b}'));
    assert_eq!(scene.hook.next("a").await["attempt"], 1);
    assert_eq!(scene.api.get(&scene.lease_url("web")).await["metadata"]["labels"]["kept"], "yes");

    scene.api.delete(&scene.lease_url("web")).await;
    scene.hook.next("a").await;
    assert_eq!(scene.lease("web").await["leaseTransitions"], 0);
}

#[tokio::test]
async fn mistakes_are_named_at_the_start() {
    let (mut scene, plane) = Scene::shared("lease-mistakes").await;
    let rules = json!([rule("", "pods", &["list", "watch"]), rule("apps", "replicasets", &["list", "watch"])]);
    let token = scene.account("reader", rules).await;
    scene.sign_in(plane, json!({"token": token}));
    for (flags, cause) in [
        (scene.candidate("web", ""), "missing the right to get the lease lease-mistakes/web"),
        (scene.candidate("../x", ""), "not a lease's name"),
        (scene.candidate("web", "--lease-renew-deadline 15s"), "shorter than its duration"),
        (scene.candidate("web", "--lease-duration 15500ms"), "whole seconds"),
        (scene.controller("--lease web --lease-retry-period 9s"), "1.2 times"),
        (scene.controller("--lease-duration 20s"), "need --lease"),
        (scene.watch("pods --lease web"), "this run has none"),
        (scene.watch("pods --seed-from http://127.0.0.1:1"), "needs --seed-token-file"),
        (scene.watch("pods --seed-from ftp://peer"), "a form such as"),
    ] {
        assert_has(&scene.warmlog.refusal(&format!("run {flags}")).await, &[cause]);
    }
    assert!(!scene.warmlog.store().exists());
}
