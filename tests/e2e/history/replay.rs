//! Running reconcilers again over what was recorded.

#[path = "../../../examples/website"]
mod website {
    pub mod children;
    pub mod crd;
    pub mod operator;
    pub mod reconcile;
}

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};
use tokio::process::Command;
use warmlog::{
    Action, Cache, Controller, Departure, Difference, Feed, Manager, ObjectRef, Reader, Replay, ReplayReport,
};
use warmlog_harness::{ControlPlane, Operator, until};
use website::crd::Website;

use crate::scene::{Scene, assert_has};

fn differences(report: &ReplayReport) -> Value {
    json!(Vec::from_iter(report.differences()))
}

#[tokio::test]
async fn the_example_replays_with_no_difference_and_a_changed_one_shows_the_exact_write() {
    let mut plane = ControlPlane::start().await;
    let scene = Scene::on(&plane, "sites").await;
    let binary = Path::new(env!("CARGO_BIN_EXE_warmlog")).with_file_name("examples/website");
    let operator = Operator { binary: &binary, warmlog: &scene.warmlog, namespace: "sites" };
    operator.install(&scene.api).await;
    plane.start_controller_manager();
    let until_site = async |name: &str, field: &str, value: Value| {
        until(name, async || {
            scene.api.get(&scene.url(&format!("websites/{name}"))).await.pointer(field) == Some(&value)
        })
        .await;
    };
    let run = operator.run().await;
    operator.create_site(&scene.api, "blog", "posts").await;
    until_site("blog", "/status/conditions/0/reason", "ContentMissing".into()).await;
    operator.create_content(&scene.api, "posts").await;
    until_site("blog", "/status/replicas", 1.into()).await;
    operator.create_site(&scene.api, "9.lives", "posts").await;
    scene.queued("9.lives", "failed").await;
    run.stop().await;

    let run = operator.run().await;
    operator.create_site(&scene.api, "wiki", "posts").await;
    until_site("wiki", "/status/replicas", 1.into()).await;
    scene.warmlog.settle().await;
    // From here on, discovery is cached and not asked for again.
    let late = scene.position().await;
    scene.api.patch(&scene.url("websites/wiki"), json!({"spec": {"replicas": 3}})).await;
    until_site("wiki", "/status/replicas", 3.into()).await;
    scene.api.delete(&scene.url("websites/blog")).await;
    until("the site to go", async || scene.api.try_text(&scene.url("websites/blog")).await.is_none()).await;
    scene.warmlog.settle().await;
    scene.warmlog.text(&format!("export late --since {late}")).await;
    let replay = async |store: &str| {
        let output = Command::new(&binary)
            .args(["replay", "--store"])
            .arg(scene.warmlog.path(store))
            .env("KUBECONFIG", "none")
            .output()
            .await
            .unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.success() && text.contains("0 different, 0 not replayable"), "{store}: {text}");
    };
    replay("store").await;
    run.stop().await;
    plane.halt();
    replay("store").await;
    replay("late").await;

    let reader = Reader::open(scene.warmlog.store()).await.unwrap();
    let whole = Replay::new(&reader).run(|manager| website::operator::set_up(manager, Some("sites"))).await.unwrap();
    assert!(whole.is_same() && whole.attempts.len() >= 10, "{whole}");
    let with_another_image = |manager: &mut Manager| {
        let reconcile = |site: Arc<Website>, context| {
            let mut site = Website::clone(&site);
            site.spec.image = "nginx:other".into();
            website::reconcile::reconcile(Arc::new(site), context)
        };
        let context = website::operator::context(manager, None);
        manager.add(Controller::new("website", Feed::all(), reconcile, context));
    };
    let changed = || Replay::new(&reader).key("sites/wiki").since(&late);
    let report = changed().run(with_another_image).await.unwrap();
    let expected = json!({
        "kind": "changed",
        "request": "PATCH /apis/apps/v1/namespaces/sites/deployments/wiki?force=true&fieldManager=website-operator",
        "path": "spec.template.spec.containers[name=nginx].image",
        "recorded": "nginxinc/nginx-unprivileged:stable",
        "replayed": "nginx:other",
    });
    assert_eq!(differences(&report), json!(vec![expected; report.attempts.len()]), "{report}");
    assert!(changed().ignore("containers.image").run(with_another_image).await.unwrap().is_same());
}

#[derive(Clone, Copy, PartialEq)]
enum Variant {
    Recorded,
    WritesElsewhere,
    WaitsLonger,
    Panics,
}

struct Context {
    variant: Variant,
    maps: kube::Api<ConfigMap>,
    secrets: kube::Api<Secret>,
    cached_secrets: Cache<Secret>,
}

/// What it does for a ConfigMap follows from the name.
async fn reconcile(map: Arc<ConfigMap>, context: Arc<Context>) -> anyhow::Result<Action> {
    let length = |secret: &Secret| secret.data.as_ref().map_or(0, |data| data["key"].0.len()).to_string();
    let value = match map.name_any().as_str() {
        "cached" => length(&context.cached_secrets.get(&ObjectRef::new("key").within("variants"))?.unwrap()),
        "fetched" => length(&context.secrets.get("key").await?),
        "absent" => context.secrets.get_opt("none").await?.is_none().to_string(),
        _ => warmlog::now().to_string(),
    };
    assert!(context.variant != Variant::Panics, "oh no");
    let target = if context.variant == Variant::WritesElsewhere { "elsewhere" } else { "out" };
    context
        .maps
        .patch(target, &PatchParams::default(), &Patch::Merge(json!({"data": {map.name_any(): value}})))
        .await?;
    Ok(Action::requeue(Duration::from_hours(if context.variant == Variant::WaitsLonger { 2 } else { 1 })))
}

fn set_up(variant: Variant) -> impl FnOnce(&mut Manager) {
    move |manager| {
        let maps = kube::Api::namespaced(manager.client(), "variants");
        let secrets = kube::Api::namespaced(manager.client(), "variants");
        let context =
            Context { variant, maps, secrets, cached_secrets: manager.cache(Feed::all().namespace("variants")) };
        let removed = async |_, departure, _| {
            if departure == Departure::LeftScope { Ok(()) } else { anyhow::bail!("it was not deleted") }
        };
        manager.add(
            Controller::new("maps", Feed::all().namespace("variants").labels("in"), reconcile, Arc::new(context))
                .on_removed(removed),
        );
    }
}

#[tokio::test]
async fn secrets_need_stand_ins_and_every_kind_of_difference_is_told() {
    let (scene, _) = Scene::shared("variants").await;
    let secret = scene
        .api
        .create(&scene.url("secrets"), json!({"metadata": {"name": "key"}, "stringData": {"key": "four"}}))
        .await;
    scene.api.create(&scene.url("configmaps"), json!({"metadata": {"name": "out"}})).await;
    for name in ["absent", "cached", "clock", "fetched"] {
        scene.api.create(&scene.url("configmaps"), json!({"metadata": {"name": name, "labels": {"in": ""}}})).await;
    }
    let mut manager = scene.manager().await;
    set_up(Variant::Recorded)(&mut manager);
    let running = manager.start().await.unwrap();
    running.ready().await.unwrap();
    scene.warmlog.settle().await;
    scene.api.patch(&scene.url("configmaps/absent"), json!({"metadata": {"labels": null}})).await;
    until("the removal", async || {
        scene.warmlog.json("why cm absent -n variants").await["attempts"][1]["result"] == "succeeded"
    })
    .await;
    let reader = running.reader();
    let out = scene.api.get(&scene.url("configmaps/out")).await;

    let report = Replay::new(&reader).run(set_up(Variant::Recorded)).await.unwrap();
    let mut blocked = Vec::from_iter(
        report.attempts.iter().filter(|attempt| attempt.not_replayable.is_some()).map(|attempt| attempt.key.as_str()),
    );
    blocked.sort_unstable();
    assert_eq!(
        (blocked, report.is_same(), report.differences().count()),
        (vec!["variants/cached", "variants/fetched"], false, 0),
        "{report}"
    );
    assert_has(
        &report.to_string(),
        &["it reads Secret variants/key", "5 attempts: 3 the same, 0 different, 2 not replayable"],
    );
    let mut stand_in: Secret = serde_json::from_value(secret).unwrap();
    stand_in.data = Some([("key".into(), k8s_openapi::ByteString(b"fake".into()))].into());
    let report = Replay::new(&reader).stand_in(&stand_in).run(set_up(Variant::Recorded)).await.unwrap();
    assert!(report.is_same(), "{report}");

    let replay = async |variant| Replay::new(&reader).key("variants/clock").run(set_up(variant)).await.unwrap();
    let kinds = |report: &ReplayReport| super::column(&differences(report), "kind");
    let elsewhere = replay(Variant::WritesElsewhere).await;
    assert_eq!(kinds(&elsewhere), json!(["unrecorded", "missing", "result"]));
    assert_has(
        &elsewhere.to_string(),
        &["new: PATCH /api/v1/namespaces/variants/configmaps/elsewhere with", "no longer made: PATCH"],
    );
    let longer = replay(Variant::WaitsLonger).await;
    assert!(
        matches!(longer.differences().collect::<Vec<_>>()[..], [Difference::Result { replayed, .. }] if replayed == "succeeded, to run again in 2h")
    );
    assert_has(&replay(Variant::Panics).await.to_string(), &["the reconciler panicked: oh no"]);
    assert_eq!(scene.api.get(&scene.url("configmaps/out")).await, out);

    for (replay, cause) in [
        (Replay::new(&reader).key("variants/none"), "no recorded attempt"),
        (Replay::new(&reader).key("variants/clock").key("variants/typo"), "is for \"variants/typo\""),
        (Replay::new(&reader).since("soon"), "not a time"),
    ] {
        assert_has(&replay.run(set_up(Variant::Recorded)).await.unwrap_err().to_string(), &[cause]);
    }
}

#[tokio::test]
async fn an_attempt_whose_start_or_end_is_not_retained_is_not_replayable() {
    let (scene, _) = Scene::shared("expired").await;
    scene.create_config_maps(1).await;
    let gate = Arc::new(tokio::sync::Semaphore::new(0));
    let set_up = |manager: &mut Manager| {
        let reconcile = async |_: Arc<ConfigMap>, gate: Arc<tokio::sync::Semaphore>| {
            gate.acquire().await.map(|_| Action::await_change())
        };
        manager.add(Controller::new("slow", scene.feed(), reconcile, gate.clone()));
    };
    let mut manager = scene.manager().await;
    set_up(&mut manager);
    let _running = manager.start().await.unwrap();
    scene.queued("map-0000", "running").await;
    let during = scene.position().await;
    gate.add_permits(1);
    scene.warmlog.settle().await;
    for (bound, cause) in [("since", "no longer retained"), ("until", "ends before it does")] {
        scene.warmlog.text(&format!("export {bound} --{bound} {during}")).await;
        let report = Replay::new(&Reader::open(scene.warmlog.path(bound)).await.unwrap()).run(set_up).await.unwrap();
        assert_has(&report.to_string(), &[cause, "1 not replayable"]);
    }
}
