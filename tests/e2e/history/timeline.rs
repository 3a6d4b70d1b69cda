//! `history` with no name.

use serde_json::{Value, json};
use warmlog_harness::until;

use crate::scene::{Scene, assert_has, reference};

impl Scene {
    pub async fn report(&self, object: &Value, name: &str, [kind, reason, message]: [&str; 3]) {
        let mut subject = reference(object);
        subject["namespace"] = self.namespace.into();
        let event = json!({
            "metadata": {"name": name}, "involvedObject": subject, "source": {"component": "kubelet"},
            "type": kind, "reason": reason, "message": message,
        });
        self.api.create(&self.url("events"), event).await;
    }

    /// Writes the status of a pod's one container, as a kubelet would.
    pub async fn set_container(&self, pod: &str, state: Value) {
        let is_ready = state["running"].is_object();
        let container =
            json!({"name": "app", "image": "app", "imageID": "", "ready": is_ready, "restartCount": 0, "state": state});
        let ready = json!({"type": "Ready", "status": if is_ready { "True" } else { "False" }});
        let status = json!({"phase": if is_ready { "Running" } else { "Pending" }, "conditions": [ready], "containerStatuses": [container]});
        self.patch_as("kubelet", &format!("pods/{pod}/status"), json!({"status": status})).await;
    }

    /// Each entry's object and what it says, in the order of those words.
    async fn timeline(&self, args: &str) -> Vec<String> {
        let told = |entry: &Value| {
            let repeats = entry["repeats"]["count"].as_u64().map(|count| format!(" +{count}")).unwrap_or_default();
            let what = entry["report"]["reason"].as_str().or(entry["event"].as_str()).unwrap();
            format!("{} {what}{repeats}", entry["name"].as_str().unwrap())
        };
        let mut entries =
            Vec::from_iter(self.warmlog.items(&format!("history -n {} {args}", self.namespace)).await.iter().map(told));
        entries.sort();
        entries
    }
}

#[tokio::test]
async fn it_covers_a_namespace_a_selector_or_a_tree_with_events_beside_their_objects_and_repeats_folded() {
    let (scene, _) = Scene::shared("timeline").await;
    scene.create_sets(&["other"]).await;
    let _run = scene.warmlog.run(&scene.watch("rs,pods,cm,events,events.events.k8s.io")).await;
    let pod = scene.create_pod("web-0", &scene.create_set("web").await).await;
    let grandchild = json!({"metadata": {"name": "notes", "ownerReferences": [reference(&pod)]}});
    scene.api.create(&scene.url("configmaps"), grandchild).await;
    scene.set_container("web-0", json!({"running": {}})).await;
    scene.set_container("web-0", json!({"waiting": {"reason": "CrashLoopBackOff"}})).await;
    scene.until_in_step("pods").await;
    for name in ["a", "b", "c"] {
        scene.report(&pod, name, ["Warning", "BackOff", "it keeps failing"]).await;
    }
    for _ in 0..20 {
        scene.touch("pods/other-0").await;
    }

    let of_web = ["web created", "web-0 BackOff +2", "web-0 created", "web-0 modified", "web-0 modified"];
    let tree = [&["notes created"], &of_web[..]].concat();
    let of_other = ["other-0 modified", "other-0 modified", "other-0 modified", "other-0 modified +16"];
    let mut all = [&tree[..], &of_other].concat();
    all.sort_unstable();
    until("every entry", async || scene.timeline("").await == all).await;
    assert_eq!(scene.timeline("-l app=web").await, of_web);
    assert_eq!(scene.timeline("rs/web --tree").await, tree);
    assert_eq!(scene.timeline("cm,events").await, ["notes created", "web-0 BackOff +2"]);
    assert_eq!(scene.timeline("pods --ignore status,annotations").await, of_web[1..4]);
    let text = scene.warmlog.text("history -n timeline --ignore status").await;
    let alerts = ["    ! Ready is False", "    ! container app is waiting: CrashLoopBackOff"];
    assert_has(
        &text,
        &["pods timeline/web-0  ! Warning BackOff: it keeps failing", "and 16 more like it", alerts[0], alerts[1]],
    );
    for command in ["history", "diff --since 1h"] {
        let refusal = scene.warmlog.refusal(&format!("{command} -n elsewhere")).await;
        assert_has(&refusal, &["does not record namespace elsewhere; it has timeline"]);
    }
}

#[tokio::test]
async fn a_long_text_shows_each_line_that_changed() {
    let (scene, _) = Scene::shared("lines").await;
    let _run = scene.warmlog.run(&scene.watch("cm")).await;
    let text = |first, last| json!({"metadata": {"name": "map"}, "data": {"text": format!("{first}\n{}{last}", "same\n".repeat(118))}});
    scene.api.create(&scene.url("configmaps"), text("a", "y")).await;
    scene.api.patch(&scene.url("configmaps/map"), text("b", "z")).await;
    scene.until_in_step("configmaps").await;
    let history = scene.warmlog.text("history cm map -n lines").await;
    let lines = Vec::from_iter(history.lines().skip(2).map(str::trim));
    assert_eq!(lines, ["~ data.text:", "-a", "+b", "same", "...", "same", "-y", "+z"]);
}

#[tokio::test]
async fn ignoring_a_path_hides_no_change_to_a_secret_and_a_selector_is_told_of() {
    let (scene, _) = Scene::shared("unseen").await;
    let secret = json!({"metadata": {"name": "key"}, "stringData": {"a": "1"}});
    scene.api.create(&scene.url("secrets"), secret).await;
    let _run = scene.warmlog.run(&scene.watch("secrets -l shown")).await;
    for patch in [json!({"metadata": {"labels": {"shown": "yes"}}}), json!({"stringData": {"a": "2"}})] {
        scene.api.patch(&scene.url("secrets/key"), patch).await;
    }
    until("both changes", async || scene.timeline("--ignore status").await == ["key created", "key modified"]).await;
    assert_has(&scene.warmlog.text("history -n unseen").await, &["created, or put into the selector, by an unknown"]);
    assert_has(&scene.notices("history -n unseen").await, &["the store has only secrets"]);
}

#[tokio::test]
async fn a_tree_has_every_generation() {
    let (scene, _) = Scene::shared("deep-tree").await;
    // Each is listed before its owner.
    let mut owner = scene.create_map("z", json!({})).await;
    for name in ('o'..'z').rev() {
        let child = json!({"metadata": {"name": name, "ownerReferences": [reference(&owner)]}});
        owner = scene.api.create(&scene.url("configmaps"), child).await;
    }
    let _run = scene.warmlog.run(&scene.watch("cm")).await;
    scene.touch("configmaps/o").await;
    until("the last one's change", async || scene.timeline("cm/z --tree").await.contains(&"o modified".into())).await;
}
