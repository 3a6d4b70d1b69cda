//! What both kinds of hook can answer with: fields of JSON, or a failure.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use http::header::RETRY_AFTER;
use http::response::Parts;
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tracing::warn;
use warmlog_engine::controller::{Action, Attempt, Failure, Secrets};
use warmlog_engine::text::{clipped, printable};

/// A hook that makes up its fields' names must not fill the memory or the log.
const MAX_WARNINGS: usize = 32;
const MAX_NAME_BYTES: usize = 64;

pub(crate) struct Reply {
    pub(crate) status: StatusCode,
    retry_after: Option<Duration>,
    body: Bytes,
}

/// Those that have not been taken yet. They stay unparsed, so that they may nest to any depth.
#[derive(Default)]
pub(crate) struct Fields(BTreeMap<String, Box<RawValue>>);

/// The unknown fields of one hook that have been warned of.
#[derive(Default)]
pub(crate) struct Warnings(Mutex<BTreeSet<String>>);

impl Reply {
    pub(crate) fn new(head: &Parts, body: Bytes) -> Self {
        let retry_after = head.headers.get(RETRY_AFTER).and_then(|value| wait(value.to_str().ok()?, Timestamp::now()));
        Self { status: head.status, retry_after, body }
    }

    pub(crate) fn fields(&self) -> Result<Fields, String> {
        let body = self.body.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&self.body);
        serde_json::from_slice(body).map(Fields).map_err(|error| match error.is_data() {
            true => "it is not a JSON object".into(),
            false => format!("it is not JSON: {error}"),
        })
    }

    /// For an answer that is not 2xx. Its `message` is meant to be shown, and anything else may quote the call.
    pub(crate) fn failure(&self, hook: &str, secrets: &Secrets) -> (Failure, Fields) {
        let mut fields = self.fields().unwrap_or_default();
        let summary = format!("{hook} answered {}", self.status);
        let is_terminal = fields.take("terminal", secrets) == Ok(Some(true));
        let failure = match fields.take::<String>("message", secrets) {
            Ok(Some(message)) => Failure::new(format!("{summary}: {}", secrets.mask(&message))),
            _ => {
                Failure::new(summary).with_detail(String::from_utf8_lossy(&self.body)).withheld_if(!secrets.is_empty())
            }
        };
        let next = self.retry_after.map_or(Action::backoff(), Action::requeue);
        (failure.then(if is_terminal { Action::await_change() } else { next }), fields)
    }
}

/// `Retry-After` is a number of seconds or a date.
fn wait(text: &str, now: Timestamp) -> Option<Duration> {
    let until_date = || DateTimeParser::new().parse_timestamp(text).ok().map(|date| date.duration_since(now).as_secs());
    let seconds = text.trim().parse::<u32>().ok().map(i64::from).or_else(until_date)?;
    Some(Duration::from_secs(seconds.max(1).unsigned_abs()))
}

impl Fields {
    /// Null counts as absent. An error names the field, and quotes its value only if the call had nothing sensitive.
    pub(crate) fn take<T: DeserializeOwned>(&mut self, name: &str, secrets: &Secrets) -> Result<Option<T>, String> {
        let Some(text) = self.0.remove(name) else { return Ok(None) };
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text.get())).map_err(|error| {
            let path = error.path().to_string();
            let path = if path.starts_with('[') || path == "." { path } else { format!(".{path}") };
            let problem = error.inner().to_string();
            let problem = problem.rsplit_once(" at line ").map_or(problem.as_str(), |(problem, _)| problem);
            format!("{name}{}: {}", path.trim_end_matches('.'), unquoted(problem, secrets))
        })
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub(crate) fn first_list(&self) -> Option<&str> {
        self.0.iter().find(|(_, value)| value.get().starts_with('[')).map(|(name, _)| name.as_str())
    }
}

/// serde says `invalid type: string "value", expected a map`.
fn unquoted<'a>(problem: &'a str, secrets: &Secrets) -> &'a str {
    let may_quote = !secrets.is_empty() && problem.starts_with("invalid ");
    problem.rfind("expected ").filter(|_| may_quote).map_or(problem, |start| &problem[start..])
}

impl Warnings {
    pub(crate) fn warn_of(&self, unknown: &Fields, attempt: &Attempt) {
        let mut warned = self.0.lock();
        for name in unknown.names().take(MAX_WARNINGS) {
            let name = clipped(&attempt.ticket.secrets.mask(name), MAX_NAME_BYTES);
            if warned.len() < MAX_WARNINGS && warned.insert(name.clone()) {
                let controller = &attempt.controller.name;
                warn!(
                    "controller {controller}: ignoring the unknown field `{}` in the hook's answer",
                    printable(&name)
                );
            }
        }
    }
}

#[cfg(test)]
impl Reply {
    pub(crate) fn of(status: u16, body: impl ToString) -> Self {
        Self { status: status.try_into().unwrap(), retry_after: None, body: body.to_string().into() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use warmlog_engine::controller::Next;

    use super::*;

    fn having_read_a_secret() -> Secrets {
        let secrets = Secrets::default();
        secrets.note_json("db", &json!({"stringData": {"password": "correct-horse", "pin": "123"}}));
        secrets
    }

    #[test]
    fn retry_after_is_seconds_or_a_date_and_at_least_a_second() {
        let now = "2026-03-01T10:00:00Z".parse().unwrap();
        let texts = ["7", "0", "Sun, 01 Mar 2026 10:01:00 GMT", "Sun, 01 Mar 2026 09:00:00 GMT", "-1", "soon"];
        let seconds = texts.map(|text| wait(text, now).map(|wait| wait.as_secs()));
        assert_eq!(seconds, [Some(7), Some(1), Some(60), Some(1), None, None]);
    }

    #[test]
    fn only_the_message_is_shown_where_the_call_had_a_secret() {
        let secrets = having_read_a_secret();
        let fail = |body| Reply::of(500, body).failure("the hook", &secrets).0;
        let told = fail(json!({"message": "correct-horse is wrong", "trace": "123", "terminal": true}));
        assert_eq!(told.text(true), "the hook answered 500 Internal Server Error: [masked:db:password] is wrong");
        assert_eq!(told.next, Next::OnChange);
        assert!(!fail(json!({"trace": "123"})).text(false).contains("123"));
    }

    #[test]
    fn an_error_names_the_field_and_quotes_no_secret() {
        let mut fields = Reply::of(200, json!({"labels": {"a": 123}})).fields().unwrap();
        let taken = fields.take::<BTreeMap<String, String>>("labels", &having_read_a_secret());
        assert_eq!(taken, Err("labels.a: expected a string".into()));
    }
}
