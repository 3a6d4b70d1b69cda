//! What a run is asked to do, in the user's own names.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use warmlog_engine::cache::Indexer;
use warmlog_engine::controller::{Filter, Reconciler, Relation, Tuning};
use warmlog_engine::{FieldSelector, ResourceName, Selector};
use warmlog_store::Retention;
use warmlog_store::record::{Encoding, FeedId};

use super::{LeasePlan, SeedPlan};

/// Gives the count so far.
pub type DroppedLines = Box<dyn Fn() -> u64 + Send + Sync>;

/// A whole run.
pub struct Plan {
    /// The store's folder.
    pub store: PathBuf,
    /// How much history it keeps.
    pub retention: Retention,
    /// What is only recorded.
    pub watch: Vec<Source>,
    /// What any attempt may read.
    pub caches: Vec<(Source, Binding)>,
    /// The controllers.
    pub controllers: Vec<ControllerPlan>,
    /// The listeners.
    pub listeners: Vec<ListenerPlan>,
    /// Resources to keep off the disk, besides Secrets.
    pub sensitive: Vec<ResourceName>,
    /// The longest that a watch lasts, and so the longest that a silent connection goes unnoticed.
    pub watch_timeout: Duration,
    /// How long running attempts get at a stop.
    pub shutdown_grace: Duration,
    /// The admin endpoint.
    pub admin: AdminPlan,
    /// The lease that its controllers run under, if any.
    pub lease: Option<LeasePlan>,
    /// Where an empty store gets its first state.
    pub seed: SeedPlan,
    /// Set if the program drops log lines that it cannot write in time.
    pub dropped_log_lines: Option<Arc<DroppedLines>>,
    /// The gateway, if there is to be one.
    #[cfg(feature = "gateway")]
    pub gateway: Option<crate::gateway::Settings>,
}

impl Plan {
    /// A plan that records nothing yet.
    pub fn new(store: PathBuf) -> Self {
        Self {
            store,
            retention: Retention::default(),
            watch: Vec::new(),
            caches: Vec::new(),
            controllers: Vec::new(),
            listeners: Vec::new(),
            sensitive: Vec::new(),
            watch_timeout: Duration::from_mins(5),
            // Inside the 30 s that the kubelet gives a pod by default.
            shutdown_grace: Duration::from_secs(20),
            admin: AdminPlan::default(),
            lease: None,
            seed: SeedPlan::default(),
            dropped_log_lines: None,
            #[cfg(feature = "gateway")]
            gateway: None,
        }
    }

    /// Everything that it wants recorded.
    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        let controllers = self.controllers.iter().flat_map(move |controller| {
            [&controller.primary].into_iter().chain(controller.related.iter().map(|(source, _)| source))
        });
        let caches = self.caches.iter().map(|(source, _)| source);
        self.watch.iter().chain(controllers).chain(caches).chain(self.listeners.iter().map(|listener| &listener.source))
    }

    pub(super) fn has_gateway(&self) -> bool {
        self.bypasses().is_some()
    }

    pub(super) fn serves_clients(&self) -> bool {
        self.bypasses() == Some(false)
    }

    fn bypasses(&self) -> Option<bool> {
        cfg_select! {
            feature = "gateway" => self.gateway.as_ref().map(|gateway| gateway.bypass),
            _ => None,
        }
    }

    /// Fails for a name or a revision that is most likely a variable which was not set.
    pub(super) fn check_words(&self) -> Result<(), String> {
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

/// Where the admin endpoint listens, and whom it answers.
#[derive(Clone, Debug)]
pub struct AdminPlan {
    /// Its address.
    pub address: SocketAddr,
    /// A second address, for the probes and the metrics alone.
    pub probes: Option<SocketAddr>,
    /// With these, `address` speaks TLS.
    pub tls: Option<TlsFiles>,
    /// Tokens that may ask and act, besides the store's own.
    pub token_file: Option<PathBuf>,
    /// Tokens that may only ask.
    pub read_token_file: Option<PathBuf>,
}

/// PEM files, which are read again when they change.
#[derive(Clone, Debug)]
pub struct TlsFiles {
    /// The certificate, and then those of any authorities between it and the root.
    pub certificate: PathBuf,
    /// Its private key.
    pub key: PathBuf,
}

impl Default for AdminPlan {
    fn default() -> Self {
        Self {
            address: (Ipv4Addr::LOCALHOST, 0).into(),
            probes: None,
            tls: None,
            token_file: None,
            read_token_file: None,
        }
    }
}

/// Some objects of one resource. It makes one feed for each namespace.
#[derive(Clone)]
pub struct Source {
    /// The resource.
    pub resource: ResourceName,
    /// None means all. A cluster-scoped resource ignores them.
    pub namespaces: BTreeSet<Namespace>,
    /// A label selector.
    pub labels: Selector,
    /// A field selector.
    pub fields: FieldSelector,
    /// How to ask the server to spell them.
    pub encoding: Encoding,
    /// Whether to ask the server for metadata alone.
    pub metadata_only: bool,
    /// Whether to leave out `metadata.managedFields`.
    pub drops_managed_fields: bool,
    /// Custom indexes.
    pub indexers: Vec<Indexer>,
    /// Which updates trigger the controller that this belongs to.
    pub filter: Option<Filter>,
}

impl Source {
    /// All objects of a resource.
    pub fn new(resource: ResourceName) -> Self {
        Self {
            resource,
            namespaces: BTreeSet::new(),
            labels: Selector::default(),
            fields: FieldSelector::default(),
            encoding: Encoding::Json,
            metadata_only: false,
            drops_managed_fields: false,
            indexers: Vec::new(),
            filter: None,
        }
    }
}

/// One controller.
pub struct ControllerPlan {
    /// The name that its queue is kept under. The default is the lowercase kind.
    pub name: Option<String>,
    /// What it is for.
    pub primary: Source,
    /// What it owns or watches.
    pub related: Vec<(Source, Relation)>,
    /// The version of its logic.
    pub revision: Option<String>,
    /// Whether it is called for objects that have gone.
    pub removals: bool,
    /// Its limits.
    pub tuning: Tuning,
    /// What runs its attempts.
    pub reconciler: Arc<dyn Reconciler>,
}

/// One listener.
pub struct ListenerPlan {
    /// The name that its position is kept under.
    pub name: String,
    /// What it follows.
    pub source: Source,
    /// The most changes that it may be behind by.
    pub backlog: usize,
}

/// The feeds that a source means, once they are known.
#[derive(Clone, Default)]
pub struct Binding(Arc<RwLock<Option<Arc<[FeedId]>>>>);

impl Binding {
    pub(crate) fn get(&self) -> Option<Arc<[FeedId]>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn set(&self, feeds: Option<Vec<FeedId>>) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = feeds.map(Into::into);
    }
}

/// A valid namespace name, which is safe in a URL.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Namespace(String);

impl Namespace {
    /// The name.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Namespace {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let allowed = name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
        if allowed && (1..=63).contains(&name.len()) && name.trim_matches('-') == name {
            Ok(Self(name.into()))
        } else {
            Err(format!("{name:?} is not a namespace name, which is up to 63 lowercase letters, digits and '-'"))
        }
    }
}
