//! The parameters of a list or a watch.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::str::FromStr;
use std::time::Duration;

use super::Token;

pub(crate) struct ListOptions {
    pub(crate) labels: String,
    pub(crate) fields: String,
    pub(crate) verb: Verb,
    /// False for a streaming list that is only implied by its resourceVersion.
    pub(crate) names_initial_events: bool,
    pub(crate) timeout: Option<Duration>,
    /// Whether the API server might read the query otherwise, or it has a parameter that is not known here.
    pub(crate) is_doubtful: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Verb {
    List {
        at: VersionMatch,
        limit: Option<NonZeroUsize>,
    },
    NextPage {
        token: Token,
        limit: Option<NonZeroUsize>,
    },
    /// The objects as events, and then their changes.
    StreamingList {
        at: VersionMatch,
        bookmarks: bool,
    },
    Watch {
        after: u64,
        bookmarks: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum VersionMatch {
    Any,
    Latest,
    NotOlderThan(u64),
    Exactly(u64),
}

struct Parameters {
    unread: HashMap<String, String>,
    is_doubtful: bool,
}

impl ListOptions {
    /// An error says what the API server would refuse.
    pub(crate) fn parse(query: &str) -> Result<Self, String> {
        let mut parameters = Parameters::parse(query)?;
        let is_watch = parameters.flag("watch") == Some(true);
        Ok(Self {
            labels: parameters.text("labelSelector").unwrap_or_default(),
            fields: parameters.text("fieldSelector").unwrap_or_default(),
            names_initial_events: parameters.unread.contains_key("sendInitialEvents"),
            verb: parameters.verb(is_watch)?,
            timeout: parameters.timeout(is_watch)?,
            is_doubtful: parameters.is_doubtful || !parameters.unread.is_empty(),
        })
    }
}

impl Parameters {
    fn parse(query: &str) -> Result<Self, String> {
        let pairs: Vec<(String, String)> = serde_urlencoded::from_str(query).map_err(|error| error.to_string())?;
        // Go drops a pair that has a semicolon or a bad escape, and takes the first value of each name.
        let has_bad_pair = query.contains(';') || pairs.iter().any(|(_, value)| value.contains(['%', '\u{fffd}']));
        let count = pairs.len();
        let unread = HashMap::from_iter(pairs.into_iter().rev());
        Ok(Self { is_doubtful: has_bad_pair || unread.len() < count, unread })
    }

    fn text(&mut self, name: &str) -> Option<String> {
        self.unread.remove(name).filter(|value| !value.is_empty())
    }

    fn flag(&mut self, name: &str) -> Option<bool> {
        let value = self.unread.remove(name)?.to_ascii_lowercase();
        self.is_doubtful |= !["true", "1", "false", "0"].contains(&value.as_str());
        Some(!["false", "0", ""].contains(&value.as_str()))
    }

    fn count(&mut self, name: &str) -> Result<u32, String> {
        self.unread.remove(name).map_or(Ok(0), |text| self.number(name, &text))
    }

    fn number<T: FromStr + ToString>(&mut self, name: &str, text: &str) -> Result<T, String> {
        let number: T = text.parse().map_err(|_| format!("{name} must be a whole number, and is {text:?}"))?;
        self.is_doubtful |= number.to_string() != text;
        Ok(number)
    }

    /// `timeout` bounds any request but a watch, which has `timeoutSeconds`. client-go sends both.
    fn timeout(&mut self, is_watch: bool) -> Result<Option<Duration>, String> {
        let of_watch = Duration::from_secs(self.count("timeoutSeconds")?.into());
        let text = self.text("timeout").unwrap_or_else(|| "0s".into());
        // kube takes some signs and fractions that Go does not.
        self.is_doubtful |= !text.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let of_request = text.parse::<kube::core::Duration>().map(Duration::from).ok();
        let of_request = of_request.filter(|it| it.as_secs() <= u32::MAX.into()).ok_or("timeout is not a duration")?;
        Ok(Some(if is_watch { of_watch } else { of_request }).filter(|timeout| !timeout.is_zero()))
    }

    fn verb(&mut self, is_watch: bool) -> Result<Verb, String> {
        let at = match self.text("resourceVersion").map(|text| self.number("resourceVersion", &text)).transpose()? {
            None => VersionMatch::Latest,
            Some(0) => VersionMatch::Any,
            Some(version) => VersionMatch::NotOlderThan(version),
        };
        let matching = self.text("resourceVersionMatch");
        let token = self
            .text("continue")
            .map(|text| Token::parse(&text).ok_or("the continue token is not valid"))
            .transpose()?;
        let initial = self.flag("sendInitialEvents");
        let bookmarks = self.flag("allowWatchBookmarks") == Some(true);
        let limit = NonZeroUsize::new(self.count("limit")? as usize);
        let verb = if is_watch {
            match (initial, matching.as_deref(), at) {
                _ if token.is_some() => None,
                (None, None, VersionMatch::NotOlderThan(after))
                | (Some(false), Some("NotOlderThan"), VersionMatch::NotOlderThan(after)) => {
                    Some(Verb::Watch { after, bookmarks })
                }
                (Some(false), Some("NotOlderThan"), _) => {
                    // A watch with no version starts wherever the server is now.
                    self.is_doubtful = true;
                    Some(Verb::Watch { after: 0, bookmarks })
                }
                (None, None, _) | (Some(true), Some("NotOlderThan"), _) => Some(Verb::StreamingList { at, bookmarks }),
                _ => None,
            }
        } else {
            match (token, matching.as_deref(), at) {
                _ if initial.is_some() => None,
                (Some(token), None, VersionMatch::Latest | VersionMatch::Any) => {
                    self.is_doubtful |= at == VersionMatch::Any;
                    Some(Verb::NextPage { token, limit })
                }
                // The server ignores the limit here, and client-go relies on that to relist from its cache.
                (None, None | Some("NotOlderThan"), VersionMatch::Any) => Some(Verb::List { at, limit: None }),
                (None, Some("Exact"), VersionMatch::NotOlderThan(version)) => {
                    Some(Verb::List { at: VersionMatch::Exactly(version), limit })
                }
                (None, None, VersionMatch::NotOlderThan(version)) if limit.is_some() => {
                    Some(Verb::List { at: VersionMatch::Exactly(version), limit })
                }
                (None, None, _) | (None, Some("NotOlderThan"), VersionMatch::NotOlderThan(_)) => {
                    Some(Verb::List { at, limit })
                }
                _ => None,
            }
        };
        let problem =
            "this combination of resourceVersion, resourceVersionMatch, sendInitialEvents and continue is not valid";
        verb.ok_or_else(|| problem.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_may_come_with_version_zero() {
        let token = Token::after(&warmlog_store::Key::new(None, "a"), 7, None).encode();
        let options = ListOptions::parse(&format!("continue={token}&resourceVersion=0")).unwrap();
        assert!(matches!(options.verb, Verb::NextPage { .. }));
    }
}
