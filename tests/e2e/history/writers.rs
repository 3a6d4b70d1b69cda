//! A change is put down to a writer only on evidence.

use std::collections::HashMap;

use serde_json::{Value, json};
use warmlog_harness::{Api, until};

use crate::scene::{Scene, assert_has};

const MANAGERS: [&str; 3] = ["first", "second", "third"];

/// A new value for one field of the spec, or for the finalizers. Each is a list or a map of another sort.
fn any_edit(rng: &mut fastrand::Rng, current: &Value) -> Value {
    let field = rng.choice(["atomic", "set", "keyed", "map", "atomicMap", "free", "finalizers"]).unwrap();
    let section = if field == "finalizers" { "metadata" } else { "spec" };
    let id = format!("example.com/{}", rng.u8(..4));
    let element = match field {
        "atomic" | "keyed" | "free" => json!({"name": id, "size": rng.u8(..3)}),
        _ => json!(id),
    };
    let mut list = current[section][field].as_array().cloned().unwrap_or_default();
    let place = list.iter().position(|known| *known == id || known["name"] == id);
    match (place, rng.u8(..4)) {
        (_, 0) => rng.shuffle(&mut list),
        (Some(place), 1) => list[place] = element,
        (Some(place), _) => drop(list.remove(place)),
        (None, _) => list.insert(rng.usize(..=list.len()), element),
    }
    let value = if field.ends_with("ap") { json!({id: rng.bool().then(|| rng.u8(..3))}) } else { list.into() };
    json!({section: {field: value}})
}

#[tokio::test]
async fn no_edit_to_a_list_or_a_map_of_any_sort_is_put_down_to_the_wrong_manager() {
    let (scene, _) = Scene::shared("writers").await;
    let fields = json!({"name": {"type": "string"}, "size": {"type": "integer"}});
    let element = json!({"type": "object", "required": ["name"], "properties": fields});
    let map =
        |kind| json!({"type": "object", "additionalProperties": {"type": "integer"}, "x-kubernetes-map-type": kind});
    let version = Api::widget_version(json!({
        "atomic": {"type": "array", "items": element},
        "set": {"type": "array", "items": {"type": "string"}, "x-kubernetes-list-type": "set"},
        "keyed": {"type": "array", "items": element, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]},
        "map": map("granular"),
        "atomicMap": map("atomic"),
    }));
    scene.api.install_widgets_as("writers.example.com", "Namespaced", version).await;
    let _run = scene.warmlog.run(&scene.watch("widgets.writers.example.com")).await;

    let url = "/apis/writers.example.com/v1/namespaces/writers/widgets/edited";
    let bare = json!({"apiVersion": "writers.example.com/v1", "kind": "Widget", "metadata": {"name": "edited"}});
    let mut rng = fastrand::Rng::with_seed(7);
    let mut current = scene.api.apply(url, "first", bare.clone()).await.unwrap();
    let mut writers = HashMap::from([(current["metadata"]["resourceVersion"].clone(), "first")]);
    for _ in 0..800 {
        let manager = rng.choice(MANAGERS).unwrap();
        let edit = any_edit(&mut rng, &current);
        current = if rng.u8(..3) == 0 {
            let mut whole = bare.clone();
            json_patch::merge(&mut whole, &edit);
            whole["spec"]["by"][manager] = true.into();
            // The server refuses an apply that would leave a null in place of a list.
            scene.api.apply(url, manager, whole).await.unwrap_or(current)
        } else {
            scene.api.patch(&format!("{url}?fieldManager={manager}"), edit).await
        };
        writers.entry(current["metadata"]["resourceVersion"].clone()).or_insert(manager);
    }
    let history =
        async || scene.warmlog.items("history widget edited -n writers --limit 1000 --show-managed-fields").await;
    until("every version", async || history().await.len() == writers.len()).await;
    let named = Vec::from_iter(history().await.into_iter().filter(|change| change["managers"] != json!([])));
    named
        .iter()
        .for_each(|change| assert_eq!(change["managers"], json!([writers[&change["resourceVersion"]]]), "{change}"));
    assert!(named.len() > writers.len() / 2, "only {} of {} have a writer", named.len(), writers.len());
}

#[tokio::test]
async fn a_removal_is_by_an_unknown_writer_and_a_creation_by_one() {
    let (scene, _) = Scene::shared("unknown").await;
    let _run = scene.warmlog.run(&scene.watch("configmaps")).await;
    let start = scene.position().await;
    let finalizers = |names: &[&str]| json!({"metadata": {"name": "held", "finalizers": names}});
    scene.api.create(&scene.url("configmaps?fieldManager=first"), finalizers(&["a.test/a"])).await;
    scene.patch_as("second", "configmaps/held", finalizers(&["a.test/a", "a.test/b"])).await;
    scene.patch_as("second", "configmaps/held", finalizers(&["a.test/a"])).await;
    scene.patch_as("third", "configmaps/held", json!({"data": {"a": "b"}})).await;
    scene.api.create(&scene.url("configmaps"), json!({"metadata": {"name": "other"}})).await;
    scene.until_in_step("configmaps").await;

    let told = ["created by first,", "modified by second,", "modified by an unknown writer,", "modified by third,"];
    for command in ["history", "why"] {
        assert_has(&scene.warmlog.text(&format!("{command} cm/held -n unknown")).await, &told);
    }
    let created = scene.warmlog.items(&format!("diff cm/held --since {start}")).await;
    assert_eq!(super::column(&json!(created), "managers"), json!([["first"]]));
    assert_has(&scene.warmlog.refusal(&format!("diff cm typo --since {start}")).await, &["neither moment"]);
}

#[tokio::test]
async fn a_binding_is_not_put_down_to_the_owner_of_the_condition_that_it_changes() {
    let (scene, _) = Scene::shared("bound").await;
    let _run = scene.warmlog.run(&scene.watch("pods")).await;
    scene.create_sets(&["a"]).await;
    let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    scene.patch_as("scheduler", "pods/a-0/status", json!({"status": {"conditions": [condition]}})).await;
    let binding = json!({"metadata": {"name": "a-0"}, "target": {"name": "node"}});
    scene.api.create(&scene.url("pods/a-0/binding"), binding).await;
    scene.until_in_step("pods").await;
    let history = scene.warmlog.json("history pod/a-0 -n bound").await;
    assert_eq!(
        super::column(&history["items"], "managers").as_array().unwrap()[1..],
        [json!(["scheduler"]), json!([])]
    );
}
