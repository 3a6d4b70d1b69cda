//! The cells that the API server works out: ages, and the summary of a pod.

use jiff::Timestamp;
use serde_json::Value;

/// Each with its priority, which is 1 for those of `-o wide`.
pub(super) const POD_COLUMNS: [(&str, u8); 8] = [
    ("Ready", 0),
    ("Status", 0),
    ("Restarts", 0),
    ("Age", 0),
    ("IP", 1),
    ("Node", 1),
    ("Nominated Node", 1),
    ("Readiness Gates", 1),
];

/// Two or three digits of precision, in the steps that kubectl's users know.
pub(super) fn age(time: &Value, now: Timestamp) -> String {
    const MINUTE: i64 = 60;
    const HOUR: i64 = 60 * MINUTE;
    const DAY: i64 = 24 * HOUR;
    const YEAR: i64 = 365 * DAY;
    const STEPS: [(i64, &[(i64, char)]); 9] = [
        (2 * MINUTE, &[(1, 's')]),
        (10 * MINUTE, &[(MINUTE, 'm'), (1, 's')]),
        (3 * HOUR, &[(MINUTE, 'm')]),
        (8 * HOUR, &[(HOUR, 'h'), (MINUTE, 'm')]),
        (2 * DAY, &[(HOUR, 'h')]),
        (8 * DAY, &[(DAY, 'd'), (HOUR, 'h')]),
        (2 * YEAR, &[(DAY, 'd')]),
        (8 * YEAR, &[(YEAR, 'y'), (DAY, 'd')]),
        (i64::MAX, &[(YEAR, 'y')]),
    ];
    let Some(time) = time.as_str().and_then(|time| time.parse::<Timestamp>().ok()) else { return "<unknown>".into() };
    let mut seconds = now.duration_since(time).as_secs().max(0);
    let mut text = String::new();
    for (size, unit) in STEPS.iter().find(|(below, _)| seconds < *below).map_or(&[][..], |(_, units)| units) {
        if text.is_empty() || seconds >= *size {
            text += &format!("{}{unit}", seconds / size);
        }
        seconds %= size;
    }
    text
}

fn elements(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

pub(super) fn pod_cells(pod: &Value, now: Timestamp) -> [String; 8] {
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
    let or_none = |value: &Value| text(value).unwrap_or("<none>").to_owned();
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ages_lose_precision_as_they_grow() {
        let after = |seconds| age(&"1970-01-01T00:00:00Z".into(), Timestamp::from_second(seconds).unwrap());
        assert_eq!(
            [-5, 119, 120, 130, 10_799, 11_000, 200_000, 70_000_000].map(after),
            ["0s", "119s", "2m", "2m10s", "179m", "3h3m", "2d7h", "2y80d"]
        );
    }
}
