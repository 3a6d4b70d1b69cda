//! An empty store that starts from a peer's state, or an archive's.

use std::fs;

use serde_json::json;
use warmlog_harness::{Admin, Answer, Run, free_port};

use crate::scene::{Scene, assert_has};

impl Scene {
    /// A pod of a Deployment: an empty store, a token that all share, and whichever peer is up.
    async fn new_pod(&self, peer: Option<&Scene>) -> (Scene, Run) {
        let pod = self.replica().await;
        fs::write(pod.warmlog.path("peers"), "shared-secret\n").unwrap();
        let url = peer.map_or(format!("http://127.0.0.1:{}", free_port()), |peer| Admin::of(&peer.warmlog).url);
        let flags = format!(
            "--backoff 1h..1h --admin-read-token-file peers --seed-from {url} --lease-duration 1h --lease-renew-deadline 30m"
        );
        let run = pod.warmlog.run(&pod.candidate("web", &flags)).await;
        (pod, run)
    }
}

#[tokio::test]
async fn a_rollout_of_two_replicas_lists_nothing_and_keeps_the_backoff() {
    let (scene, plane) = Scene::shared("rollout").await;
    scene.create_sets(&["a", "b", "stuck"]).await;
    let lists =
        || plane.lists_by_anyone("/namespaces/rollout/pods") + plane.lists_by_anyone("/namespaces/rollout/replicasets");
    let (one, first) = scene.new_pod(None).await;
    assert_has(&first.log(), &["not seeded from", "Connection refused", "listed 3 objects"]);
    one.until_leading().await;
    one.hook.answer("stuck", Answer::With(500, String::new()));
    one.hook.take();
    scene.touch("replicasets/stuck").await;
    one.hook.next("stuck").await;
    one.warmlog.settle().await;
    let retry = one.queued("stuck", "retrying").await;
    let before = lists();

    let (two, second) = scene.new_pod(Some(&one)).await;
    scene.touch("pods/a-0").await;
    let (three, third) = scene.new_pod(Some(&two)).await;
    second.stop().await;
    scene.api.delete(&scene.url("pods/b-0")).await;
    let (four, _fourth) = scene.new_pod(Some(&one)).await;
    first.stop().await;
    assert_has(&third.log(), &["seeded with 6 objects"]);

    let leads = async |pod: &Scene| pod.election().await["leading"] == true;
    warmlog_harness::until("a new leader", async || leads(&three).await || leads(&four).await).await;
    let (leader, standby) = if leads(&three).await { (&three, &four) } else { (&four, &three) };
    leader.until_leading().await;
    assert_eq!((leader.hook.take_names(), standby.hook.take_names()), (vec!["a".into(), "b".into()], vec![]));
    let kept = leader.queued("stuck", "retrying").await;
    assert_eq!([&kept["at"], &kept["failures"]], [&retry["at"], &retry["failures"]]);
    assert_eq!(lists(), before);
    for pod in [leader, standby] {
        pod.until_in_step("pods").await;
        assert_eq!(pod.warmlog.feed("pods").await["lists"], json!({}));
        assert_eq!(pod.warmlog.json("verify").await["damage"], json!([]));
        assert!(!pod.warmlog.store().join("seed.partial").exists());
    }
}

#[tokio::test]
async fn an_archive_seeds_once_unless_it_is_partial_damaged_or_too_open() {
    let (scene, _) = Scene::shared("sown").await;
    scene.create_sets(&["a"]).await;
    scene.hook.answer("a", Answer::Later);
    let run = scene.warmlog.run(&scene.controller("--timeout 1h")).await;
    let position = scene.hook.next("a").await["position"].as_u64();
    for export in ["whole", "redacted --redact image", "narrow --resource pods"] {
        scene.warmlog.text(&format!("export {export}")).await;
    }
    let path = |name: &str| scene.warmlog.path(name).display().to_string();
    fs::write(path("cut"), &fs::read(path("whole")).unwrap()[..200]).unwrap();
    fs::write(path("wrong"), "wrong").unwrap();
    scene.touch("pods/a-0").await;

    let pod = scene.replica().await;
    let peer = Admin::of(&scene.warmlog).url;
    let sources = ["redacted", "narrow", "cut", "absent", "whole"].map(|name| format!("--seed-from {}", path(name)));
    let flags =
        pod.controller(&format!("--seed-token-file {} --seed-from {peer} {}", path("wrong"), sources.join(" ")));
    let seeded = pod.warmlog.run(&flags).await;
    assert_eq!(seeded.log().matches("is not seeded").count(), 5, "{}", seeded.log());
    assert_has(&seeded.log(), &["refuses the token", "holds only pods", "seeded with 2 objects", "with no list"]);
    let call = pod.hook.next("a").await;
    assert!(call["attempt"] == 1 && call["position"].as_u64() > position, "{call}");
    pod.until_in_step("pods").await;
    seeded.kill().await;
    assert!(!pod.warmlog.run(&flags).await.log().contains("seeded"));
    run.kill().await;

    let wary = scene.replica().await;
    let run = wary.warmlog.run(&wary.watch(&format!("pods --sensitive pods --seed-from {}", path("whole")))).await;
    assert_has(&run.log(), &["bodies of pods, which are sensitive here", "listed 1 object"]);
}
