//! The chart's alerts.

use std::fs;

use regex::Regex;
use serde_json::{Value, json};
use tokio::process::Command;

use super::helm::Chart;
use super::{items, succeed, text};

const OWN: &str = r#"job="default/shop-operator-warmlog""#;

async fn rules(chart: &Chart, values: Value) -> Value {
    chart.render(values).await.into_iter().find(|object| object["kind"] == "PrometheusRule").unwrap()["spec"].take()
}

/// Each row of the table of alerts, as its expression, its duration and its meaning.
fn documented() -> Vec<[String; 3]> {
    let section = include_str!("../../../docs/operating.md").split("\n## ").find(|text| text.starts_with("Alerts"));
    let duration = Regex::new(r" for (?:(\d+) minutes|an hour)").unwrap();
    let row = |line: &str| {
        let cells = Vec::from_iter(line.split(" | "));
        let conditions = Vec::from_iter(cells[0].split('`').skip(1).step_by(2));
        let threshold = if cells[0].ends_with("near the timeout") { " > 50" } else { "" };
        let duration = duration.captures(cells[0]).map(|found| match found.get(1) {
            Some(minutes) => format!("{}m", minutes.as_str()),
            None => "1h".into(),
        });
        [conditions.join(" or ").replace(r"\|", "|") + threshold, duration.unwrap_or_default(), cells[1].into()]
    };
    section.unwrap().lines().filter(|line| line.starts_with("| `")).map(row).collect()
}

#[tokio::test]
async fn the_alerts_are_those_of_the_docs() {
    let values = json!({"alerts": {"enabled": true, "selector": "own='yes'"}});
    let rules = rules(&Chart::example(&[]).await, values).await;
    let metric = Regex::new(r"\b(warmlog|workqueue|leader)_").unwrap();
    let rendered = Vec::from_iter(items(&rules["groups"][0]["rules"]).iter().map(|rule| {
        let expression = text(&rule["expr"]);
        assert_eq!(expression.matches("{own='yes'").count(), metric.find_iter(expression).count(), "{expression}");
        let expression = expression.replace("{own='yes'}", "").replace("own='yes',", "");
        [&expression, rule["for"].as_str().unwrap_or_default(), text(&rule["annotations"]["summary"])].map(String::from)
    }));
    assert!(!rendered.is_empty());
    assert_eq!(rendered, documented());
}

#[tokio::test]
async fn the_alerts_pass_promtool_and_ignore_other_controllers() {
    let chart = Chart::example(&[]).await;
    let rules = rules(&chart, json!({"alerts": {"enabled": true}, "podMonitor": {"enabled": true}})).await;
    let hangs = items(&rules["groups"][0]["rules"]).iter().find(|rule| rule["alert"] == "WarmlogAttemptHangs").unwrap();
    let series =
        |job| json!({"series": format!("workqueue_longest_running_processor_seconds{{{job}}}"), "values": "55"});
    let labels = json!({"job": "default/shop-operator-warmlog", "severity": "warning"});
    let test = json!({
        "input_series": [series(OWN), series(r#"job="another""#)],
        "alert_rule_test": [{
            "eval_time": "0m", "alertname": hangs["alert"],
            "exp_alerts": [{"exp_labels": labels, "exp_annotations": hangs["annotations"]}],
        }],
        "interval": "1m",
    });
    fs::write(chart.folder.join("rules.json"), rules.to_string()).unwrap();
    fs::write(chart.folder.join("test.json"), json!({"rule_files": ["rules.json"], "tests": [test]}).to_string())
        .unwrap();
    for arguments in [["check", "rules", "rules.json"], ["test", "rules", "test.json"]] {
        succeed(Command::new("promtool").args(arguments).current_dir(&chart.folder)).await;
    }
}
