//! `/metrics`.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::apps::v1::ReplicaSet;
use kube::ResourceExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::process::Command;
use warmlog::{Action, Controller};
use warmlog_harness::{Answer, eventually, free_port};

use crate::gateway::Gate;
use crate::library::embedded::Notes;
use crate::scene::Scene;

pub async fn scrape(port: u16) -> String {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
    let mut answer = String::new();
    stream.write_all(b"GET /metrics HTTP/1.0\r\nHost: localhost\r\n\r\n").await.unwrap();
    stream.read_to_string(&mut answer).await.unwrap();
    answer.split_once("\r\n\r\n").unwrap().1.into()
}

/// `series` has `'` for each `"`.
fn value(text: &str, series: &str) -> Option<f64> {
    let series = series.replace('\'', "\"") + " ";
    text.lines().find_map(|line| line.strip_prefix(&series)?.parse().ok())
}

#[track_caller]
pub fn assert_values(text: &str, expected: &[(&str, u32)]) {
    for (series, number) in expected {
        assert_eq!(value(text, series), Some(f64::from(*number)), "{series} in:\n{text}");
    }
}

/// Waits for a value, and gives a scrape from after the whole of the commit that brought it.
pub async fn scrape_at(scene: &Scene, port: u16, series: &str, number: u32) -> String {
    eventually(series, async || (value(&scrape(port).await, series) == Some(number.into())).then_some(())).await;
    scene.warmlog.json("status").await;
    scrape(port).await
}

async fn assert_promtool_passes(text: &str) {
    let mut promtool = Command::new("promtool");
    promtool.args(["check", "metrics"]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut promtool = promtool.spawn().expect("promtool is on PATH under ./dev");
    promtool.stdin.take().unwrap().write_all(text.as_bytes()).await.unwrap();
    let output = promtool.wait_with_output().await.unwrap();
    assert!(output.status.success(), "{output:?}");

    let docs = include_str!("../../../docs/telemetry.md");
    for name in text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
        assert!(docs.contains(&format!("`{name}`")), "{name} is not documented");
    }
}

#[tokio::test]
async fn counters_start_at_zero_count_exactly_and_name_no_object() {
    let (scene, _) = Scene::shared("zebra-space").await;
    let port = free_port();
    let flags = scene.controller(&format!("--name web --revision 1 --backoff 1h..1h --probes 127.0.0.1:{port}"));
    let run = scene.run_with(&flags, &[]).await;
    assert_values(
        &scrape(port).await,
        &[
            ("workqueue_adds_total{controller='web',name='web'}", 0),
            ("workqueue_depth{controller='web',name='web',priority='0'}", 0),
            ("controller_runtime_reconcile_total{controller='web',result='requeue'}", 0),
            ("controller_runtime_reconcile_errors_total{controller='web'}", 0),
            ("controller_runtime_reconcile_timeouts_total{controller='web'}", 0),
            ("controller_runtime_max_concurrent_reconciles{controller='web'}", 4),
            ("warmlog_feed_lists_total{reason='firstUse',resource='pods'}", 1),
            ("warmlog_feed_lists_total{reason='gap',resource='pods'}", 0),
            ("warmlog_feeds{resource='pods',state='current'}", 1),
            ("warmlog_feed_lag_seconds{resource='pods'}", 0),
            ("warmlog_store_durable", 1),
            ("warmlog_ready", 1),
        ],
    );

    scene.hook.answer("zebra-fails", Answer::With(500, "zebra".into()));
    scene.hook.answer("zebra-returns", Answer::With(200, r#"{"requeueAfterSeconds": 3600}"#.into()));
    scene.hook.answer("zebra-hangs", Answer::Later);
    scene.warmlog.text("pause web").await;
    for name in ["zebra-works", "zebra-fails", "zebra-returns", "zebra-hangs"] {
        scene.create_set(name).await;
    }
    scene.touch("replicasets/zebra-works").await;
    let paused = scrape_at(&scene, port, "warmlog_feed_changes_total{resource='replicasets.apps'}", 5).await;
    assert_values(
        &paused,
        &[
            ("workqueue_adds_total{controller='web',name='web'}", 4),
            ("workqueue_depth{controller='web',name='web',priority='0'}", 4),
            ("warmlog_controller_paused{controller='web'}", 1),
            ("warmlog_feed_objects{resource='replicasets.apps'}", 4),
        ],
    );
    assert!(value(&paused, "warmlog_queue_lag_seconds{controller='web'}") > Some(0.0));

    scene.warmlog.text("resume web").await;
    let text = scrape_at(&scene, port, "controller_runtime_reconcile_time_seconds_count{controller='web'}", 3).await;
    assert_values(
        &text,
        &[
            ("controller_runtime_reconcile_total{controller='web',result='success'}", 1),
            ("controller_runtime_reconcile_total{controller='web',result='error'}", 1),
            ("controller_runtime_reconcile_total{controller='web',result='requeue_after'}", 1),
            ("controller_runtime_reconcile_errors_total{controller='web'}", 1),
            ("controller_runtime_active_workers{controller='web'}", 1),
            ("workqueue_adds_total{controller='web',name='web'}", 4),
            ("workqueue_retries_total{controller='web',name='web'}", 2),
            ("workqueue_depth{controller='web',name='web',priority='0'}", 0),
            ("workqueue_queue_duration_seconds_count{controller='web',name='web'}", 4),
            ("workqueue_work_duration_seconds_count{controller='web',name='web'}", 3),
            ("warmlog_failing_keys{controller='web'}", 1),
            ("warmlog_hottest_key_attempts{controller='web'}", 1),
        ],
    );
    assert!(value(&text, "workqueue_longest_running_processor_seconds{controller='web',name='web'}") > Some(0.0));
    assert!(value(&text, "warmlog_store_bytes") > Some(0.0) && !text.contains("zebra"), "{text}");
    assert_promtool_passes(&text).await;

    // The attempt that the kill cut off is this run's only result.
    run.kill().await;
    let _run = scene.run_with(&flags, &[]).await;
    assert_values(
        &scrape(port).await,
        &[
            ("controller_runtime_reconcile_total{controller='web',result='success'}", 0),
            ("controller_runtime_reconcile_total{controller='web',result='error'}", 1),
            ("workqueue_adds_total{controller='web',name='web'}", 0),
            ("warmlog_failing_keys{controller='web'}", 2),
        ],
    );
    scene.hook.answer("zebra-works", Answer::With(200, r#"{"requeueAfterSeconds": 0.001}"#.into()));
    scene.touch("replicasets/zebra-works").await;
    scrape_at(&scene, port, "warmlog_hot_keys{controller='web'}", 1).await;
}

#[tokio::test]
async fn a_sweep_waits_at_the_low_priority_until_its_key_changes() {
    let (scene, _) = Scene::shared("priorities").await;
    scene.create_sets(&["a", "b", "c"]).await;
    let port = free_port();
    let mut manager = scene.builder().await.probes(([127, 0, 0, 1], port).into()).build().await.unwrap();
    let started = Notes::new();
    let hang = |set: Arc<ReplicaSet>, started: Arc<Notes<String>>| {
        started.push(set.name_any());
        std::future::pending::<Result<Action, String>>()
    };
    let controller = Controller::new("web", scene.feed(), hang, Arc::new(started.clone()));
    manager.add(controller.concurrency(1).timeout(Duration::from_hours(1)));
    let _running = manager.start().await.unwrap();
    let waiting = if started.next().await == "a" { "replicasets/b" } else { "replicasets/a" };
    let [normal, low] =
        [0, -100].map(|priority| format!("workqueue_depth{{controller='web',name='web',priority='{priority}'}}"));

    assert_values(&scrape_at(&scene, port, &low, 2).await, &[(&normal, 0)]);
    scene.touch(waiting).await;
    assert_values(&scrape_at(&scene, port, &normal, 1).await, &[(&low, 1)]);
}

#[tokio::test]
async fn a_timeout_counts_as_one_and_as_an_error() {
    let (scene, _) = Scene::shared("timeouts-counted").await;
    scene.create_set("a").await;
    let port = free_port();
    let mut manager = scene.builder().await.probes(([127, 0, 0, 1], port).into()).build().await.unwrap();
    let hang = |_: Arc<ReplicaSet>, _| std::future::pending::<Result<Action, String>>();
    let hour = Duration::from_hours(1);
    let controller = Controller::new("web", scene.feed(), hang, Arc::new(()));
    manager.add(controller.timeout(Duration::from_millis(10)).backoff(hour, hour));
    let _running = scene.start(manager).await;
    let text = scrape_at(&scene, port, "controller_runtime_reconcile_timeouts_total{controller='web'}", 1).await;
    assert_values(&text, &[("controller_runtime_reconcile_errors_total{controller='web'}", 1)]);
}

#[tokio::test]
async fn the_gateway_counts_its_requests() {
    let (gate, _) = Gate::shared("zebra-gateway").await;
    let port = free_port();
    let _run = gate.run_with(&gate.flags(&format!("--probes 127.0.0.1:{port}")), &[]).await;
    let client = gate.client(warmlog_harness::Protocol::Http1).await;
    client.get(&gate.url("configmaps/zebra"), "application/json").await;
    client.get(&gate.url("configmaps?resourceVersion=0&fieldSelector=metadata.name%3Dzebra"), "application/json").await;
    let text = scrape(port).await;
    assert_values(
        &text,
        &[
            ("warmlog_gateway_upstream_requests_total{reason='get'}", 1),
            ("warmlog_gateway_local_requests_total{kind='watch'}", 0),
            ("warmlog_gateway_unauthorized_total", 0),
        ],
    );
    assert!(text.contains("resource=\"configmaps\"") && !text.contains("zebra"), "{text}");
    assert_promtool_passes(&text).await;
}

#[tokio::test]
async fn a_controller_whose_resource_comes_late_has_its_workers_under_its_name() {
    let (scene, _) = Scene::shared("late-workers").await;
    let port = free_port();
    let flags = format!("--for widgets.workers.example.com --hook {} --workers 3 --admin {port}", scene.hook.url);
    let mut run = scene.warmlog.spawn(&flags);
    run.wait_for("widgets.workers.example.com: waiting").await;
    scene.api.install_widgets("workers.example.com", "Namespaced").await;
    let text = scrape_at(&scene, port, "controller_runtime_max_concurrent_reconciles{controller='widget'}", 3).await;
    assert_eq!(text.matches("controller_runtime_max_concurrent_reconciles{").count(), 1, "{text}");
}
