//! What a hook is sent, and what comes of its answers.

mod answers;
mod getting_started;

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};
use warmlog_harness::{Answer, Hook, eventually, until};

use crate::scene::{Scene, assert_has, reference, time};

async fn last_error(scene: &Scene) -> String {
    eventually("a failure", async || Some(scene.warmlog.items("queue").await.first()?["lastError"].as_str()?.into()))
        .await
}

#[tokio::test]
async fn a_call_holds_the_object_and_its_own_children() {
    let (scene, _) = Scene::shared("call").await;
    scene.create_sets(&["front", "other"]).await;
    let _run = scene.warmlog.run(&scene.controller("--owns deployments.apps --name web")).await;
    let mut call = scene.hook.next("front").await;
    let fields = call.as_object_mut().unwrap();
    assert!(fields.remove("position").unwrap().is_u64() && fields.remove("received").is_some());
    let expected = json!({
        "controller": "web",
        "key": {"namespace": "call", "name": "front"},
        "attempt": 1,
        "object": scene.api.get(&scene.url("replicasets/front")).await,
        "owned": {"Pod.v1": [scene.api.get(&scene.url("pods/front-0")).await], "Deployment.apps/v1": []},
    });
    assert_eq!(call, expected);
}

#[tokio::test]
async fn a_namespaced_child_runs_its_cluster_scoped_owner_whatever_version_it_names() {
    let (scene, _) = Scene::shared("scopes").await;
    scene.api.install_widgets("scopes.example.com", "Cluster").await;
    let widget = json!({"apiVersion": "scopes.example.com/v1", "kind": "Widget", "metadata": {"name": "global"}});
    let mut owner = reference(&scene.api.create("/apis/scopes.example.com/v1/widgets", widget).await);
    let _run = scene
        .warmlog
        .run(&format!("-n scopes --for widgets.scopes.example.com --owns cm --hook {}", scene.hook.url))
        .await;
    scene.hook.next("global").await;

    owner["apiVersion"] = "scopes.example.com/v1beta1".into();
    let child = scene
        .api
        .create(&scene.url("configmaps"), json!({"metadata": {"name": "child", "ownerReferences": [owner]}}))
        .await;
    let call = scene.hook.next("global").await;
    assert_eq!((&call["key"], &call["owned"]), (&json!({"name": "global"}), &json!({"ConfigMap.v1": [child]})));
}

#[tokio::test]
async fn a_removal_says_whether_the_object_was_deleted_or_left_the_selector() {
    let (scene, _) = Scene::shared("removals").await;
    scene.create_sets(&["deleted", "relabelled", "while-down"]).await;
    let args = scene.controller("--notify-removed --revision 1 -l app");
    let run = scene.warmlog.run(&args).await;
    scene.warmlog.settle().await;
    scene.hook.take();

    scene.api.delete(&scene.url("replicasets/deleted")).await;
    scene
        .api
        .patch(&scene.url("replicasets/relabelled"), json!({"metadata": {"labels": {"app": null, "other": "x"}}}))
        .await;
    let deleted = scene.hook.next("deleted").await;
    assert_eq!(
        json!([deleted["removed"], deleted["owned"]["Pod.v1"][0]["metadata"]["name"]]),
        json!(["deleted", "deleted-0"])
    );
    assert_eq!(scene.hook.next("relabelled").await["removed"], "leftScope");
    scene.warmlog.settle().await;
    run.kill().await;

    scene.api.delete(&scene.url("replicasets/while-down")).await;
    let _run = scene.warmlog.run(&args).await;
    let call = scene.hook.next("while-down").await;
    assert_eq!(
        json!([call["removed"], call["object"]["spec"]["selector"]["matchLabels"]["app"]]),
        json!(["deleted", "while-down"])
    );
}

#[tokio::test]
async fn a_hook_can_ask_to_run_again() {
    let (scene, _) = Scene::shared("requeue").await;
    scene.create_sets(&["a"]).await;
    scene.hook.answer("a", Answer::With(202, json!({"requeueAfterSeconds": 0.5}).to_string()));
    let _run = scene.warmlog.run(&scene.controller("")).await;
    let first = scene.hook.next("a").await;
    let second = scene.hook.next("a").await;
    assert_eq!(second["attempt"], 1);
    assert!(time(&second["received"]) >= time(&first["received"]) + Duration::from_millis(500));
}

#[tokio::test]
async fn a_timeout_and_a_redirect_are_failures() {
    let (scene, _) = Scene::shared("failures").await;
    scene.create_sets(&["a"]).await;
    let url = &scene.hook.url;
    for (answer, timeout, error) in [
        (Answer::Later, "200ms", "the attempt timed out after 200ms"),
        (Answer::With(302, String::new()), "1m", "the hook answered 302 Found"),
    ] {
        scene.hook.answer("a", answer);
        let run = scene.warmlog.run(&format!("-n failures --for rs --hook {url} --timeout {timeout}")).await;
        assert_has(&last_error(&scene).await, &[error]);
        run.stop().await;
        fs::remove_dir_all(scene.warmlog.store()).unwrap();
    }
}

#[tokio::test]
async fn a_hooks_words_cannot_steer_the_terminal() {
    let (scene, _) = Scene::shared("escapes").await;
    scene.create_sets(&["a"]).await;
    scene.hook.answer("a", Answer::With(500, format!("one\ntwo\x1b[2J\u{9b}\t{}", "x".repeat(100_000))));
    let mut run = scene.warmlog.run(&scene.controller("")).await;
    assert!(last_error(&scene).await.len() < 1100);
    let shown = r"one\ntwo\u{1b}[2J\u{9b}\txxx";
    assert_has(&run.wait_for("attempt 1 failed").await, &[shown]);
    assert_has(&scene.warmlog.text("queue").await, &[shown]);
    for format in ["json", "yaml"] {
        assert!(!scene.warmlog.text(&format!("queue -o {format}")).await.contains(['\x1b', '\u{9b}']), "{format}");
    }
}

#[tokio::test]
async fn sigterm_lets_running_calls_end_and_starts_no_more() {
    let (scene, _) = Scene::shared("drain").await;
    scene.create_sets(&["a", "b", "c"]).await;
    ["a", "b", "c"].iter().for_each(|name| scene.hook.answer(name, Answer::Later));
    let run = scene.warmlog.run(&scene.controller("--workers 2 --shutdown-grace 10m")).await;
    tokio::join!(scene.hook.next("a"), scene.hook.next("b"));
    run.send_sigterm().await;
    until("the stop to begin", async || scene.warmlog.json("status").await["controllers"][0]["state"] == "stopping")
        .await;

    ["a", "b"].iter().for_each(|name| scene.hook.answer(name, Answer::With(200, String::new())));
    assert!(run.exit().await.success());
    let left = Vec::from_iter(scene.warmlog.items("queue").await.iter().map(|key| json!([key["name"], key["state"]])));
    assert_eq!((json!(left), scene.hook.take()), (json!([["c", "due"]]), Vec::<Value>::new()));
}

#[tokio::test]
async fn a_config_file_declares_controllers_that_share_feeds() {
    let (scene, plane) = Scene::shared("config").await;
    let second = Scene::on(plane, "config-two").await;
    let second_hook = Hook::start().await;
    scene.create_sets(&["a", "b"]).await;
    second.create_sets(&["c"]).await;
    let config = format!(
        "\u{feff}# As Windows saves it.\n---\nstore: state\nnamespaces: [config, config-two]\ncontrollers:\n\
         - name: sets\n  for: rs\n  owns: [pods]\n  hook: {}\n  revision: 1.10\n  backoff: 1s..1m\n\
         - name: pods\n  for:\n    resource: pods\n    namespaces: [config]\n  hook: {}\n  workers: 1\n\
         watch:\n- {{resource: pods, namespaces: [config], fieldSelector: metadata.name=b-0}}\n---\n",
        scene.hook.url, second_hook.url
    );
    fs::create_dir(scene.warmlog.path("etc")).unwrap();
    fs::write(scene.warmlog.path("etc/warmlog.yaml"), config.replace('\n', "\r\n")).unwrap();
    let _run = scene.warmlog.run("--config etc/warmlog.yaml").await;

    tokio::join!(scene.hook.next("a"), scene.hook.next("c"), second_hook.next("a-0"), second_hook.next("b-0"));
    let status = scene.warmlog.json("status --store etc/state").await;
    assert_eq!((status["feeds"].as_array().unwrap().len(), &status["controllers"][0]["revision"]), (5, &json!("1.10")));
    assert_eq!(second_hook.take_names(), [""; 0]);
    assert_eq!(scene.warmlog.text("get po -A -o name --store etc/state").await, "pod/c-0\npod/a-0\npod/b-0\n");
}
