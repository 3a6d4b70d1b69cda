//! No credential reaches a store, a log or an archive unasked.

use std::fs;
use std::sync::Arc;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use serde_json::json;
use warmlog::{Action, Cache, Controller, Feed, Manager, ObjectRef, Reader, Replay};
use warmlog_harness::{Admin, Answer, until};
use warmlog_store::History;

use crate::feeds::UNKNOWN_FIELD;
use crate::library::embedded::typed;
use crate::scene::{Scene, assert_has};
use crate::store::secrets::{SECRET, everything_in, raw_text, recorded_text};

fn archived(scene: &Scene, name: &str) -> String {
    everything_in(&History::of_archive(&scene.warmlog.path(name)).unwrap())
}

async fn export(scene: &Scene, args: &str) -> String {
    let output = scene.warmlog.output(&format!("export {args}")).await;
    let notices = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{notices}");
    notices
}

#[track_caller]
fn assert_lacks_secret(text: &str) {
    assert!(!SECRET.iter().any(|form| text.contains(form)), "the value is in:\n{text}");
}

struct Context {
    cached: Cache<Secret>,
    secrets: kube::Api<Secret>,
    maps: kube::Api<ConfigMap>,
    prefix: &'static str,
}

async fn careless(map: Arc<ConfigMap>, context: Arc<Context>) -> anyhow::Result<Action> {
    let secret = match map.name_any().as_str() {
        "cached" => Secret::clone(&context.cached.get(&ObjectRef::new("db").within("careless"))?.unwrap()),
        _ => context.secrets.get("db").await?,
    };
    let bytes = secret.data.unwrap().remove("password").unwrap();
    let password = String::from_utf8(bytes.0.clone())?;
    let patch = json!({"data": {"url": format!("{}{password}", context.prefix)}, "binaryData": {"blob": bytes}});
    let written = context.maps.patch("out", &PatchParams::default(), &Patch::Merge(patch)).await?;
    anyhow::ensure!(written.binary_data.unwrap()["blob"] == bytes, "the reply has another value");
    anyhow::bail!("the database refused {password:?}")
}

fn set_up(prefix: &'static str) -> impl FnOnce(&mut Manager) {
    move |manager| {
        let context = Context {
            cached: manager.cache(Feed::all().namespace("careless")),
            secrets: kube::Api::namespaced(manager.client(), "careless"),
            maps: kube::Api::namespaced(manager.client(), "careless"),
            prefix,
        };
        let feed = Feed::all().namespace("careless").labels("in");
        manager.add(
            Controller::new("maps", feed, careless, Arc::new(context)).error_policy(|_, _, _| Action::await_change()),
        );
    }
}

#[tokio::test]
async fn a_secrets_value_is_masked_in_errors_and_requests_and_a_stand_in_still_compares() {
    let (scene, _) = Scene::shared("careless").await;
    let secret = json!({"metadata": {"name": "db"}, "stringData": {"password": SECRET[0]}});
    let mut stand_in: Secret = typed(scene.api.create(&scene.url("secrets"), secret).await);
    scene.create_map("out", json!({})).await;
    for name in ["cached", "fetched"] {
        scene.api.create(&scene.url("configmaps"), json!({"metadata": {"name": name, "labels": {"in": ""}}})).await;
    }
    let mut manager = scene.manager().await;
    set_up("db://")(&mut manager);
    scene.start(manager).await.shutdown().await.unwrap();

    assert_eq!(scene.api.get(&scene.url("configmaps/out")).await["binaryData"]["blob"], SECRET[1]);
    assert_lacks_secret(&(recorded_text(&scene) + &raw_text(&scene)));
    for name in ["cached", "fetched"] {
        let why = scene.warmlog.text(&format!("why cm {name} -n careless")).await;
        assert_has(&why, &[r#"the database refused "[masked:db:password]""#]);
    }
    stand_in.data = Some([("password".into(), ByteString(b"a stand-in".into()))].into());
    let reader = Reader::open(scene.warmlog.store()).await.unwrap();
    let same = Replay::new(&reader).stand_in(&stand_in).run(set_up("db://")).await.unwrap();
    assert!(same.is_same() && same.attempts.len() == 2, "{same}");
    let changed = Replay::new(&reader).stand_in(&stand_in).run(set_up("other://")).await.unwrap();
    assert_has(&changed.to_string(), &["db://[masked:db:password]", "other://[masked:db:password]"]);
}

#[tokio::test]
async fn an_export_masks_credentials_and_says_so_unless_it_is_told_not_to() {
    let (scene, _) = Scene::shared("masking").await;
    scene.create_map("a-copy", json!({"note": format!("sign in with {}", SECRET[0])})).await;
    let reference = json!({"name": "API_TOKEN", "valueFrom": {"secretKeyRef": {"name": "api", "key": "token"}}});
    let env = json!([{"name": "DB_PASSWORD", "value": SECRET[0]}, reference]);
    let pod =
        json!({"metadata": {"name": "app"}, "spec": {"containers": [{"name": "app", "image": "app", "env": env}]}});
    scene.api.create(&scene.url("pods"), pod).await;
    // Enough for a dictionary, which is made of pieces of them.
    for n in 0..120 {
        scene.create_map(&format!("db-{n}"), json!({"url": format!("postgres://app:{}@db/shop", SECRET[0])})).await;
    }
    scene.hook.answer("app", Answer::With(500, format!("cannot sign in with {}", SECRET[0])));
    let watch = json!({"watch": [{"resource": "configmaps", "protobuf": true}]});
    fs::write(scene.warmlog.path("c.yaml"), watch.to_string()).unwrap();
    let _run = scene.warmlog.run(&format!("-n masking --for pods --hook {} --config c.yaml", scene.hook.url)).await;
    scene.queued("app", "retrying").await;

    assert_has(
        &export(&scene, "masked").await,
        &["1 credential masked", "DB_PASSWORD", "a password in a URL", "--no-redact"],
    );
    assert_lacks_secret(&archived(&scene, "masked"));
    let env = scene.warmlog.json("get pod app -n masking --store masked").await["spec"]["containers"][0]["env"].take();
    let url = scene.warmlog.json("get cm db-7 -n masking --store masked").await["data"]["url"].take();
    assert_eq!(
        (url, &env[1]),
        (json!(format!("postgres://app:{}@db/shop", env[0]["value"].as_str().unwrap())), &reference)
    );

    let piped = scene.warmlog.output("export -").await;
    assert_has(&String::from_utf8_lossy(&piped.stderr), &["1 credential masked"]);
    let served = Admin::of(&scene.warmlog).open("GET", "/v1/export", "").await;
    let served = http_body_util::BodyExt::collect(served.into_body()).await.unwrap().to_bytes();
    for (name, bytes) in [("piped", piped.stdout), ("served", served.into())] {
        fs::write(scene.warmlog.path(name), bytes).unwrap();
        assert_lacks_secret(&archived(&scene, name));
        assert!(!archived(&scene, name).contains(env[0]["value"].as_str().unwrap()), "each archive has its own masks");
    }
    assert_eq!(export(&scene, "exact --no-redact").await, "");
    assert_has(&archived(&scene, "exact"), &[SECRET[0]]);

    let seeded = async |store: &str, source: &str| {
        let run = scene.warmlog.run(&format!("-n masking --watch pods --store {store} --seed-from {source}")).await;
        let pod = scene.warmlog.text(&format!("get pod app -n masking -o json --store {store}")).await;
        assert_has(&pod, &[SECRET[0]]);
        run.log()
    };
    assert_has(&seeded("second", "masked").await, &["not seeded", "masked"]);
    let peer = format!("{} --seed-token-file store/admin.token", Admin::of(&scene.warmlog).url);
    assert_has(&seeded("third", &peer).await, &["seeded with"]);
}

#[tokio::test]
async fn an_archive_with_nothing_to_mask_still_seeds() {
    let (scene, _) = Scene::shared("unmasked").await;
    scene.create_config_maps(3).await;
    fs::write(scene.warmlog.path("c.yaml"), "watch: [{resource: configmaps, protobuf: true}]").unwrap();
    let _run = scene.warmlog.run("-n unmasked --config c.yaml").await;
    assert_eq!(export(&scene, "plain").await, "");
    let second = scene.warmlog.run("-n unmasked --config c.yaml --store second --seed-from plain").await;
    assert_has(&second.log(), &["seeded with 3 objects", "resumed 3 objects"]);
}

#[tokio::test]
async fn redaction_leaves_out_the_protobuf_fields_that_it_cannot_name() {
    let (mut scene, _) = Scene::shared("unnamed").await;
    scene.create_sets(&["a"]).await;
    let proxy = scene.proxy().await;
    proxy.inject_once("limit=500", 1, UNKNOWN_FIELD);
    fs::write(scene.warmlog.path("c.yaml"), "watch: [{resource: pods, protobuf: true}]").unwrap();
    let _run = scene.warmlog.run("-n unnamed --config c.yaml").await;
    assert_eq!(scene.warmlog.json("get pod a-0 -n unnamed").await["spec"]["1000"], "newer");
    assert_has(&export(&scene, "blank --redact password").await, &["no name for"]);
    assert!(!archived(&scene, "blank").contains("newer"));
}

#[tokio::test]
async fn marking_a_resource_sensitive_erases_its_bodies_and_keeps_the_rest() {
    let (scene, _) = Scene::shared("erased").await;
    scene.create_sets(&["public"]).await;
    for n in 0..120 {
        scene.create_map(&format!("map-{n}"), json!({"key": SECRET[0]})).await;
    }
    let flags = format!(
        "-n erased --watch rs --for cm --hook {} --revision 1 --notify-removed --backoff 1h..1h",
        scene.hook.url
    );
    let run = scene.warmlog.run(&flags).await;
    scene.warmlog.settle().await;
    scene.hook.answer("map-0", Answer::With(500, String::new()));
    scene.api.delete(&scene.url("configmaps/map-0")).await;
    scene.queued("map-0", "retrying").await;
    for path in ["configmaps/map-1", "replicasets/public"] {
        scene.touch(path).await;
    }
    scene.until_in_step("configmaps").await;
    scene.until_in_step("replicasets").await;
    scene.warmlog.settle().await;
    run.kill().await;
    assert_has(&recorded_text(&scene), &[SECRET[0]]);
    let history = scene.warmlog.json("history rs public -n erased").await["items"].take();

    let mut run = scene.warmlog.run(&format!("{flags} --sensitive configmaps")).await;
    run.wait_for("erased the bodies of configmaps").await;
    assert_eq!(scene.queued("map-0", "retrying").await["removal"], true);
    scene.touch("configmaps/map-2").await;
    until("a call with the body", async || scene.hook.next("map-2").await["object"]["data"]["key"] == SECRET[0]).await;
    run.stop().await;
    assert_lacks_secret(&(recorded_text(&scene) + &raw_text(&scene)));
    assert_has(&scene.warmlog.text("verify").await, &["Whole"]);
    assert!(history.as_array().unwrap().len() > 1);
    assert_eq!(scene.warmlog.json("history rs public -n erased").await["items"], history);
    assert_eq!(scene.warmlog.json("history cm map-1 -n erased").await["items"].as_array().unwrap().len(), 2);
}
