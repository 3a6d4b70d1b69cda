//! What survives the end of the process, of the server's history, and of the cluster.

use std::fs;

use serde_json::json;
use warmlog_harness::{Answer, ControlPlane};

use crate::scene::{Scene, assert_has, rule, shared_plane, time, without_null_times};

const SETS: [&str; 5] = ["a", "b", "c", "d", "e"];

/// Changes a child of `a`, deletes one of `c`, and adds one to `d`.
async fn change_children(scene: &Scene) {
    scene.touch("pods/a-0").await;
    scene.api.delete(&scene.url("pods/c-0")).await;
    scene.create_pod("d-1", &scene.api.get(&scene.url("replicasets/d")).await).await;
}

#[tokio::test]
async fn after_kill_9_the_cache_catches_up_with_no_list_and_only_owners_of_changes_run() {
    let (scene, plane) = Scene::shared("resume").await;
    scene.create_sets(&SETS).await;
    let args = scene.controller("--revision 1");
    let run = scene.warmlog.run(&args).await;
    scene.warmlog.settle().await;
    assert_eq!(scene.hook.take_names(), SETS);
    assert_eq!(plane.full_lists("/resume/"), 2);
    run.kill().await;

    change_children(&scene).await;
    let run = scene.warmlog.run(&args).await;
    assert!(scene.is_in_step("pods").await && scene.is_in_step("replicasets").await);
    scene.warmlog.settle().await;
    assert_eq!(scene.hook.take_names(), ["a", "c", "d"]);
    assert_eq!(plane.full_lists("/resume/"), 2);
    assert_has(&run.log(), &["pods in resume: resumed 5 objects from the store with no list, and caught up on "]);
}

#[tokio::test]
async fn after_a_gap_only_the_differences_run() {
    let mut plane = ControlPlane::start().await;
    let scene = Scene::on(&plane, "gap").await;
    scene.create_sets(&SETS).await;
    let args = scene.controller("--revision 1 --notify-removed");
    let run = scene.warmlog.run(&args).await;
    scene.warmlog.settle().await;
    scene.hook.take();
    run.kill().await;

    change_children(&scene).await;
    let old = without_null_times(&scene.api.get(&scene.url("replicasets/e")).await);
    scene.api.delete(&scene.url("replicasets/e")).await;
    let new = without_null_times(&scene.create_set("e").await);
    plane.halt();
    plane.resume().await;

    let run = scene.warmlog.run(&args).await;
    assert!(scene.is_in_step("pods").await && scene.is_in_step("replicasets").await);
    assert_has(
        &run.log(),
        &["pods in gap: repaired 5 objects and found 3 differences, because the server could no longer replay"],
    );
    let removal = scene.hook.next("e").await;
    let addition = scene.hook.next("e").await;
    assert_eq!((&removal["removed"], &removal["object"]), (&json!("deleted"), &old));
    assert_eq!((addition.get("removed"), &addition["object"]), (None, &new));
    scene.warmlog.settle().await;
    assert_eq!(scene.hook.take_names(), ["a", "c", "d"]);

    // The same while it runs: the outage shows in `status`, and does not end the process.
    plane.halt();
    let feed = scene.feed_in("pods", "retrying").await;
    assert_has(feed["lastError"]["message"].as_str().unwrap(), &["no answer from https://127.0.0.1"]);
    assert_eq!(scene.warmlog.json("status").await["ready"], true);
    plane.resume().await;
    scene.touch("pods/b-0").await;
    scene.hook.next("b").await;
    scene.warmlog.settle().await;
    assert_eq!(scene.hook.take_names(), [""; 0]);
    run.stop().await;
}

#[tokio::test]
async fn a_failing_key_keeps_its_count_and_its_retry_time() {
    let (scene, _) = Scene::shared("backoff").await;
    scene.create_sets(&["broken", "timed"]).await;
    scene.hook.answer("broken", Answer::With(503, "out of order".into()));
    scene.hook.answer("timed", Answer::With(200, json!({"requeueAfterSeconds": 3600}).to_string()));
    let run = scene.warmlog.run(&scene.controller("--revision 1 --backoff 4s..1h")).await;
    assert_eq!(scene.hook.next("broken").await["attempt"], 1);
    scene.touch("pods/broken-0").await;
    assert_eq!(scene.hook.next("broken").await["attempt"], 2);
    scene.warmlog.settle().await;
    run.kill().await;

    let before = scene.warmlog.items("queue").await;
    let [failing, timed] = before.as_slice() else { panic!("{before:?}") };
    assert_eq!((&failing["state"], &timed["state"]), (&json!("retrying"), &json!("scheduled")));
    assert_eq!(failing["lastError"], "the hook answered 503 Service Unavailable: out of order");
    scene.hook.take();

    // With this backoff, only the stored time can bring the retry.
    let _run = scene.warmlog.run(&scene.controller("--revision 1 --backoff 1h..1h")).await;
    let retry = scene.hook.next("broken").await;
    assert_eq!(retry["attempt"], failing["failures"].as_u64().unwrap() + 1);
    assert!(time(&retry["received"]) >= time(&failing["at"]));
    assert_eq!(&scene.warmlog.items("queue").await[1], timed);
}

#[tokio::test]
async fn an_attempt_cut_off_by_a_crash_is_a_failure_and_one_cut_off_by_sigterm_is_not() {
    let (scene, _) = Scene::shared("cut-off").await;
    scene.create_sets(&["slow"]).await;
    scene.hook.answer("slow", Answer::Later);
    let args = scene.controller("--revision 1 --backoff 1s..1s --shutdown-grace 100ms");
    let run = scene.warmlog.run(&args).await;
    let first = scene.hook.next("slow").await;
    run.stop().await;

    let run = scene.warmlog.run(&args).await;
    let second = scene.hook.next("slow").await;
    run.kill().await;
    assert_eq!(scene.warmlog.items("queue").await[0]["state"], "interrupted");

    let _run = scene.warmlog.run(&args).await;
    let calls = [first, second, scene.hook.next("slow").await];
    assert_eq!(calls.each_ref().map(|call| call["attempt"].as_u64().unwrap()), [1, 1, 2]);
    assert!(calls.map(|call| call["position"].as_u64().unwrap()).is_sorted_by(|a, b| a < b));
}

#[tokio::test]
async fn every_key_runs_again_without_a_revision_or_with_a_new_one() {
    let (scene, _) = Scene::shared("revision").await;
    scene.create_sets(&["a", "b"]).await;
    for (revision, swept) in [("--revision 1", 2), ("--revision 1", 0), ("--revision 2", 2), ("", 2), ("", 2)] {
        let run = scene.warmlog.run(&scene.controller(revision)).await;
        scene.warmlog.settle().await;
        assert_eq!(scene.hook.take().len(), swept, "{revision:?}");
        run.stop().await;
    }
}

#[tokio::test]
async fn an_etcd_restore_is_noticed_at_start_and_on_a_reconnect() {
    let mut plane = ControlPlane::start().await;
    let scene = Scene::on(&plane, "restore").await;
    scene.create_sets(&["a", "b"]).await;
    plane.halt();
    plane.back_up(&scene.warmlog.path("backup"));
    plane.resume().await;

    let args = scene.controller("--revision 1");
    let mut run = scene.warmlog.run(&args).await;
    for stays_up in [false, true] {
        // Enough writes that the restored revision is well behind the cursor.
        scene.create_config_maps(100).await;
        scene.touch("pods/a-0").await;
        scene.until_in_step("pods").await;
        scene.warmlog.settle().await;
        scene.hook.take();

        let lists = scene.warmlog.feed("pods").await["lists"]["rewound"].as_u64().unwrap_or(0);
        let survivor = if stays_up { Some(run) } else { (run.kill().await, None).1 };
        plane.halt();
        plane.restore(&scene.warmlog.path("backup"));
        plane.resume().await;
        run = match survivor {
            Some(run) => run,
            None => scene.warmlog.run(&args).await,
        };
        assert_eq!(scene.hook.next("a").await["owned"]["Pod.v1"][0]["metadata"].get("annotations"), None);
        assert!(scene.is_in_step("pods").await);
        assert_eq!(scene.warmlog.feed("pods").await["lists"]["rewound"], lists + 1);
    }
}

#[tokio::test]
async fn an_etcd_restore_is_noticed_after_its_revision_has_passed_the_cursor() {
    let mut plane = ControlPlane::start().await;
    let scene = Scene::on(&plane, "overtaken").await;
    scene.create_sets(&["a", "b"]).await;
    plane.halt();
    plane.back_up(&scene.warmlog.path("backup"));
    plane.resume().await;
    scene.create_config_maps(50).await;
    scene.create_sets(&["undone"]).await;
    scene.warmlog.run(&scene.watch("pods")).await.kill().await;

    plane.halt();
    plane.restore(&scene.warmlog.path("backup"));
    plane.resume().await;
    scene.create_config_maps(200).await;
    scene.touch("pods/b-0").await;
    let run = scene.warmlog.run(&scene.watch("pods")).await;
    assert_has(&run.log(), &["because the server's history went back"]);
    assert!(scene.is_in_step("pods").await);
}

#[tokio::test]
async fn nothing_of_the_old_cluster_is_acted_on_in_another() {
    let other_plane = ControlPlane::start().await;
    let shared = shared_plane().await;
    // An administrator tells clusters apart by kube-system, and a narrow account by their certificates.
    for (namespace, narrow) in [("moved", false), ("moved-narrow", true)] {
        let mut scene = Scene::on(shared, namespace).await;
        let other = Scene::on(&other_plane, namespace).await;
        let rules = json!([rule("", "pods", &["list", "watch"]), rule("apps", "replicasets", &["list", "watch"])]);
        if narrow {
            scene.sign_in(shared, json!({"token": scene.account("narrow", rules.clone()).await}));
        }
        scene.create_sets(&["both", "old"]).await;
        other.create_sets(&["both", "new"]).await;
        ["both", "old"].iter().for_each(|name| scene.hook.answer(name, Answer::With(500, String::new())));
        let run = scene.warmlog.run(&scene.controller("--revision 1 --notify-removed --backoff 1h..1h")).await;
        scene.warmlog.settle().await;
        let epoch = scene.warmlog.json("status").await["store"]["epoch"].clone();
        run.kill().await;

        scene.warmlog.kubeconfig = other_plane.kubeconfig();
        if narrow {
            scene.sign_in(&other_plane, json!({"token": other.account("narrow", rules).await}));
        }
        let run = scene.warmlog.run(&other.controller("--revision 1 --notify-removed")).await;
        scene.warmlog.settle().await;
        assert_has(&run.log(), &["written against another cluster"]);
        assert_eq!(other.hook.next("both").await["attempt"], 1);
        assert_eq!(other.hook.take_names(), ["new"]);
        assert_eq!(scene.warmlog.items("queue").await.len(), 0);
        assert_ne!(scene.warmlog.json("status").await["store"]["epoch"], epoch);
    }
}

#[tokio::test]
async fn a_damaged_store_is_set_aside_and_rebuilt() {
    let (scene, _) = Scene::shared("damage").await;
    scene.create_sets(&["a", "b"]).await;
    let args = scene.controller("--revision 1");
    let run = scene.warmlog.run(&args).await;
    scene.warmlog.settle().await;
    let last_position = scene.hook.next("b").await["position"].as_u64();
    scene.hook.take();
    run.stop().await;

    let database = scene.warmlog.store().join("log-1.v1/0000000001/tail/db");
    let mut bytes = fs::read(&database).unwrap();
    bytes[600..700].fill(0xAA);
    fs::write(&database, bytes).unwrap();
    // So short a log has a whole copy here.
    fs::remove_file(database.with_file_name("unflushed")).unwrap();

    let run = scene.warmlog.run(&args).await;
    assert_has(&run.log(), &["ERROR the store is damaged", "set-aside"]);
    assert!(scene.is_in_step("pods").await);
    assert!(scene.hook.next("a").await["position"].as_u64() > last_position);
    assert_eq!(scene.warmlog.json("status").await["store"]["setAside"], 1);
}
