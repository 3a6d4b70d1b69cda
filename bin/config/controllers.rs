//! A run's hooks, from its flags and its config file.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Error, Result, bail};
use warmlog_engine::controller::{Filter, Relation, Tuning};
use warmlog_hook::declarative::{Manifest, Settings};
use warmlog_hook::{Hook, Host};
use warmlog_runtime::{ControllerPlan, Part, Source};

use super::file::ControllerEntry;
use super::scope::Scope;
use crate::args::ControllerArgs;
use crate::values::Parsed;

impl ControllerEntry {
    pub fn from_flags(flags: ControllerArgs) -> Vec<Self> {
        let shared = || Self {
            revision: flags.revision.clone(),
            backoff: flags.backoff.map(Parsed),
            workers: flags.workers,
            timeout: flags.timeout.map(Parsed),
            ..Self::default()
        };
        let plain = flags.primary.map(|primary| Self {
            name: flags.name,
            primary: Some(primary.into()),
            owns: flags.owns.into_iter().map(Into::into).collect(),
            hook: flags.hook.map(Parsed),
            notify_removed: flags.notify_removed,
            on_generation_change: flags.on_generation_change,
            ..shared()
        });
        plain.into_iter().chain(flags.files.into_iter().map(|file| Self { file: Some(file), ..shared() })).collect()
    }

    pub fn add_to(self, part: &mut Part, scope: &Scope, host: &Arc<Host>) -> Result<()> {
        if let Some(file) = &self.file {
            return self.add_manifests(file, part, scope, host);
        }
        let tuning = self.tuning();
        let (Some(primary), Some(Parsed(url))) = (self.primary, self.hook) else {
            bail!("an entry of `controllers` needs `for` and `hook`, or `file`");
        };
        let new_generation: Filter = Arc::new(|old, new| Ok(new.envelope().is_new_generation(old.envelope())));
        part.caches.extend(self.related.iter().map(|rule| host.cache(rule.resource.clone())));
        part.controllers.push(ControllerPlan {
            name: self.name,
            primary: Source { filter: self.on_generation_change.then_some(new_generation), ..scope.source(primary) },
            related: self.owns.into_iter().map(|entry| (scope.source(entry), Relation::Owned)).collect(),
            follows_reads: true,
            revision: self.revision,
            removals: self.notify_removed,
            tuning,
            reconciler: Arc::new(Hook::new(url, self.related, tuning.timeout, host.clone()).map_err(Error::msg)?),
        });
        Ok(())
    }

    fn add_manifests(&self, file: &Path, part: &mut Part, scope: &Scope, host: &Arc<Host>) -> Result<()> {
        let of_plain_hooks = [
            ("name", self.name.is_some()),
            ("for", self.primary.is_some()),
            ("owns", !self.owns.is_empty()),
            ("related", !self.related.is_empty()),
            ("hook", self.hook.is_some()),
            ("notifyRemoved", self.notify_removed),
            ("onGenerationChange", self.on_generation_change),
        ];
        if let Some((key, _)) = of_plain_hooks.iter().find(|(_, is_given)| *is_given) {
            bail!("`{key}` cannot stand beside `file` in an entry of `controllers`, since the manifest decides that");
        }
        let settings = Settings {
            revision: self.revision.clone(),
            labels: scope.labels.clone(),
            tuning: self.tuning(),
            has_timeout: self.timeout.is_some(),
        };
        for manifest in Manifest::read(file).map_err(Error::msg)? {
            manifest.add_to(part, host, settings.clone());
        }
        Ok(())
    }

    fn tuning(&self) -> Tuning {
        let defaults = Tuning::default();
        Tuning {
            workers: self.workers.unwrap_or(defaults.workers),
            timeout: self.timeout.as_ref().map_or(defaults.timeout, |parsed| parsed.0.0),
            debounce: self.debounce.as_ref().map_or(defaults.debounce, |parsed| parsed.0.0),
            backoff: self.backoff.as_ref().map_or(defaults.backoff, |parsed| parsed.0.0),
            retry_rate: self.retry_rate.unwrap_or(defaults.retry_rate),
            retry_burst: self.retry_burst.unwrap_or(defaults.retry_burst),
            key_rate: self.key_rate.unwrap_or(defaults.key_rate),
            sweep_every: self.sweep_every.as_ref().map_or(defaults.sweep_every, |parsed| parsed.0.0),
        }
    }
}
