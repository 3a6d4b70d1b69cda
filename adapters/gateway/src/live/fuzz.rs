//! Generated requests. Whatever the gateway would answer itself must be a read that the API server
//! allows, and must mean the same to both.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use fastrand::Rng;
use http::header::ACCEPT;
use http::{HeaderMap, HeaderValue, Method, Uri};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::{Value, json};
use warmlog_apimachinery::documents::group_path;
use warmlog_rounds::damage;
use warmlog_store::Key;

use super::read::{Read, Scope};
use crate::protocol::{Token, Verb, VersionMatch};

/// One of the alternatives, which stand between bars.
fn pick(rng: &mut Rng, alternatives: &'static str) -> &'static str {
    rng.choice(Vec::from_iter(alternatives.split('|'))).unwrap()
}

fn several(rng: &mut Rng, alternatives: &'static str, separator: &str) -> String {
    Vec::from_iter((0..rng.usize(1..4)).map(|_| pick(rng, alternatives))).join(separator)
}

fn at_times_damaged(text: String, rng: &mut Rng) -> Vec<u8> {
    let mut bytes = text.into_bytes();
    if rng.u8(..6) == 0 {
        damage(&mut bytes, rng);
    }
    bytes
}

fn token(rng: &mut Rng) -> String {
    let start = several(rng, "a|b|shop|é||..|.", "/") + pick(rng, "\0|\0|\0|");
    let token = json!({"v": "meta.k8s.io/v1", "rv": rng.i64(-1..9), "start": start});
    BASE64_URL_SAFE_NO_PAD.encode(at_times_damaged(token.to_string(), rng))
}

fn parameter(rng: &mut Rng) -> String {
    let names = "watch|watch|resourceVersion|resourceVersion|resourceVersionMatch|sendInitialEvents|\
        allowWatchBookmarks|limit|continue|timeout|timeoutSeconds|labelSelector|fieldSelector|pretty";
    let name = pick(rng, names);
    let value = match name {
        "watch" | "sendInitialEvents" | "allowWatchBookmarks" => pick(rng, "true|true|1|False|0||yes").into(),
        "resourceVersionMatch" => pick(rng, "NotOlderThan|NotOlderThan|Exact|exact|").into(),
        "continue" => token(rng),
        "timeout" => several(rng, "5m|30s|65535h|1ms|1.5s|s|99999999999999999999h", ""),
        "labelSelector" => several(rng, "a=1|b!=|!c|d in (x, y)|e notin ()|f>3|x/y|(|é| ", ","),
        "fieldSelector" => several(rng, r"metadata.name=a\,b|metadata.namespace==x|a!=|a=é|a= b|=|\|", ","),
        _ => pick(rng, "0|0|7|500||007|-1|+1|4294967296|18446744073709551616").into(),
    };
    format!("{name}={}", utf8_percent_encode(&value, NON_ALPHANUMERIC))
}

fn request(rng: &mut Rng) -> Option<(Uri, HeaderMap)> {
    let path = [
        pick(rng, "/api/v1|/api/v1|/apis/apps/v1|/apis/example.com/v1|/apis/apps|/api/v1/watch"),
        pick(rng, "|||/namespaces/shop|/namespaces/shop|/namespaces/..|/"),
        pick(rng, "/pods|/pods|/pods|/pods|/namespaces|/pods/a|/p%6fds|/status"),
    ];
    let query = Vec::from_iter((0..rng.usize(..6)).map(|_| parameter(rng))).join("&");
    let types = "application/json|application/json|application/vnd.kubernetes.protobuf| */*|*/*|\
        application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1|application/json;q=0.9|\
        application/vnd.kubernetes.protobuf; v=v1;g=meta.k8s.io;as=PartialObjectMetadata";
    let accept = HeaderValue::from_bytes(&at_times_damaged(several(rng, types, ","), rng)).ok()?;
    let uri = Uri::try_from(at_times_damaged(format!("{}?{query}", path.concat()), rng)).ok()?;
    Some((uri, HeaderMap::from_iter([(ACCEPT, accept)])))
}

/// As the server reads a query: the first value of each name counts.
fn parameters(uri: &Uri) -> BTreeMap<String, String> {
    let decoded = |text: &str| percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned();
    let pairs = uri.query().unwrap_or_default().rsplit('&').filter(|pair| !pair.contains(';'));
    pairs.map(|pair| pair.split_once('=').unwrap_or((pair, ""))).map(|(a, b)| (decoded(a), decoded(b))).collect()
}

/// The rules of the API's documentation, stated a second time.
fn means_the_same(Read { scope, verb, .. }: &Read, given: &BTreeMap<String, String>) -> bool {
    let text = |name| given.get(name).map_or("", String::as_str);
    let flag = |name| given.get(name).map(|value| value != "0" && !value.eq_ignore_ascii_case("false"));
    let version = text("resourceVersion");
    let matching = text("resourceVersionMatch");
    let initial = flag("sendInitialEvents");
    let asked_limit = text("limit").parse().ok();
    let is_exact = matching == "Exact" || (matching.is_empty() && asked_limit.is_some() && flag("watch") != Some(true));
    let names = |at: &VersionMatch| match *at {
        VersionMatch::Latest => version.is_empty(),
        VersionMatch::Any => version == "0" && matching != "Exact",
        VersionMatch::NotOlderThan(number) => version.parse() == Ok(number) && number > 0 && !is_exact,
        VersionMatch::Exactly(number) => version.parse() == Ok(number) && number > 0 && is_exact,
    };
    let is_watch = flag("watch") == Some(true) && matching == initial.map_or("", |_| "NotOlderThan");
    let is_list = flag("watch") != Some(true)
        && initial.is_none()
        && (matching.is_empty() || (["Exact", "NotOlderThan"].contains(&matching) && !version.is_empty()));
    let sends_objects = initial.unwrap_or(["", "0"].contains(&version));
    let asks_bookmarks = flag("allowWatchBookmarks") == Some(true);
    let fits = match verb {
        Verb::List { at, limit } => is_list && names(at) && *limit == asked_limit.filter(|_| version != "0"),
        Verb::NextPage { limit, .. } => is_list && version.is_empty() && *limit == asked_limit,
        Verb::StreamingList { at, bookmarks } => is_watch && sends_objects && names(at) && *bookmarks == asks_bookmarks,
        Verb::Watch { after, bookmarks } => {
            is_watch && !sends_objects && names(&VersionMatch::NotOlderThan(*after)) && *bookmarks == asks_bookmarks
        }
    };
    fits && matches!(verb, Verb::NextPage { .. }) != text("continue").is_empty()
        && [text("labelSelector"), text("fieldSelector")] == [&scope.labels, &scope.fields]
}

#[test]
fn a_request_that_is_answered_locally_means_what_it_does_to_the_server() {
    let mut local = 0;
    let mut upstream = 0;
    for seed in warmlog_rounds::seeds(20_000) {
        let Some((uri, headers)) = request(&mut Rng::with_seed(seed)) else { continue };
        let Ok(read) = Read::parse(&Method::GET, &uri, &headers) else {
            upstream += 1;
            continue;
        };
        local += 1;
        assert!(means_the_same(&read, &parameters(&uri)), "seed {seed}: {uri} is read as {read:?}");

        let Scope { group, version, namespace, plural, forms, .. } = &read.scope;
        let namespace = namespace.as_ref().map(|name| format!("/namespaces/{name}")).unwrap_or_default();
        assert_eq!(format!("{}{namespace}/{plural}", group_path(group, version)), uri.path(), "seed {seed}");

        let accept = headers[ACCEPT].to_str().unwrap();
        let is_asked = |text: &str| accept.contains(text) || accept.contains('*') || accept.is_empty();
        assert!(!forms.is_empty() && forms.iter().all(|form| is_asked(form.media_type())), "seed {seed}");
        assert!(
            forms.iter().all(|form| !form.metadata_only) || accept.contains("PartialObjectMetadata"),
            "seed {seed}"
        );

        let (labels, fields) = read.scope.selectors().unwrap();
        let respelled = Scope { labels: labels.clone(), fields: fields.clone(), ..read.scope };
        assert_eq!(respelled.selectors(), Some((labels, fields)), "seed {seed}");
    }
    println!("{local} requests for a feed; {upstream} for the server; the rest are not HTTP");
    assert!(local + upstream < 1000 || local > upstream / 100, "the generator hardly reaches a feed");
}

#[test]
fn a_continue_token_is_taken_only_if_the_server_would_and_leads_back_to_its_key() {
    let mut taken = 0;
    for seed in warmlog_rounds::seeds(10_000) {
        let mut rng = Rng::with_seed(seed);
        let text = String::from_utf8_lossy(&at_times_damaged(token(&mut rng), &mut rng)).into_owned();
        let scope = rng.bool().then_some("shop");
        if let Some(token) = Token::parse(&text) {
            taken += 1;
            let json: Value = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(&text).unwrap()).unwrap();
            let path = format!("/{}", json["start"].as_str().unwrap().trim_start_matches('/'));
            assert!(["//", "/./", "/../"].iter().all(|unclean| !path.contains(unclean)), "seed {seed}");
            assert!(json["rv"] == token.version && token.version > 0, "seed {seed}");
            assert_eq!(Token::parse(&token.encode()).unwrap().last_key(scope), token.last_key(scope), "seed {seed}");
        }

        let namespace = scope.or(rng.choice([None, Some("a-b")]).unwrap());
        let key = Key::new(namespace, &several(&mut rng, "a|.|é|:| |\"|\\", ""));
        let own = Token::after(&key, seed + 1, scope).encode();
        assert_eq!(Token::parse(&own).map(|token| token.last_key(scope)), Some(key), "seed {seed}");
    }
    println!("{taken} tokens taken");
}
