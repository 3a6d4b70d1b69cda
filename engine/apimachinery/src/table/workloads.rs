//! The kinds that run pods.

use jiff::Timestamp;
use serde_json::Value;

use super::cells::{
    age, age_of, cells, count, elements, has_condition, is_deleting, joined, labels, or, or_none, text,
};

pub(super) fn deployment(object: &Value, now: Timestamp) -> Vec<Value> {
    let [updated, available] = ["updatedReplicas", "availableReplicas"].map(|field| count(&object["status"][field]));
    [cells![ready(object), updated, available, age_of(object, now)], wide(&object["spec"])].concat()
}

pub(super) fn replica_set(object: &Value, now: Timestamp) -> Vec<Value> {
    let [current, ready] = ["replicas", "readyReplicas"].map(|field| count(&object["status"][field]));
    [cells![count(&object["spec"]["replicas"]), current, ready, age_of(object, now)], wide(&object["spec"])].concat()
}

pub(super) fn replication_controller(object: &Value, now: Timestamp) -> Vec<Value> {
    let mut cells = replica_set(object, now);
    cells.pop();
    cells.push(labels(&object["spec"]["selector"]).into());
    cells
}

pub(super) fn stateful_set(object: &Value, now: Timestamp) -> Vec<Value> {
    [cells![ready(object), age_of(object, now)], wide(&object["spec"])[..2].into()].concat()
}

pub(super) fn daemon_set(object: &Value, now: Timestamp) -> Vec<Value> {
    let counts = [
        "desiredNumberScheduled",
        "currentNumberScheduled",
        "numberReady",
        "updatedNumberScheduled",
        "numberAvailable",
    ];
    let counts = counts.map(|field| count(&object["status"][field]).into());
    let nodes = labels(&object["spec"]["template"]["spec"]["nodeSelector"]);
    [counts.into(), cells![nodes, age_of(object, now)], wide(&object["spec"])].concat()
}

pub(super) fn job(object: &Value, now: Timestamp) -> Vec<Value> {
    let (spec, status) = (&object["spec"], &object["status"]);
    let states = ["Complete", "Failed", "Terminating", "Suspended", "FailureTarget", "SuccessCriteriaMet"];
    let holds = |state: &&str| if *state == "Terminating" { is_deleting(object) } else { has_condition(object, state) };
    let wanted = match (spec["completions"].as_i64(), count(&spec["parallelism"])) {
        (Some(completions), _) => completions.to_string(),
        (None, parallelism @ 2..) => format!("1 of {parallelism}"),
        (None, _) => "1".into(),
    };
    let end = text(&status["completionTime"]).and_then(|time| time.parse().ok()).unwrap_or(now);
    let duration = text(&status["startTime"]).map(|_| age(&status["startTime"], end)).unwrap_or_default();
    let completions = format!("{}/{wanted}", count(&status["succeeded"]));
    let state = states.into_iter().find(holds).unwrap_or("Running");
    [cells![state, completions, duration, age_of(object, now)], wide(spec)].concat()
}

pub(super) fn cron_job(object: &Value, now: Timestamp) -> Vec<Value> {
    let (spec, last) = (&object["spec"], &object["status"]["lastScheduleTime"]);
    let own = cells![
        or(&spec["schedule"], ""),
        or_none(&spec["timeZone"]),
        spec["suspend"].as_bool().map_or("<unset>", |suspend| if suspend { "True" } else { "False" }),
        elements(&object["status"]["active"]).len(),
        if last.is_null() { "<none>".into() } else { age(last, now) },
        age_of(object, now),
    ];
    [own, wide(&spec["jobTemplate"]["spec"])].concat()
}

pub(super) fn autoscaler(object: &Value, now: Timestamp) -> Vec<Value> {
    const SHOWN: usize = 2;
    let (spec, status) = (&object["spec"], &object["status"]);
    let metrics = elements(&spec["metrics"]);
    let targets = metrics.iter().zip(0..SHOWN).map(|(metric, at)| target(metric, &status["currentMetrics"][at]));
    let targets = match (Vec::from_iter(targets).join(", "), metrics.len().saturating_sub(SHOWN)) {
        (_, _) if metrics.is_empty() => "<none>".into(),
        (shown, 0) => shown,
        (shown, more) => format!("{shown} + {more} more..."),
    };
    cells![
        format!("{}/{}", or(&spec["scaleTargetRef"]["kind"], ""), or(&spec["scaleTargetRef"]["name"], "")),
        targets,
        spec["minReplicas"].as_i64().map_or("<unset>".into(), |least| least.to_string()),
        count(&spec["maxReplicas"]),
        count(&status["currentReplicas"]),
        age_of(object, now),
    ]
}

fn target(metric: &Value, current: &Value) -> String {
    let sources = ["resource", "containerResource", "pods", "object", "external"];
    let Some(source) = sources.into_iter().find(|source| metric[source].is_object()) else {
        return "<unknown type>".into();
    };
    let (wanted, current) = (&metric[source]["target"], &current[source]["current"]);
    let measure = ["averageValue", "averageUtilization", "value"].into_iter().find(|it| !wanted[it].is_null());
    let shown = |values: &Value| match &values[measure.unwrap_or_default()] {
        Value::Number(percent) => format!("{percent}%"),
        quantity => or(quantity, "<unknown>").into(),
    };
    let name = text(&metric[source]["name"]).map(|name| format!("{name}: ")).unwrap_or_default();
    let is_marked = measure == Some("averageValue") && ["object", "external"].contains(&source);
    format!("{name}{}/{}{}", shown(current), shown(wanted), if is_marked { " (avg)" } else { "" })
}

fn ready(object: &Value) -> String {
    format!("{}/{}", count(&object["status"]["readyReplicas"]), count(&object["spec"]["replicas"]))
}

/// The containers, their images and the selector.
fn wide(spec: &Value) -> Vec<Value> {
    let containers = elements(&spec["template"]["spec"]["containers"]);
    let [names, images] = ["name", "image"].map(|field| joined(containers.iter().map(|it| or(&it[field], "")), ""));
    cells![names, images, selector(&spec["selector"])]
}

fn selector(selector: &Value) -> String {
    let equal = selector["matchLabels"].as_object().into_iter().flatten();
    let equal = equal.map(|(key, value)| (key.as_str(), format!("{key}={}", or(value, ""))));
    let others = elements(&selector["matchExpressions"]).iter().map(|term| {
        let key = or(&term["key"], "");
        let mut values = Vec::from_iter(elements(&term["values"]).iter().map(|value| or(value, "")));
        values.sort_unstable();
        match or(&term["operator"], "") {
            "Exists" => (key, key.into()),
            "DoesNotExist" => (key, format!("!{key}")),
            operator => (key, format!("{key} {} ({})", operator.to_lowercase(), values.join(","))),
        }
    });
    let mut terms = Vec::from_iter(equal.chain(others));
    terms.sort_by_key(|(key, _)| *key);
    joined(terms.into_iter().map(|(_, term)| term), "<none>")
}
