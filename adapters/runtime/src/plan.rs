//! What a run is asked to do, in the user's own names.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use warmlog_admin::AdminPlan;
use warmlog_apimachinery::ResourceName;
use warmlog_otel::DroppedLines;
use warmlog_peer::PeerPlan;
use warmlog_store::Retention;
use warmlog_store::record::FeedSpec;

use crate::{Binding, ControllerPlan, LeasePlan, ListenerPlan, Part, SeedPlan, Source};

#[derive(Clone)]
pub struct Plan {
    pub store: PathBuf,
    pub retention: Retention,
    /// What it has from the start.
    pub main: Part,
    /// What the program has added since, by name.
    pub added: BTreeMap<String, Part>,
    /// Resources to keep off the disk, besides Secrets.
    pub sensitive: Vec<ResourceName>,
    /// With these keys, sensitive bodies are stored.
    pub encryption_key_file: Option<PathBuf>,
    /// The longest that a watch lasts, and so the longest that a silent connection goes unnoticed.
    pub watch_timeout: Duration,
    pub shutdown_grace: Duration,
    pub admin: AdminPlan,
    pub lease: Option<LeasePlan>,
    pub peers: PeerPlan,
    pub seed: SeedPlan,
    /// Set if the program drops log lines that it cannot write in time.
    pub dropped_log_lines: Option<Arc<DroppedLines>>,
    #[cfg(feature = "gateway")]
    pub gateway: Option<warmlog_gateway::endpoint::Settings>,
}

impl Plan {
    pub fn new(store: PathBuf) -> Self {
        Self {
            store,
            retention: Retention::default(),
            main: Part::default(),
            added: BTreeMap::new(),
            sensitive: Vec::new(),
            encryption_key_file: None,
            watch_timeout: Duration::from_mins(5),
            // Inside the 30 s that the kubelet gives a pod by default.
            shutdown_grace: Duration::from_secs(20),
            admin: AdminPlan::default(),
            lease: None,
            peers: PeerPlan::default(),
            seed: SeedPlan::default(),
            dropped_log_lines: None,
            #[cfg(feature = "gateway")]
            gateway: None,
        }
    }

    pub(crate) fn parts(&self) -> impl Iterator<Item = &Part> {
        [&self.main].into_iter().chain(self.added.values())
    }

    pub(crate) fn sources(&self) -> impl Iterator<Item = &Source> {
        self.parts().flat_map(Part::sources)
    }

    pub(crate) fn controllers(&self) -> impl Iterator<Item = &ControllerPlan> {
        self.parts().flat_map(|part| &part.controllers)
    }

    pub(crate) fn caches(&self) -> impl Iterator<Item = &(Source, Binding)> {
        self.parts().flat_map(|part| &part.caches)
    }

    pub(crate) fn listeners(&self) -> impl Iterator<Item = &ListenerPlan> {
        self.parts().flat_map(|part| &part.listeners)
    }

    /// Whether a feed of an earlier run needs no rights that this run may lack, as far as can be told without the server.
    pub(crate) fn may_watch(&self, feed: &FeedSpec) -> bool {
        let covers = |source: &Source| match &feed.namespace {
            None => !feed.resource.namespaced || (source.namespaces.is_empty() && source.namespace_selector.is_none()),
            Some(name) => source.namespace_selector.is_some() || source.namespaces.iter().any(|it| it.as_str() == name),
        };
        let is_named = |source: &Source| source.resource.find([&feed.resource]).is_some();
        self.serves_clients() || self.sources().any(|source| is_named(source) && covers(source))
    }

    pub(crate) fn has_gateway(&self) -> bool {
        self.bypasses().is_some()
    }

    pub(crate) fn serves_clients(&self) -> bool {
        self.bypasses() == Some(false)
    }

    fn bypasses(&self) -> Option<bool> {
        cfg_select! {
            feature = "gateway" => self.gateway.as_ref().map(|gateway| gateway.bypass),
            _ => None,
        }
    }

    /// Fails for a name or a revision that is most likely a variable which was not set, and for an index's name that
    /// is taken.
    pub(crate) fn check_words(&self) -> Result<(), String> {
        let controllers = self
            .controllers()
            .flat_map(|it| [("controller's name", it.name.as_ref()), ("controller's revision", it.revision.as_ref())]);
        let listeners = self.listeners().map(|listener| ("listener's name", Some(&listener.name)));
        let mut words = controllers.chain(listeners).chain(self.added.keys().map(|name| ("part's name", Some(name))));
        match words.find(|(_, text)| text.is_some_and(|text| text.trim().is_empty() || text.contains(char::is_control)))
        {
            Some((what, _)) => Err(format!("a {what} must be one line of text")),
            None => check_indexes(self.sources()),
        }
    }
}

/// Two functions under one name would share their stored values.
fn check_indexes<'a>(sources: impl Iterator<Item = &'a Source>) -> Result<(), String> {
    let mut seen = BTreeSet::new();
    let mut indexes = sources.flat_map(|source| source.indexers.iter().map(|indexer| (&source.resource, indexer)));
    match indexes.find(|(resource, indexer)| !seen.insert((resource.to_string(), indexer.id()))) {
        Some((resource, indexer)) => Err(format!(
            "two indexes of {} are named {:?}; clone the first, or rename the second",
            resource.to_string().split('.').next().unwrap_or_default(),
            indexer.name()
        )),
        None => Ok(()),
    }
}
