//! Services and Ingresses.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::Value;

use super::cells::{age_of, cells, count, elements, joined, labels, or, or_none, text};

pub(super) fn service(object: &Value, now: Timestamp) -> Vec<Value> {
    let spec = &object["spec"];
    let given = elements(&spec["externalIPs"]).iter().filter_map(text);
    let external = match or(&spec["type"], "") {
        "ExternalName" => or(&spec["externalName"], "").into(),
        "LoadBalancer" => joined(addresses(object).into_iter().chain(given), "<pending>"),
        _ => joined(given, "<none>"),
    };
    let port = |port: &Value| {
        let on_nodes = port["nodePort"].as_i64().map(|number| format!(":{number}")).unwrap_or_default();
        format!("{}{on_nodes}/{}", count(&port["port"]), or(&port["protocol"], ""))
    };
    let ports = joined(elements(&spec["ports"]).iter().map(port), "<none>");
    cells![
        or(&spec["type"], ""),
        or_none(&spec["clusterIP"]),
        external,
        ports,
        age_of(object, now),
        labels(&spec["selector"])
    ]
}

pub(super) fn ingress(object: &Value, now: Timestamp) -> Vec<Value> {
    const SHOWN: usize = 3;
    let spec = &object["spec"];
    let rules = elements(&spec["rules"]);
    let named = Vec::from_iter(rules.iter().enumerate().filter_map(|(at, rule)| Some((at, text(&rule["host"])?))));
    let mut hosts = joined(named.iter().take(SHOWN).map(|(_, host)| *host), "*");
    if named.get(SHOWN - 1).is_some_and(|(at, _)| at + 1 < rules.len()) {
        hosts += &format!(" + {} more...", rules.len() - SHOWN);
    }
    let ports = if elements(&spec["tls"]).is_empty() { "80" } else { "80, 443" };
    cells![or_none(&spec["ingressClassName"]), hosts, joined(addresses(object), ""), ports, age_of(object, now)]
}

fn addresses(object: &Value) -> BTreeSet<&str> {
    let points = elements(&object["status"]["loadBalancer"]["ingress"]);
    points.iter().filter_map(|point| text(&point["ip"]).or(text(&point["hostname"]))).collect()
}
