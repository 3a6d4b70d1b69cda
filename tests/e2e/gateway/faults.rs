//! The gateway when the server, the store or a client is in trouble.

use std::pin::pin;

use futures::FutureExt;
use serde_json::json;
use warmlog_harness::{ControlPlane, Disk, Injection, Protocol, Raw, until};

use super::Gate;
use super::wire::*;

/// A lease that a client renews through the gateway.
struct Lease(String);

impl Lease {
    async fn create(gate: &Gate) -> Self {
        let leases = format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", gate.namespace);
        gate.api.create(&leases, json!({"metadata": {"name": "leader"}, "spec": {"holderIdentity": "me"}})).await;
        Self(format!("{leases}/leader"))
    }

    async fn renew(&self, gateway: &Raw) {
        for _ in 0..3 {
            let mut lease = gateway.get(&self.0, JSON).await.json();
            lease["spec"]["renewTime"] = format!("{:.6}", jiff::Timestamp::now()).into();
            assert_eq!(gateway.send("PUT", &self.0, &[("content-type", JSON)], lease.to_string()).await.status, 200);
        }
    }
}

#[tokio::test]
async fn leases_are_renewed_during_a_first_list_and_a_read_that_waits_too_long_goes_upstream() {
    let (mut gate, _) = Gate::shared("first-list").await;
    let lease = Lease::create(&gate).await;
    let proxy = gate.scene.proxy().await;
    proxy.set_rule(|url| url.contains("limit=500").then_some(Injection::Silence));
    let (_run, gateway) = gate.start_with(json!({"gateway": {"patience": "1h"}})).await;
    let url = gate.url("pods?resourceVersion=0");
    let mut waiting = pin!(List::get(&gateway, &url, JSON));
    tokio::select! {
        list = &mut waiting => panic!("{list:?} came before the feed had listed"),
        () = async {
            gate.feed_in("pods", "listing").await;
            lease.renew(&gateway).await;
            assert!(!List::get(&gateway, &format!("{url}&timeout=4s"), JSON).await.is_local);
        } => {}
    }
    assert_eq!(gate.counters().await["upstream"]["notCaughtUp"], 1);
}

#[tokio::test]
async fn leases_are_renewed_during_a_restore_and_reads_wait_for_it() {
    let (gate, _) = Gate::shared("restoring").await;
    let lease = Lease::create(&gate).await;
    let disk = Disk::under(&gate.warmlog);
    let (run, gateway) = gate.start().await;
    let url = gate.url("pods?resourceVersion=0");
    List::get(&gateway, &url, JSON).await;
    run.kill().await;

    disk.stall();
    let mut run = disk.spawn(&gate.warmlog, &gate.configured(json!({"gateway": {"patience": "1h"}})));
    run.wait_for("the gateway is at").await;
    let gateway = gate.client(Protocol::Http2).await;
    let mut waiting = pin!(List::get(&gateway, &url, JSON));
    tokio::select! {
        list = &mut waiting => panic!("{list:?} came before the restore"),
        () = lease.renew(&gateway) => assert!(!run.log().contains("the store is")),
    }
    disk.recover();
    assert!(waiting.await.is_local);
    until("the renewals to be logged", async || gate.counters().await["writesLogged"] == 3).await;
}

#[tokio::test]
async fn with_a_stalled_store_leases_are_renewed_and_watches_move_upstream() {
    let (gate, _) = Gate::shared("stalled").await;
    let lease = Lease::create(&gate).await;
    let disk = Disk::under(&gate.warmlog);
    let mut run = disk.spawn(&gate.warmlog, &gate.configured(json!({"gateway": {"patience": "4s"}})));
    run.wait_for("ready after").await;
    let gateway = gate.client(Protocol::Http2).await;
    let list = gate.url("configmaps?resourceVersion=0");
    let listed = warmlog_harness::eventually("the feed", async || {
        Some(List::get(&gateway, &list, JSON).await).filter(|list| list.is_local)
    });
    let url = gate.url(&format!("configmaps?resourceVersion={}", listed.await.version));
    let mut watch = Watch::open(&gateway, &url, JSON).await;

    disk.stall();
    gate.create_config_maps(1).await;
    lease.renew(&gateway).await;
    // The change was never logged, so no feed shows it.
    assert!(watch.is_local && watch.next().await.is_none());
    run.wait_for("the store has stalled").await;
    lease.renew(&gateway).await;
    let mut watch = Watch::open(&gateway, &url, JSON).await;
    assert!(!watch.is_local && watch.changes(1).await[0].kind == "ADDED");

    disk.recover();
    until("watches to be local again", async || Watch::open(&gateway, &url, JSON).await.is_local).await;
}

#[tokio::test]
async fn watches_outlast_an_outage_and_end_with_410_at_the_gap_after_it() {
    let mut plane = ControlPlane::start().await;
    let gate = Gate::on(&plane, "outage").await;
    gate.create_sets(&["a", "b"]).await;
    let (run, gateway) = gate.start().await;
    let mut watches = Vec::new();
    for form in FORMS {
        let version = List::get(&gateway, "/api/v1/pods?resourceVersion=0", form).await.version;
        watches.push((
            form,
            version,
            Watch::open(&gateway, &format!("/api/v1/pods?resourceVersion={version}"), form).await,
        ));
    }
    // The restarted server then starts its history after the feeds' cursors.
    gate.create_config_maps(1).await;

    plane.halt();
    gate.feed_in("pods", "retrying").await;
    let streaming = format!("/api/v1/pods?watch=true&{STREAMING}");
    for (method, url) in
        [("GET", "/api/v1/pods"), ("GET", &streaming), ("GET", "/version"), ("DELETE", &gate.url("pods/a-0"))]
    {
        let reply = gateway.send(method, url, &[], ()).await;
        let status = reply.json();
        assert_eq!(
            json!([reply.status.as_u16(), status["kind"], status["reason"], status["code"]]),
            json!([503, "Status", "ServiceUnavailable", 503])
        );
    }
    assert_eq!(List::get(&gateway, "/api/v1/pods?resourceVersion=0", JSON).await.names(), ["a-0", "b-0"]);
    assert!(watches.iter_mut().all(|(.., watch)| watch.next().now_or_never().is_none()));

    plane.resume().await;
    for (form, version, mut watch) in watches {
        assert_eq!(watch.next().await.unwrap().status(), (410, "Expired".into()));
        assert!(watch.next().await.is_none());
        // As an informer lists after a 410.
        let list = List::get(&gateway, &format!("/api/v1/pods?resourceVersion={version}"), form).await;
        assert!(list.is_local && list.version > version && list.names() == ["a-0", "b-0"]);
    }

    // A sidecar that starts in an outage waits it out.
    plane.halt();
    run.kill().await;
    let mut run = gate.warmlog.spawn(&gate.flags(""));
    run.wait_for("waiting for the API server").await;
    assert_eq!(gate.client(Protocol::Http1).await.get("/version", JSON).await.status, 503);
    plane.resume().await;
    run.wait_for("ready after").await;
}

#[tokio::test]
async fn a_client_that_stops_reading_is_cut_off_alone() {
    let (gate, _) = Gate::shared("stuck").await;
    gate.api
        .create(&gate.url("configmaps"), json!({"metadata": {"name": "large"}, "data": {"text": "x".repeat(900_000)}}))
        .await;
    let (run, http2) = gate.start_with(json!({"gateway": {"patience": "3s"}})).await;
    let list = gate.url("configmaps?resourceVersion=0");
    let http1 = gate.client(Protocol::Http1).await;
    let listed = warmlog_harness::eventually("the feed", async || {
        Some(List::get(&http2, &list, PROTOBUF).await).filter(|list| list.is_local)
    });
    let url = gate.url(&format!("configmaps?resourceVersion={}", listed.await.version));
    let stuck = [Watch::open(&http1, &url, PROTOBUF).await, Watch::open(&http2, &url, PROTOBUF).await];
    // On the connection of the second.
    let mut reader = Watch::open(&http2, &url, PROTOBUF).await;

    let mut change = async || {
        gate.touch("configmaps/large").await;
        assert_eq!(reader.changes(1).await[0].kind, "MODIFIED");
    };
    until("both to be cut off", async || {
        change().await;
        gate.counters().await["cutOff"] == 2
    })
    .await;
    let before = run.peak_rss().unwrap();
    for _ in 0..60 {
        change().await;
    }
    assert!(run.peak_rss().unwrap() - before < 30 << 20, "the events that nobody read were kept");
    for mut watch in stuck {
        while let Ok(event) = watch.try_next().await {
            assert!(event.is_some(), "a watch that was cut off ended as if it were whole");
        }
    }
}

#[tokio::test]
async fn a_streaming_list_needs_no_bookmark_if_the_metadata_is_unchanged_and_never_shows_the_past() {
    let (mut gate, plane) = Gate::shared("compared").await;
    let elsewhere = Gate::on(plane, "compared-too").await;
    let proxy = gate.scene.proxy().await;
    let (_run, gateway) = gate.start().await;
    let url = |version: &serde_json::Value| {
        gate.url(&format!("configmaps?resourceVersion={}&{STREAMING}", version.as_str().unwrap()))
    };
    gate.create_config_maps(2).await;
    List::get(&gateway, &gate.url("configmaps?resourceVersion=0"), JSON).await;
    gate.until_in_step("configmaps").await;
    proxy.set_rule(|url| (url.contains("watch=true") && !url.contains(STREAMING)).then_some(Injection::Silence));

    let later = elsewhere.create_map("later", json!({})).await["metadata"]["resourceVersion"].take();
    let cached = elsewhere.url("configmaps/later?resourceVersion=0");
    until("the watch cache", async || gate.api.try_text(&cached).await.is_some()).await;
    let mut watch = Watch::open(&gateway, &url(&later), JSON).await;
    let (objects, end) = watch.initial_events().await;
    assert!(watch.is_local && objects.len() == 2 && end.version >= later.as_str().unwrap().parse().unwrap());

    // A list that waits for a bookmark in vain does not end the comparing.
    List::get(&gateway, &gate.url(&format!("configmaps?resourceVersion={}", end.version)), JSON).await;
    assert!(Watch::open(&gateway, &url(&later), JSON).await.is_local);

    // The feed is on a silent watch by now, and hears of nothing.
    let changed = gate.api.patch(&gate.url("configmaps/map-0000"), json!({"data": {"new": "value"}})).await;
    assert!(!Watch::open(&gateway, &url(&changed["metadata"]["resourceVersion"]), JSON).await.is_local);
}
