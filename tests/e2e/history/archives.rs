//! `export` and `verify`.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use serde_json::json;
use warmlog::{Action, Controller, Feed};
use warmlog_store::History;

use super::column;
use crate::scene::{Scene, assert_has};
use crate::store::secrets::everything_in;

fn holds(archive: &Path, text: &str) -> bool {
    everything_in(&History::of_archive(archive).unwrap()).contains(text)
}

#[tokio::test]
async fn what_is_redacted_or_left_out_is_nowhere_in_the_archive() {
    const PASSWORD: &str = "correct-horse-battery-staple";
    let (scene, _) = Scene::shared("redacted").await;
    scene.api.create_namespace("redacted-too").await;
    // Enough of them to train a dictionary.
    for number in 0..120 {
        let (namespace, image) =
            if number % 2 == 0 { ("redacted", "app") } else { ("redacted-too", "registry.example/other-team") };
        let spec =
            json!({"containers": [{"name": "app", "image": image, "env": [{"name": "PASSWORD", "value": PASSWORD}]}]});
        let annotations =
            json!({"kubectl.kubernetes.io/last-applied-configuration": json!({"spec": spec}).to_string()});
        let metadata =
            json!({"name": format!("pod-{number}"), "labels": {"redact": "yes"}, "annotations": annotations});
        scene
            .api
            .create(&format!("/api/v1/namespaces/{namespace}/pods"), json!({"metadata": metadata, "spec": spec}))
            .await;
    }
    let mut manager = scene.manager().await;
    let feed = Feed::<Pod>::all().labels("redact");
    let value = |pod: &Pod| pod.spec.as_ref().unwrap().containers[0].env.as_ref().unwrap()[0].value.clone();
    manager.index(feed.clone(), "password", 1, value);
    let reconcile = move |pod: Arc<Pod>, pods: Arc<kube::Api<Pod>>| async move {
        if pod.name_any() == "pod-0" {
            pods.patch("pod-0", &PatchParams::default(), &Patch::Merge(json!({"spec": pod.spec}))).await?;
            let quoting = json!({"spec": {"dnsPolicy": value(&pod)}});
            let refusal = pods.patch("pod-0", &PatchParams::default(), &Patch::Merge(quoting)).await.unwrap_err();
            assert!(refusal.to_string().contains(PASSWORD));
            anyhow::bail!("cannot sign in with {}", value(&pod).unwrap());
        }
        Ok(Action::await_change())
    };
    let pods = Arc::new(kube::Api::namespaced(manager.client(), "redacted"));
    manager.add(Controller::new("pods", feed, reconcile, pods).on_removed(async |_, _, _| Ok(())));
    let _running = manager.start().await.unwrap();
    scene.queued("pod-0", "retrying").await;
    scene.api.delete(&scene.url("pods/pod-2")).await;
    warmlog_harness::until("the removal", async || scene.warmlog.items("get pods -A").await.len() == 119).await;
    let late = scene.position().await;

    scene.warmlog.text("export whole --no-redact").await;
    assert!(holds(&scene.warmlog.path("whole"), PASSWORD) && holds(&scene.warmlog.path("whole"), "other-team"));
    for (name, period) in [("blank", String::new()), ("blank-late", format!("--since {late}"))] {
        let notices =
            scene.notices(&format!("export {name} --redact env.value,dnsPolicy,status,no.such {period}")).await;
        assert_has(&notices, &["has env.value blanked", "no.such blanked, but no field matched"]);
        assert!(!holds(&scene.warmlog.path(name), PASSWORD), "{name}");
    }
    let pod = scene.warmlog.json("get pod pod-0 -n redacted --store blank").await;
    assert_eq!(pod["spec"]["containers"][0]["env"], json!([{"name": "PASSWORD", "value": ""}]));
    assert_has(&scene.warmlog.text("queue --store blank-late").await, &["withheld"]);
    scene.warmlog.text("export errors --redact env.value --keep-errors").await;
    assert_has(&scene.warmlog.text("why pod pod-0 -n redacted --store errors").await, &["cannot sign in with"]);

    assert_has(
        &String::from_utf8_lossy(&scene.warmlog.output("export - --redact env.valu -n redacted,typo").await.stderr),
        &["env.valu blanked, but no field matched", "has no object in namespace typo"],
    );

    // An archive can be narrowed again.
    scene.warmlog.text("export one -n redacted --resource po --store whole").await;
    assert!(!holds(&scene.warmlog.path("one"), "other-team"));
    assert_eq!(scene.warmlog.items("get pods -A --store one").await.len(), 59);
    assert_has(
        &scene.notices("get pods -A --store one").await,
        &["holds no namespace but redacted", "holds only pods"],
    );
}

#[tokio::test]
async fn an_export_keeps_to_its_period_and_resources_and_loses_no_file() {
    let (scene, _) = Scene::shared("exported").await;
    scene.create_sets(&["a"]).await;
    let _run = scene.warmlog.run(&scene.watch("pods,rs")).await;
    let mut moments = Vec::new();
    for _ in 0..3 {
        scene.touch("pods/a-0").await;
        scene.until_in_step("pods").await;
        moments.push(scene.position().await);
    }
    scene.warmlog.text(&format!("export part --since {} --until {} --resource pods", moments[0], moments[1])).await;
    assert_eq!(
        column(&scene.warmlog.json("history pod a-0 -n exported --store part").await["items"], "event"),
        json!(["present", "modified"])
    );
    assert_has(
        &scene.warmlog.refusal(&format!("get pods -A --store part --at {}", moments[2])).await,
        &["outside the retained history"],
    );
    assert_has(&scene.warmlog.refusal("get rs -A --store part").await, &["does not record rs; it has pods"]);

    let piped = scene.warmlog.output("export -").await.stdout;
    fs::write(scene.warmlog.path("piped"), &piped).unwrap();
    assert_has(&scene.warmlog.text("verify --store piped").await, &["Whole: 1 snapshot"]);
    for (command, cause) in [
        ("export piped", "exists already"),
        ("export no/folder", "cannot write no/folder"),
        ("export new --resource services", "does not record services"),
        ("export new --redact env[0].value", "holds for all of a list"),
        ("run --watch pods --store piped", "it is a file"),
    ] {
        assert_has(&scene.warmlog.refusal(command).await, &[cause]);
    }
    assert!(fs::read(scene.warmlog.path("piped")).unwrap() == piped);
    let names = Vec::from_iter(fs::read_dir(scene.warmlog.path("")).unwrap().map(|entry| entry.unwrap().file_name()));
    assert_eq!(names.len(), 3, "{names:?}");

    let mut flipped = piped.clone();
    let mut newer = piped.clone();
    flipped[piped.len() / 2] = !piped[piped.len() / 2];
    newer[8] = 2;
    for (bytes, cause) in [
        (&piped[..piped.len() - 1], "cut short"),
        (&flipped, "fails its checksum"),
        (&newer, "written by a newer warmlog"),
        (b"apiVersion: v1", "not a warmlog archive"),
        (b"", "not a warmlog archive"),
    ] {
        fs::write(scene.warmlog.path("bad"), bytes).unwrap();
        for command in ["verify", "get pods -A", "top"] {
            assert_has(&scene.warmlog.refusal(&format!("{command} --store bad")).await, &[cause]);
        }
    }
}

#[tokio::test]
async fn verify_finds_damage_in_a_store() {
    let (scene, _) = Scene::shared("verified").await;
    scene.warmlog.run(&scene.watch("pods")).await.stop().await;
    assert_has(&scene.warmlog.text("verify").await, &["Whole"]);
    fs::write(scene.warmlog.store().join("log-1.v1/0000000001/snapshot"), "nonsense").unwrap();
    let output = scene.warmlog.output("verify").await;
    assert_eq!(output.status.code(), Some(1));
    assert_has(&String::from_utf8_lossy(&output.stdout), &["Damaged", "snapshot is missing or cut short"]);
}
