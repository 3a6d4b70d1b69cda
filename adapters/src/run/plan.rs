//! What a run is asked to do, in the user's own names.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use warmlog_engine::controller::{Reconciler, Tuning};
use warmlog_engine::{FieldSelector, ResourceName, Selector};
use warmlog_store::Retention;

use crate::cluster::Connection;

/// A whole run.
#[derive(Clone)]
pub struct Plan {
    /// The store's folder.
    pub store: PathBuf,
    /// How much history it keeps.
    pub retention: Retention,
    /// The cluster.
    pub connection: Connection,
    /// What to record besides what the controllers read.
    pub watch: Vec<Source>,
    /// Resources to keep off the disk, besides Secrets.
    pub sensitive: Vec<ResourceName>,
    /// The controllers.
    pub controllers: Vec<ControllerPlan>,
    /// The longest that a watch lasts, and so the longest that a dead connection goes unnoticed.
    pub watch_timeout: Duration,
}

impl Plan {
    /// A plan that records nothing yet.
    pub fn new(store: PathBuf) -> Self {
        Self {
            store,
            retention: Retention::default(),
            connection: Connection::default(),
            watch: Vec::new(),
            sensitive: Vec::new(),
            controllers: Vec::new(),
            watch_timeout: Duration::from_mins(5),
        }
    }
}

/// Some objects of one resource. It makes one feed for each namespace.
#[derive(Clone, Debug)]
pub struct Source {
    /// The resource.
    pub resource: ResourceName,
    /// None means all. A cluster-scoped resource ignores them.
    pub namespaces: BTreeSet<Namespace>,
    /// A label selector.
    pub labels: Selector,
    /// A field selector.
    pub fields: FieldSelector,
}

/// One controller.
#[derive(Clone)]
pub struct ControllerPlan {
    /// The name that its queue is kept under. The default is the lowercase kind.
    pub name: Option<String>,
    /// What it is for.
    pub primary: Source,
    /// What it owns.
    pub owns: Vec<Source>,
    /// The version of its logic.
    pub revision: Option<String>,
    /// Whether it is called for objects that have gone.
    pub removals: bool,
    /// Its limits.
    pub tuning: Tuning,
    /// What runs its attempts.
    pub reconciler: Arc<dyn Reconciler>,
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
