//! Conditions and containers that have turned bad.

use serde_json::Value;

const GOOD_WHEN_TRUE: [&str; 11] = [
    "Ready",
    "Available",
    "Progressing",
    "PodScheduled",
    "Synced",
    "Healthy",
    "Established",
    "Accepted",
    "Programmed",
    "Reconciled",
    "Succeeded",
];
/// By the end of their types, as in `MemoryPressure`.
const BAD_WHEN_TRUE: [&str; 7] = ["Pressure", "Unavailable", "Failure", "Failed", "Degraded", "Stalled", "Error"];
/// Every new object passes through these.
const STARTING: [&str; 10] = [
    "ContainerCreating",
    "PodInitializing",
    "ContainersNotReady",
    "MinimumReplicasUnavailable",
    "SchedulingGated",
    "Pending",
    "Creating",
    "Initializing",
    "Progressing",
    "Reconciling",
];

/// What is bad in `new`, and was not in `old`, which may be null.
pub(super) fn turned_bad(old: &Value, new: &Value) -> Vec<String> {
    let (old, new) = (&old["status"], &new["status"]);
    let conditions =
        elements(&new["conditions"]).filter_map(|now| condition(same(&old["conditions"], "type", now), now));
    let containers = ["initContainerStatuses", "containerStatuses"]
        .into_iter()
        .flat_map(|list| elements(&new[list]).filter_map(move |now| container(same(&old[list], "name", now), now)));
    let phase =
        (new["phase"] == "Failed" && old["phase"] != "Failed").then(|| explained("the phase is Failed".into(), new));
    conditions.chain(containers).chain(phase).collect()
}

fn condition(before: &Value, now: &Value) -> Option<String> {
    let (kind, status) = (now["type"].as_str()?, now["status"].as_str()?);
    let good = match kind {
        _ if BAD_WHEN_TRUE.iter().any(|end| kind.ends_with(end)) => "False",
        _ if GOOD_WHEN_TRUE.contains(&kind) => "True",
        _ => return None,
    };
    let is_starting = now["reason"].as_str().is_none_or(|reason| STARTING.contains(&reason)) && good == "True";
    let is_news =
        before["status"] == good || (!is_starting && (before["status"] != status || before["reason"] != now["reason"]));
    (status != good && is_news && now["reason"] != "PodCompleted")
        .then(|| explained(format!("{kind} is {status}"), now))
}

fn container(before: &Value, now: &Value) -> Option<String> {
    let (waiting, ended) = (&now["state"]["waiting"], &now["state"]["terminated"]);
    let name = now["name"].as_str()?;
    if waiting["reason"].as_str().is_some_and(|reason| !STARTING.contains(&reason)) {
        let is_news = before["state"]["waiting"]["reason"] != waiting["reason"];
        return is_news.then(|| explained(format!("container {name} is waiting"), waiting));
    }
    let code = ended["exitCode"].as_i64().filter(|code| *code != 0 && before["state"]["terminated"] != *ended)?;
    Some(explained(format!("container {name} exited with {code}"), ended))
}

fn explained(what: String, state: &Value) -> String {
    let causes =
        ["reason", "message"].into_iter().filter_map(|field| state[field].as_str()).filter(|it| !it.is_empty());
    causes.fold(what, |text, cause| format!("{text}: {cause}"))
}

pub(super) fn elements(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn same<'a>(list: &'a Value, key: &str, as_this: &Value) -> &'a Value {
    elements(list).find(|element| element[key] == as_this[key]).unwrap_or(&Value::Null)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn having(kind: &str, status: &str, reason: &str) -> Value {
        json!({"status": {"conditions": [{"type": kind, "status": status, "reason": reason}]}})
    }

    #[test]
    fn a_condition_alerts_when_it_turns_bad_and_not_while_it_starts_or_stays() {
        let [starting, ready] = [having("Ready", "False", "ContainersNotReady"), having("Ready", "True", "")];
        let pressed = having("DiskPressure", "True", "Full");
        assert_eq!(turned_bad(&ready, &starting), ["Ready is False: ContainersNotReady"]);
        assert_eq!(turned_bad(&Value::Null, &pressed), ["DiskPressure is True: Full"]);
        let completed = having("Ready", "False", "PodCompleted");
        for (old, new) in [(&Value::Null, &starting), (&starting, &ready), (&pressed, &pressed), (&ready, &completed)] {
            assert_eq!(turned_bad(old, new), [""; 0]);
        }
    }
}
