//! `get --at`, `history` and `diff`.

use std::fs;

use jiff::Timestamp;
use serde_json::{Value, json};
use warmlog_harness::{ControlPlane, Run, free_port, until};

use super::column;
use crate::scene::{Scene, assert_has};

#[tokio::test]
async fn the_past_is_what_a_hook_was_sent_then_across_generations_and_restarts_from_every_source() {
    let (scene, _) = Scene::shared("travel").await;
    scene.create_sets(&["a", "b"]).await;
    let flags = scene.controller("--revision 1 --watch configmaps");
    let mut run = scene.warmlog.run(&flags).await;
    let mut rng = fastrand::Rng::with_seed(1);
    for round in 0..8 {
        // It does not compress, and so fills a generation.
        let ballast = String::from_iter((0..1_000_000).map(|_| rng.alphanumeric()));
        scene
            .api
            .create(&scene.url("configmaps"), json!({"metadata": {"generateName": "ballast-"}, "data": {"x": ballast}}))
            .await;
        scene.touch(["pods/a-0", "replicasets/b"][round % 2]).await;
        scene.until_in_step("pods").await;
        scene.until_in_step("replicasets").await;
        scene.warmlog.settle().await;
        if round % 3 == 1 {
            run.kill().await;
            run = scene.warmlog.run(&flags).await;
        }
    }
    until("a second generation", async || {
        scene.warmlog.json("status").await["store"]["generations"].as_u64() > Some(1)
    })
    .await;
    let calls = scene.hook.take();
    let end = scene.position().await;
    assert!(calls.len() >= 10);
    scene.warmlog.text("export archive").await;
    let url = format!("http://{}", fs::read_to_string(scene.warmlog.store().join("admin.address")).unwrap().trim());

    let answers = async |source: &str| {
        for call in &calls {
            let name = call["key"]["name"].as_str().unwrap();
            let at = format!("-n travel --at @{} {source}", call["position"]);
            assert_eq!(scene.warmlog.json(&format!("get rs {name} {at}")).await, call["object"], "{at}");
            assert_eq!(
                scene.warmlog.json(&format!("get pods -l app={name} {at}")).await["items"],
                call["owned"]["Pod.v1"],
                "{at}"
            );
        }
        let commands = [
            format!("history pod a-0 -n travel --until {end}"),
            format!("diff rs --since @{} --until {end}", calls[1]["position"]),
            format!("why rs a -n travel --until {end}"),
            format!("tree rs a -n travel --at {end}"),
            format!("top --until {end}"),
            format!("queue --at {end}"),
        ];
        let mut answers = Vec::new();
        for command in commands {
            answers.push((
                scene.warmlog.json(&format!("{command} {source}")).await,
                scene.warmlog.text(&format!("{command} {source}")).await,
            ));
        }
        assert_eq!(scene.warmlog.json(&format!("verify {source}")).await["damage"], json!([]));
        answers
    };
    let live = answers("").await;
    assert_eq!(answers(&format!("--store {url} --token-file store/admin.token")).await, live);
    run.stop().await;
    let before = scene.warmlog.stored_files();
    assert_eq!(answers("").await, live);
    assert_eq!(answers("--store archive").await, live);
    assert!(scene.warmlog.stored_files() == before);
}

#[tokio::test]
async fn history_shows_fields_managers_deletions_and_successors() {
    let (scene, _) = Scene::shared("diffs").await;
    let set = scene.create_set("web").await;
    scene.create_pod("web-0", &set).await;
    let _run = scene.warmlog.run(&scene.watch("pods")).await;
    let start = scene.position().await;
    let image = json!({"spec": {"containers": [{"name": "app", "image": "app:2", "imagePullPolicy": "Always", "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"}]}});
    scene.patch_as("deployer", "pods/web-0", image).await;
    // Within one second, so that the time in managedFields does not move.
    for (manager, note) in [("first", "1"), ("first", "2"), ("second", "\u{1b}[2J\u{9b}\u{202e}")] {
        scene.patch_as(manager, "pods/web-0", json!({"metadata": {"annotations": {"example.com/note": note}}})).await;
    }
    scene.until_in_step("pods").await;
    let middle = scene.position().await;
    scene.api.delete(&scene.url("pods/web-0")).await;
    scene.create_pod("web-0", &set).await;
    scene.create_pod("web-1", &set).await;
    scene.until_in_step("pods").await;

    let items = Value::from(scene.warmlog.items("history pod web-0 -n diffs").await);
    let events = ["present", "modified", "modified", "modified", "modified", "modified", "deleted", "recreated"];
    assert_eq!(column(&items, "event"), json!(events));
    assert_eq!(
        column(&items, "managers").as_array().unwrap()[1..5],
        [["deployer"], ["first"], ["first"], ["second"]].map(|names| json!(names))
    );
    assert_eq!(items[1]["fields"][1], json!({"path": "spec.containers[name=app].image", "old": "app", "new": "app:2"}));
    assert_eq!(items[3]["fields"], json!([{"path": "metadata.annotations[example.com/note]", "old": "1", "new": "2"}]));
    let noisy = scene
        .warmlog
        .text(&format!("history pod/web-0 -n diffs --until {middle} --limit 1 --show-managed-fields"))
        .await;
    assert_has(&noisy, &["+ metadata.managedFields[manager=second]"]);

    let diff = scene.warmlog.json(&format!("diff --since {start} --until {middle}")).await;
    assert_eq!(
        column(&diff["items"][0]["fields"], "path"),
        json!(["metadata.annotations[example.com/note]", "metadata.generation", "spec.containers[name=app].image"])
    );
    let diff = scene.warmlog.json(&format!("diff pods -l app=web --since {middle}")).await;
    assert_eq!(
        (column(&diff["items"], "name"), column(&diff["items"], "event")),
        (json!(["web-0", "web-1"]), json!(["recreated", "created"]))
    );

    for command in [
        "history pod web-0 -n diffs".into(),
        format!("diff --since {start} --until {middle}"),
        format!("get pods -n diffs --at {middle}"),
    ] {
        for format in ["table", "json", "yaml"] {
            let text = scene.warmlog.text(&format!("{command} -o {format}")).await;
            assert!(!text.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{command} -o {format}: {text:?}");
        }
    }
}

#[tokio::test]
async fn a_moment_in_a_downtime_or_a_gap_says_so_and_one_outside_gives_the_range() {
    let mut plane = ControlPlane::start().await;
    let scene = Scene::on(&plane, "gaps").await;
    scene.create_sets(&["a"]).await;
    let before = Timestamp::now();
    scene.warmlog.run("--watch pods").await.kill().await;
    let down = Timestamp::now();
    let run = scene.warmlog.run("--watch pods").await;
    scene.touch("pods/a-0").await;
    let in_step = Timestamp::now();
    scene.touch("pods/a-0").await;
    scene.until_in_step("pods").await;
    scene.create_config_maps(1).await;
    plane.halt();
    let in_gap = Timestamp::now();
    plane.resume().await;
    until("the repair", async || scene.warmlog.feed("pods").await["repairs"]["gap"] == 1).await;
    scene.feed_in("pods", "watching").await;

    assert_has(
        &scene.notices(&format!("get pods -A --at {down}")).await,
        &["recorded nothing from", "last state known"],
    );
    assert_has(&scene.notices(&format!("get pods -A --at {in_gap}")).await, &["in a gap", "last state known"]);
    assert_eq!(scene.notices(&format!("get pods -A --at {in_step}")).await, "");
    assert_eq!(
        column(&scene.warmlog.json("history pod a-0 -n gaps").await["marks"], "kind"),
        json!(["restart", "gap"])
    );
    assert_has(&scene.notices(&format!("top --since {before}")).await, &["goes back only to"]);

    for since in [before.to_string(), "@0".into()] {
        let diff = scene.warmlog.json(&format!("diff -n gaps --since {since}")).await;
        assert_eq!(column(&diff["items"], "event"), json!(["modified"]));
        assert_has(&diff["notices"].to_string(), &["first whole state"]);
    }
    scene.warmlog.text(&format!("export stale --until {down}")).await;
    for command in [
        "get pods -A --store stale".into(),
        format!("history pod a-0 -n gaps --until {down}"),
        format!("top --since {down} --until {down}"),
    ] {
        assert_has(&scene.notices(&command).await, &["recorded nothing from"]);
    }
    let quiet = scene.warmlog.json(&format!("top --since {down} --until {down}")).await;
    assert!(down.duration_since(quiet["since"]["time"].as_str().unwrap().parse().unwrap()).as_millis() == 0);
    assert_eq!(quiet["since"], quiet["until"]);
    assert_has(&scene.notices("top -n gaps --limit 0").await, &["without 1 key past --limit"]);
    for period in [format!("--since {} --until {down}", scene.position().await), format!("--since {in_gap} --until @1")]
    {
        assert_has(&scene.warmlog.refusal(&format!("diff {period}")).await, &["ends before it begins"]);
    }

    let restart = scene.warmlog.json("history pod a-0 -n gaps").await["marks"][0]["position"].clone();
    let mut serve = Run::spawn(
        scene.warmlog.command(&format!("serve --at @{restart} --gateway {} --gateway-kubeconfig then", free_port())),
    );
    serve.wait_for("was catching up then").await;

    run.stop().await;
    let before = before - jiff::SignedDuration::from_secs(1);
    let commands = [
        format!("get pods -A --at {before}"),
        format!("tree pod a-0 -n gaps --at {}", Timestamp::now()),
        "get pods -A --at @999999".into(),
        format!("history pod a-0 -n gaps --until {before}"),
        "export file --since 2100-01-01T00:00:00Z".into(),
    ];
    for command in commands {
        assert_has(
            &scene.warmlog.refusal(&command).await,
            &["outside the retained history, which runs from 2", "(@0) to 2"],
        );
    }
    for (command, cause) in [
        ("get pods --at yesterday", "not a time such as"),
        ("top --since @9 --until @5", "ends before it begins"),
        ("history pod nobody -n gaps", "\"nobody\" is not recorded in namespace gaps"),
        ("why services a", "does not record services; it has pods"),
        ("why pod", "name one object"),
        ("history pods --tree", "needs the object at its root"),
        ("status --store http://127.0.0.1:1", "--token-file"),
    ] {
        assert_has(&scene.warmlog.refusal(command).await, &[cause]);
    }
}
