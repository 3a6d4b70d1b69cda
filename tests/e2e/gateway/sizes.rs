//! Large objects, and objects made smaller.

use serde_json::json;
use warmlog_harness::{Protocol, until};

use super::Gate;
use super::wire::*;

fn noise(bytes: usize) -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(bytes).collect()
}

#[tokio::test]
async fn a_feed_of_few_large_objects_is_not_tiny() {
    let (gate, _) = Gate::shared("few-and-large").await;
    let (_run, client) = gate.start_with(json!({})).await;
    let maps = gate.url("configmaps");
    gate.create_map("small", json!({})).await;
    List::get(&client, &format!("{maps}?resourceVersion=0"), JSON).await;
    assert!(!List::get(&client, &maps, JSON).await.is_local);
    for number in 1..40 {
        gate.create_map(&format!("large-{number}"), json!({"noise": noise(280_000)})).await;
    }
    until("the feed", async || gate.warmlog.feed("configmaps").await["objects"] == 40).await;
    let list = List::get(&client, &maps, JSON).await;
    assert!(list.is_local && list.items.len() == 40);
}

#[tokio::test]
async fn watchers_that_stop_reading_share_what_they_have_not_read() {
    const WATCHERS: usize = 100;
    // More than the sockets' buffers take.
    const UPDATES: usize = 12;
    let (gate, _) = Gate::shared("stalled-watchers").await;
    let (run, http2) = gate.start_with(json!({"gateway": {"patience": "1h"}})).await;
    let clients = [http2, gate.client(Protocol::Http1).await];
    gate.create_map("large", json!({})).await;
    let from = List::get(&clients[0], &gate.url("configmaps?resourceVersion=0"), JSON).await.version;
    let mut reader = Watch::open(&clients[0], &gate.url(&format!("configmaps?resourceVersion={from}")), JSON).await;
    let mut update = async || {
        let mut version = 0;
        for _ in 0..UPDATES {
            gate.api.patch(&gate.url("configmaps/large"), json!({"data": {"noise": noise(900_000)}})).await;
            version = reader.next().await.unwrap().version;
        }
        version
    };
    let from = update().await;
    let before = run.resident_bytes().unwrap();

    let mut stalled = Vec::new();
    for client in clients.iter().cycle().take(WATCHERS) {
        stalled.push(Watch::open(client, &gate.url(&format!("configmaps?resourceVersion={from}")), JSON).await);
    }
    let last = update().await;
    let each = run.resident_bytes().unwrap().saturating_sub(before) / WATCHERS as u64;
    assert!(stalled.iter().all(|watch| watch.is_local) && each < 1 << 20, "{each} bytes each");
    for watch in &mut stalled[..2] {
        while watch.next().await.unwrap().version < last {}
    }
}

#[tokio::test]
async fn on_request_lists_and_events_lack_managed_fields_and_nothing_else() {
    let (gate, _) = Gate::shared("unmanaged").await;
    gate.create_sets(&["a"]).await;
    let pinned = json!({"resource": "pods", "namespaces": ["unmanaged"], "protobuf": true});
    let (_run, client) = gate.start_with(json!({"gateway": {"dropManagedFields": true}, "watch": [pinned]})).await;
    let stripped = |content: Content| match content {
        Content::Json(mut object) => {
            object["metadata"].as_object_mut().unwrap().remove("managedFields").unwrap();
            Content::Json(object)
        }
        Content::Protobuf(message) => {
            let field = warmlog_apimachinery::protobuf::MetadataField::ManagedFields;
            let kept = warmlog_apimachinery::protobuf::without(field, &message).unwrap();
            assert!(kept.len() < message.len());
            Content::Protobuf(kept.into())
        }
    };
    for form in FORMS {
        let [ours, theirs] = [("pods?resourceVersion=0", &client), ("pods", &gate.server)];
        let list = List::get(ours.1, &gate.url(ours.0), form).await;
        let watch = gate.url(&format!("pods?resourceVersion={}", list.version));
        let mut watches = [Watch::open(ours.1, &watch, form).await, Watch::open(theirs.1, &watch, form).await];
        gate.touch("pods/a-0").await;
        assert!(list.is_local && watches[0].is_local);
        let event = watches[0].next().await.unwrap();
        assert_eq!(event.object, stripped(watches[1].next().await.unwrap().object));
        let newest = gate.url(&format!("pods?resourceVersion={}", event.version));
        let whole = List::get(theirs.1, &newest, form).await.items;
        assert_eq!(List::get(ours.1, &newest, form).await.items, Vec::from_iter(whole.into_iter().map(stripped)));
    }
    assert_eq!(gate.feeds().await.len(), FORMS.len(), "the pinned feed serves one of the forms");
    crate::scene::assert_has(&gate.warmlog.text("status").await, &["pods (protobuf, no managedFields)"]);
}
