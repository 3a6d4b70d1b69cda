//! What a run is asked to do, in the user's own names.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use warmlog_admin::AdminPlan;
use warmlog_apimachinery::{FieldSelector, Namespace, ResourceName, Selector};
use warmlog_engine::cache::Indexer;
use warmlog_engine::controller::{Filter, Reconciler, Relation, Tuning};
use warmlog_otel::DroppedLines;
use warmlog_peer::PeerPlan;
use warmlog_store::Retention;
use warmlog_store::record::{Encoding, FeedId};

use crate::{LeasePlan, SeedPlan};

pub struct Plan {
    pub store: PathBuf,
    pub retention: Retention,
    pub watch: Vec<Source>,
    pub caches: Vec<(Source, Binding)>,
    pub controllers: Vec<ControllerPlan>,
    pub listeners: Vec<ListenerPlan>,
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
            watch: Vec::new(),
            caches: Vec::new(),
            controllers: Vec::new(),
            listeners: Vec::new(),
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

    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        let controllers = self.controllers.iter().flat_map(move |controller| {
            [&controller.primary].into_iter().chain(controller.related.iter().map(|(source, _)| source))
        });
        let caches = self.caches.iter().map(|(source, _)| source);
        self.watch.iter().chain(controllers).chain(caches).chain(self.listeners.iter().map(|listener| &listener.source))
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

    /// Fails for a name or a revision that is most likely a variable which was not set.
    pub(crate) fn check_words(&self) -> Result<(), String> {
        let controllers = self
            .controllers
            .iter()
            .flat_map(|it| [("controller's name", it.name.as_ref()), ("controller's revision", it.revision.as_ref())]);
        let mut words =
            controllers.chain(self.listeners.iter().map(|listener| ("listener's name", Some(&listener.name))));
        match words.find(|(_, text)| text.is_some_and(|text| text.trim().is_empty() || text.contains(char::is_control)))
        {
            Some((what, _)) => Err(format!("a {what} must be one line of text")),
            None => Ok(()),
        }
    }
}

/// Some objects of one resource. It makes one feed for each namespace.
#[derive(Clone)]
pub struct Source {
    pub resource: ResourceName,
    pub namespaces: BTreeSet<Namespace>,
    pub labels: Selector,
    pub fields: FieldSelector,
    /// `None` leaves the choice to warmlog.
    pub encoding: Option<Encoding>,
    pub metadata_only: bool,
    pub drops_managed_fields: bool,
    pub indexers: Vec<Indexer>,
    /// Which updates trigger the controller that this belongs to.
    pub filter: Option<Filter>,
}

impl Source {
    pub fn new(resource: ResourceName) -> Self {
        Self {
            resource,
            namespaces: BTreeSet::new(),
            labels: Selector::default(),
            fields: FieldSelector::default(),
            encoding: None,
            metadata_only: false,
            drops_managed_fields: false,
            indexers: Vec::new(),
            filter: None,
        }
    }
}

pub struct ControllerPlan {
    /// The name that its queue is kept under. The default is the lowercase kind.
    pub name: Option<String>,
    pub primary: Source,
    pub related: Vec<(Source, Relation)>,
    pub revision: Option<String>,
    pub removals: bool,
    pub tuning: Tuning,
    pub reconciler: Arc<dyn Reconciler>,
}

pub struct ListenerPlan {
    pub name: String,
    pub source: Source,
    pub backlog: usize,
    pub is_leader_only: bool,
}

/// The feeds that a source means, once they are known.
#[derive(Clone, Default)]
pub struct Binding(Arc<RwLock<Option<Arc<[FeedId]>>>>);

impl Binding {
    pub fn get(&self) -> Option<Arc<[FeedId]>> {
        self.0.read().clone()
    }

    pub fn set(&self, feeds: Option<Vec<FeedId>>) {
        *self.0.write() = feeds.map(Into::into);
    }
}
