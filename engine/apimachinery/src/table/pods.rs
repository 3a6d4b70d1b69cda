//! The summary of a pod.

use jiff::Timestamp;
use serde_json::Value;

use super::cells::{age, elements, or_none, text};

pub(super) fn pod(pod: &Value, now: Timestamp) -> Vec<Value> {
    let spec = &pod["spec"];
    let status = &pod["status"];
    let is_sidecar = |name: &Value| {
        elements(&spec["initContainers"]).iter().any(|init| init["name"] == *name && init["restartPolicy"] == "Always")
    };
    let inits = elements(&status["initContainerStatuses"]);
    let mains = elements(&status["containerStatuses"]);
    let holds = |kind: &Value| {
        elements(&status["conditions"])
            .iter()
            .any(|condition| condition["type"] == *kind && condition["status"] == "True")
    };

    let is_done = |init: &Value| {
        init["state"]["terminated"]["exitCode"] == 0 || (is_sidecar(&init["name"]) && init["started"] == true)
    };
    let pending_init = inits.iter().position(|init| !is_done(init));
    let is_past_init = pending_init.is_none() || holds(&"Initialized".into());
    let counted = match pending_init.filter(|_| !is_past_init) {
        Some(pending) => Vec::from_iter(&inits[..=pending]),
        None => inits.iter().filter(|init| is_sidecar(&init["name"])).chain(mains).collect(),
    };
    let is_ready = |container: &&&Value| container["ready"] == true && container["state"]["running"].is_object();
    let ready =
        counted.iter().filter(|container| is_past_init || is_sidecar(&container["name"])).filter(is_ready).count();
    let total = elements(&spec["containers"]).len()
        + elements(&spec["initContainers"]).iter().filter(|init| is_sidecar(&init["name"])).count();

    let of_init =
        pending_init.map(|at| match container_reason(&inits[at]).filter(|reason| reason != "PodInitializing") {
            Some(reason) => format!("Init:{reason}"),
            None => format!("Init:{at}/{}", elements(&spec["initContainers"]).len()),
        });
    let of_main =
        mains.iter().filter(|_| is_past_init).find_map(container_reason).map(|reason| match reason.as_str() {
            "Completed" if mains.iter().any(|main| is_ready(&&main)) => {
                if holds(&"Ready".into()) { "Running" } else { "NotReady" }.into()
            }
            _ => reason,
        });
    let is_gated = elements(&status["conditions"]).iter().any(|condition| condition["reason"] == "SchedulingGated");
    let of_pod = is_gated
        .then_some("SchedulingGated")
        .or(text(&status["reason"]))
        .or(text(&status["phase"]))
        .unwrap_or_default();
    let summary = match pod["metadata"]["deletionTimestamp"].is_string() {
        true if status["reason"] == "NodeLost" => "Unknown".into(),
        true if status["phase"] != "Succeeded" && status["phase"] != "Failed" => "Terminating".into(),
        _ => of_main.or(of_init).unwrap_or_else(|| of_pod.into()),
    };

    let restarts: i64 =
        counted.iter().filter_map(|container| container["restartCount"].as_i64()).fold(0, i64::saturating_add);
    let last_restart = counted
        .iter()
        .map(|container| &container["lastState"]["terminated"]["finishedAt"])
        .filter(|time| time.is_string())
        .max_by_key(|time| time.as_str());
    let gates = elements(&spec["readinessGates"]);
    [
        format!("{ready}/{total}"),
        summary,
        last_restart
            .filter(|_| restarts > 0)
            .map_or_else(|| restarts.to_string(), |time| format!("{restarts} ({} ago)", age(time, now))),
        age(&pod["metadata"]["creationTimestamp"], now),
        or_none(&status["podIP"]),
        or_none(&spec["nodeName"]),
        or_none(&status["nominatedNodeName"]),
        match gates.len() {
            0 => "<none>".into(),
            all => format!("{}/{all}", gates.iter().filter(|gate| holds(&gate["conditionType"])).count()),
        },
    ]
    .map(Value::from)
    .into()
}

fn container_reason(container: &Value) -> Option<String> {
    let waiting = &container["state"]["waiting"];
    let ended = &container["state"]["terminated"];
    let by_number = || match ended["signal"].as_i64().filter(|signal| *signal != 0) {
        Some(signal) => Some(format!("Signal:{signal}")),
        None => ended["exitCode"].as_i64().map(|code| format!("ExitCode:{code}")),
    };
    text(&waiting["reason"]).or(text(&ended["reason"])).map(String::from).or_else(by_number)
}
