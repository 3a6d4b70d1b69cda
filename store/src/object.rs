//! A Kubernetes object as the log keeps it: an envelope that is read often, and a body that is not.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Body, Time};

/// A string that needs no allocation when it is short, as most labels and kinds are.
pub type Text = compact_str::CompactString;

/// An object's namespace and name. Keys sort in the order of the API server's lists.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key(Arc<str>);

impl Key {
    /// The key of `name` in `namespace`, which is `None` for a cluster-scoped object.
    pub fn new(namespace: Option<&str>, name: &str) -> Self {
        // The slash is always there, so that a name with one in it cannot pass for a namespace.
        Self([namespace.unwrap_or_default(), "/", name].concat().into())
    }

    /// From `namespace/name`, or the name of a cluster-scoped object.
    pub fn parse(text: &str) -> Self {
        text.split_once('/').map_or_else(|| Self::new(None, text), |(namespace, name)| Self::new(Some(namespace), name))
    }

    /// Sorts before every key in `namespace`, or before every key at all.
    pub fn start_of(namespace: Option<&str>) -> Self {
        namespace.map_or_else(|| Self("".into()), |namespace| Self::new(Some(namespace), ""))
    }

    pub fn namespace(&self) -> Option<&str> {
        self.0.split_once('/').map(|(namespace, _)| namespace).filter(|namespace| !namespace.is_empty())
    }

    pub fn name(&self) -> &str {
        self.0.split_once('/').map_or(&self.0, |(_, name)| name)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.strip_prefix('/').unwrap_or(&self.0))
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.to_string(), f)
    }
}

macro_rules! opaque_text {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub struct $name(Text);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(text.into())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

opaque_text! {
    /// Tells an object from its predecessors of the same name.
    Uid
}

opaque_text! {
    ResourceVersion
}

impl ResourceVersion {
    /// The version as a number that can be compared. Some aggregated servers use other text.
    pub fn number(&self) -> Option<u64> {
        self.0.parse().ok()
    }
}

/// One entry of `metadata.ownerReferences`, as written.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    /// The owner's group and version. Nothing says that it parses.
    pub api_version: Text,
    pub kind: Text,
    pub name: Text,
    pub uid: Uid,
    pub controller: bool,
    /// Whether a foreground deletion of the owner waits for this object.
    pub blocks_deletion: bool,
}

/// What is read from an object once, on arrival. It is logged even when the body is not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Envelope {
    pub key: Key,
    pub uid: Uid,
    pub version: ResourceVersion,
    pub generation: Option<i64>,
    pub labels: Arc<[(Text, Text)]>,
    pub owners: Arc<[Owner]>,
    pub finalizers: Box<[Text]>,
    pub created: Option<Time>,
    pub deleted: Option<Time>,
}

impl Envelope {
    /// Whether more than its metadata and status may have changed since `old`, or its deletion has begun.
    pub fn is_new_generation(&self, old: &Self) -> bool {
        self.generation.is_none() || self.generation != old.generation || self.deleted != old.deleted
    }

    /// Takes `other`'s labels and owners where they are the same, so that one copy serves both. Says whether both were.
    pub fn share_with(&mut self, other: &Self) -> bool {
        share(&mut self.labels, &other.labels) & share(&mut self.owners, &other.owners)
    }

    pub fn label(&self, name: &str) -> Option<&str> {
        self.labels.iter().find(|(label, _)| label == name).map(|(_, value)| value.as_str())
    }
}

fn share<T: PartialEq>(own: &mut Arc<[T]>, other: &Arc<[T]>) -> bool {
    let is_same = own == other;
    if is_same {
        own.clone_from(other);
    }
    is_same
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Object {
    pub envelope: Envelope,
    /// The server's own bytes.
    pub body: Body,
    pub indexed: IndexValues,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct IndexId(pub u64);

/// An object's values in each custom index.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum IndexValues {
    /// Values that are logged.
    Stored(Box<[(IndexId, Text)]>),
    /// Values that were read from a sensitive body, and like it are never serialized.
    Sensitive(#[serde(skip)] Box<[(IndexId, Text)]>),
}

impl IndexValues {
    pub fn as_slice(&self) -> &[(IndexId, Text)] {
        let (Self::Stored(values) | Self::Sensitive(values)) = self;
        values
    }
}

impl fmt::Debug for IndexValues {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stored(values) => values.fmt(f),
            Self::Sensitive(_) => f.write_str("Sensitive"),
        }
    }
}

impl Object {
    /// An object that is in no custom index.
    pub fn new(envelope: Envelope, body: Body) -> Self {
        Self { envelope, body, indexed: IndexValues::Stored(Box::default()) }
    }

    pub fn bare(envelope: Envelope) -> Self {
        Self::new(envelope, Body::Sensitive(None))
    }
}
