//! `get` and `serve` print what kubectl prints for the real server.

use std::fs;

use regex::Regex;
use serde_json::{Value, json};
use warmlog_harness::{Api, ControlPlane, Run, free_port};

use crate::scene::{Scene, assert_has};

const KINDS: [&str; 10] = ["ing", "no", "ns", "pv", "pvc", "cm", "leases", "events", "events.events.k8s.io", "widgets"];

async fn fill(scene: &Scene) {
    let columns = [
        ("integer", ".spec.size"),
        ("number", ".spec.ratio"),
        ("string", ".spec.ratio"),
        ("boolean", ".spec.on"),
        ("date", ".spec.then"),
        ("date", ".spec.later"),
        ("string", ".spec.list"),
        ("string", ".spec.list[1]"),
        ("string", ".spec.parts[*].name"),
        ("integer", ".spec.parts[?(@.name == 'b')].weight"),
        ("string", ".spec..weight"),
        ("string", r".metadata.labels.example\.com/tier"),
        ("string", ".metadata.labels['example.com/tier']"),
    ];
    let column =
        |(at, (kind, path))| json!({"name": format!("c {at}"), "type": kind, "jsonPath": path, "priority": at % 2});
    let mut version = Api::widget_version(json!({}));
    version["additionalPrinterColumns"] = columns.into_iter().enumerate().map(column).collect();
    scene.api.install_widgets_as("columns.example.com", "Namespaced", version).await;

    let objects: Vec<Value> = serde_saphyr::from_str_multiple(include_str!("columns.yaml")).unwrap();
    let with_status = Vec::from_iter(objects.iter().filter(|object| object["status"].is_object()));
    for (items, more) in [(json!(objects), "--subresource="), (json!(with_status), "--subresource=status")] {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
        fs::write(scene.warmlog.path("objects.json"), list.to_string()).unwrap();
        scene.warmlog.kubectl(&["apply", "--server-side", "--validate=false", "-f", "objects.json", more]).await;
    }
}

/// The words of each line, but for ages, which move on.
fn cells(table: &str) -> Vec<Vec<String>> {
    let age = Regex::new(r"^(\d+m)?\d+[sm]$").unwrap();
    let word = |word: &str| if age.is_match(word) { "AGE".into() } else { word.to_owned() };
    table.lines().map(|line| line.split_whitespace().map(word).collect()).collect()
}

async fn assert_as_kubectl(scene: &Scene, args: &[&str]) {
    let own = scene.warmlog.command("").args(args).output().await.unwrap();
    assert!(own.status.success(), "{args:?}: {}", String::from_utf8_lossy(&own.stderr));
    let (own, theirs) = (String::from_utf8(own.stdout).unwrap(), scene.warmlog.kubectl(args).await);
    assert!(!theirs.is_empty() && cells(&own) == cells(&theirs), "{args:?}\nwarmlog:\n{own}\nkubectl:\n{theirs}");
}

#[tokio::test]
async fn tables_templates_and_orders_are_those_of_kubectl() {
    let plane = ControlPlane::start().await;
    let scene = Scene::on(&plane, "unused").await;
    fill(&scene).await;
    let run = scene.warmlog.run(&format!("--watch all,{}", KINDS.join(","))).await;
    for kind in KINDS.into_iter().chain(["all"]) {
        assert_as_kubectl(&scene, &["get", kind]).await;
        assert_as_kubectl(&scene, &["get", kind, "-o", "wide"]).await;
    }
    let habits = [
        "get deploy,pods -A --show-labels -L example.com/tier,app",
        "get deploy --no-headers",
        "get deploy --sort-by .metadata.name",
        "get deploy --sort-by {.spec.replicas} -o name",
        "get pods --sort-by spec.containers[0].resources.limits.memory",
        "get pods --sort-by .spec.nodeName",
        "get pods --field-selector spec.nodeName=,spec.hostNetwork=false",
        "get pods --field-selector spec.nodeName!=0",
        r"get deploy -o custom-columns=NAME:metadata.name,IMAGES:..image,TIER:{.metadata.labels.example\.com/tier}",
    ];
    for habit in habits {
        assert_as_kubectl(&scene, &Vec::from_iter(habit.split(' '))).await;
    }
    let templates = [
        r#"{range .items[*]}{.metadata.name}{"\t"}{range .spec.template.spec.containers[*]}[{.image}]{end}{'\n'}{end}"#,
        "{.items[?(@.spec.replicas>=10)].metadata.name} {.items[-1:].spec.template.spec.containers}",
        "{.items[*]['metadata.name', 'spec.replicas']} {.items[0:2:2].status.absent}{.kind}",
        "{.items[?(@.status.readyReplicas)].spec.selector} {.items[1]..image}",
    ];
    for template in templates {
        assert_as_kubectl(&scene, &["get", "deploy", "-o", &format!("jsonpath={template}")]).await;
    }
    assert_as_kubectl(&scene, &["get", "widget/typed", "-o", "jsonpath={.spec.ratio} {.spec.size} {.spec.list}"]).await;
    assert_has(&scene.warmlog.refusal("get deploy -o jsonpath={.items[7]}").await, &["index 7"]);
    assert_has(&scene.warmlog.refusal("get deploy -o jsonpath={.items").await, &["a { has no }"]);
    assert_has(&scene.warmlog.refusal("get deploy --sort-by .spec.typo").await, &["no object has the field"]);
    run.stop().await;

    let mut serving =
        Run::spawn(scene.warmlog.command(&format!("serve --gateway {} --gateway-kubeconfig then", free_port())));
    serving.wait_for("serving the cluster").await;
    for kind in KINDS.into_iter().chain(["all"]) {
        let served = scene.warmlog.kubectl(&["get", kind, "-o", "wide", "--kubeconfig", "then"]).await;
        let [mut served, mut real] =
            [served, scene.warmlog.kubectl(&["get", kind, "-o", "wide"]).await].map(|it| cells(&it));
        served.sort();
        real.sort();
        assert_eq!(served, real);
    }
}
