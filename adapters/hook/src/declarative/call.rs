//! Asking the hooks about one parent. A replay does it by the same code.

use std::collections::BTreeMap;

use http::StatusCode;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;
use warmlog_engine::cache::Cached;
use warmlog_engine::controller::Failure;
use warmlog_engine::text::human_duration;

use super::answer::{Answer, check_spelling};
use super::claims::Claims;
use super::manifest::{Endpoint, HookName, Hooks, Version};
use super::parent::Parent;
use crate::caches::{Caches, Halt, group_name};
use crate::related::{self, Reach, Related, Rule};
use crate::reply::{Fields, Warnings};
use crate::webhook::Webhook;

pub(super) struct Call<'a> {
    pub(super) caches: Caches<'a>,
    pub(super) parent: &'a Parent<'a>,
    pub(super) claims: &'a Claims<'a>,
    pub(super) webhooks: &'a Hooks<Webhook>,
    pub(super) warnings: &'a Warnings,
    /// The hook that was called last, and its status if it answered.
    pub(super) last: Option<(HookName, Option<StatusCode>)>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Field<'a> {
    Manifest(&'a Value),
    Object(&'a RawValue),
    /// By `Kind.apiVersion`, and then by name.
    Groups(BTreeMap<String, BTreeMap<String, Box<RawValue>>>),
    Flag(bool),
}

type Request<'a> = BTreeMap<&'static str, Field<'a>>;

impl<'a> Call<'a> {
    /// `hook` is sync or finalize.
    pub(super) async fn ask(&mut self, hook: HookName) -> Result<Answer, Halt> {
        let manifest = self.parent.manifest;
        let related = self.related().await?;
        let version = self.endpoint(hook).version;
        let children = self.claims.kinds.iter().map(|kind| (group_name(kind.cache.resource()), kind.children.clone()));
        let request = Request::from([
            ("controller", Field::Manifest(&manifest.document)),
            (manifest.flavor.parent(), Field::Object(&self.parent.raw)),
            (manifest.flavor.children(), self.groups(children.collect(), version)?),
            ("related", self.groups(related, version)?),
            ("finalizing", Field::Flag(hook == HookName::Finalize)),
        ]);
        let mut fields = self.post(hook, request).await?;
        let answer = Answer::read(&mut fields, self.parent, self.claims, &self.caches.attempt.ticket.secrets);
        let answer = answer.map_err(|problem| in_answer(hook, &problem))?;
        self.pass_over(hook, &fields)?;
        Ok(answer)
    }

    async fn related(&mut self) -> Result<Related, Halt> {
        const HOOK: HookName = HookName::Customize;
        let manifest = self.parent.manifest;
        let Some(endpoint) = manifest.hook(HOOK) else { return Ok(Related::new()) };
        let request =
            [("controller", Field::Manifest(&manifest.document)), ("parent", Field::Object(&self.parent.raw))];
        let mut fields = self.post(HOOK, request.into()).await?;
        // With nothing related, a hook would take its sources for deleted.
        let has_list = fields.has("relatedResources");
        let rules = fields.take::<Vec<Rule>>("relatedResources", &self.caches.attempt.ticket.secrets);
        let rules =
            rules.and_then(|rules| check_spelling("relatedResources", has_list, &fields, false).map(|()| rules));
        let rules = rules.map_err(|problem| in_answer(HOOK, &problem))?.unwrap_or_default();
        self.pass_over(HOOK, &fields)?;
        let own = self.parent.envelope().key.namespace().filter(|_| endpoint.version == Version::V1);
        related::read(&rules, own.map_or(Reach::Anywhere, Reach::Only), self.caches)
    }

    /// Version 1 sends a namespaced parent only the objects of its namespace, by their names alone.
    fn groups(&self, groups: Related, version: Version) -> Result<Field<'a>, Halt> {
        let own = self.parent.envelope().key.namespace().filter(|_| version == Version::V1);
        let entry = |object: &Cached| {
            let key = &object.envelope().key;
            Ok((if own.is_some() { key.name().into() } else { key.to_string() }, self.caches.json(object)?))
        };
        let is_sent = |object: &&Cached| own.is_none() || object.envelope().key.namespace() == own;
        let group = |(kind, objects): (String, Vec<Cached>)| {
            Ok((kind, objects.iter().filter(is_sent).map(entry).collect::<Result<_, Halt>>()?))
        };
        groups.into_iter().map(group).collect::<Result<_, _>>().map(Field::Groups)
    }

    async fn post(&mut self, hook: HookName, request: Request<'_>) -> Result<Fields, Halt> {
        let (_, webhook) = self.webhooks.iter().find(|(name, _)| *name == hook).expect("each hook has a webhook");
        let title = format!("the {} hook", hook.as_str());
        let timeout = self.endpoint(hook).timeout;
        self.last = Some((hook, None));
        let reply = tokio::time::timeout(timeout, webhook.post(&request)).await;
        let reply =
            reply.map_err(|_| Failure::new(format!("{title} did not answer in {}", human_duration(timeout))))??;
        self.last = Some((hook, Some(reply.status)));
        // A 202 or a 204 has no list of children, and does not mean that there should be none.
        if reply.status != StatusCode::OK {
            let secrets = &self.caches.attempt.ticket.secrets;
            webhook.note_token(secrets);
            return Err(reply.failure(&title, secrets).0.into());
        }
        reply.fields().map_err(|problem| in_answer(hook, &problem))
    }

    fn pass_over(&self, hook: HookName, unknown: &Fields) -> Result<(), Halt> {
        match unknown.names().next() {
            Some(name) if self.endpoint(hook).is_strict => {
                Err(in_answer(hook, &format!("{name}: it is an unknown field")))
            }
            _ => {
                self.warnings.warn_of(unknown, self.caches.attempt);
                Ok(())
            }
        }
    }

    fn endpoint(&self, hook: HookName) -> &'a Endpoint {
        self.parent.manifest.hook(hook).expect("only the manifest's hooks are called")
    }
}

fn in_answer(hook: HookName, problem: &str) -> Halt {
    format!("the {} hook's answer: {problem}", hook.as_str()).into()
}
