//! What people type, and the URLs that reconcilers send.

use std::fmt::Debug;
use std::str::FromStr;

use fastrand::Rng;
use serde_json::json;
use warmlog_apimachinery::{FieldSelector, ResourceName, Selector};
use warmlog_engine::controller::Sent;
use warmlog_inspect::history::{Pattern, compare};
use warmlog_inspect::recording::When;
use warmlog_store::Key;

use super::objects::any_value;
use super::{fuzz, mutated_text, one_of};
use crate::resource;

/// `valid` must parse. Its mutation need not.
fn parse_mutated<T: FromStr<Err: Debug>>(valid: &str, rng: &mut Rng) -> Option<T> {
    valid.parse::<T>().unwrap();
    mutated_text(valid, rng).parse().ok()
}

fn some(separator: &str, rng: &mut Rng, part: impl Fn(&mut Rng) -> String) -> String {
    Vec::from_iter((0..rng.u8(1..4)).map(|_| part(rng))).join(separator)
}

#[test]
fn a_label_selector_survives_printing_and_its_index_term_is_necessary() {
    fuzz(10_000, |rng| {
        let valid = some(",", rng, |rng| {
            let test = one_of("|=a|==|!=b| in (a, b)| notin (a,)|>3| < -9", rng);
            format!("{}{}{test}", if test.is_empty() { one_of("|!", rng) } else { "" }, one_of("app|a.io/b|in", rng))
        });
        let Some(selector) = parse_mutated::<Selector>(&valid, rng) else { return false };
        assert_eq!(selector.to_string().parse::<Selector>().unwrap(), selector);
        let value = rng.choice([None, Some("a"), Some(""), Some("4")]).unwrap();
        let is_in_index = selector.required_label().is_none_or(|(_, required)| Some(required) == value);
        assert!(is_in_index || !selector.matches_labels(|_| value));
        true
    });
}

#[test]
fn a_field_selector_survives_printing() {
    fuzz(10_000, |rng| {
        let valid = some(",", rng, |rng| {
            [one_of("metadata.name|spec.a|x", rng), one_of("=|==| != ", rng), one_of(r"|a|0|[1]|\,\=\\", rng)].concat()
        });
        let Some(selector) = parse_mutated::<FieldSelector>(&valid, rng) else { return false };
        assert_eq!(selector.to_string().parse::<FieldSelector>().unwrap(), selector);
        selector.matches(&json!({"spec": any_value(2, rng), "x": [1]}));
        true
    });
}

#[test]
fn a_resource_name_finds_only_what_it_begins_with() {
    let served = [resource("", "v1", "Pod"), resource("example.com", "v2", "Widget")];
    fuzz(10_000, |rng| {
        let valid = [one_of("pods|Widget", rng), one_of("|.v1|.v2", rng), one_of("|.|.example|.example.com", rng)];
        let Some(name) = parse_mutated::<ResourceName>(&valid.concat(), rng) else { return false };
        assert_eq!(name.to_string().parse::<ResourceName>().unwrap(), name);
        let found = [name.find(&served), name.in_any_version().find(&served)];
        assert!(found.iter().flatten().all(|found| name.to_string().to_lowercase().starts_with(&*found.singular)));
        assert!(!name.could_be_custom() || name.group().is_some());
        true
    });
}

#[test]
fn a_moment_survives_printing() {
    let valid = "@1042|15m|1h 30m 5ns|1.5days|500000years|2026-03-01T04:12:00.5+01:00|9999-12-30T22:00:00.999999999Z|\
        -009999-01-02T01:59:59Z|1969-12-31T23:59:59.9999999Z|2016-12-31 23:59:60Z[UTC]";
    fuzz(10_000, |rng| {
        let valid = one_of(valid, rng);
        let parsed = parse_mutated::<When>(valid, rng);
        for when in parsed.into_iter().chain(valid.parse()) {
            // An age from before the calendar prints as its first moment, and it takes a round to get there.
            let printed: When = when.to_string().parse().unwrap();
            assert_eq!(printed.to_string().parse(), Ok(printed));
        }
        parsed.is_some()
    });
}

#[test]
fn a_pattern_removes_all_that_it_matches_at_once() {
    fuzz(5000, |rng| {
        let valid = some(".", rng, |rng| one_of("name|*|value[*]|ports[]|['a.b']|[a/b]", rng).into());
        let pattern = parse_mutated::<Pattern>(&valid, rng);
        let whole = any_value(4, rng);
        let used = pattern.clone().unwrap_or_else(|| valid.parse().unwrap());
        let mut once = whole.clone();
        used.remove_from(&mut once);
        let mut twice = once.clone();
        used.remove_from(&mut twice);
        assert_eq!(once, twice);
        assert!(compare(&whole, &once).iter().all(|(path, change)| change.path.starts_with(&path.to_string())));
        pattern.is_some()
    });
}

#[test]
fn an_api_path_names_parts_of_itself_and_no_query_hides_a_secret() {
    fuzz(10_000, |rng| {
        let root = one_of("/api/v1|/apis/apps/v1", rng);
        let scope = one_of("|/namespaces/n", rng);
        let plural = one_of("secrets|pods|namespaces", rng);
        let rest = one_of("|/a|/a/status", rng);
        let path = format!("{root}{scope}/{plural}{rest}");
        let method = one_of("GET|POST|DELETE", rng);
        let sent = |url| Sent { method: method.into(), url, body: "".into() };
        let valid = sent(format!("{path}?{}", mutated_text("watch=1&dryRun=All", rng)));
        assert_eq!(valid.target().unwrap().plural, plural);
        assert_eq!(valid.is_sensitive(&[]), root == "/api/v1" && plural == "secrets");

        let sent = Sent { body: mutated_text(r#"{"dryRun":["All"]}"#, rng).into(), ..sent(mutated_text(&path, rng)) };
        assert!(!(sent.is_write() && sent.is_for_document()));
        sent.is_stream();
        let Some(target) = sent.target() else { return false };
        let key = Key::new(target.namespace, target.name.unwrap_or(target.plural));
        assert!(Key::parse(&key.to_string()) == key && key.namespace() == target.namespace);
        assert!(sent.path().contains(key.name()));
        true
    });
}
