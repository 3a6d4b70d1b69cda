//! What a request asks of a feed. Anything that is not understood exactly is left to the API
//! server, which is also how a malformed request gets the server's own Status.

use std::time::Duration;

use http::header::UPGRADE;
use http::{HeaderMap, Method, Uri};
use warmlog_apimachinery::form::{JSON, PARTIAL, PROTOBUF};
use warmlog_apimachinery::{ApiPath, FieldSelector, Form, Selector};
use warmlog_inspect::report::Upstream;
use warmlog_store::Text;
use warmlog_store::record::{Encoding, FeedSpec};

use crate::protocol::accept;
use crate::protocol::{ListOptions, Verb, VersionMatch};

/// What else an API server may answer in. It passes over any further type.
const OTHER_ENCODINGS: [&str; 3] = ["application/yaml", "application/cbor", "application/cbor-seq"];

#[derive(Debug, PartialEq)]
pub(super) struct Read {
    pub(super) scope: Scope,
    pub(super) verb: Verb,
    pub(super) timeout: Option<Duration>,
}

/// The objects that are asked for, and the forms that would do, all as the client spelled them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Scope {
    pub(super) group: Text,
    pub(super) version: Text,
    pub(super) plural: Text,
    pub(super) namespace: Option<Text>,
    pub(super) labels: String,
    pub(super) fields: String,
    /// Best first.
    pub(super) forms: Vec<Form>,
}

impl Read {
    pub(super) fn parse(method: &Method, uri: &Uri, headers: &HeaderMap) -> Result<Self, Upstream> {
        if headers.keys().any(|name| name.as_str().starts_with("impersonate-")) {
            return Err(Upstream::Impersonation);
        }
        let path = match ApiPath::parse(uri.path()) {
            _ if headers.contains_key(UPGRADE) => Err(Upstream::Upgrade),
            _ if !method.is_safe() => Err(Upstream::Write),
            None => Err(Upstream::Discovery),
            Some(path) if method != Method::GET || path.name.is_some() => Err(Upstream::Get),
            Some(_) if !is_plain(uri.path()) => Err(Upstream::Parameters),
            Some(path) => Ok(path),
        }?;
        let options = ListOptions::parse(uri.query().unwrap_or_default()).map_err(|_| Upstream::Parameters)?;
        let ListOptions { labels, fields, verb, timeout, is_doubtful, .. } = options;
        let is_watch = matches!(verb, Verb::Watch { .. } | Verb::StreamingList { .. });
        let scope = Scope {
            group: path.group.into(),
            version: path.version.into(),
            plural: path.plural.into(),
            namespace: path.namespace.map(Into::into),
            labels,
            fields,
            forms: forms(headers, is_watch).ok_or(Upstream::Form)?,
        };
        let is_understood = !is_doubtful && scope.selectors().is_some();
        is_understood.then_some(Self { scope, verb, timeout }).ok_or(Upstream::Parameters)
    }
}

impl Verb {
    /// Other lists are made once, by kubectl or to clean up, and are not worth a feed.
    pub(super) fn starts_a_feed(&self) -> bool {
        matches!(self, Self::List { at: VersionMatch::Any, .. } | Self::StreamingList { .. } | Self::Watch { .. })
    }
}

impl Scope {
    pub(super) fn selectors(&self) -> Option<(String, String)> {
        // To the server, a space in a field selector is part of the name or the value.
        let fields = Some(&self.fields).filter(|fields| !fields.contains(char::is_whitespace))?;
        Some((self.labels.parse::<Selector>().ok()?.to_string(), fields.parse::<FieldSelector>().ok()?.to_string()))
    }

    pub(super) fn is_of(&self, FeedSpec { resource, .. }: &FeedSpec) -> bool {
        resource.group == self.group && resource.version == self.version && resource.plural == self.plural
    }
}

/// Whether the path means to the server what it appears to.
fn is_plain(path: &str) -> bool {
    let is_word = |segment: &str| {
        segment.starts_with(|c: char| c.is_ascii_alphanumeric())
            && segment.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b".-".contains(&byte))
    };
    path.split('/').skip(1).all(is_word)
}

/// `None` if the client would rather have something that no feed holds, such as a Table.
fn forms(headers: &HeaderMap, is_watch: bool) -> Option<Vec<Form>> {
    let kind = format!("{PARTIAL}{}", if is_watch { "" } else { "List" });
    let metadata = [("as", kind.as_str()), ("g", "meta.k8s.io"), ("v", "v1")];
    let mut forms = Vec::new();
    let ranges = accept::ranges(headers)?;
    // The server's router refuses some headers before its negotiation sees them.
    ranges.iter().find(|range| [JSON, PROTOBUF, "*/*"].contains(&range.spelling))?;
    for range in ranges {
        let encoding = match () {
            () if range.covers(JSON) => Encoding::Json,
            () if range.covers(PROTOBUF) => Encoding::Protobuf,
            () if OTHER_ENCODINGS.iter().any(|other| range.covers(other)) => break,
            () => continue,
        };
        // A parameter that today's servers pass over may mean something to the next.
        let is_idle = |parameter: &(&str, &str)| matches!(parameter, ("charset", _) | ("stream", "watch"));
        let parameters = Vec::from_iter(range.parameters.into_iter().filter(|parameter| !is_idle(parameter)));
        if !parameters.is_empty() && parameters != metadata {
            break;
        }
        forms.push(Form { encoding, metadata_only: !parameters.is_empty() });
        // Every server has this one.
        if encoding == Encoding::Json && parameters.is_empty() {
            break;
        }
    }
    Some(forms).filter(|forms| !forms.is_empty())
}

#[cfg(test)]
mod tests {
    use std::num::NonZeroUsize;

    use http::header::ACCEPT;

    use super::*;

    fn parse(url: &str, accept: &str) -> Result<Read, Upstream> {
        Read::parse(&Method::GET, &url.parse().unwrap(), &HeaderMap::from_iter([(ACCEPT, accept.parse().unwrap())]))
    }

    fn verb(query: &str) -> Result<Verb, Upstream> {
        parse(&format!("/api/v1/pods?{query}"), JSON).map(|read| read.verb)
    }

    #[test]
    fn what_real_clients_send_is_understood() {
        assert_eq!(verb("limit=500&resourceVersion=0"), Ok(Verb::List { at: VersionMatch::Any, limit: None }));
        assert_eq!(verb("&limit=500"), Ok(Verb::List { at: VersionMatch::Latest, limit: NonZeroUsize::new(500) }));
        assert_eq!(verb("resourceVersion=7"), Ok(Verb::List { at: VersionMatch::NotOlderThan(7), limit: None }));
        assert_eq!(
            verb("resourceVersion=7&limit=1"),
            Ok(Verb::List { at: VersionMatch::Exactly(7), limit: NonZeroUsize::new(1) })
        );
        assert_eq!(verb("watch=True&resourceVersion=7"), Ok(Verb::Watch { after: 7, bookmarks: false }));
        let streaming = "watch=true&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true";
        assert_eq!(verb(streaming), Ok(Verb::StreamingList { at: VersionMatch::Latest, bookmarks: true }));
        let timeout =
            |query| parse(&format!("/api/v1/pods?timeout=1m5s&timeoutSeconds=9{query}"), JSON).unwrap().timeout;
        assert_eq!(["", "&watch=1"].map(timeout), [65, 9].map(|seconds| Some(Duration::from_secs(seconds))));
    }

    #[test]
    fn whatever_is_in_doubt_goes_upstream() {
        let doubtful = "limit=-1 limit=1&limit=2 pretty=true watch=yes resourceVersion=x resourceVersion=00 timeout=1.5s \
            resourceVersionMatch=Exact resourceVersion=0&resourceVersionMatch=Exact sendInitialEvents=true continue=x \
            watch=1&sendInitialEvents=true fieldSelector=a=%20b fieldSelector=a=%zz labelSelector=a;b labelSelector=%3D";
        for query in doubtful.split_whitespace() {
            assert_eq!(verb(query), Err(Upstream::Parameters), "{query}");
        }
        for path in ["/api/v1/pods/", "/api//v1/pods", "/api/v1/namespaces/../pods", "/api/v1/p%6fds"] {
            assert_eq!(parse(path, JSON), Err(Upstream::Parameters), "{path}");
        }
    }

    #[test]
    fn forms_keep_the_clients_order() {
        let forms = |accept: &str| {
            let forms = parse("/api/v1/pods", accept).map(|read| read.scope.forms);
            forms.map(|forms| Vec::from_iter(forms.iter().map(|form| (form.encoding, form.metadata_only))))
        };
        assert_eq!(forms(&format!("*/*, {PROTOBUF}")), Ok(vec![(Encoding::Protobuf, false), (Encoding::Json, false)]));
        let metadata = format!("{PROTOBUF};g=meta.k8s.io;v=v1;as=PartialObjectMetadataList,{JSON}");
        assert_eq!(forms(&metadata), Ok(vec![(Encoding::Protobuf, true), (Encoding::Json, false)]));
        for accept in
            ["application/json, */*;q=0.8", "text/html, *; q=.2, */*; q=.2", "application/yaml;q=0.5,application/json"]
        {
            assert_eq!(forms(accept), Ok(vec![(Encoding::Json, false)]), "{accept}");
        }
        let table = "application/json;as=Table;v=v1;g=meta.k8s.io,application/json";
        for accept in
            [table, "application/yaml", "application/json;pretty=1", "text/html", &metadata.replace("List", "")]
        {
            assert_eq!(forms(accept), Err(Upstream::Form), "{accept}");
        }
    }
}
