//! A hook that makes its own writes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use serde::Serialize;
use serde_json::value::RawValue;
use tracing::warn;
use warmlog_engine::cache::{Cached, merged};
use warmlog_engine::controller::{Action, Attempt, Departure, Failure, Reconciler, Secrets};
use warmlog_store::Position;

use crate::caches::{Caches, Halt, group_name};
use crate::host::Host;
use crate::related::{self, Reach, Rule};
use crate::reply::{Fields, Warnings};
use crate::webhook::{Credentials, HookUrl, Webhook};

/// One related object may name the next, but not for ever.
const MAX_CALLS: usize = 8;

/// POSTs each attempt to a URL.
pub struct Hook {
    webhook: Webhook,
    /// Those of the config file.
    rules: Vec<Rule>,
    host: Arc<Host>,
    warnings: Warnings,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Call<'a> {
    controller: &'a str,
    key: CallKey<'a>,
    attempt: u32,
    position: Position,
    #[serde(skip_serializing_if = "Option::is_none")]
    removed: Option<Departure>,
    object: Box<RawValue>,
    owned: Groups,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    related: Groups,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    related_resources: &'a [Rule],
}

type Groups = BTreeMap<String, Vec<Box<RawValue>>>;

#[derive(Serialize)]
struct CallKey<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<&'a str>,
    name: &'a str,
}

impl Hook {
    /// `timeout` is that of an attempt.
    pub fn new(url: HookUrl, rules: Vec<Rule>, timeout: Duration, host: Arc<Host>) -> Result<Self, String> {
        let webhook = Webhook::new(url, Credentials::default(), timeout)?;
        Ok(Self { webhook, rules, host, warnings: Warnings::default() })
    }

    /// An answer that names more related resources gets another call, which has them.
    async fn call(&self, attempt: &Attempt) -> Result<Action, Halt> {
        let secrets = &attempt.ticket.secrets;
        let mut rules = self.rules.clone();
        for _ in 0..MAX_CALLS {
            let posting = self.webhook.post(&Call::new(attempt, &rules)?);
            let reply = posting.await?;
            if !reply.status.is_success() {
                let (failure, unknown) = reply.failure("the hook", secrets);
                self.warnings.warn_of(&unknown, attempt);
                return Err(failure.into());
            }
            // A body that is not JSON asks for nothing.
            let mut fields = reply.fields().unwrap_or_default();
            let named = fields.take::<Vec<Rule>>("relatedResources", secrets);
            let mut named = named.map_err(|problem| format!("the hook's answer: {problem}"))?.unwrap_or_default();
            let action = action(&mut fields, secrets).unwrap_or_else(|| {
                let key = attempt.key();
                warn!("{key:?}: ignoring the hook's requeueAfterSeconds, which must be a number and not negative");
                Action::await_change()
            });
            self.warnings.warn_of(&fields, attempt);
            named.retain(|rule| !rules.contains(rule));
            if named.is_empty() {
                return Ok(action);
            }
            rules.extend(named);
        }
        Err(format!("the hook named new relatedResources in {MAX_CALLS} answers in a row").into())
    }
}

impl Reconciler for Hook {
    fn reconcile(&self, attempt: Attempt) -> BoxFuture<'_, Result<Action, Failure>> {
        Box::pin(async move {
            match self.call(&attempt).await {
                Ok(action) => Ok(action),
                Err(halt) => Err(self.host.settle(halt, &attempt).await),
            }
        })
    }
}

impl<'a> Call<'a> {
    fn new(attempt: &'a Attempt, rules: &'a [Rule]) -> Result<Self, Halt> {
        let caches = Caches { attempt, stand_ins: &[] };
        let mut owned = BTreeMap::<String, Vec<Cached>>::new();
        for (resource, found) in attempt.owned() {
            owned.entry(group_name(resource)).or_default().extend(found);
        }
        let reach = attempt.key().namespace().map_or(Reach::Anywhere, Reach::NamesIn);
        let bodies = |(kind, found): (String, Vec<Cached>)| {
            Ok((kind, merged(found).iter().map(|object| caches.json(object)).collect::<Result<_, Halt>>()?))
        };
        Ok(Self {
            controller: &attempt.controller.name,
            key: CallKey { namespace: attempt.key().namespace(), name: attempt.key().name() },
            attempt: attempt.number,
            position: attempt.position,
            removed: attempt.departure,
            object: attempt.object.json()?,
            owned: owned.into_iter().map(bodies).collect::<Result<_, Halt>>()?,
            related: related::read(rules, reach, caches)?.into_iter().map(bodies).collect::<Result<_, Halt>>()?,
            related_resources: rules,
        })
    }
}

/// Returns `None` for a delay that makes no sense.
fn action(fields: &mut Fields, secrets: &Secrets) -> Option<Action> {
    let seconds = fields.take("requeueAfterSeconds", secrets).ok()?.unwrap_or_default();
    // Zero is what a Go struct sends when the field is not set, and means none in controller-runtime.
    Some(match Duration::try_from_secs_f64(seconds).ok()? {
        Duration::ZERO => Action::await_change(),
        delay => Action::requeue(delay),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reply::Reply;

    fn action_of(body: &str) -> Option<Action> {
        action(&mut Reply::of(200, body).fields().unwrap_or_default(), &Secrets::default())
    }

    #[test]
    fn only_a_positive_number_of_seconds_asks_for_a_requeue() {
        let reply = |seconds: &str| action_of(&format!(r#"{{"requeueAfterSeconds": {seconds}}}"#));
        assert_eq!(reply("1.5"), Some(Action::requeue(Duration::from_millis(1500))));
        assert_eq!(["0", "null"].map(reply), [const { Some(Action::await_change()) }; 2]);
        assert_eq!(["-1", "\"5\"", "1e300"].map(reply), [None, None, None]);
        let beside_deep = format!(r#"2, "echo": {}{}"#, "[".repeat(500), "]".repeat(500));
        assert_eq!(reply(&beside_deep), Some(Action::requeue(Duration::from_secs(2))));
        for body in ["", "OK", "[]", "{}"] {
            assert_eq!(action_of(body), Some(Action::await_change()));
        }
    }
}
