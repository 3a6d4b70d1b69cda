//! The same reads to the gateway and to the API server. Objects keep changing, so the server is
//! asked for exactly the version that the gateway answered with.

use fastrand::Rng;
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use warmlog_harness::{Api, ControlPlane, Protocol, Raw};

use super::Gate;
use super::wire::*;

const NAMESPACES: [&str; 2] = ["left", "left-2"];
/// Each with the path before a namespace, and the number of names that it has in each.
const RESOURCES: [(&str, &str, usize); 5] = [
    ("/api/v1", "configmaps", 140),
    ("/api/v1", "pods", 12),
    ("/api/v1", "secrets", 6),
    ("/apis/mix.example.com/v1", "widgets", 12),
    ("/apis/rbac.authorization.k8s.io/v1", "clusterroles", 6),
];
const SCOPES: [&str; 12] = [
    "/api/v1/configmaps?",
    "/api/v1/namespaces/left/configmaps?",
    "/api/v1/configmaps?labelSelector=shade%21%3D0,mix",
    "/api/v1/namespaces/left-2/configmaps?labelSelector=shade+in+(2,+1)",
    "/api/v1/pods?",
    "/api/v1/pods?fieldSelector=spec.nodeName%3D%3Dnode-1",
    "/api/v1/namespaces/left/pods?labelSelector=shade%3E0&fieldSelector=metadata.name%21%3Dobject-3",
    "/api/v1/secrets?",
    "/apis/mix.example.com/v1/widgets?",
    "/apis/mix.example.com/v1/namespaces/left/widgets?labelSelector=shade+notin+(0)",
    "/apis/rbac.authorization.k8s.io/v1/clusterroles?",
    "/apis/rbac.authorization.k8s.io/v1/clusterroles?labelSelector=shade%3D1",
];

/// Makes an object, or else changes its labels or deletes it.
async fn change(server: &Raw, (group, plural, _): (&str, &str, usize), namespace: &str, name: usize, roll: usize) {
    let scope = if plural == "clusterroles" { String::new() } else { format!("/namespaces/{namespace}") };
    let url = format!("{group}{scope}/{plural}/object-{name}");
    if roll.is_multiple_of(9) {
        return drop(server.send("DELETE", &format!("{url}?gracePeriodSeconds=0"), &[], ()).await);
    }
    let kind = json!({"configmaps": "ConfigMap", "pods": "Pod", "secrets": "Secret", "widgets": "Widget", "clusterroles": "ClusterRole"});
    let metadata = json!({"name": format!("object-{name}"), "labels": {"mix": "", "shade": (roll % 3).to_string()}, "annotations": {"roll": format!("<{roll}>é\u{2028}")}});
    let mut object = json!({"apiVersion": group.splitn(3, '/').last(), "kind": kind[plural], "metadata": metadata});
    if plural == "pods" {
        object["spec"] =
            json!({"nodeName": format!("node-{}", name % 2), "containers": [{"name": "app", "image": "app"}]});
    }
    let headers = [("content-type", "application/apply-patch+yaml")];
    let reply = server.send("PATCH", &format!("{url}?fieldManager=mix"), &headers, object.to_string()).await;
    assert!(reply.status.is_success(), "{reply:?}");
}

async fn churn(server: &Raw, mut rng: Rng) {
    for resource in RESOURCES.into_iter().cycle() {
        change(server, resource, NAMESPACES[rng.usize(..2)], rng.usize(..resource.2), rng.usize(..)).await;
        tokio::time::sleep(std::time::Duration::from_millis(5)).await;
    }
}

struct Trial<'a> {
    gateway: &'a Raw,
    server: &'a Raw,
    scope: &'a str,
    form: &'a str,
}

impl Trial<'_> {
    async fn list(&self, client: &Raw, query: &str) -> List {
        List::get(client, &format!("{}&{query}", self.scope), self.form).await
    }

    async fn truth(&self, version: u64, query: &str) -> List {
        self.list(self.server, &format!("resourceVersion={version}&resourceVersionMatch=Exact&{query}")).await
    }

    async fn check_list(&self, query: &str) -> List {
        let ours = self.list(self.gateway, query).await;
        let theirs = self.truth(ours.version, "").await;
        ours.assert_same(&theirs, &format!("{}&{query} as {}", self.scope, self.form));
        ours
    }

    /// Returns the first page.
    async fn check_pages(&self, query: &str, limit: usize) -> List {
        let first = self.list(self.gateway, &format!("{query}&limit={limit}")).await;
        // With a selector, the server may end on an empty page.
        let is_plain = self.scope.ends_with('?');
        if is_plain {
            first.assert_same(&self.truth(first.version, &format!("limit={limit}")).await, self.scope);
        }
        let mut items = first.items.clone();
        let mut token = first.token.clone();
        while let Some(next) = token {
            let query = format!("limit={limit}&continue={next}");
            let ours = self.list(self.gateway, &query).await;
            let theirs = self.list(self.server, &query).await;
            assert_eq!((ours.is_local, ours.version, &ours.items), (first.is_local, first.version, &theirs.items));
            if is_plain {
                ours.assert_same(&theirs, self.scope);
            }
            items.extend(ours.items);
            // Either takes the tokens of the other.
            token = if is_plain { theirs.token } else { ours.token };
        }
        assert_eq!(items, self.truth(first.version, "").await.items, "{}", self.scope);
        first
    }

    async fn watch(&self, client: &Raw, query: &str) -> Watch {
        Watch::open(client, &format!("{}&{query}", self.scope), self.form).await
    }

    async fn check_changes(&self, ours: &mut Watch, after: u64, count: usize) -> u64 {
        let mut theirs = self.watch(self.server, &format!("resourceVersion={after}")).await;
        assert_eq!(ours.content_type, theirs.content_type);
        let changes = ours.changes(count).await;
        assert_eq!(changes, theirs.changes(count).await, "{} as {}", self.scope, self.form);
        changes[0].version
    }

    /// Returns the version of the objects, or `None` if the read went upstream.
    async fn check_streaming_list(&self, query: &str) -> Option<u64> {
        let mut ours =
            Some(self.watch(self.gateway, &format!("{STREAMING}&{query}")).await).filter(|watch| watch.is_local)?;
        let (objects, end) = ours.initial_events().await;
        assert!(objects.iter().all(|object| object.object_type == end.object_type));
        assert_eq!(
            Vec::from_iter(objects.into_iter().map(|event| event.object)),
            self.truth(end.version, "").await.items
        );
        self.check_changes(&mut ours, end.version, 2).await;
        Some(end.version)
    }

    /// Returns whether a consistent read that a feed could answer was local, if it made one.
    async fn run(&self, rng: &mut Rng) -> Option<bool> {
        let start = self.check_list("resourceVersion=0&limit=2").await;
        assert!(start.is_local, "{}", self.scope);
        let now = self.list(self.server, "limit=1").await.version;
        match rng.u8(..7) {
            0 => {
                let list = self.check_list(&format!("resourceVersion={}", start.version)).await;
                assert!(list.is_local && list.version >= start.version);
            }
            1 => {
                let query = format!("resourceVersion={}&resourceVersionMatch=NotOlderThan", start.version);
                assert!(self.check_pages(&query, rng.usize(1..=3) + start.items.len() / 4).await.is_local);
            }
            2 => {
                let list = self.check_pages("", 1 + start.items.len() / rng.usize(1..5)).await;
                assert!(list.version >= now);
                return (start.items.len() > 110).then_some(list.is_local);
            }
            3 => {
                let query = format!("resourceVersion={}&resourceVersionMatch=Exact", start.version - rng.u64(..2));
                assert!(self.check_list(&query).await.version <= start.version);
            }
            4 => {
                // Once from the list, and once from the middle of what is by then history.
                let mut after = start.version;
                for bookmarks in [true, false] {
                    let mut ours = self
                        .watch(self.gateway, &format!("resourceVersion={after}&allowWatchBookmarks={bookmarks}"))
                        .await;
                    assert!(ours.is_local);
                    after = self.check_changes(&mut ours, after, 4).await;
                }
            }
            5 => assert!(self.check_streaming_list("resourceVersion=0").await >= Some(start.version)),
            _ => {
                return Some(self.check_streaming_list("").await.inspect(|version| assert!(*version >= now)).is_some());
            }
        }
        None
    }
}

#[tokio::test]
async fn a_seeded_mix_of_lists_and_watches_gets_the_servers_own_answers() {
    let plane = ControlPlane::start().await;
    let gate = Gate::on(&plane, NAMESPACES[0]).await;
    gate.api.create_namespace(NAMESPACES[1]).await;
    gate.api.install_widgets("mix.example.com", "Namespaced").await;
    let objects = RESOURCES.into_iter().flat_map(|resource| (0..2 * resource.2).map(move |n| (resource, n)));
    let create = |(resource, n): (_, usize)| change(&gate.server, resource, NAMESPACES[n % 2], n / 2, 1 + n % 8);
    stream::iter(objects).for_each(create).await;
    let (_run, http2) = gate.start().await;
    let clients = [http2, gate.client(Protocol::Http1).await];

    let trial = async |seed: usize| {
        let scope = SCOPES[seed % SCOPES.len()];
        let form = FORMS[seed / SCOPES.len() % FORMS.len()];
        let mut rng = Rng::with_seed(seed as u64);
        Trial { gateway: &clients[rng.usize(..2)], server: &gate.server, scope, form }.run(&mut rng).await
    };
    let trials = stream::iter(0..5 * SCOPES.len() * FORMS.len()).map(trial).buffer_unordered(8).collect::<Vec<_>>();
    let consistent: Vec<bool> = tokio::select! {
        results = trials => results.into_iter().flatten().collect(),
        () = churn(&gate.server, Rng::with_seed(1)) => unreachable!(),
    };
    // On etcd 3.4 only a write to the resource moves its watch cache, so some may have to go upstream.
    let local = consistent.iter().filter(|local| **local).count();
    assert!(local >= 20 && (local == consistent.len() || !plane.has_progress_requests()), "{consistent:?}");
    let counters = gate.counters().await;
    for kind in ["list", "consistentList", "page", "streamingList", "watch"] {
        assert!(counters["local"][kind].as_u64() > Some(0), "{counters}");
    }
}

/// The URL of each resource that can be listed and watched.
async fn watchable(api: &Api) -> Vec<String> {
    let groups = api.get("/apis").await;
    let versions = groups["groups"]
        .as_array()
        .unwrap()
        .iter()
        .map(|group| group["preferredVersion"]["groupVersion"].as_str().unwrap());
    let mut urls = Vec::new();
    for path in versions.map(|version| format!("/apis/{version}")).chain(["/api/v1".into()]) {
        let is_watchable = |resource: &&Value| resource["verbs"].as_array().unwrap().contains(&json!("watch"));
        let resources = api.get(&path).await;
        let resources = resources["resources"].as_array().unwrap().iter().filter(is_watchable);
        urls.extend(resources.map(|resource| format!("{path}/{}", resource["name"].as_str().unwrap())));
    }
    urls
}

#[tokio::test]
async fn every_resource_lists_as_the_server_does_in_every_form_even_when_empty() {
    let plane = ControlPlane::start().await;
    let gate = Gate::on(&plane, "every").await;
    let names = json!({"plural": "oddities", "kind": "Oddity", "listKind": "Cabinet"});
    let spec = json!({"group": "odd.example.com", "scope": "Cluster", "names": names, "versions": [Api::widget_version(json!({}))]});
    let definition = json!({"metadata": {"name": "oddities.odd.example.com"}, "spec": spec});
    gate.api.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition).await;
    gate.api.wait_for_group("odd.example.com").await;
    let (_run, gateway) = gate.start_with(json!({"gateway": {"maxFeeds": 1000}})).await;

    let urls = watchable(&gate.api).await;
    assert!(urls.len() > 50);
    for url in &urls {
        // A watch cache that is still starting answers 429.
        warmlog_harness::until("the watch cache", async || {
            gate.api.try_text(&format!("{url}?resourceVersion=0")).await.is_some()
        })
        .await;
        for form in FORMS {
            let trial = Trial { gateway: &gateway, server: &gate.server, scope: &format!("{url}?"), form };
            assert!(trial.check_list("resourceVersion=0").await.is_local, "{url} as {form}");
        }
    }
    let empty = List::get(&gateway, "/apis/odd.example.com/v1/oddities?resourceVersion=0", JSON).await;
    assert_eq!((empty.kind.as_str(), empty.items.len(), empty.version > 0), ("Cabinet", 0, true));
}

#[tokio::test]
async fn a_malformed_request_gets_the_servers_own_status() {
    let (gate, _) = Gate::shared("malformed").await;
    let (_run, gateway) = gate.start().await;
    // With a feed in place, which a lenient reading would answer from.
    let pods = gate.url("pods");
    for query in ["", "&labelSelector=a%3E1"] {
        assert!(List::get(&gateway, &format!("{pods}?resourceVersion=0{query}"), JSON).await.is_local);
    }
    let queries = [
        "resourceVersion=0&fieldSelector=spec.colour%3Dred",
        "resourceVersion=0&watch=1&fieldSelector=spec.colour%3Dred",
        "resourceVersion=0&fieldSelector=nonsense",
        "resourceVersion=0&labelSelector=a+in+b",
        "resourceVersion=0&labelSelector=a%3E%2B1",
        "resourceVersion=0&labelSelector=UPPER.case/a",
        "resourceVersion=soon",
        "resourceVersion=0&limit=many",
        "resourceVersion=0&timeout=soon",
        "resourceVersion=0&resourceVersionMatch=Exact",
        "resourceVersion=0&sendInitialEvents=true",
        "resourceVersionMatch=NotOlderThan",
        "watch=true&sendInitialEvents=true",
        "continue=nonsense",
    ];
    let others = [
        "/api/v1/nothings?resourceVersion=0".into(),
        gate.url("nodes?resourceVersion=0"),
        "/apis/no/v1/pods?watch=1".into(),
    ];
    let urls = queries.map(|query| format!("{pods}?{query}")).into_iter().chain(others);
    let mut requests = Vec::from_iter(urls.flat_map(|url| [(url.clone(), JSON), (url, PROTOBUF)]));
    requests.push((format!("{pods}?resourceVersion=0"), "text/html"));
    for (url, accept) in requests {
        let ours = gateway.get(&url, accept).await;
        let theirs = gate.server.get(&url, accept).await;
        assert!(!theirs.status.is_success(), "{url}");
        assert_eq!((ours.status, ours.body), (theirs.status, theirs.body), "{url}");
    }
    assert_eq!(gate.feeds().await, ["pods", "pods"]);
}

#[tokio::test]
async fn any_accept_header_gets_the_form_that_the_server_would_choose() {
    let (gate, _) = Gate::shared("negotiated").await;
    gate.create_sets(&["a"]).await;
    gate.create_gadget("a", json!({"size": 1})).await;
    let (_run, gateway) = gate.start().await;
    let urls = ["pods", "gadgets"].map(|resource| gate.url(&format!("{resource}?resourceVersion=0")));
    let node = List::get(&gateway, &urls[0], "application/json, */*;q=0.8").await;
    assert!(node.is_local && node.content_type == JSON);

    let types =
        [JSON, JSON, PROTOBUF, PROTOBUF, "*/*", "*", "application/*", "application/yaml", "text/html", "a/b/c", ""];
    let metadata = ";as=PartialObjectMetadataList;v=v1; g=meta.k8s.io";
    let parameters = ["", "", "", metadata, ";as=Table;v=v1;g=meta.k8s.io", ";charset=utf-8", ";stream=watch", ";x"];
    let qualities = ["", "", ";q=0.9", "; q=.5", ";q=0", ";q=high"];
    let mut local = 0;
    let seeds = warmlog_rounds::seeds(300);
    for seed in seeds.clone() {
        let mut rng = fastrand::Rng::with_seed(seed);
        let count = rng.usize(1..5);
        let mut range = || [&types[..], &parameters, &qualities].map(|choices| *rng.choice(choices).unwrap()).concat();
        let accept = Vec::from_iter((0..count).map(|_| range())).join(", ");
        let url = &urls[seed as usize % 2];
        let [ours, theirs] = [gateway.get(url, accept.trim()).await, gate.server.get(url, accept.trim()).await];
        assert_eq!(ours.status, theirs.status, "{accept}");
        if is_local(&ours.headers) {
            assert_eq!(ours.headers["content-type"], theirs.headers["content-type"], "{accept}");
            let [ours, theirs] = [ours, theirs].map(|reply| List::parse(&reply));
            assert_eq!((ours.kind, ours.items), (theirs.kind, theirs.items), "{accept}");
            local += 1;
        }
    }
    assert!(local >= (seeds.end - seeds.start) / 2, "only {local} were local");
}
