//! Feeds of every kind of resource, with what a real server does to them.

use std::fs;
use std::time::Duration;

use serde_json::json;
use warmlog_harness::{Answer, Api, Injection, until};

use crate::scene::{Scene, assert_has, rule};

const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

#[tokio::test]
async fn every_spelling_of_a_resource_means_one_feed() {
    let (scene, _) = Scene::shared("names").await;
    scene.api.install_widgets("names.example.com", "Namespaced").await;
    let names = "po,Pod,pods.v1.,deployments.apps,deploy,Deployment.v1.apps,widgets.v1.names.example.com,wd.names.example.com,ns";
    let _run = scene.warmlog.run(&scene.watch(names)).await;
    let status = scene.warmlog.json("status").await;
    let feeds = Vec::from_iter(
        status["feeds"].as_array().unwrap().iter().map(|feed| json!([feed["resource"], feed["namespace"]])),
    );
    let expected = json!([
        ["pods", "names"],
        ["deployments.apps", "names"],
        ["widgets.names.example.com", "names"],
        ["namespaces", null]
    ]);
    assert_eq!(json!(feeds), expected);
}

#[tokio::test]
async fn a_list_of_several_commits_arrives_whole() {
    let (scene, plane) = Scene::shared("pages").await;
    scene.create_config_maps(1100).await;
    let run = scene.warmlog.run(&scene.watch("cm")).await;
    assert!(scene.is_in_step("configmaps").await);
    assert_eq!(plane.full_lists("/pages/configmaps"), 1);
    assert_has(&run.log(), &["configmaps in pages: listed 1100 objects, because the store had not recorded this feed"]);
    run.kill().await;
    assert!(scene.is_in_step("configmaps").await);
}

#[tokio::test]
async fn bookmarks_move_the_cursor_of_a_filtered_feed() {
    let (scene, plane) = Scene::shared("bookmarks").await;
    fs::write(scene.warmlog.path("c.yaml"), "watchTimeout: 4s\nselector: app=quiet").unwrap();
    let _run = scene.warmlog.run(&scene.watch("pods --config c.yaml")).await;
    let set = scene.create_set("busy").await;
    let version = |text: &serde_json::Value| text.as_str().unwrap().parse::<u64>().unwrap();
    let unseen = version(&scene.create_pod("busy-0", &set).await["metadata"]["resourceVersion"]);
    until("a bookmark", async || version(&scene.warmlog.feed("pods").await["cursor"]) >= unseen).await;
    assert_eq!((scene.warmlog.feed("pods").await["objects"].clone(), plane.full_lists("/bookmarks/")), (json!(0), 1));
}

#[tokio::test]
async fn a_quiet_resource_whose_last_change_was_elsewhere_resumes_if_etcd_can_prove_it() {
    let (scene, plane) = Scene::shared("quiet").await;
    scene.api.install_widgets("quiet.example.com", "Namespaced").await;
    let args = scene.watch("widgets.quiet.example.com");
    scene.warmlog.run(&args).await.kill().await;
    for namespace in ["quiet", "default"] {
        let widget = json!({"apiVersion": "quiet.example.com/v1", "kind": "Widget", "metadata": {"name": "w"}});
        scene.api.create(&format!("/apis/quiet.example.com/v1/namespaces/{namespace}/widgets"), widget).await;
    }
    let log = scene.warmlog.run(&args).await.log();
    let expected = if plane.has_progress_requests() {
        "resumed 1 object"
    } else {
        "repaired 1 object and found 0 differences, because no event"
    };
    assert_has(&log, &[expected]);
}

#[tokio::test]
async fn a_feed_waits_for_its_crd_and_the_others_work_meanwhile() {
    let (scene, _) = Scene::shared("late").await;
    let mut run =
        scene.warmlog.spawn(&format!("-n late --watch cm --for widgets.late.example.com --hook {}", scene.hook.url));
    run.wait_for("widgets.late.example.com: waiting").await;
    scene.feed_in("configmaps", "watching").await;
    let status = scene.warmlog.json("status").await;
    assert_eq!(
        json!([status["ready"], status["feeds"][1]["state"], status["controllers"][0]["state"]]),
        json!([false, "waiting", "waiting"])
    );

    scene.api.install_widgets("late.example.com", "Namespaced").await;
    let widget = json!({"apiVersion": "late.example.com/v1", "kind": "Widget", "metadata": {"name": "w"}});
    let widget = scene.api.create("/apis/late.example.com/v1/namespaces/late/widgets", widget).await;
    assert_eq!(scene.hook.next("w").await["object"], widget);
    run.wait_for("ready after").await;

    scene.api.delete(&format!("{DEFINITIONS}/widgets.late.example.com")).await;
    assert_eq!(scene.feed_in("widgets.late.example.com", "waiting").await["objects"], 0);
}

#[tokio::test]
async fn a_new_default_in_a_crd_reaches_the_cache_though_no_version_changes() {
    // Without the right to read the CRD, the published schema shows the change.
    for (namespace, narrow) in [("defaults", false), ("defaults-narrow", true)] {
        let (mut scene, plane) = Scene::shared(namespace).await;
        let group = format!("{namespace}.example.com");
        scene.api.install_widgets(&group, "Namespaced").await;
        let widgets = format!("/apis/{group}/v1/namespaces/{namespace}/widgets");
        for (name, spec) in [("plain", json!({})), ("sized", json!({"size": 1}))] {
            scene.api.create(&widgets, json!({"apiVersion": format!("{group}/v1"), "kind": "Widget", "metadata": {"name": name}, "spec": spec})).await;
        }
        if narrow {
            scene.sign_in(
                plane,
                json!({"token": scene.account("narrow", json!([rule(&group, "widgets", &["list", "watch"])])).await}),
            );
        }
        let schema = async |api: &Api| api.try_text(&format!("/openapi/v3/apis/{group}/v1")).await;
        let index = async |api: &Api| api.get("/openapi/v3").await["paths"][format!("apis/{group}/v1")].clone();
        until("the schema to be published", async || {
            schema(&scene.api).await.is_some() && !index(&scene.api).await.is_null()
        })
        .await;
        let args = format!("-n {namespace} --for widgets.{group} --hook {} --revision 1", scene.hook.url);
        let run = scene.warmlog.run(&args).await;
        scene.warmlog.settle().await;
        scene.hook.take();
        run.kill().await;

        let before = index(&scene.api).await;
        let version = Api::widget_version(json!({"size": {"type": "integer", "default": 7}}));
        scene.api.patch(&format!("{DEFINITIONS}/widgets.{group}"), json!({"spec": {"versions": [version]}})).await;
        until("the default to apply", async || {
            scene.api.items(&widgets).await[0]["spec"]["size"] == 7 && index(&scene.api).await != before
        })
        .await;
        let mut run = scene.warmlog.run(&args).await;
        run.wait_for("in the background and found 1 difference, because the CustomResourceDefinition changed").await;
        assert_eq!(scene.hook.next("plain").await["object"]["spec"]["size"], 7);
        scene.warmlog.settle().await;
        assert_eq!(scene.hook.take_names(), [""; 0]);
    }
}

#[tokio::test]
async fn an_aggregated_api_that_is_down_is_named_and_hides_nothing_else() {
    let (scene, _) = Scene::shared("aggregated").await;
    // There is no such Service, so the API server has nowhere to connect to.
    let service = json!({"namespace": "aggregated", "name": "missing"});
    let spec = json!({"group": "down.example.com", "version": "v1", "service": service, "groupPriorityMinimum": 1, "versionPriority": 1});
    scene
        .api
        .create(
            "/apis/apiregistration.k8s.io/v1/apiservices",
            json!({"metadata": {"name": "v1.down.example.com"}, "spec": spec}),
        )
        .await;
    until("discovery to notice", async || {
        scene.warmlog.refusal("run --watch things").await.contains("unless it is in down.example.com/v1")
    })
    .await;

    let mut run = scene.warmlog.spawn(&scene.watch("pods,things.down.example.com"));
    run.wait_for("pods in aggregated: listed").await;
    let feed = scene.feed_in("things.down.example.com", "waiting").await;
    assert_has(feed["lastError"]["message"].as_str().unwrap(), &["the API group down.example.com/v1 cannot be used"]);
    scene.api.delete("/apis/apiregistration.k8s.io/v1/apiservices/v1.down.example.com").await;
}

#[tokio::test]
async fn a_rotated_token_is_used_with_no_restart() {
    let (mut scene, plane) = Scene::shared("rotation").await;
    let rules = json!([rule("", "configmaps", &["list", "watch"])]);
    let old = scene.account("old", rules.clone()).await;
    let new = scene.account("new", rules).await;
    let file = scene.warmlog.path("token");
    fs::write(&file, format!("{old}\n")).unwrap();
    scene.sign_in(plane, json!({"tokenFile": file}));
    fs::write(scene.warmlog.path("c.yaml"), "watchTimeout: 3s").unwrap();
    let _run = scene.warmlog.run(&scene.watch("cm --config c.yaml")).await;

    scene.api.delete(&scene.url("serviceaccounts/old")).await;
    assert_has(
        scene.feed_in("configmaps", "retrying").await["lastError"]["message"].as_str().unwrap(),
        &["401 Unauthorized"],
    );
    fs::write(&file, new).unwrap();
    scene.create_config_maps(1).await;
    scene.until_in_step("configmaps").await;
    assert_eq!(scene.warmlog.feed("configmaps").await["lists"], json!({"firstUse": 1}));
}

#[tokio::test]
async fn a_controller_follows_its_crd_to_a_new_version_with_its_backoff() {
    let (scene, _) = Scene::shared("versions").await;
    scene.api.install_widgets("versions.example.com", "Namespaced").await;
    let create = async |version: &str, name: &str| {
        let widget = json!({"apiVersion": format!("versions.example.com/{version}"), "kind": "Widget", "metadata": {"name": name}});
        scene.api.create(&format!("/apis/versions.example.com/{version}/namespaces/versions/widgets"), widget).await
    };
    create("v1", "failing").await;
    scene.hook.answer("failing", Answer::With(500, String::new()));
    let _run = scene
        .warmlog
        .run(&format!("-n versions --for wd.versions.example.com --hook {} --backoff 1h..1h", scene.hook.url))
        .await;
    scene.warmlog.settle().await;
    let waiting = scene.warmlog.items("queue").await;

    let [mut old, mut new] = [(); 2].map(|()| Api::widget_version(json!({})));
    old["served"] = false.into();
    new["name"] = "v2".into();
    new["storage"] = false.into();
    scene
        .api
        .patch(&format!("{DEFINITIONS}/widgets.versions.example.com"), json!({"spec": {"versions": [old, new]}}))
        .await;
    until("the feed to move", async || scene.warmlog.feed("widgets.versions.example.com").await["version"] == "v2")
        .await;
    let created = create("v2", "new").await;
    assert_eq!(scene.hook.next("new").await["object"], created);
    scene.warmlog.settle().await;
    assert_eq!(scene.warmlog.items("queue").await, waiting);
}

#[tokio::test]
async fn a_run_that_waits_for_a_crd_loses_no_removal() {
    let (scene, _) = Scene::shared("typos").await;
    scene.create_sets(&["a"]).await;
    let args = scene.controller("--revision 1 --notify-removed");
    let run = scene.warmlog.run(&args).await;
    scene.warmlog.settle().await;
    run.stop().await;
    scene.hook.take();
    scene.api.delete(&scene.url("replicasets/a")).await;

    let mut run =
        scene.warmlog.spawn(&format!("-n typos --for replicasets.misspelt.example --hook {}", scene.hook.url));
    run.wait_for("the admin endpoint").await;
    run.stop().await;
    let mut run = scene.warmlog.spawn(&format!("{args} --owns widgets.typos.example.com"));
    run.wait_for("replicasets.apps in typos: resumed 0 objects").await;
    assert_eq!(scene.hook.take_names(), [""; 0]);
    scene.api.install_widgets("typos.example.com", "Namespaced").await;
    assert_eq!(scene.hook.next("a").await["removed"], "deleted");
}

#[tokio::test]
async fn a_role_for_one_name_is_enough_for_a_feed_of_that_name() {
    let (mut scene, plane) = Scene::shared("one-name").await;
    scene.api.create(&scene.url("configmaps"), json!({"metadata": {"name": "zeta"}})).await;
    let mut only_zeta = rule("", "configmaps", &["list", "watch"]);
    only_zeta["resourceNames"] = json!(["zeta"]);
    scene.sign_in(
        plane,
        json!({"token": scene.account("narrow", json!([rule("", "pods", &["get"]), only_zeta])).await}),
    );
    fs::write(scene.warmlog.path("c.yaml"), "watch: [{resource: cm, fieldSelector: metadata.name=zeta}]").unwrap();
    scene.warmlog.run("-n one-name --config c.yaml").await.kill().await;
    assert_has(&scene.warmlog.run("-n one-name --config c.yaml").await.log(), &["resumed 1 object"]);
}

#[tokio::test]
async fn a_quiet_watch_outlasts_a_proxy_that_holds_its_headers_back() {
    let (mut scene, _) = Scene::shared("late-headers").await;
    let proxy = scene.proxy().await;
    proxy.set_rule(|url| url.contains("watch=true").then_some(Injection::LateHeaders));
    let run = scene.warmlog.run(&scene.watch("cm")).await;
    // Longer than any other request may take.
    tokio::time::sleep(Duration::from_secs(16)).await;
    scene.create_config_maps(1).await;
    scene.until_in_step("configmaps").await;
    assert!(scene.warmlog.feed("configmaps").await["lastError"].is_null(), "{}", run.log());
}

#[tokio::test]
async fn a_feed_that_selects_a_namespace_by_field_gets_every_page() {
    let (scene, _) = Scene::shared("field-pages").await;
    scene.create_config_maps(501).await;
    let config = "watch: [{resource: cm, fieldSelector: metadata.namespace==field-pages}]";
    fs::write(scene.warmlog.path("c.yaml"), config).unwrap();
    assert_has(&scene.warmlog.run("--config c.yaml").await.log(), &["listed 501 objects"]);
}
