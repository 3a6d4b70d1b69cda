//! What is printed is what the server had.

use std::fs;

use serde_json::{Value, json};
use warmlog_harness::{Admin, Run, free_port};

use crate::scene::{Scene, assert_has};

/// Each means something in some YAML.
const PIECES: &str = "a|B c| |  |\n|\n\n|\t|\r\n|:|: |#| #|-|- |--x|?|,|[|]|{|}|&|*|!|>|'|\"|%|@|`|\\|\\0|\0|=|<<|~|---|...|y|No|on|OFF|null|\
    Null|true|.inf|.NaN|0|1|07|08|0o7|0x1F|0b1|1_000|1e3|e5|.5|+|1:30|5m|1.2.3|2026-03-01|T10:32:00Z|é|😀|\u{a0}|\u{85}|\u{7f}|\
    \u{1b}|\u{2028}|\u{202e}|\u{200b}|\u{feff}|\u{fffd}|\u{ffff}|\u{e0001}|12345678-|one two three four five six seven eight nine ten ";

fn any_text(rng: &mut fastrand::Rng) -> String {
    let pieces = Vec::from_iter(PIECES.split('|').chain(["|"]));
    (0..rng.choice([0, 1, 1, 2, 2, 3, 4, 9]).unwrap()).map(|_| pieces[rng.usize(..pieces.len())]).collect()
}

fn any_value(rng: &mut fastrand::Rng, depth: u8) -> Value {
    match rng.u8(..if depth == 0 { 8 } else { 12 }) {
        0 => rng.i64(..).into(),
        1 => (rng.f64() * 10_f64.powi(rng.i32(-30..12))).into(),
        2 => rng.bool().into(),
        3 => format!("a{}\n{}b{}", any_text(rng), any_text(rng), any_text(rng)).into(),
        4..8 => any_text(rng).into(),
        8 | 9 => (0..rng.u8(..4)).map(|_| any_value(rng, depth - 1)).collect(),
        _ => (0..rng.u8(..4)).map(|_| (any_text(rng), any_value(rng, depth - 1))).collect(),
    }
}

impl Scene {
    async fn create_widget_with(&self, name: &str, spec: &str) -> String {
        let group = format!("{}.example.com", self.namespace);
        let widget =
            format!(r#"{{"apiVersion":"{group}/v1","kind":"Widget","metadata":{{"name":"{name}"}},"spec":{spec}}}"#);
        fs::write(self.warmlog.path("widget.json"), widget).unwrap();
        let url = format!("/apis/{group}/v1/namespaces/{}/widgets", self.namespace);
        self.warmlog.kubectl(&["create", "--raw", &url, "-f", "widget.json"]).await;
        format!("{url}/{name}")
    }

    /// The spec that kubectl reads in a manifest, as its own JSON.
    pub async fn read_by_kubectl(&self, manifest: &str, path: &str) -> String {
        fs::write(self.warmlog.path("manifest.yaml"), manifest).unwrap();
        self.warmlog
            .kubectl(&["label", "--local", "-f", "manifest.yaml", "a=b", "-o", &format!("jsonpath={{{path}}}")])
            .await
    }
}

#[tokio::test]
async fn kubectl_reads_the_yaml_of_any_text_and_any_number_back_to_the_same_object() {
    let (scene, _) = Scene::shared("values").await;
    scene.api.install_widgets("values.example.com", "Namespaced").await;
    let mut rng = fastrand::Rng::with_seed(20);
    let mut values = Vec::from_iter((0..6000).map(|_| any_value(&mut rng, 3)));
    values.extend([json!({"long ".repeat(300): 1}), json!(1e21), json!(i64::MIN), json!("word ".repeat(40).trim())]);
    let url = scene.create_widget_with("any", &json!({"values": values}).to_string()).await;
    let stored = scene.api.get(&url).await["spec"]["values"].take();
    let _run = scene.warmlog.run(&scene.watch("widgets.values.example.com")).await;

    let of_page = Admin::of(&scene.warmlog).get("/v1/manifest?resource=widgets&namespace=values&name=any").await;
    let mut manifests = vec![of_page["yaml"].as_str().unwrap().to_owned()];
    for args in ["widget any -o yaml", "widgets -o yaml", "widget any -o json"] {
        manifests.push(scene.warmlog.text(&format!("get -n values {args}")).await);
    }
    for manifest in manifests {
        assert!(!manifest.contains(['\u{1b}', '\u{202e}', '\u{85}']));
        let read: Vec<Value> = serde_json::from_str(&scene.read_by_kubectl(&manifest, ".spec.values").await).unwrap();
        assert_eq!(read.len(), values.len());
        read.iter().zip(stored.as_array().unwrap()).for_each(|(read, stored)| assert_eq!(read, stored));
    }
}

#[tokio::test]
async fn the_last_digit_of_a_number_and_the_deepest_level_of_an_object_are_kept() {
    let (scene, _) = Scene::shared("exact").await;
    scene.api.install_widgets("exact.example.com", "Namespaced").await;
    let deep = format!(r#"{{"deep":{}"bottom"{}}}"#, r#"[{"a":"#.repeat(500), "}]".repeat(500));
    scene.create_widget_with("deep", &deep).await;
    let ratio = scene.create_widget_with("ratio", r#"{"ratio":0.09056396761745207}"#).await;
    let run = scene.warmlog.run(&scene.watch("widgets.exact.example.com")).await;
    assert_has(&scene.warmlog.text("get widget ratio -n exact -o yaml").await, &["ratio: 0.09056396761745207"]);
    for format in ["yaml", "json"] {
        let manifest = scene.warmlog.text(&format!("get widget deep -n exact -o {format}")).await;
        assert_eq!(scene.read_by_kubectl(&manifest, ".spec").await, deep);
    }
    assert_has(&scene.warmlog.text("get widgets -n exact").await, &["deep", "ratio"]);
    scene.api.patch(&ratio, json!({"spec": {"ratio": 0.090_563_967_617_452_08}})).await;
    warmlog_harness::until("the change", async || {
        scene.warmlog.text("history widget ratio -n exact").await.contains("0.09056396761745207 -> 0.09056396761745208")
    })
    .await;
    run.stop().await;

    let changed = scene.warmlog.items("history widget ratio -n exact").await[1]["position"].as_u64().unwrap();
    let flags = format!("serve --at @{} --gateway {} --gateway-kubeconfig then", changed - 1, free_port());
    let mut serving = Run::spawn(scene.warmlog.command(&flags));
    serving.wait_for("serving the cluster").await;
    let served = scene
        .warmlog
        .kubectl(&["get", "widgets", "-n", "exact", "--kubeconfig", "then", "-o", "jsonpath={.items[*].spec}"])
        .await;
    assert_eq!(served, format!(r#"{deep} {{"ratio":0.09056396761745207}}"#));
}
