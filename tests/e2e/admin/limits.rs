//! Heavy questions wait or are turned away, and hold up nothing else.

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde_json::json;
use warmlog_harness::{Admin, until};

use crate::scene::Scene;

#[tokio::test]
async fn readers_that_do_not_read_stall_neither_the_status_nor_the_work() {
    let (scene, _) = Scene::shared("crowded").await;
    scene.create_sets(&["a"]).await;
    let _run = scene.warmlog.run(&scene.controller("--watch cm")).await;
    // More than the sockets between an export and its reader can hold.
    for number in 0..24 {
        let noise = String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(1_000_000));
        let map = json!({"metadata": {"name": format!("noise-{number}")}, "data": {"noise": noise}});
        scene.api.create(&scene.url("configmaps"), map).await;
    }
    until("the noise to be recorded", async || scene.warmlog.feed("configmaps").await["objects"] == 24).await;
    let admin = Admin::of(&scene.warmlog);

    let stuck = [admin.open("GET", "/v1/export", "").await, admin.open("GET", "/v1/export", "").await];
    let ask = async |_| admin.send("GET", "/v1/history?resource=rs&namespace=crowded&name=a", "").await;
    let mut waiting = FuturesUnordered::from_iter((0..17).map(ask));
    let (status, body) = waiting.next().await.unwrap();
    assert_eq!((status, body.contains("18 questions about history")), (429, true), "{body}");

    scene.hook.take();
    scene.touch("pods/a-0").await;
    scene.hook.next("a").await;
    scene.until_in_step("pods").await;
    assert_eq!(admin.get("/v1/status").await["ready"], true);
    drop(stuck);
    assert_eq!(waiting.map(|(status, _)| status).collect::<Vec<_>>().await, [200; 16]);

    let mut streams = Vec::new();
    for _ in 0..32 {
        streams.push(admin.lines("/v1/watch?resource=rs").await);
    }
    assert_eq!(admin.refusal("/v1/records").await.0, 429);
    drop(streams);
    until("a closed stream to free its place", async || admin.open("GET", "/v1/records", "").await.status() == 200)
        .await;
    assert_eq!(admin.send("POST", "/v1/actions", &" ".repeat(100_000)).await.0, 413);
}
