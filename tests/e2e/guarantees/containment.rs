//! One fault holds up only the work that needs what it broke.

use std::fs;
use std::process::Stdio;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, mpsc};

use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use warmlog::{Action, Cache, Controller, Feed};
use warmlog_harness::{Admin, Answer, Browser, ControlPlane, Injection, eventually, free_port, patience, until};

use crate::library::controllers::noting;
use crate::library::embedded::Notes;
use crate::scene::{Scene, assert_has, rule};

async fn metrics(scene: &Scene) -> String {
    Admin::of(&scene.warmlog).send("GET", "/metrics", "").await.1
}

async fn overview(scene: &Scene) -> Browser {
    let Admin { url, token } = Admin::of(&scene.warmlog);
    let browser = Browser::start().await;
    browser.open(&format!("{url}/#token={token}")).await;
    browser
}

#[tokio::test]
async fn a_namespace_whose_rights_are_gone_stops_no_other_even_across_a_restart() {
    let (mut scene, plane) = Scene::shared("tenant-a").await;
    let lost = Scene::on(plane, "tenant-c").await;
    let rules = json!([rule("", "pods", &["list", "watch"]), rule("apps", "replicasets", &["list", "watch"])]);
    scene.sign_in(plane, json!({"token": scene.account("tenant", rules.clone()).await}));
    lost.account("tenant", rules).await;
    let binding = "/apis/rbac.authorization.k8s.io/v1/namespaces/tenant-c/rolebindings/tenant";
    let bind_to = async |namespace: &str| {
        let subject = json!({"kind": "ServiceAccount", "name": "tenant", "namespace": namespace});
        lost.api.patch(binding, json!({"subjects": [subject]})).await;
    };
    bind_to("tenant-a").await;
    scene.create_sets(&["a"]).await;
    lost.create_sets(&["c"]).await;
    // The server checks a watch's rights only when it begins.
    fs::write(scene.warmlog.path("c.yaml"), "watchTimeout: 3s").unwrap();
    let flags = scene.controller("-n tenant-c --revision 1 --config c.yaml");
    let run = scene.warmlog.run(&flags).await;
    scene.warmlog.settle().await;
    assert_eq!(scene.hook.take().len(), 2, "each namespace's first list sweeps only its own keys");

    bind_to("nobody").await;
    let wait = scene.waiting_for("replicaset", "pods in tenant-c", 0).await;
    assert_has(wait["reason"].as_str().unwrap(), &["403"]);
    scene.waiting_for("replicaset", "replicasets.apps in tenant-c", 0).await;
    scene.touch("pods/a-0").await;
    scene.hook.next("a").await;
    assert_has(&scene.warmlog.text("trigger replicaset tenant-c/c").await, &["is due", "waits for", "in tenant-c"]);
    run.stop().await;

    let _run = scene.warmlog.spawn(&flags);
    scene.touch("pods/a-0").await;
    scene.hook.next("a").await;
    scene.waiting_for("replicaset", "pods in tenant-c", 1).await;
    assert_has(&scene.warmlog.text("status").await, &["WAITS FOR", "pods in tenant-c"]);
    assert_has(&metrics(&scene).await, &[r#"warmlog_waiting_keys{controller="replicaset",for="pods in tenant-c"} 1"#]);
    overview(&scene).await.wait_for("#controllers", "1 key waits for pods in tenant-c").await;
    assert_eq!(scene.hook.take_names(), [""; 0]);

    bind_to("tenant-a").await;
    assert_eq!(scene.hook.next("c").await["attempt"], 1);
}

/// Its key `reads` reads `cache`, and takes an error for an empty one. Its other keys do not.
fn careless<K: warmlog::Object>(
    scene: &Scene,
    cache: Cache<K>,
    ran: &Notes<String>,
) -> Controller<ReplicaSet, (Cache<K>, Notes<String>), String> {
    let reconcile = async |set: Arc<ReplicaSet>, context: Arc<(Cache<K>, Notes<String>)>| {
        let count = if set.name_any() == "reads" { context.0.state().unwrap_or_default().len() } else { 0 };
        tokio::task::yield_now().await;
        context.1.push(format!("{} {count}", set.name_any()));
        Ok(Action::await_change())
    };
    Controller::new("careless", scene.feed(), reconcile, Arc::new((cache, ran.clone())))
}

#[tokio::test]
async fn a_cache_of_a_crd_that_is_not_installed_holds_up_only_the_attempts_that_read_it() {
    let (scene, _) = Scene::shared("no-crd").await;
    scene.create_sets(&["ignores", "reads"]).await;
    let mut manager = scene.manager().await;
    let ran = Notes::new();
    let other = Notes::new();
    let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("late.example.com", "v1", "Widget"));
    let widgets = manager.cache(Feed::<DynamicObject>::all_with(kind));
    manager.add(careless(&scene, widgets, &ran));
    manager.add(noting::<ReplicaSet>("other", scene.feed(), &other));
    let _running = manager.start().await.unwrap();

    assert_eq!([other.next().await, other.next().await], ["ignores", "reads"].map(String::from));
    let wait = scene.waiting_for("careless", "late.example.com", 1).await;
    assert_has(wait["reason"].as_str().unwrap(), &["does not serve it"]);
    assert_eq!(ran.next().await, "ignores 0");
    assert_eq!((ran.take(), scene.queued("reads", "due").await["failures"].take()), (vec![], json!(0)));
    assert_has(&scene.warmlog.text("why rs reads -n no-crd").await, &["waited", "late.example.com"]);

    scene.api.install_widgets("late.example.com", "Namespaced").await;
    assert_eq!(ran.next().await, "reads 0");
}

#[tokio::test]
async fn a_cache_that_is_listing_holds_up_only_the_attempts_that_read_it() {
    let (mut scene, _) = Scene::shared("slow-list").await;
    let proxy = scene.proxy().await;
    let is_list = |url: &str| url.contains("configmaps") && url.contains("limit=500");
    proxy.set_rule(move |url| is_list(url).then(|| Injection::Answer(429, Some(1), String::new())));
    scene.create_sets(&["ignores", "reads"]).await;
    scene.create_config_maps(2).await;
    let mut manager = scene.manager().await;
    let ran = Notes::new();
    let maps = manager.cache(scene.feed::<ConfigMap>());
    manager.add(careless(&scene, maps, &ran));
    let _running = manager.start().await.unwrap();

    assert_eq!(ran.next().await, "ignores 0");
    scene.waiting_for("careless", "configmaps", 1).await;
    proxy.set_rule(|_| None);
    assert_eq!(ran.next().await, "reads 2");
}

#[tokio::test]
async fn reads_go_on_through_an_outage_and_the_repair_after_it() {
    let mut plane = ControlPlane::start().await;
    let scene = Scene::on(&plane, "gap").await;
    scene.create_config_maps(3).await;
    let mut manager = scene.manager().await;
    let maps = manager.cache(scene.feed::<ConfigMap>());
    let _running = scene.start(manager).await;
    // So that the server comes back past the feed's cursor.
    scene.create_set("later").await;

    let reader = tokio::spawn(async move {
        while maps.state().unwrap().len() == 3 {
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
        }
        maps.state().unwrap().len()
    });
    plane.halt();
    plane.resume().await;
    until("the repair", async || scene.warmlog.feed("configmaps").await["repairs"]["gap"] == 1).await;
    scene.create_map("fourth", json!({})).await;
    assert_eq!(tokio::time::timeout(patience(), reader).await.unwrap().unwrap(), 4);
}

#[tokio::test]
async fn a_store_that_has_run_waits_for_the_api_server_and_answers_meanwhile() {
    let mut plane = ControlPlane::start().await;
    let scene = Scene::on(&plane, "down").await;
    scene.create_sets(&["a"]).await;
    let flags = scene.controller("--revision 1");
    let run = scene.warmlog.run(&flags).await;
    scene.warmlog.settle().await;
    run.stop().await;
    scene.hook.take();
    assert_has(&scene.warmlog.refusal(&format!("run {flags} --watch podz")).await, &["no resource \"podz\""]);
    plane.halt();
    assert_has(&scene.warmlog.refusal(&format!("run {flags} --store new")).await, &["cannot reach the API server"]);

    let mut run = scene.warmlog.spawn(&flags);
    run.wait_for("no answer from").await;
    let wait = scene.waiting_for("replicaset", "the API server", 0).await;
    assert_has(wait["reason"].as_str().unwrap(), &["no answer from"]);
    let admin = Admin::of(&scene.warmlog);
    assert_eq!([admin.send("GET", "/livez", "").await.0, admin.send("GET", "/readyz", "").await.0], [200, 503]);
    overview(&scene).await.wait_for("#health", "waits for the API server").await;
    assert_has(&scene.warmlog.refusal("get rs -n down").await, &["has not caught up"]);
    assert_has(&scene.warmlog.text("why rs a -n down").await, &["succeeded"]);
    assert_has(&scene.warmlog.text("trigger replicaset down/a").await, &["which waits for the API server"]);
    assert_has(&scene.warmlog.text("pause replicaset").await, &["is paused"]);
    assert_has(&scene.warmlog.text("relist rs").await, &["will list again"]);
    run.stop().await;

    let mut run = scene.warmlog.spawn(&format!("{flags} --sensitive rs"));
    run.wait_for("erased").await;
    plane.resume().await;
    run.wait_for("ready after").await;
    assert_eq!(scene.warmlog.json("status").await["controllers"][0]["paused"], true);
    scene.warmlog.text("resume replicaset").await;
    scene.hook.next("a").await;
    scene.touch("replicasets/a").await;
    scene.hook.next("a").await;
}

#[tokio::test]
async fn a_hook_that_is_not_listening_fails_no_key() {
    const KEYS: usize = 3000;
    let plane = ControlPlane::start().await;
    let scene = Scene::on(&plane, "closed").await;
    scene.create_config_maps(KEYS).await;
    let port = free_port();
    let run = scene.warmlog.run(&format!("-n closed --for cm --hook http://127.0.0.1:{port}/")).await;
    let wait = scene.waiting_for("configmap", "the hook", KEYS).await;
    assert_has(wait["reason"].as_str().unwrap(), &["cannot connect to the hook"]);
    assert_eq!(scene.warmlog.json("status").await["controllers"][0]["state"], "waiting");

    let door = TcpListener::bind(("127.0.0.1", port)).await.unwrap();
    let hook = scene.hook.url.clone();
    tokio::spawn(async move {
        while let Ok((mut caller, _)) = door.accept().await {
            let mut hook = TcpStream::connect(hook.trim_start_matches("http://").trim_end_matches('/')).await.unwrap();
            caller.set_nodelay(true).and(hook.set_nodelay(true)).unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut caller, &mut hook).await });
        }
    });
    scene.warmlog.settle().await;
    let calls = scene.hook.take();
    assert_eq!((calls.len(), calls.iter().all(|call| call["attempt"] == 1)), (KEYS, true));
    assert_eq!(scene.warmlog.json("status").await["controllers"][0]["waits"], json!([]));
    assert!(!run.log().contains("cut off"), "{}", run.log());
}

#[tokio::test]
async fn a_hook_that_takes_no_connection_fails_no_key_however_short_the_timeout() {
    let (scene, _) = Scene::shared("unanswered").await;
    scene.create_set("a").await;
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let listener = socket.listen(0).unwrap();
    let address = listener.local_addr().unwrap();
    let _fills_the_backlog = TcpStream::connect(address).await.unwrap();
    let _run = scene.warmlog.run(&format!("-n unanswered --for rs --hook http://{address}/ --timeout 1s")).await;
    scene.waiting_for("replicaset", "the hook", 1).await;
    assert_eq!(scene.warmlog.json("status").await["controllers"][0]["failing"], 0);
}

#[tokio::test]
async fn a_key_whose_call_kills_the_hook_backs_off() {
    let (scene, _) = Scene::shared("deadly").await;
    scene.create_set("a").await;
    let door = TcpListener::bind(("127.0.0.1", free_port())).await.unwrap();
    let flags = format!("-n deadly --for rs --hook http://{}/ --backoff 1h..1h", door.local_addr().unwrap());
    tokio::spawn(async move { door.accept().await.unwrap().0.read_u8().await });
    let _run = scene.warmlog.run(&flags).await;
    let key = scene.queued("a", "retrying").await;
    assert_has(key["lastError"].as_str().unwrap(), &["the hook did not answer"]);
}

#[tokio::test]
async fn a_new_revision_and_a_retry_run_failing_keys_and_a_trigger_says_that_it_does_not() {
    let (scene, _) = Scene::shared("revised").await;
    let failing = ["a", "b", "c"];
    scene.create_sets(&["a", "b", "c", "healthy"]).await;
    failing.iter().for_each(|name| scene.hook.answer(name, Answer::With(500, String::new())));
    let flags = |revision| scene.controller(&format!("--backoff 4m..5m --revision {revision}"));
    let until_failures = async |count: u32| {
        let all = async || {
            scene
                .warmlog
                .items("queue")
                .await
                .iter()
                .filter(|key| key["failures"] == count && key["state"] == "retrying")
                .count()
        };
        until(&format!("{count} failures of each"), async || all().await == failing.len()).await;
        scene.warmlog.settle().await;
        scene.hook.take_names()
    };
    let run = scene.warmlog.run(&flags(1)).await;
    until_failures(1).await;
    run.stop().await;

    let _run = scene.warmlog.run(&flags(2)).await;
    assert_eq!(until_failures(2).await, ["a", "b", "c", "healthy"]);
    assert_has(&scene.warmlog.text("why rs a -n revised").await, &["a new revision"]);
    assert_has(&scene.warmlog.text("trigger replicaset").await, &["1 key is due", "skips 3 keys", "warmlog retry"]);
    scene.hook.next("healthy").await;
    assert_has(&scene.warmlog.text("retry replicaset").await, &["3 failing keys are due"]);
    assert_eq!(until_failures(3).await, failing);
    let (status, receipt) =
        Admin::of(&scene.warmlog).send("POST", "/v1/actions", r#"{"action":"retry","controller":"replicaset"}"#).await;
    assert_eq!(status, 200, "{receipt}");
    assert_eq!(until_failures(4).await, failing);
}

#[tokio::test]
async fn nothing_stalls_when_nobody_reads_standard_error() {
    let (scene, _) = Scene::shared("unread").await;
    scene.create_config_maps(100).await;
    (0..100).for_each(|n| scene.hook.answer(&format!("map-{n:04}"), Answer::With(500, "no ".repeat(20))));
    let config = json!({"controllers": [{"for": "cm", "hook": scene.hook.url, "backoff": "1ms..1ms", "retryRate": 100_000, "retryBurst": 100_000}]});
    fs::write(scene.warmlog.path("c.yaml"), config.to_string()).unwrap();
    let mut command = scene.warmlog.command("run -n unread --config c.yaml");
    // Many lines for each attempt, so that a slow machine fills the buffer too.
    command.env("WARMLOG_LOG", "trace");
    let mut child = command.stderr(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();

    scene.hook.next("map-0000").await;
    until("lines to be dropped", async || {
        scene.hook.take();
        metrics(&scene)
            .await
            .lines()
            .any(|line| line.starts_with("warmlog_log_lines_dropped_total") && !line.ends_with(" 0"))
    })
    .await;
    scene.create_map("after", json!({})).await;
    scene.hook.next("after").await;
    assert!(std::process::Command::new("kill").arg(child.id().unwrap().to_string()).status().unwrap().success());
    assert!(tokio::time::timeout(patience(), child.wait()).await.unwrap().unwrap().success());
}

#[tokio::test]
async fn livez_fails_while_the_engine_is_stuck() {
    let (scene, _) = Scene::shared("stuck-engine").await;
    let mut manager = scene.manager().await;
    let (release, held) = mpsc::channel::<()>();
    let calls = Arc::new(AtomicUsize::new(0));
    let held = Mutex::new(held);
    let counted = calls.clone();
    manager.index(scene.feed(), "slow", 1, move |_: &ConfigMap| {
        counted.fetch_add(1, Ordering::Relaxed);
        held.lock().unwrap().recv().ok().map(|()| String::new())
    });
    let _running = scene.start(manager).await;
    let admin = Admin::of(&scene.warmlog);
    let until_livez = async |code: u16| {
        eventually("/livez", async || Some(admin.send("GET", "/livez", "").await).filter(|(found, _)| *found == code))
            .await
            .1
    };
    until_livez(200).await;
    scene.create_map("a", Value::Null).await;
    assert_has(&until_livez(503).await, &["stopped making progress"]);
    drop(release);
    until_livez(200).await;
    assert_eq!(calls.load(Ordering::Relaxed), 1);
}
