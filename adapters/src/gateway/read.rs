//! What a request asks of a feed. Anything that is not understood exactly is left to the API
//! server, which is also how a malformed request gets the server's own Status.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::time::Duration;

use http::header::{ACCEPT, UPGRADE};
use http::{HeaderMap, Method, Uri};
use warmlog_engine::report::Upstream;
use warmlog_engine::{ApiPath, FieldSelector, Selector};
use warmlog_store::Text;
use warmlog_store::record::{Encoding, FeedSpec};

use super::pages::Token;
use crate::cluster::{Form, JSON, PARTIAL, PROTOBUF};

/// A list or a watch.
#[derive(Debug, PartialEq)]
pub(super) struct Read {
    pub(super) scope: Scope,
    pub(super) want: Want,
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

#[derive(Debug, PartialEq)]
pub(super) enum Want {
    List {
        at: At,
        limit: Option<NonZeroUsize>,
    },
    NextPage {
        token: Token,
        limit: Option<NonZeroUsize>,
    },
    /// The objects as events, and then their changes.
    StreamingList {
        at: At,
        bookmarks: bool,
    },
    Watch {
        after: u64,
        bookmarks: bool,
    },
}

/// The state that a list must show.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum At {
    Any,
    /// A consistent read.
    Latest,
    NotOlderThan(u64),
    Exactly(u64),
}

/// The parameters that have not been read yet.
struct Parameters(HashMap<String, String>);

impl Read {
    /// An error is the reason to send the request upstream.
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
        let mut parameters = Parameters::parse(uri.query().unwrap_or_default()).ok_or(Upstream::Parameters)?;
        let is_watch = parameters.flag("watch").ok_or(Upstream::Parameters)? == Some(true);
        let scope = Scope {
            group: path.group.into(),
            version: path.version.into(),
            plural: path.plural.into(),
            namespace: path.namespace.map(Into::into),
            labels: parameters.text("labelSelector").unwrap_or_default(),
            fields: parameters.text("fieldSelector").unwrap_or_default(),
            forms: forms(headers, is_watch).ok_or(Upstream::Form)?,
        };
        let (timeout, want) = (parameters.timeout(is_watch), parameters.want(is_watch));
        match (timeout, want, scope.selectors()) {
            (Some(timeout), Some(want), Some(_)) if parameters.0.is_empty() => Ok(Self { scope, want, timeout }),
            _ => Err(Upstream::Parameters),
        }
    }
}

impl Scope {
    /// The label and field selectors in canonical form.
    pub(super) fn selectors(&self) -> Option<(String, String)> {
        // To the server, a space in a field selector is part of the name or the value.
        let fields = Some(&self.fields).filter(|fields| !fields.contains(char::is_whitespace))?;
        Some((self.labels.parse::<Selector>().ok()?.to_string(), fields.parse::<FieldSelector>().ok()?.to_string()))
    }

    pub(super) fn is_of(&self, FeedSpec { resource, .. }: &FeedSpec) -> bool {
        resource.group == self.group && resource.version == self.version && resource.plural == self.plural
    }
}

impl Want {
    /// Other lists are made once, by kubectl or to clean up, and are not worth a feed.
    pub(super) fn starts_a_feed(&self) -> bool {
        matches!(self, Self::List { at: At::Any, .. } | Self::StreamingList { .. } | Self::Watch { .. })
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

/// In each method, `None` is a value that is not understood.
impl Parameters {
    fn parse(query: &str) -> Option<Self> {
        let pairs: Vec<(String, String)> = serde_urlencoded::from_str(query).ok()?;
        // Go drops a pair that has a semicolon or a bad escape.
        let is_doubtful = query.contains(';') || pairs.iter().any(|(_, value)| value.contains(['%', '\u{fffd}']));
        let (count, unique) = (pairs.len(), HashMap::from_iter(pairs));
        (!is_doubtful && unique.len() == count).then_some(Self(unique))
    }

    fn text(&mut self, name: &str) -> Option<String> {
        self.0.remove(name).filter(|value| !value.is_empty())
    }

    fn flag(&mut self, name: &str) -> Option<Option<bool>> {
        match self.0.remove(name).map(|value| value.to_ascii_lowercase()).as_deref() {
            None => Some(None),
            Some("true" | "1") => Some(Some(true)),
            Some("false" | "0") => Some(Some(false)),
            Some(_) => None,
        }
    }

    fn count(&mut self, name: &str) -> Option<u32> {
        self.0.remove(name).map_or(Some(0), |value| number(&value)?.try_into().ok())
    }

    /// `timeout` bounds any request but a watch, which has `timeoutSeconds`. client-go sends both.
    fn timeout(&mut self, is_watch: bool) -> Option<Option<Duration>> {
        let of_watch = Duration::from_secs(self.count("timeoutSeconds")?.into());
        let of_request = self.text("timeout").map_or(Some(Duration::ZERO), |text| go_duration(&text))?;
        Some(Some(if is_watch { of_watch } else { of_request }).filter(|timeout| !timeout.is_zero()))
    }

    fn want(&mut self, is_watch: bool) -> Option<Want> {
        let at = match self.text("resourceVersion") {
            None => At::Latest,
            Some(version) if version == "0" => At::Any,
            Some(version) => At::NotOlderThan(number(&version).filter(|version| *version > 0)?),
        };
        let (matching, token) = (self.text("resourceVersionMatch"), self.text("continue"));
        let (initial, bookmarks) = (self.flag("sendInitialEvents")?, self.flag("allowWatchBookmarks")? == Some(true));
        let limit = NonZeroUsize::new(self.count("limit")? as usize);
        if is_watch {
            return match (initial, matching.as_deref(), at) {
                _ if token.is_some() => None,
                (None, None, At::NotOlderThan(after))
                | (Some(false), Some("NotOlderThan"), At::NotOlderThan(after)) => {
                    Some(Want::Watch { after, bookmarks })
                }
                (None, None, _) | (Some(true), Some("NotOlderThan"), _) => Some(Want::StreamingList { at, bookmarks }),
                _ => None,
            };
        }
        match (token, matching.as_deref(), at) {
            _ if initial.is_some() => None,
            (Some(token), None, At::Latest) => Some(Want::NextPage { token: Token::parse(&token)?, limit }),
            // The server ignores the limit here, and client-go relies on that to relist from its cache.
            (None, None | Some("NotOlderThan"), At::Any) => Some(Want::List { at, limit: None }),
            (None, Some("Exact"), At::NotOlderThan(version)) => Some(Want::List { at: At::Exactly(version), limit }),
            (None, None, At::NotOlderThan(version)) if limit.is_some() => {
                Some(Want::List { at: At::Exactly(version), limit })
            }
            (None, None, _) | (None, Some("NotOlderThan"), At::NotOlderThan(_)) => Some(Want::List { at, limit }),
            _ => None,
        }
    }
}

fn number(text: &str) -> Option<u64> {
    text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse().ok())?
}

/// Whole hours, minutes and seconds, as in `5m30s`.
fn go_duration(text: &str) -> Option<Duration> {
    let part = |part: &str| {
        let (unit, seconds) = [('h', 3600), ('m', 60), ('s', 1)].into_iter().find(|(unit, _)| part.ends_with(*unit))?;
        Some(Duration::from_secs(seconds) * u16::try_from(number(part.strip_suffix(unit)?)?).ok()?.into())
    };
    text.split_inclusive(['h', 'm', 's']).map(part).sum()
}

/// `None` if the client would rather have something that no feed holds, such as a Table.
fn forms(headers: &HeaderMap, is_watch: bool) -> Option<Vec<Form>> {
    const PLAIN: Form = Form { encoding: Encoding::Json, metadata_only: false };
    let accept = headers.get(ACCEPT).map_or(Ok(""), |accept| accept.to_str()).ok()?;
    if accept.is_empty() {
        return Some(vec![PLAIN]);
    }
    let metadata = format!("as={PARTIAL}{};g=meta.k8s.io;v=v1", if is_watch { "" } else { "List" });
    let mut forms = Vec::new();
    // The server puts a wildcard behind every named type, wherever it stands.
    for entry in accept.split(',').map(str::trim).filter(|entry| *entry != "*/*") {
        let mut parts: Vec<_> = entry.split(';').map(str::trim).collect();
        let encoding = match parts.remove(0) {
            JSON => Encoding::Json,
            PROTOBUF => Encoding::Protobuf,
            _ => return None,
        };
        parts.sort_unstable();
        let metadata_only = !parts.is_empty();
        if metadata_only && parts.join(";") != metadata {
            return None;
        }
        forms.push(Form { encoding, metadata_only });
    }
    forms.extend(accept.contains("*/*").then_some(PLAIN));
    Some(forms).filter(|forms| forms.len() <= 8)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str, accept: &str) -> Result<Read, Upstream> {
        Read::parse(&Method::GET, &url.parse().unwrap(), &HeaderMap::from_iter([(ACCEPT, accept.parse().unwrap())]))
    }

    fn want(query: &str) -> Result<Want, Upstream> {
        parse(&format!("/api/v1/pods?{query}"), JSON).map(|read| read.want)
    }

    #[test]
    fn what_real_clients_send_is_understood() {
        assert_eq!(want("limit=500&resourceVersion=0"), Ok(Want::List { at: At::Any, limit: None }));
        assert_eq!(want("&limit=500"), Ok(Want::List { at: At::Latest, limit: NonZeroUsize::new(500) }));
        assert_eq!(want("resourceVersion=7"), Ok(Want::List { at: At::NotOlderThan(7), limit: None }));
        assert_eq!(
            want("resourceVersion=7&limit=1"),
            Ok(Want::List { at: At::Exactly(7), limit: NonZeroUsize::new(1) })
        );
        assert_eq!(want("watch=True&resourceVersion=7"), Ok(Want::Watch { after: 7, bookmarks: false }));
        let streaming = "watch=true&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true";
        assert_eq!(want(streaming), Ok(Want::StreamingList { at: At::Latest, bookmarks: true }));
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
            assert_eq!(want(query), Err(Upstream::Parameters), "{query}");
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
        let table = "application/json;as=Table;v=v1;g=meta.k8s.io,application/json";
        for accept in [table, "application/yaml", "application/json;q=0.5", &metadata.replace("List", "")] {
            assert_eq!(forms(accept), Err(Upstream::Form), "{accept}");
        }
    }
}
