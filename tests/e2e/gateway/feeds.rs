//! The life of a feed that clients ask for.

use serde_json::json;
use warmlog_harness::{ControlPlane, until};

use super::Gate;
use super::wire::*;
use crate::scene::{assert_has, rule};

#[tokio::test]
async fn feeds_are_remembered_in_each_form_and_a_watch_resumes_across_a_restart() {
    let (gate, plane) = Gate::shared("remembered").await;
    gate.create_sets(&["a", "b"]).await;
    let (run, gateway) = gate.start().await;
    let mut versions = Vec::new();
    for form in FORMS {
        versions.push(List::get(&gateway, &gate.url("pods?resourceVersion=0"), form).await.version);
    }
    gate.touch("pods/a-0").await;
    let mut watch = Watch::open(&gateway, &gate.url(&format!("pods?resourceVersion={}", versions[0])), JSON).await;
    watch.changes(1).await;
    let lists = plane.full_lists("/remembered/pods");
    run.kill().await;
    gate.api.delete(&gate.url("pods/b-0")).await;

    // With the client of before, and so with its certificate and token.
    let (_run, _) = gate.start().await;
    for (form, version) in FORMS.into_iter().zip(versions) {
        let url = gate.url(&format!("pods?resourceVersion={version}"));
        let mut ours = Watch::open(&gateway, &url, form).await;
        let mut theirs = Watch::open(&gate.server, &url, form).await;
        assert!(ours.is_local);
        assert_eq!(ours.changes(3).await, theirs.changes(3).await);
        assert_eq!(List::get(&gateway, &url, form).await.names(), ["a-0"]);
    }
    assert_eq!(plane.full_lists("/remembered/pods"), lists);
    assert_has(
        &gate.warmlog.text("status").await,
        &["pods (protobuf)", "pods (metadata, protobuf)", "Local:    4 list, 4 watch"],
    );
}

#[tokio::test]
async fn a_consistent_read_holds_what_was_just_written() {
    let (gate, _) = Gate::shared("consistent").await;
    let (_run, gateway) = gate.start().await;
    let create_and_list = async |name: String| {
        gate.api.create(&gate.url("configmaps"), json!({"metadata": {"name": name}})).await;
        let list = List::get(&gateway, &gate.url("configmaps"), JSON).await;
        assert!(list.names().contains(&name));
        list.is_local
    };
    assert!(!create_and_list("without-a-feed".into()).await);
    List::get(&gateway, &gate.url("configmaps?resourceVersion=0"), JSON).await;
    assert!(!create_and_list("in-a-tiny-feed".into()).await);
    assert_eq!(gate.counters().await["upstream"], json!({"noFeed": 1, "tinyFeed": 1}));

    gate.create_config_maps(120).await;
    let mut local = 0;
    for round in 0..12 {
        local += usize::from(create_and_list(format!("fresh-{round}")).await);
    }
    assert!(local > 0);
}

#[tokio::test]
async fn a_consistent_read_waits_for_a_feed_that_lags() {
    let (mut gate, _) = Gate::shared("lagging").await;
    gate.create_config_maps(120).await;
    let proxy = gate.scene.proxy().await;
    let lag = std::time::Duration::from_millis(150);
    proxy.set_rule(move |url| url.contains("watch=true").then_some(warmlog_harness::Injection::Lag(lag)));
    let (_run, gateway) = gate.start().await;
    List::get(&gateway, &gate.url("configmaps?resourceVersion=0"), JSON).await;
    until("a consistent read to be local", async || {
        let made = gate.api.create(&gate.url("configmaps"), json!({"metadata": {"generateName": "late-"}})).await;
        let list = List::get(&gateway, &gate.url("configmaps"), JSON).await;
        assert!(list.names().iter().any(|name| made["metadata"]["name"] == *name));
        list.is_local
    })
    .await;
}

#[tokio::test]
async fn a_consistent_streaming_list_of_a_quiet_resource_never_lists_bodies() {
    let plane = ControlPlane::start().await;
    let gate = Gate::on(&plane, "quiet").await;
    gate.create_sets(&["a"]).await;
    let (_run, gateway) = gate.start().await;
    let listed = List::get(&gateway, "/api/v1/pods?resourceVersion=0", PROTOBUF).await;
    let url = format!("/api/v1/pods?resourceVersion={}&allowWatchBookmarks=true", listed.version);
    let mut bystander = Watch::open(&gateway, &url, PROTOBUF).await;
    gate.create_config_maps(1).await;

    let mut watch = Watch::open(&gateway, &format!("/api/v1/pods?{STREAMING}"), PROTOBUF).await;
    assert_eq!(watch.is_local, plane.has_progress_requests());
    if watch.is_local {
        let (objects, end) = watch.initial_events().await;
        assert_eq!((objects.len(), end.object_type), (1, ("v1".into(), "Pod".into())));
        assert!(end.version > listed.version);
        let bookmark = bystander.next().await.unwrap();
        assert!(bookmark.kind == "BOOKMARK" && !bookmark.ends_initial_events() && bookmark.version > listed.version);
    } else {
        // The server's own refusal, on which a client falls back to a list.
        assert_eq!(watch.next().await.unwrap().status().0, 500);
    }
    gate.touch("pods/a-0").await;
    assert_eq!(bystander.changes(1).await[0].kind, "MODIFIED");
    assert_eq!(gate.warmlog.feed("pods").await["lists"], json!({"firstUse": 1}));
}

#[tokio::test]
async fn a_watch_ends_cleanly_at_its_timeout_and_has_bookmarks_only_if_it_asks() {
    let (gate, _) = Gate::shared("timeouts").await;
    let (_run, gateway) = gate.start_with(json!({"watchTimeout": "3s"})).await;
    let version = List::get(&gateway, &gate.url("pods?resourceVersion=0"), JSON).await.version;
    let url = gate.url(&format!("pods?resourceVersion={version}"));
    let bookmark = Watch::open(&gateway, &format!("{url}&allowWatchBookmarks=true"), JSON).await.next().await.unwrap();
    assert_eq!(
        (bookmark.kind.as_str(), bookmark.object_type.1.as_str(), bookmark.version > version),
        ("BOOKMARK", "Pod", true)
    );

    let mut plain = Watch::open(&gateway, &format!("{url}&timeoutSeconds=1"), JSON).await;
    assert!(plain.is_local && plain.next().await.is_none());
}

#[tokio::test]
async fn the_server_goes_on_with_a_paged_list_or_a_watch_that_no_feed_holds() {
    let (gate, _) = Gate::shared("unheld").await;
    let early = List::get(&gate.server, &gate.url("configmaps"), JSON).await.version;
    gate.create_config_maps(3).await;
    let (run, gateway) = gate.start().await;
    let mut watch = Watch::open(&gateway, &gate.url(&format!("configmaps?resourceVersion={early}")), JSON).await;
    assert!(!watch.is_local && watch.changes(3).await.len() == 3);
    assert_eq!(gate.feeds().await, ["configmaps"]);

    let url = gate.url(&format!("configmaps?resourceVersion={early}&resourceVersionMatch=NotOlderThan&limit=2"));
    let first = List::get(&gateway, &url, JSON).await;
    assert!(first.is_local);
    run.kill().await;
    gate.api.delete(&gate.url("configmaps/map-0002")).await;
    let (_run, gateway) = gate.start().await;
    let second =
        List::get(&gateway, &gate.url(&format!("configmaps?limit=2&continue={}", first.token.unwrap())), JSON).await;
    assert_eq!((second.is_local, second.version, second.names()), (false, first.version, vec!["map-0002".into()]));
}

#[tokio::test]
async fn a_pinned_feed_is_warm_before_any_client_and_outlasts_those_that_expire() {
    let (gate, plane) = Gate::shared("pinned").await;
    gate.create_sets(&["a"]).await;
    let pinned = json!({"resource": "pods", "namespaces": ["pinned"], "selector": "app in (a)", "protobuf": true});
    let (_run, gateway) =
        gate.start_with(json!({"watch": [pinned], "gateway": {"feedExpiry": "2s", "maxFeeds": 2}})).await;
    let pods = gate.url("pods?resourceVersion=0&labelSelector=app%3D%3Da");
    assert!(List::get(&gateway, &pods, FORMS[1]).await.is_local);

    let watch =
        async |resource: &str| Watch::open(&gateway, &gate.url(&format!("{resource}?resourceVersion=0")), JSON).await;
    let kept = watch("replicasets").await;
    let dropped = watch("configmaps").await;
    let surplus = watch("services").await;
    assert_eq!([kept.is_local, dropped.is_local, surplus.is_local], [true, true, false]);
    assert_eq!(gate.counters().await["upstream"], json!({"feedLimit": 1}));
    drop(dropped);
    until("the unused feed to expire", async || gate.feeds().await == ["pods", "replicasets.apps"]).await;
    until("the pinned feed to be unused", async || gate.warmlog.feed("pods").await["demanded"] == false).await;

    assert!(watch("services").await.is_local);
    assert!(List::get(&gateway, &pods, FORMS[1]).await.is_local);
    assert_eq!(plane.full_lists("/pinned/pods"), 1);
}

#[tokio::test]
async fn a_bypass_sends_everything_upstream_and_keeps_no_feed_for_clients() {
    let (gate, _) = Gate::shared("bypass").await;
    let (run, gateway) = gate.start().await;
    assert!(List::get(&gateway, &gate.url("pods?resourceVersion=0"), JSON).await.is_local);
    run.stop().await;

    let _run = gate.warmlog.run(&gate.flags("--gateway-bypass -n bypass --watch configmaps")).await;
    let gateway = gate.client(warmlog_harness::Protocol::Http1).await;
    for resource in ["pods", "configmaps"] {
        assert!(!List::get(&gateway, &gate.url(&format!("{resource}?resourceVersion=0")), JSON).await.is_local);
    }
    assert_eq!(gate.counters().await["upstream"], json!({"bypass": 2}));
    assert_eq!(gate.feeds().await, ["configmaps"]);
}

#[tokio::test]
async fn the_gateway_needs_and_lends_only_the_rights_of_its_account() {
    let (mut gate, plane) = Gate::shared("rights").await;
    let token =
        gate.account("reader", json!([rule("", "pods", &["list", "watch"]), rule("", "services", &["list"])])).await;
    gate.scene.sign_in(plane, json!({"token": token}));
    let (_run, gateway) = gate.start().await;
    assert!(List::get(&gateway, &gate.url("pods?resourceVersion=0"), PROTOBUF).await.is_local);
    assert!(!List::get(&gateway, &gate.url("services?resourceVersion=0"), JSON).await.is_local);
    for url in ["/api/v1/pods?resourceVersion=0".into(), gate.url("secrets?watch=true")] {
        let reply = gateway.get(&url, JSON).await;
        assert_eq!((reply.status.as_u16(), &reply.json()["reason"]), (403, &json!("Forbidden")));
    }
    assert_eq!(gate.feeds().await, ["pods"]);
}

#[tokio::test]
async fn a_watch_ends_when_its_crd_goes_and_no_such_feed_holds_readiness_back() {
    let (gate, _) = Gate::shared("uninstalled").await;
    gate.api.install_widgets("gone.example.com", "Cluster").await;
    let (run, gateway) = gate.start().await;
    let url = "/apis/gone.example.com/v1/widgets?resourceVersion=0";
    let mut watch = warmlog_harness::eventually("a local watch", async || {
        List::get(&gateway, url, JSON).await;
        Some(Watch::open(&gateway, url, JSON).await).filter(|watch| watch.is_local)
    })
    .await;
    gate.api.delete("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.gone.example.com").await;
    assert!(watch.next().await.is_none_or(|event| event.status().0 == 410));
    until("the server's 404", async || gateway.get(url, JSON).await.status == 404).await;

    run.kill().await;
    let (_run, gateway) = gate.start().await;
    assert_eq!(gateway.get(url, JSON).await.status, 404);
}

#[tokio::test]
async fn secrets_are_served_whole_and_stored_without_their_bodies() {
    const SECRET: &str = "correct-horse-battery";
    let (gate, _) = Gate::shared("gated-secrets").await;
    let (run, gateway) = gate.start().await;
    let secret = json!({"metadata": {"name": "key", "annotations": {"copy": SECRET}}, "stringData": {"key": SECRET}});
    gateway.send("POST", &gate.url("secrets"), &[("content-type", JSON)], secret.to_string()).await;
    gate.api.create(&gate.url("configmaps"), json!({"metadata": {"name": "map"}})).await;
    List::get(&gateway, &gate.url("configmaps?resourceVersion=0"), JSON).await;
    run.stop().await;

    for _ in 0..2 {
        let (run, gateway) = gate.start_with(json!({"sensitive": ["configmaps"]})).await;
        for form in FORMS {
            let reply = gateway.get(&gate.url("secrets?resourceVersion=0"), &form.replace("{}", "List")).await;
            assert!(is_local(&reply.headers) && String::from_utf8_lossy(&reply.body).contains(SECRET));
        }
        List::get(&gateway, &gate.url("configmaps?resourceVersion=0"), JSON).await;
        let status = gate.warmlog.json("status").await;
        assert!(status["feeds"].as_array().unwrap().iter().all(|feed| feed["sensitive"] == true), "{status}");
        run.stop().await;
    }
    let recorded = crate::store::secrets::recorded_text(&gate);
    assert!(recorded.contains("gated-secrets/key") && !recorded.contains(SECRET));
}

#[tokio::test]
async fn a_feed_whose_credentials_are_revoked_is_not_served() {
    let (mut gate, plane) = Gate::shared("revoked").await;
    let token = gate.account("leaver", json!([rule("", "pods", &["list", "watch"])])).await;
    gate.scene.sign_in(plane, json!({"token": token}));
    let (_run, gateway) = gate.start_with(json!({"watchTimeout": "3s"})).await;
    let url = gate.url("pods?resourceVersion=0");
    let mut watch = Watch::open(&gateway, &url, JSON).await;
    gate.api.delete(&gate.url("serviceaccounts/leaver")).await;
    assert!(watch.is_local && watch.next().await.is_none());
    assert_eq!(gateway.get(&url, JSON).await.status, 401);
}

#[tokio::test]
async fn a_changed_crd_brings_its_own_kind_and_warnings() {
    let (gate, _) = Gate::shared("redefined").await;
    gate.api.install_widgets("again.example.com", "Cluster").await;
    let (_run, gateway) = gate.start().await;
    let url = "/apis/again.example.com/v1/widgets?resourceVersion=0";
    let local_list = async |holds: fn(&warmlog_harness::Reply) -> bool| {
        let local =
            async || Some(gateway.get(url, JSON).await).filter(|reply| is_local(&reply.headers) && holds(reply));
        warmlog_harness::eventually("a local list", local).await
    };
    local_list(|reply| reply.json()["kind"] == "WidgetList").await;

    let definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    let url_of_definition = format!("{definitions}/widgets.again.example.com");
    let mut spec = gate.api.get(&url_of_definition).await["spec"].take();
    gate.api.delete(&url_of_definition).await;
    until("the CRD to go", async || gate.api.try_text(&url_of_definition).await.is_none()).await;
    spec["names"] = json!({"plural": "widgets", "kind": "Gizmo"});
    spec["versions"][0]["deprecated"] = true.into();
    gate.api.create(definitions, json!({"metadata": {"name": "widgets.again.example.com"}, "spec": spec})).await;
    local_list(|reply| reply.json()["kind"] == "GizmoList" && reply.headers.contains_key("warning")).await;
    let (_, end) = Watch::open(&gateway, &format!("{url}&{STREAMING}"), JSON).await.initial_events().await;
    assert_eq!(end.object_type.1, "Gizmo");
}

#[tokio::test]
async fn at_the_limit_a_feed_that_has_long_been_idle_gives_way() {
    let (gate, _) = Gate::shared("evicted").await;
    let (_run, gateway) = gate.start_with(json!({"gateway": {"feedExpiry": "3m", "maxFeeds": 1}})).await;
    assert!(List::get(&gateway, &gate.url("pods?resourceVersion=0"), JSON).await.is_local);
    until("room", async || List::get(&gateway, &gate.url("services?resourceVersion=0"), JSON).await.is_local).await;
    assert_eq!(gate.feeds().await, ["services"]);
}

#[tokio::test]
async fn a_paged_list_that_selects_a_namespace_by_field_is_whole_across_a_restart() {
    let (gate, _) = Gate::shared("by-field").await;
    gate.create_config_maps(3).await;
    let (run, gateway) = gate.start().await;
    let url = "/api/v1/configmaps?fieldSelector=metadata.namespace%3Dby-field";
    let whole = List::get(&gateway, &format!("{url}&resourceVersion=0"), JSON).await;
    let at = format!("resourceVersion={}&resourceVersionMatch=NotOlderThan", whole.version);
    let first = List::get(&gateway, &format!("{url}&{at}&limit=2"), JSON).await;
    run.kill().await;
    let (_run, gateway) = gate.start().await;
    let second = List::get(&gateway, &format!("{url}&limit=2&continue={}", first.token.as_ref().unwrap()), JSON).await;
    assert!(first.is_local && !second.is_local);
    assert_eq!([first.names(), second.names()].concat(), whole.names());
}

#[tokio::test]
async fn a_name_that_a_selector_must_escape_has_a_feed() {
    let (gate, _) = Gate::shared("escaped-name").await;
    let roles = "/apis/rbac.authorization.k8s.io/v1/namespaces/escaped-name/roles";
    gate.api.create(roles, json!({"metadata": {"name": "cn=a,b"}})).await;
    let (_run, gateway) = gate.start().await;
    let url = format!("{roles}?resourceVersion=0&fieldSelector=metadata.name%3Dcn%5C%3Da%5C%2Cb");
    let list = List::get(&gateway, &url, JSON).await;
    assert_eq!((list.is_local, list.names()), (true, vec!["cn=a,b".into()]));
}
