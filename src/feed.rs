//! Which objects to record, and as what type.

use std::fmt::{self, Display};
use std::str::FromStr;
use std::sync::Arc;

use kube::Resource;
use serde::de::DeserializeOwned;
use warmlog_engine::cache::{Cached, DecodeError};
use warmlog_runtime::{Source, namespace_selector};

/// A type that a feed's objects can be read as: any `kube::Resource` that deserializes.
pub trait Object: Resource<DynamicType: Clone> + DeserializeOwned + Send + Sync + 'static {}

impl<K: Resource<DynamicType: Clone> + DeserializeOwned + Send + Sync + 'static> Object for K {}

/// The objects of one resource that a controller, a cache or a listener reads.
///
/// It takes the place of kube's `Api` and `watcher::Config`. Feeds that ask the server for the same
/// thing are recorded once. A feed of `PartialObjectMeta<K>` gets only metadata from the server.
/// A namespace or selector that does not parse fails [`Manager::start`](crate::manager::Manager::start).
pub struct Feed<K: Resource> {
    pub(crate) source: Result<Source, String>,
    pub(crate) dyntype: K::DynamicType,
}

impl<K: Object> Feed<K> {
    /// Every object, in all namespaces.
    pub fn all() -> Self
    where
        K::DynamicType: Default,
    {
        Self::all_with(Default::default())
    }

    /// The same for a type that is described at run time, as `DynamicObject` is by an `ApiResource`.
    pub fn all_with(dyntype: K::DynamicType) -> Self {
        let name = format!("{}.{}.{}", K::plural(&dyntype), K::version(&dyntype), K::group(&dyntype));
        let source = parse(&name).map(|resource| Source { metadata_only: K::metadata_api(), ..Source::new(resource) });
        Self { source, dyntype }
    }

    /// Narrows it to a namespace. Each further call adds one.
    #[must_use]
    pub fn namespace(self, namespace: &str) -> Self {
        self.with(|source| parse(namespace).map(|namespace| _ = source.namespaces.insert(namespace)))
    }

    /// Narrows it to the namespaces whose labels match `selector`, for as long as they do, and those that
    /// [`namespace`](Self::namespace) adds.
    ///
    /// It needs the right to list and watch namespaces, and rights to the resource only inside each. The objects of a
    /// namespace that stops matching have [left the scope](crate::Departure::LeftScope).
    #[must_use]
    pub fn namespace_selector(self, selector: &str) -> Self {
        self.with(|source| namespace_selector(selector).map(|selector| source.namespace_selector = Some(selector)))
    }

    /// Narrows it by a label selector, such as `app=web,tier!=db`.
    #[must_use]
    pub fn labels(self, selector: &str) -> Self {
        self.with(|source| parse(selector).map(|selector| source.labels = selector))
    }

    /// Narrows it by a field selector that the server supports.
    #[must_use]
    pub fn fields(self, selector: &str) -> Self {
        self.with(|source| parse(selector).map(|selector| source.fields = selector))
    }

    /// Leaves `metadata.managedFields` out of the cache and the log.
    #[must_use]
    pub fn drop_managed_fields(mut self) -> Self {
        self.source.iter_mut().for_each(|source| source.drops_managed_fields = true);
        self
    }

    /// Lets an update trigger the controller if it changes the generation, or begins a deletion.
    ///
    /// With no filter every update triggers, and with several, one that passes any. Additions and
    /// removals always do, and the cache always has the newest version. Only a controller uses filters.
    /// An object that has no generation, such as a ConfigMap, always passes this one.
    #[must_use]
    pub fn on_generation_change(self) -> Self {
        self.filter(|old, new| Ok(new.envelope().is_new_generation(old.envelope())))
    }

    /// Lets an update trigger the controller if it changes a label.
    #[must_use]
    pub fn on_label_change(self) -> Self {
        self.filter(|old, new| Ok(old.envelope().labels != new.envelope().labels))
    }

    /// Lets an update trigger the controller if `filter` holds for the old and the new object, or panics.
    #[must_use]
    pub fn on_change(self, filter: impl Fn(&K, &K) -> bool + Send + Sync + 'static) -> Self {
        // A sensitive object that was restored has no body to compare with.
        self.filter(move |old, new| Ok(!old.has_body() || filter(&old.decode()?, &new.decode()?)))
    }

    fn filter(
        mut self,
        filter: impl Fn(&Cached, &Cached) -> Result<bool, DecodeError> + Send + Sync + 'static,
    ) -> Self {
        if let Ok(source) = &mut self.source {
            source.filter = Some(match source.filter.take() {
                Some(earlier) => Arc::new(move |old, new| Ok(earlier(old, new)? || filter(old, new)?)),
                None => Arc::new(filter),
            });
        }
        self
    }

    fn with(mut self, change: impl FnOnce(&mut Source) -> Result<(), String>) -> Self {
        self.source = self.source.and_then(|mut source| match change(&mut source) {
            Ok(()) => Ok(source),
            Err(problem) => Err(format!("the feed of {}: {problem}", K::plural(&self.dyntype))),
        });
        self
    }
}

pub(crate) fn parse<T: FromStr<Err: Display>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|error: T::Err| error.to_string())
}

impl<K: Object> Clone for Feed<K> {
    fn clone(&self) -> Self {
        Self { source: self.source.clone(), dyntype: self.dyntype.clone() }
    }
}

impl<K: Resource> fmt::Debug for Feed<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Feed({})", K::plural(&self.dyntype))
    }
}
