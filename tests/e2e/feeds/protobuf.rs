//! Built-in kinds come as protobuf by default, and nobody who reads them can tell.

use std::fs;

use serde_json::{Value, json};
use warmlog_harness::{Api, Injection, free_port};

use crate::scene::{Scene, assert_has, without_null_times};

/// A pod's `restartPolicy` is field 3 of its spec, and no spec has a field 1000.
pub const UNKNOWN_FIELD: Injection = Injection::Replace(b"\x1a\x06Always", b"\xc2\x3e\x05newer");

#[tokio::test]
async fn a_hook_is_sent_the_servers_json_in_every_form() {
    let (scene, _) = Scene::shared("as-json").await;
    scene.create_sets(&["a"]).await;
    let owns = json!([{"resource": "pods", "dropManagedFields": true}]);
    let controllers = json!([
        {"for": "rs", "owns": owns, "hook": scene.hook.url},
        {"for": {"resource": "pods", "metadataOnly": true}, "hook": scene.hook.url},
    ]);
    fs::write(scene.warmlog.path("c.yaml"), json!({"controllers": controllers}).to_string()).unwrap();
    let _run = scene.warmlog.run("-n as-json --config c.yaml").await;
    let feeds = scene.warmlog.json("status").await["feeds"].take();
    assert!(feeds.as_array().unwrap().iter().all(|feed| feed["protobuf"] == true), "{feeds}");

    let mut pod = scene.api.get(&scene.url("pods/a-0")).await;
    let metadata = json!({"kind": "Pod", "apiVersion": "v1", "metadata": pod["metadata"]});
    assert_eq!(scene.hook.next("a-0").await["object"], metadata);
    pod["metadata"].as_object_mut().unwrap().remove("managedFields");
    let call = scene.hook.next("a").await;
    assert_eq!(call["owned"]["Pod.v1"], json!([pod]));
    assert_eq!(call["object"], without_null_times(&scene.api.get(&scene.url("replicasets/a")).await));
}

#[tokio::test]
async fn a_field_that_the_table_lacks_makes_its_feed_take_json() {
    let (mut scene, plane) = Scene::shared("newer-field").await;
    scene.create_sets(&["a"]).await;
    let proxy = scene.proxy().await;
    let pod_of = |call: Value| call["owned"]["Pod.v1"][0].clone();
    for part in ["pods?limit=500", "pods?watch=true"] {
        proxy.set_rule(move |url| url.contains(part).then_some(UNKNOWN_FIELD));
        let run = scene.warmlog.run(&scene.controller("--revision 1")).await;
        scene.warmlog.settle().await;
        let first_calls = scene.hook.take();
        let lists = plane.full_lists("/newer-field/");
        scene.touch("pods/a-0").await;
        assert_eq!(pod_of(scene.hook.next("a").await), scene.api.get(&scene.url("pods/a-0")).await);
        assert!(first_calls.into_iter().all(|call| pod_of(call)["spec"]["restartPolicy"] == "Always"));
        assert_has(&run.log(), &["pods in newer-field: taking JSON"]);
        assert_eq!(scene.warmlog.feed("pods").await["protobuf"], false);
        assert_eq!(plane.full_lists("/newer-field/"), lists);
        scene.warmlog.settle().await;
        run.stop().await;
    }
}

#[tokio::test]
async fn a_feed_resumes_in_the_encoding_that_it_has_and_changes_it_only_if_told() {
    let (scene, plane) = Scene::shared("was-json").await;
    scene.create_sets(&["a", "b"]).await;
    let as_json = |resource| json!({"resource": resource, "protobuf": false});
    let controller = json!({"for": as_json("rs"), "owns": [as_json("po")], "hook": scene.hook.url, "revision": "1"});
    fs::write(scene.warmlog.path("c.yaml"), json!({"controllers": [controller]}).to_string()).unwrap();
    let run = scene.warmlog.run("-n was-json --config c.yaml").await;
    scene.warmlog.settle().await;
    scene.hook.take();
    run.stop().await;

    scene.touch("pods/a-0").await;
    let run = scene.warmlog.run(&scene.controller("--revision 1")).await;
    scene.warmlog.settle().await;
    assert!(scene.is_in_step("pods").await);
    assert_eq!((scene.hook.take_names(), plane.full_lists("/was-json/")), (vec!["a".into()], 2));
    run.stop().await;

    fs::remove_dir_all(scene.warmlog.store()).unwrap();
    let gateway = format!("--gateway {} --gateway-kubeconfig gateway.kubeconfig", free_port());
    for flags in ["", &gateway] {
        scene.warmlog.run(&scene.controller(&format!("--revision 1 {flags}"))).await.stop().await;
    }
    assert_eq!(plane.full_lists("/was-json/"), 4);
    let _run = scene.warmlog.run(&format!("-n was-json --config c.yaml {gateway}")).await;
    let client = Api::new(&scene.warmlog.path("gateway.kubeconfig")).await;
    let sets = scene.url("replicasets?resourceVersion=0");
    assert_eq!(client.items(&sets).await, scene.api.items(&sets).await);
    assert_eq!(plane.full_lists("/was-json/"), 6);
}
