//! Objects by owner, index and search, in pages of one moment; the queue; and activity over time.

use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde_json::{Value, json};
use warmlog_harness::{Admin, Answer};

use crate::scene::{Scene, assert_has};

fn names(page: &Value) -> Vec<&str> {
    page["items"].as_array().unwrap().iter().map(|item| item["metadata"]["name"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn pages_are_of_one_moment_also_across_a_restart() {
    let (scene, _) = Scene::shared("paging").await;
    let a = scene.create_set("a").await;
    let b = scene.create_set("b").await;
    for (name, owner) in [("web-1", &a), ("web-2", &b), ("web-3", &a), ("zoo", &a)] {
        scene.create_pod(name, owner).await;
    }
    let run = scene.warmlog.run(&scene.watch("pods")).await;
    let admin = Admin::of(&scene.warmlog);
    let owned = format!("/v1/objects?resource=po&owner={}", a["metadata"]["uid"].as_str().unwrap());
    assert_eq!(names(&admin.get(&format!("{owned}&search=G/WEB")).await), ["web-1", "web-3"]);
    let first = admin.get(&format!("{owned}&limit=1")).await;
    assert_eq!(names(&first), ["web-1"]);

    scene.api.delete(&scene.url("pods/web-3")).await;
    scene.create_pod("web-4", &a).await;
    scene.until_in_step("pods").await;
    let token = first["continue"].as_str().unwrap();
    let rest = format!("{owned}&continue={token}");
    assert_eq!(names(&admin.get(&rest).await), ["web-3", "zoo"]);
    assert_eq!(names(&admin.get(&owned).await), ["web-1", "web-4", "zoo"]);
    assert_eq!(names(&admin.get(&format!("{owned}&at=@{}", first["position"])).await), ["web-1", "web-3", "zoo"]);

    run.kill().await;
    let _run = scene.warmlog.run(&scene.watch("pods")).await;
    let admin = Admin::of(&scene.warmlog);
    assert_eq!(names(&admin.get(&rest).await), ["web-3", "zoo"]);
    for foreign in [format!("0{token}"), "paging/web-1".into(), "a:99999999:b".into()] {
        let (status, cause) = admin.refusal(&format!("{owned}&continue={foreign}")).await;
        assert_eq!((status, cause.contains("start again")), (400, true), "{cause}");
    }
}

#[tokio::test]
async fn a_program_s_index_is_asked_by_name_unless_it_is_sensitive() {
    let (scene, _) = Scene::shared("by-index").await;
    scene.create_sets(&["a1", "a2", "b1"]).await;
    let mut manager = scene.manager().await;
    manager.index(scene.feed(), "initial", 7, |set: &ReplicaSet| Some(set.name_any()[..1].to_owned()));
    manager.index(scene.feed(), "type", 1, |secret: &Secret| secret.type_.clone());
    let _running = scene.start(manager).await;
    let admin = Admin::of(&scene.warmlog);

    let first = admin.get("/v1/objects?resource=rs&index=initial=a&limit=1").await;
    let rest = format!("/v1/objects?resource=rs&index=initial=a&continue={}", first["continue"].as_str().unwrap());
    assert_eq!([names(&first), names(&admin.get(&rest).await)], [["a1"], ["a2"]]);
    for (query, status, cause) in [
        ("rs&index=other=a", 404, "has no index \"other\""),
        ("rs&index=initial", 400, "name=value"),
        ("secrets&index=type=Opaque", 400, "is sensitive"),
    ] {
        let refusal = admin.refusal(&format!("/v1/objects?resource={query}")).await;
        assert_eq!(refusal.0, status);
        assert_has(&refusal.1, &[cause]);
    }
}

#[tokio::test]
async fn the_queue_is_narrowed_and_activity_adds_up_to_the_keys() {
    let (scene, _) = Scene::shared("activity").await;
    scene.create_sets(&["a", "b", "c"]).await;
    ["a", "b"].into_iter().for_each(|name| scene.hook.answer(name, Answer::With(500, String::new())));
    scene.hook.answer("c", Answer::With(200, json!({"requeueAfterSeconds": 3600}).to_string()));
    let _run = scene.warmlog.run(&scene.controller("--backoff 1h..1h")).await;
    scene.warmlog.settle().await;
    scene.touch("pods/a-0").await;
    scene.until_in_step("pods").await;
    scene.warmlog.settle().await;
    let admin = Admin::of(&scene.warmlog);

    let failing = admin.get("/v1/queue?controller=replicaset&failing=true&limit=1").await;
    assert_eq!(json!([failing["items"][0]["state"], failing["omitted"]]), json!(["retrying", 1]));
    assert_eq!(admin.refusal("/v1/queue?controller=nobody").await.0, 404);
    assert_eq!(admin.get("/v1/status").await["controllers"][0]["resource"], "replicasets.apps");

    let top = admin.get("/v1/top?buckets=50").await;
    let slices = top["activity"].as_array().unwrap();
    let sum = |field| slices.iter().map(|slice| slice[field].as_u64().unwrap()).sum::<u64>();
    assert_eq!((slices.len(), ["changes", "attempts", "failures", "writes"].map(sum)), (50, [1, 4, 3, 0]));
    assert_eq!((&slices[0]["time"], &slices[0]["changes"]), (&top["since"]["time"], &json!(0)));
    assert_eq!(admin.refusal("/v1/top?buckets=241").await.0, 400);
}

#[tokio::test]
async fn a_watch_over_overlapping_feeds_gives_each_version_once() {
    let (scene, _) = Scene::shared("overlapping-watch").await;
    scene.create_config_maps(1).await;
    std::fs::write(scene.warmlog.path("config.yaml"), "watch: [{resource: configmaps, selector: turn=1}]").unwrap();
    let _run = scene.warmlog.run(&scene.watch("configmaps --config config.yaml")).await;
    let mut watch = Admin::of(&scene.warmlog).lines("/v1/watch?resource=cm&name=map-0000").await;
    assert!(watch.next().await.unwrap()["added"].is_object());
    for turn in ["1", "0"].repeat(10) {
        scene.api.patch(&scene.url("configmaps/map-0000"), json!({"metadata": {"labels": {"turn": turn}}})).await;
        assert_eq!(watch.next().await.unwrap()["modified"]["metadata"]["labels"]["turn"], turn);
    }
}
