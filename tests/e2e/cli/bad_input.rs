//! Each mistake gives one message that names it, and changes nothing stored.

use std::fs;
use std::net::TcpListener;

use serde_json::json;
use warmlog_harness::free_port;

use crate::scene::{Scene, assert_has, rule};

/// Tries each command with no store, and then with one that was killed.
async fn assert_refused(scene: &Scene, good: &str, cases: &[(String, &[&str])]) {
    for has_store in [false, true] {
        if has_store {
            scene.warmlog.run(good).await.kill().await;
        }
        let before = scene.warmlog.stored_files();
        for (args, parts) in cases {
            let message = scene.warmlog.refusal(args).await;
            assert_has(&message, parts);
            assert_eq!(message.matches("error: ").count(), 1, "{message}");
            assert!(
                scene.warmlog.store().exists() == has_store && scene.warmlog.stored_files() == before,
                "{args} changed the store"
            );
        }
    }
}

#[tokio::test]
async fn bad_flags_and_names() {
    let (scene, _) = Scene::shared("bad-flags").await;
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let hook = format!("run --for rs --hook {}", scene.hook.url);
    let cases: &[(String, &[&str])] = &[
        ("run --watch pods,podz".into(), &["no resource \"podz\"", "kubectl api-resources"]),
        ("run --watch deploymnts.v1.apps".into(), &["no resource \"deploymnts.v1.apps\""]),
        ("run --watch pods/log".into(), &["is not a resource name"]),
        ("run --watch tokenreviews".into(), &["tokenreviews.authentication.k8s.io cannot be listed and watched"]),
        ("run --watch cm --sensitive confgmaps".into(), &["no resource \"confgmaps\""]),
        ("run --watch widgets.a.example --sensitive widgets.b.example".into(), &["no resource \"widgets.b.example\""]),
        ("run".into(), &["nothing to record", "--watch"]),
        ("run --wacth pods".into(), &["--wacth", "--watch"]),
        ("run --watch pods -n ../secrets".into(), &["is not a namespace name"]),
        ("run --watch pods -l a=b=c".into(), &["\"a=b=c\" has a value that no label can have"]),
        ("run --watch pods --max-size 100".into(), &["--max-size", "4MiB"]),
        (
            format!("run --watch pods --admin {}", taken.local_addr().unwrap()),
            &["cannot listen on 127.0.0.1", "another address"],
        ),
        ("run --for rs".into(), &["--hook"]),
        ("run --for rs --hook localhost:80".into(), &["a hook is a URL such as"]),
        (format!("{hook} --backoff 5m..5s"), &["--backoff", "no longer than the last"]),
        (format!("{hook} --workers 0"), &["--workers"]),
    ];
    assert_refused(&scene, &scene.watch("pods"), cases).await;
}

#[tokio::test]
async fn bad_config_files() {
    let (scene, _) = Scene::shared("bad-config").await;
    let controller = format!("- for: rs\n  hook: {}\n", scene.hook.url);
    let files: [(String, &[&str]); 9] = [
        ("watch: [pods]\nnamespace: shop".into(), &["0.yaml", "unknown field `namespace`", "namespaces", "line 2"]),
        (format!("controllers:\n{controller}  backoff: fast"), &["\"fast\" is not a range", "line 4"]),
        ("watch:\n- resource: pods\n  selecter: a".into(), &["unknown field `selecter`", "line 3"]),
        ("watch: [pods\n".into(), &["3.yaml", "line "]),
        ("watch: [pods]\n---\nwatch: [cm]".into(), &["more than one YAML document"]),
        (format!("controllers:\n{controller}{controller}"), &["two controllers are named \"replicaset\""]),
        ("controllers:\n- for: rs\n  hook:".into(), &["a value is missing", "line 3"]),
        (format!("controllers:\n{controller}  revision: ''"), &["revision must be one line of text"]),
        (
            "watch:\n- {resource: pods, fieldSelector: spec.colour=red}".into(),
            &["refuses the selector", "field label not supported: spec.colour"],
        ),
    ];
    let mut cases = vec![("run --config none.yaml".into(), ["cannot read the config file none.yaml"].as_slice())];
    for (index, (content, parts)) in files.into_iter().enumerate() {
        fs::write(scene.warmlog.path(&format!("{index}.yaml")), content).unwrap();
        cases.push((format!("run --config {index}.yaml"), parts));
    }
    assert_refused(&scene, &scene.watch("pods"), &cases).await;
}

#[tokio::test]
async fn missing_rights_and_servers() {
    let (scene, plane) = Scene::shared("bad-access").await;
    let token =
        scene.account("lister", json!([rule("", "pods", &["list"]), rule("", "configmaps", &["list", "watch"])])).await;
    plane.write_kubeconfig(&scene.warmlog.path("lister"), json!({"token": token}));
    plane.write_kubeconfig(&scene.warmlog.path("stranger"), json!({"token": "wrong"}));
    let mut nowhere: serde_json::Value = serde_json::from_slice(&fs::read(plane.kubeconfig()).unwrap()).unwrap();
    nowhere["clusters"][0]["cluster"]["server"] = format!("https://127.0.0.1:{}", free_port()).into();
    fs::write(scene.warmlog.path("nowhere"), nowhere.to_string()).unwrap();

    let cases: &[(String, &[&str])] = &[
        (
            "run --kubeconfig lister -n bad-access --watch cm,pods".into(),
            &["missing the right to watch pods in namespace bad-access"],
        ),
        (
            "run --kubeconfig lister -n bad-access --watch rs".into(),
            &["missing the right to list replicasets.apps in namespace"],
        ),
        ("run --kubeconfig lister --watch cm".into(), &["to list configmaps in all namespaces", "-n"]),
        ("run --kubeconfig stranger --watch cm".into(), &["does not accept the credentials", "401"]),
        ("run --kubeconfig none --watch cm".into(), &["none", "No such file"]),
        ("run --context other --watch cm".into(), &["other", "--context"]),
    ];
    let unreachable = scene.warmlog.refusal("run --kubeconfig nowhere --watch cm").await;
    assert_has(&unreachable, &["cannot reach the API server", "https://127.0.0.1:", "Connection refused"]);
    assert_refused(&scene, &scene.watch("cm --kubeconfig lister"), cases).await;
}

#[tokio::test]
async fn a_locked_store_and_a_folder_that_is_not_one() {
    let (scene, _) = Scene::shared("bad-store").await;
    let warmlog = &scene.warmlog;
    assert_has(&warmlog.refusal("status").await, &["there is no store at"]);
    fs::create_dir(warmlog.path("papers")).unwrap();
    fs::write(warmlog.path("papers/thesis.tex"), "mine").unwrap();
    for command in ["run --watch pods", "status", "queue", "get pods"] {
        assert_has(
            &warmlog.refusal(&format!("{command} --store papers")).await,
            &["\"papers\" is not a warmlog store: it holds \"thesis.tex\""],
        );
    }
    assert_eq!(fs::read_dir(warmlog.path("papers")).unwrap().count(), 1);

    let run = warmlog.run(&scene.watch("cm")).await;
    assert_has(&warmlog.refusal("run --watch pods").await, &["is in use by another warmlog process"]);
    scene.create_config_maps(1).await;
    scene.until_in_step("configmaps").await;
    run.stop().await;
}
