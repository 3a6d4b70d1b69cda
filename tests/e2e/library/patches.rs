//! Guarded patches, against other writers on a real server.

use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::apps::v1::Deployment;
use kube::api::{DynamicObject, Patch, PatchParams};
use serde_json::{Value, json};
use warmlog::{OpError, Ops};

use super::embedded::{Gadget, typed};
use crate::scene::{Scene, assert_has};

const CONTAINERS: &str = "/spec/template/spec/containers";

fn in_pod(spec: Value) -> Value {
    json!({"spec": {"template": {"spec": spec}}})
}

fn images(containers: Value) -> Patch<Value> {
    let containers = containers.as_object().unwrap().iter().map(|(name, image)| json!({"name": name, "image": image}));
    Patch::Strategic(in_pod(json!({"containers": Vec::from_iter(containers)})))
}

fn operations(operations: Value) -> Patch<Value> {
    Patch::Json(typed(operations))
}

impl Scene {
    pub fn ops(&self) -> Ops {
        Ops::new(self.api.client.clone(), "tests")
    }

    fn deployments(&self) -> kube::Api<Deployment> {
        kube::Api::namespaced(self.api.client.clone(), self.namespace)
    }

    /// Its containers are `a`, `b` and `c`, each with the image `1`.
    pub async fn create_deployment(&self, name: &str) -> Deployment {
        let container = |name| json!({"name": name, "image": "1", "args": ["x"], "env": [{"name": "E", "value": "1"}], "ports": [{"containerPort": 80}]});
        let pod = json!({"containers": (["a", "b", "c"].map(container)), "volumes": [{"name": "v", "emptyDir": {}}]});
        let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": {"metadata": {"labels": {"app": name}}, "spec": pod}});
        typed(self.api.create(&self.url("deployments"), json!({"metadata": {"name": name}, "spec": spec})).await)
    }

    async fn other_writer(&self, name: &str, patch: &Patch<Value>) -> Deployment {
        self.deployments().patch(name, &PatchParams::default(), patch).await.unwrap()
    }
}

fn summary(deployment: &Deployment) -> String {
    let containers = json!(deployment).pointer(CONTAINERS).unwrap().as_array().unwrap().clone();
    Vec::from_iter(
        containers.iter().map(|container| format!("{}{}", container["name"], container["image"]).replace('"', "")),
    )
    .join(" ")
}

#[tokio::test]
async fn each_kind_of_patch_follows_its_container_when_another_is_put_in_front() {
    let (scene, _) = Scene::shared("rebase").await;
    for kind in ["json", "merge", "strategic"] {
        let read = scene.create_deployment(kind).await;
        let mut containers = json!(read).pointer(CONTAINERS).unwrap().clone();
        containers[1]["image"] = "2".into();
        let patch = match kind {
            "json" => operations(json!([
                {"op": "test", "path": format!("{CONTAINERS}/1/name"), "value": "b"},
                {"op": "replace", "path": format!("{CONTAINERS}/1/image"), "value": "2"},
            ])),
            "merge" => Patch::Merge(in_pod(json!({"containers": containers}))),
            _ => images(json!({"b": "2"})),
        };
        scene.other_writer(kind, &images(json!({"new": "9"}))).await;
        assert_eq!(summary(&scene.other_writer(kind, &images(json!({"c": "3"}))).await), "new9 a1 b1 c3");
        assert_eq!(summary(&scene.ops().patch(&read, &patch).await.unwrap()), "new9 a1 b2 c3", "{kind}");
    }
}

#[tokio::test]
async fn another_value_for_the_same_field_fails_with_its_path_and_the_same_value_does_not() {
    let (scene, _) = Scene::shared("conflicts").await;
    let read = scene.create_deployment("d").await;
    let args = |arg| operations(json!([{"op": "add", "path": format!("{CONTAINERS}/0/args/-"), "value": arg}]));
    scene.other_writer("d", &images(json!({"b": "theirs"}))).await;
    let latest = scene.other_writer("d", &args("theirs")).await;

    let tested = format!("{CONTAINERS}/1/image");
    let guarded = operations(
        json!([{"op": "test", "path": tested, "value": "1"}, {"op": "replace", "path": "/spec/replicas", "value": 0}]),
    );
    for (patch, path) in [
        (images(json!({"a": "2", "b": "ours"})), "spec.template.spec.containers[name=b].image"),
        (args("ours"), "spec.template.spec.containers[name=a].args"),
        (
            operations(json!([{"op": "remove", "path": format!("{CONTAINERS}/1")}])),
            "spec.template.spec.containers[name=b]",
        ),
        (guarded, &tested),
    ] {
        let result = scene.ops().patch(&read, &patch).await;
        assert!(matches!(&result, Err(OpError::Conflict { paths, .. }) if paths == &[path]), "{result:?}");
    }
    assert_eq!(scene.ops().patch(&read, &images(json!({"b": "theirs"}))).await.unwrap(), latest);
}

#[tokio::test]
async fn writers_who_race_from_one_version_all_land() {
    let (scene, _) = Scene::shared("race").await;
    let read = scene.create_deployment("d").await;
    let ops = scene.ops();
    let add = |n: usize| {
        let variable = json!({"name": format!("V{n}"), "value": "1"});
        let patch = match n % 3 {
            0 => operations(json!([{"op": "add", "path": format!("{CONTAINERS}/1/env/0"), "value": variable}])),
            1 => Patch::Strategic(in_pod(json!({"containers": [{"name": "b", "env": [variable]}]}))),
            _ => Patch::Merge(json!({"metadata": {"labels": {format!("l{n}"): "1"}}})),
        };
        ops.patch(&read, &patch).tries(50).into_future()
    };
    for result in join_all((0..12).map(add)).await {
        result.unwrap();
    }
    let after = scene.api.get(&scene.url("deployments/d")).await;
    let count =
        |container: usize| after.pointer(&format!("{CONTAINERS}/{container}/env")).unwrap().as_array().unwrap().len();
    assert_eq!(([0, 1, 2].map(count), after["metadata"]["labels"].as_object().unwrap().len()), ([1, 9, 1], 4));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_check_sees_each_try_and_the_tries_and_the_time_are_bounded() {
    let (scene, _) = Scene::shared("checks").await;
    let read = scene.create_deployment("d").await;
    let ops = scene.ops();
    let patch = images(json!({"a": "2"}));
    // A writer who always gets in first.
    let interfere =
        || tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(scene.touch("deployments/d")));
    let mut seen = Vec::new();
    let check = |old: &Deployment, new: &Deployment| {
        seen.push((summary(old), summary(new), old.metadata.resource_version.clone()));
        interfere();
        Ok::<_, String>(())
    };
    assert!(matches!(ops.patch(&read, &patch).tries(3).check(check).await, Err(OpError::Contended { tries: 3, .. })));
    assert!(
        seen.len() == 3
            && seen[0].2 != seen[1].2
            && seen.iter().all(|(old, new, _)| old == "a1 b1 c1" && new == "a2 b1 c1"),
        "{seen:?}"
    );

    let endless = ops.patch(&read, &patch).tries(u32::MAX).deadline(Duration::from_millis(500)).check(|_, _| {
        let _: () = interfere();
        Ok::<_, String>(())
    });
    assert!(matches!(endless.await, Err(OpError::TimedOut)));

    scene.other_writer("d", &Patch::Merge(json!({"spec": {"paused": true}}))).await;
    let unless_paused = |old: &Deployment, _: &Deployment| {
        if json!(old)["spec"]["paused"] == true { Err("it is paused") } else { Ok(()) }
    };
    assert_eq!(
        ops.patch(&read, &patch).check(unless_paused).await.unwrap_err().to_string(),
        "the check refused the patch: it is paused"
    );
    assert_eq!(summary(&scene.deployments().get("d").await.unwrap()), "a1 b1 c1");
}

#[tokio::test]
async fn a_patch_neither_renames_nor_lands_on_a_successor() {
    let (scene, _) = Scene::shared("identity").await;
    let read = scene.create_deployment("d").await;
    let ops = scene.ops();
    for field in ["name", "namespace", "uid"] {
        assert_has(
            &ops.patch(&read, &Patch::Merge(json!({"metadata": {field: "other"}}))).await.unwrap_err().to_string(),
            &["may not change"],
        );
    }
    let invalid = ops.patch(&read, &Patch::Merge(json!({"spec": {"replicas": -1}}))).await;
    assert_has(&invalid.unwrap_err().to_string(), &["spec.replicas: Invalid value"]);

    scene.api.delete(&scene.url("deployments/d")).await;
    assert_has(&ops.patch(&read, &images(json!({"a": "2"}))).await.unwrap_err().to_string(), &["not found"]);
    let successor = scene.create_deployment("d").await;
    assert!(matches!(ops.patch(&read, &images(json!({"a": "2"}))).await, Err(OpError::Replaced)));
    assert_eq!(scene.deployments().get("d").await.unwrap(), successor);
}

#[tokio::test]
async fn a_custom_resource_is_rebased_by_its_own_keys_and_keeps_what_the_type_lacks() {
    let (scene, _) = Scene::shared("custom").await;
    let created = scene
        .create_gadget("g", json!({"size": 1, "legacy": true, "colour": "red", "parts": [{"id": "a", "count": 1}]}))
        .await;
    let (dynamic, narrow): (DynamicObject, Gadget) = (typed(created.clone()), typed(created));
    scene
        .api
        .patch(
            &scene.url("gadgets/g"),
            json!({"spec": {"colour": "blue", "parts": [{"id": "new"}, {"id": "a", "count": 1}]}}),
        )
        .await;

    let ops = scene.ops();
    ops.patch(&dynamic, &operations(json!([{"op": "replace", "path": "/spec/parts/0/count", "value": 2}])))
        .await
        .unwrap();
    assert_eq!(
        ops.patch(&narrow, &Patch::Merge(json!({"spec": {"size": 2, "legacy": null}}))).await.unwrap().spec.size,
        2
    );
    let expected = json!({"size": 2, "colour": "blue", "parts": [{"id": "new"}, {"id": "a", "count": 2}]});
    assert_eq!(scene.api.get(&scene.url("gadgets/g")).await["spec"], expected);

    let strategic = ops.patch(&narrow, &Patch::Strategic(json!({"spec": {"size": 3}}))).await;
    assert_has(
        &strategic.unwrap_err().to_string(),
        &["Gadget is a custom resource, which takes no strategic merge patch"],
    );
}

#[tokio::test]
async fn a_strategic_patch_that_is_rebased_does_what_the_server_would_have_done() {
    let (scene, _) = Scene::shared("strategic").await;
    let containers = |containers| in_pod(json!({"containers": containers}));
    let patches = [
        containers(json!([{"name": "c", "image": "2"}, {"name": "x", "image": "1"}, {"name": "a", "args": ["y"]}])),
        containers(
            json!([{"name": "b", "$patch": "delete"}, {"name": "a", "env": [{"name": "E", "value": null}, {"name": "F"}]}]),
        ),
        containers(json!([{"name": "only", "image": "1"}, {"$patch": "replace"}])),
        containers(json!([{"name": "a", "ports": [{"containerPort": 81}, {"containerPort": 80, "name": "web"}]}])),
        in_pod(
            json!({"$setElementOrder/containers": [{"name": "c"}, {"name": "x"}, {"name": "a"}], "containers": [{"name": "x", "image": "1"}]}),
        ),
        in_pod(json!({"volumes": [{"name": "v", "$retainKeys": ["name", "hostPath"], "hostPath": {"path": "/"}}]})),
        json!({"spec": {"strategy": {"$patch": "replace", "type": "Recreate"}}}),
        json!({"metadata": {"finalizers": ["example.com/new"], "$deleteFromPrimitiveList/finalizers": ["example.com/old"]}}),
    ];
    for (index, patch) in patches.into_iter().map(Patch::Strategic).enumerate() {
        let name = format!("d{index}");
        scene.create_deployment(&name).await;
        let read = scene
            .other_writer(
                &name,
                &Patch::Merge(json!({"metadata": {"finalizers": ["example.com/old", "example.com/kept"]}})),
            )
            .await;
        let expected = scene.deployments().patch(&name, &PatchParams::default().dry_run(), &patch).await.unwrap();
        scene.touch(&format!("deployments/{name}")).await;
        let rebased = scene.ops().patch(&read, &patch).await.unwrap();
        assert_eq!(
            json!([rebased.spec, rebased.metadata.finalizers]),
            json!([expected.spec, expected.metadata.finalizers]),
            "{patch:?}"
        );
    }
}
