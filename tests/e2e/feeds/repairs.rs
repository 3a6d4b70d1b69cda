//! A feed that cannot resume compares metadata, and one that may have resumed in another history is audited.

use std::fs;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use warmlog_harness::{Admin, ControlPlane, Injection, METADATA_PAGE, until};

use super::faults::on_next_watch;
use crate::scene::{Scene, assert_has, rule};

fn gone() -> Injection {
    Injection::Answer(410, None, String::new())
}

#[tokio::test]
async fn every_form_of_feed_is_repaired_with_only_the_rights_to_list_and_watch() {
    let mut plane = ControlPlane::start().await;
    let mut scene = Scene::on(&plane, "forms").await;
    scene.api.install_widgets("forms.example.com", "Namespaced").await;
    let widgets = "/apis/forms.example.com/v1/namespaces/forms/widgets";
    for number in 0..40 {
        let metadata = json!({"name": format!("o{number}"), "labels": {"kept": "yes"}});
        let filler = json!({"filler": "x".repeat(20_000)});
        scene.api.create(&scene.url("configmaps"), json!({"metadata": metadata, "data": filler})).await;
        let widget =
            json!({"apiVersion": "forms.example.com/v1", "kind": "Widget", "metadata": metadata, "spec": filler});
        scene.api.create(widgets, widget).await;
    }
    let rules = [("", "configmaps"), ("forms.example.com", "widgets")]
        .map(|(group, name)| rule(group, name, &["list", "watch"]));
    scene.sign_in(&plane, json!({"token": scene.account("narrow", json!(rules)).await}));
    let watch = json!([
        "cm", {"resource": "cm", "protobuf": true}, {"resource": "cm", "protobuf": false, "dropManagedFields": true},
        {"resource": "cm", "metadataOnly": true}, {"resource": "cm", "selector": "kept=yes"},
        {"resource": "cm", "fieldSelector": "metadata.name!=o9"}, "widgets", {"resource": "widgets", "metadataOnly": true},
    ]);
    fs::write(scene.warmlog.path("c.yaml"), json!({"namespaces": ["forms"], "watch": watch}).to_string()).unwrap();
    scene.warmlog.run("--config c.yaml").await.kill().await;

    for collection in [&scene.url("configmaps"), widgets] {
        scene.api.patch(&format!("{collection}/o1"), json!({"metadata": {"annotations": {"changed": "yes"}}})).await;
        scene.api.patch(&format!("{collection}/o2"), json!({"metadata": {"labels": {"kept": "no"}}})).await;
        scene.api.delete(&format!("{collection}/o3")).await;
    }
    plane.halt();
    plane.resume().await;
    let run = scene.warmlog.run("--config c.yaml").await;
    assert!(scene.is_in_step("configmaps").await);
    assert_eq!(scene.warmlog.items("get widgets -n forms").await, scene.api.items(widgets).await);
    assert_eq!(run.log().matches("and found 3 differences, because the server could no longer").count(), 8);
    for feed in scene.warmlog.json("status").await["feeds"].as_array().unwrap() {
        assert_eq!(json!([feed["lists"], feed["repairs"]]), json!([{"firstUse": 1}, {"gap": 1}]), "{feed}");
        let [list, repair] = ["list", "repair"].map(|transfer| feed["bytes"][transfer].as_u64().unwrap());
        assert!(feed["metadataOnly"] == true || repair < list / 10, "{feed}");
    }
    assert_has(&scene.warmlog.text("status").await, &["REPAIRS", "1 gap (", "1 firstUse ("]);
    let (_, metrics) = Admin::of(&scene.warmlog).send("GET", "/metrics", "").await;
    assert_has(
        &metrics,
        &[r#"warmlog_feed_repairs_total{reason="gap",resource="configmaps"} 6"#, r#"bytes_total{by="repair""#],
    );
}

#[tokio::test]
async fn a_feed_of_events_restarts_with_no_full_list() {
    let (scene, plane) = Scene::shared("events").await;
    let create = async |name: &str| {
        let event = json!({"metadata": {"name": name}, "involvedObject": {"namespace": "events"}, "reason": "Tested"});
        scene.api.create(&scene.url("events"), event).await;
    };
    create("before").await;
    scene.warmlog.run(&scene.watch("events")).await.kill().await;
    create("between").await;
    scene.create_config_maps(1).await;
    let _run = scene.warmlog.run(&scene.watch("events")).await;
    assert!(scene.is_in_step("events").await);
    assert_eq!(scene.recoveries("events").await, json!({"lists": {"firstUse": 1}, "repairs": {"unproven": 1}}));
    assert_eq!(plane.full_lists("/namespaces/events/"), 1);
}

#[tokio::test]
async fn nothing_is_removed_on_the_strength_of_a_repair_that_is_cut_short() {
    let (mut scene, _) = Scene::shared("partial").await;
    scene.create_config_maps(600).await;
    let proxy = scene.proxy().await;
    let args = format!("-n partial --for cm --hook {} --revision 1 --notify-removed --workers 64", scene.hook.url);
    let mut run = scene.warmlog.run(&args).await;
    scene.warmlog.settle().await;
    scene.hook.take();

    let faults = [
        (METADATA_PAGE, Injection::CutAfter(50_000)),
        ("map-0101", Injection::Answer(500, None, String::new())),
        (METADATA_PAGE, Injection::Silence),
        ("map-0103", Injection::Silence),
    ];
    for (round, (part, fault)) in faults.into_iter().enumerate() {
        run.kill().await;
        let names = [format!("map-000{round}"), format!("map-010{round}")];
        scene.api.delete(&scene.url(&format!("configmaps/{}", names[0]))).await;
        scene.touch(&format!("configmaps/{}", names[1])).await;
        let dies = matches!(fault, Injection::Silence);
        let mut gap = on_next_watch(gone());
        let fault = Arc::new(Mutex::new(Some(fault)));
        let pending = fault.clone();
        proxy.set_rule(move |url| gap(url).or_else(|| pending.lock().unwrap().take_if(|_| url.contains(part))));

        run = scene.warmlog.spawn(&args);
        until("the fault", async || fault.lock().unwrap().is_none()).await;
        if dies {
            assert_eq!(scene.warmlog.feed("configmaps").await["state"], "repairing");
            assert_has(&scene.warmlog.refusal("get cm -n partial").await, &["has not caught up"]);
            run.kill().await;
            assert_eq!(scene.warmlog.feed("configmaps").await["objects"], 600 - round);
            run = scene.warmlog.spawn(&args);
        }
        run.wait_for("objects and found 2 differences").await;
        scene.warmlog.settle().await;
        assert_eq!(scene.hook.take_names(), names);
    }
    assert!(scene.is_in_step("configmaps").await);
    assert_eq!(scene.recoveries("configmaps").await["lists"], json!({"firstUse": 1}));
}

#[tokio::test]
async fn the_full_list_is_taken_where_it_is_cheaper_or_there_is_no_metadata_form() {
    let (mut scene, _) = Scene::shared("cheaper").await;
    scene.create_config_maps(40).await;
    let proxy = scene.proxy().await;
    scene.warmlog.run(&scene.watch("cm")).await.kill().await;
    let cases = [
        (30, None, "30 objects changed, so a list is cheaper"),
        (1, Some(Injection::Answer(406, None, String::new())), "the server cannot send metadata alone"),
        (1, Some(Injection::PlainJson), "the server cannot send metadata alone"),
    ];
    for (changes, mut refusal, line) in cases {
        for number in 0..changes {
            scene.touch(&format!("configmaps/map-{number:04}")).await;
        }
        let mut gap = on_next_watch(gone());
        proxy.set_rule(move |url| gap(url).or_else(|| refusal.take_if(|_| url.contains(METADATA_PAGE))));
        let run = scene.warmlog.run(&scene.watch("cm")).await;
        assert_has(&run.log(), &[line, &format!("listed 40 objects and found {changes} difference")]);
        assert!(scene.is_in_step("configmaps").await);
        run.kill().await;
    }
}

#[tokio::test]
async fn an_object_that_changes_again_during_a_repair_is_read_at_the_repairs_version() {
    let (mut scene, plane) = Scene::shared("racing").await;
    scene.create_config_maps(10).await;
    let proxy = scene.proxy().await;
    scene.warmlog.run(&scene.watch("cm")).await.kill().await;
    scene.touch("configmaps/map-0000").await;
    let mut gap = on_next_watch(gone());
    let mut delay = Some(Injection::Answer(429, Some(3), String::new()));
    let mut has_metadata = false;
    proxy.set_rule(move |url| {
        has_metadata |= url.contains(METADATA_PAGE);
        gap(url).or_else(|| delay.take_if(|_| has_metadata && url.contains("map-0000")))
    });
    let mut run = scene.warmlog.spawn(&scene.watch("cm"));
    run.wait_for("429").await;
    scene.touch("configmaps/map-0000").await;
    scene.until_in_step("configmaps").await;
    assert!(plane.reads().iter().any(|url| url.contains("/racing/") && url.contains("Exact")));
    assert_eq!(scene.recoveries("configmaps").await, json!({"lists": {"firstUse": 1}, "repairs": {"gap": 1}}));
}

#[tokio::test]
async fn an_audit_mends_a_restore_that_has_overtaken_the_cursor_and_left_the_witnesses_alone() {
    let mut plane = ControlPlane::start().await;
    let scene = Scene::on(&plane, "audited").await;
    scene.create_sets(&["a", "b", "c", "d", "e"]).await;
    plane.halt();
    plane.back_up(&scene.warmlog.path("backup"));
    plane.resume().await;
    scene.create_config_maps(100).await;
    scene.api.delete(&scene.url("pods/a-0")).await;
    fs::write(scene.warmlog.path("c.yaml"), "watchTimeout: 6s").unwrap();
    let args = scene.controller("--revision 1 --config c.yaml");
    let run = scene.warmlog.run(&args).await;
    scene.warmlog.settle().await;
    run.kill().await;

    plane.halt();
    plane.restore(&scene.warmlog.path("backup"));
    plane.resume().await;
    scene.create_config_maps(300).await;
    scene.touch("pods/b-0").await;
    scene.hook.take();
    let mut run = scene.warmlog.run(&args).await;
    assert_has(&run.log(), &["pods in audited: resumed 4 objects"]);
    run.wait_for("pods in audited: an audit found that the cache differs").await;
    assert_eq!(scene.hook.next("a").await["owned"]["Pod.v1"][0]["metadata"]["name"], "a-0");
    assert!(scene.is_in_step("pods").await);
    until("an audit of the sets", async || scene.warmlog.feed("replicasets.apps").await["audits"] != 0).await;
    let lists: [Value; 2] = [scene.recoveries("pods").await, scene.recoveries("replicasets.apps").await];
    assert_eq!(lists.map(|feed| feed["lists"].clone()), [json!({"firstUse": 1, "rewound": 1}), json!({"firstUse": 1})]);
}
