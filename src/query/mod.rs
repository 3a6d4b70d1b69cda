//! Asking a store for objects, as `kubectl get` asks a server. `warmlog get` is built on this.

mod error;
mod manifests;
mod reader;
mod visit;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use warmlog_inspect::recording::When;

use manifests::Manifests;

pub use error::QueryError;
pub use reader::Reader;
pub use visit::{Found, WatchEvent};

type IsIgnored = dyn Fn(&QueryError) -> bool + Send + Sync;
type OnNotice = dyn Fn(&str) + Send + Sync;

/// Which recorded objects to read: some resources and names, or the objects that manifests name.
///
/// It covers all namespaces unless it is given one. A [`Reader`] runs it.
#[derive(Clone, Default)]
#[must_use]
pub struct Query {
    resources: Vec<String>,
    names: Vec<String>,
    objects: Vec<(String, String)>,
    manifests: Vec<Manifests>,
    namespace: Option<String>,
    default_namespace: Option<String>,
    labels: String,
    fields: String,
    at: Option<Result<When, String>>,
    metadata_only: bool,
    continue_on_error: bool,
    ignored: Vec<Arc<IsIgnored>>,
    on_notice: Option<Arc<OnNotice>>,
}

impl Query {
    /// A query that asks for nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a resource or a category such as `all`, named as in kubectl. If a version is named and another was
    /// recorded, that one is given, with a notice.
    pub fn resource(mut self, resource: &str) -> Self {
        self.resources.push(resource.into());
        self
    }

    /// Adds a name to look for in each resource. With none, every object counts.
    pub fn name(mut self, name: &str) -> Self {
        self.names.push(name.into());
        self
    }

    /// Adds one object, as `RESOURCE/NAME` does in kubectl.
    pub fn object(mut self, resource: &str, name: &str) -> Self {
        self.objects.push((resource.into(), name.into()));
        self
    }

    /// Adds the objects named in a YAML or JSON file, or in each `.yaml`, `.yml` and `.json` file of a folder.
    /// They are read once, when the query first runs.
    pub fn manifests(mut self, path: impl Into<PathBuf>) -> Self {
        self.manifests.push(Manifests::at(path.into()));
        self
    }

    /// The same for manifests that are already in memory. `origin` stands for the file in errors.
    pub fn manifest_bytes(mut self, origin: &str, bytes: &[u8]) -> Self {
        self.manifests.push(Manifests::of(origin, bytes));
        self
    }

    /// Keeps to one namespace. A manifest that names another is an error.
    pub fn namespace(mut self, namespace: &str) -> Self {
        self.namespace = Some(namespace.into());
        self
    }

    /// The namespace to use where neither the query nor a manifest names one.
    pub fn default_namespace(mut self, namespace: &str) -> Self {
        self.default_namespace = Some(namespace.into());
        self
    }

    /// Narrows it by a label selector.
    pub fn labels(mut self, selector: &str) -> Self {
        self.labels = selector.into();
        self
    }

    /// Narrows it by a field selector. Unlike on a server, any dotted path works.
    pub fn fields(mut self, selector: &str) -> Self {
        self.fields = selector.into();
        self
    }

    /// Reads the objects as they were at a time such as `10:32` or one of RFC 3339, an age such as `15m`, or a
    /// position such as `@1042`.
    pub fn at(mut self, when: &str) -> Self {
        self.at = Some(when.parse());
        self
    }

    /// Reads only each object's type, name, UID, versions, labels, owners, finalizers and times, which is much faster.
    pub fn metadata_only(mut self) -> Self {
        self.metadata_only = true;
        self
    }

    /// Goes on past an error, and reports all of them at the end.
    pub fn continue_on_error(mut self) -> Self {
        self.continue_on_error = true;
        self
    }

    /// Drops the errors that `is_ignored` holds for, such as [`QueryError::is_not_found`].
    pub fn ignore_errors(mut self, is_ignored: impl Fn(&QueryError) -> bool + Send + Sync + 'static) -> Self {
        self.ignored.push(Arc::new(is_ignored));
        self
    }

    /// Takes each remark about the answer, once. By default they are logged as warnings.
    pub fn on_notice(mut self, notice: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.on_notice = Some(Arc::new(notice));
        self
    }

    /// Whether it names exactly one object, which kubectl would print as itself and not as a List.
    pub fn is_single(&self) -> bool {
        self.targets().is_ok_and(
            |targets| matches!(targets.as_slice(), [Ok(target)] if target.name.is_some() && !target.from_list),
        )
    }

    fn is_narrowed(&self) -> bool {
        !self.labels.is_empty() || !self.fields.is_empty()
    }

    /// Each thing to look for, or why a manifest names none. An error is about the query as a whole.
    fn targets(&self) -> Result<Vec<Result<Target, QueryError>>, QueryError> {
        let invalid = |problem: &str| Err(QueryError::Invalid(problem.into()));
        if self.resources.is_empty() && (!self.names.is_empty() || self.objects.is_empty() && self.manifests.is_empty())
        {
            return invalid("the query names no resource");
        }
        if let Some(Err(problem)) = &self.at {
            return invalid(problem);
        }
        let is_named = !self.names.is_empty() || !self.objects.is_empty();
        if is_named && self.is_narrowed() {
            return invalid("give names or a selector, not both");
        }
        let target = |resource: &String, name: Option<&String>| {
            let namespace = self.namespace.clone().or_else(|| self.default_namespace.clone());
            Ok(Target { resource: resource.clone(), namespace, name: name.cloned(), from_list: false, conflict: None })
        };
        let names: Vec<_> = if self.names.is_empty() { vec![None] } else { self.names.iter().map(Some).collect() };
        let listed = self.resources.iter().flat_map(|resource| names.iter().map(move |name| target(resource, *name)));
        let objects = self.objects.iter().map(|(resource, name)| target(resource, Some(name)));
        Ok(listed.chain(objects).chain(self.manifests.iter().flat_map(|manifests| manifests.targets(self))).collect())
    }
}

impl fmt::Debug for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Query").field("resources", &self.resources).field("names", &self.names).finish_non_exhaustive()
    }
}

#[derive(Clone)]
struct Target {
    resource: String,
    namespace: Option<String>,
    name: Option<String>,
    /// Whether it came from a folder or a List, whose result is a List however short.
    from_list: bool,
    /// The file, the line and the problem, if its manifest names another namespace than the query. That matters only if
    /// its resource has namespaces.
    conflict: Option<(String, u64, String)>,
}
