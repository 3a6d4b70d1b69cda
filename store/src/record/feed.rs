//! What records say about feeds.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::{IndexId, Position, ResourceVersion, Text, Time, Uid};

/// Stands for a [`FeedSpec`] in records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FeedId(pub u64);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resource {
    /// The API group, empty for the core group.
    pub group: Text,
    pub version: Text,
    /// The name in URLs.
    pub plural: Text,
    pub singular: Text,
    pub kind: Text,
    pub short_names: Vec<Text>,
    pub namespaced: bool,
}

impl Resource {
    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.to_string() } else { format!("{}/{}", self.group, self.version) }
    }

    /// Whether `other` serves the same objects, in whatever version.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.group == other.group && self.plural == other.plural
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.group.is_empty() { f.write_str(&self.plural) } else { write!(f, "{}.{}", self.plural, self.group) }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Encoding {
    /// JSON, with `kind` and `apiVersion`.
    #[default]
    Json,
    /// The kind's own protobuf message, with nothing around it.
    Protobuf,
    /// Protobuf while every field is known, and JSON otherwise. Its readers cannot tell it from JSON.
    Either,
}

impl Encoding {
    /// That of one body. No protobuf message starts as JSON does.
    pub fn of(body: &[u8]) -> Self {
        if body.starts_with(b"{") { Self::Json } else { Self::Protobuf }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FeedSpec {
    pub resource: Resource,
    /// The one namespace that it covers, or `None` for all.
    pub namespace: Option<Text>,
    pub labels: String,
    pub fields: String,
    pub encoding: Encoding,
    pub metadata_only: bool,
    pub drops_managed_fields: bool,
    /// Whether bodies stay off the disk.
    pub sensitive: bool,
}

impl FeedSpec {
    /// Whether both ask the server for the same thing, and keep the same of it.
    pub fn is_same_stream(&self, other: &Self) -> bool {
        // Short names can change with a CRD.
        self.resource.is_same_as(&other.resource)
            && self.resource.version == other.resource.version
            && *self == Self { resource: self.resource.clone(), ..other.clone() }
    }

    /// Whether its namespace takes in objects of this one.
    pub fn covers(&self, namespace: Option<&str>) -> bool {
        self.namespace.is_none() || self.namespace.as_deref() == namespace
    }

    /// The same with a selector that no object of its namespace matches. It is what a namespace that leaves amounts to.
    pub fn emptied(&self) -> Self {
        Self {
            fields: format!("metadata.namespace!={}", self.namespace.as_deref().unwrap_or_default()),
            ..self.clone()
        }
    }

    pub fn is_emptied(&self) -> bool {
        self.namespace.is_some() && self.fields == self.emptied().fields
    }

    /// Whether an object can leave the feed without being deleted.
    pub fn is_filtered(&self) -> bool {
        !self.labels.is_empty() || !self.fields.is_empty()
    }
}

impl fmt::Display for FeedSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.resource.fmt(f)?;
        if let Some(namespace) = &self.namespace {
            write!(f, " in {namespace}")?;
        }
        let protobuf = if self.encoding == Encoding::Protobuf { "protobuf" } else { "" };
        [self.labels.as_str(), &self.fields, if self.metadata_only { "metadata only" } else { "" }, protobuf]
            .iter()
            .filter(|text| !text.is_empty())
            .try_for_each(|text| write!(f, " ({text})"))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterIdentity {
    /// The UID of the `kube-system` namespace, where it may be read.
    pub system_uid: Option<Uid>,
    /// Hashes of the certificate authorities that the client trusts.
    pub authorities: Vec<u64>,
}

impl ClusterIdentity {
    /// Whether there is evidence that `other` is another cluster.
    pub fn differs_from(&self, other: &Self) -> bool {
        if let (Some(ours), Some(theirs)) = (&self.system_uid, &other.system_uid) {
            return ours != theirs;
        }
        let both_known = !self.authorities.is_empty() && !other.authorities.is_empty();
        both_known && !self.authorities.iter().any(|authority| other.authorities.contains(authority))
    }
}

/// What decides how the server spells an object. Defaults change bodies without changing versions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schema {
    pub server: Text,
    /// A mark of the CustomResourceDefinition, for a resource that has one.
    pub definition: Option<Text>,
}

/// Why a feed listed, or was repaired.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, VariantArray)]
#[serde(rename_all = "camelCase")]
pub enum ListReason {
    /// The store had not recorded the feed.
    FirstUse,
    /// The server could no longer replay from the cursor.
    Gap,
    /// Nothing showed that the feed had caught up.
    Unproven,
    /// The API server's release changed.
    ServerChanged,
    /// The CustomResourceDefinition changed.
    DefinitionChanged,
    /// The server's history does not hold the cursor.
    Rewound,
    /// The store came from another cluster.
    OtherCluster,
    /// Bodies are not stored, or did not decrypt.
    Sensitive,
    /// The last list or repair did not finish.
    Unfinished,
    /// An operator asked for it.
    Asked,
}

impl fmt::Display for ListReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::FirstUse => "the store had not recorded this feed",
            Self::Gap => "the server could no longer replay from the cursor",
            Self::Unproven => "no event or bookmark showed that the feed had caught up",
            Self::ServerChanged => "the API server's version changed",
            Self::DefinitionChanged => "the CustomResourceDefinition changed",
            Self::Rewound => "the server's history went back, as after an etcd restore",
            Self::OtherCluster => "the store came from another cluster",
            Self::Sensitive => "its objects are sensitive, and the store does not have their bodies",
            Self::Unfinished => "the last list or repair did not finish",
            Self::Asked => "an operator asked for it",
        })
    }
}

/// How far a feed has come.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FeedProgress {
    /// The last version logged. It is `None` from the start of a list to its end.
    pub cursor: Option<ResourceVersion>,
    /// The schema at the last whole list, or `None` before the first.
    pub schema: Option<Schema>,
    /// The last record that changed an object.
    pub last_change: Position,
    pub lists: BTreeMap<ListReason, u64>,
    /// The starts that needed no list.
    pub resumes: u64,
    /// The custom indexes that every object has its values for.
    pub indexes: Vec<IndexId>,
    /// Whether a reconciler has made a write that the feed may not have seen.
    pub writes_pending: bool,
    pub demanded: bool,
    /// The version of the last change or list. The objects are the same from there to the cursor.
    pub unchanged_since: Option<u64>,
}

/// What may be wrong with a cache that is in use, and is checked beside its watch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Doubts {
    /// The feed resumed in what may be another history. Its metadata is compared with the server's at this time.
    pub audit_at: Option<Time>,
    /// No object up to this version is known to have the server's body, so the newest of them are compared.
    pub unwitnessed: Option<u64>,
    /// The server's history went back, so equal versions may have different bodies.
    pub is_rewound: bool,
    pub older_server: Option<OlderServer>,
}

/// Some bodies have come from an older API server than the newest that the feed has met.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OlderServer {
    /// Objects past this version may lack the newer server's defaults.
    pub after: u64,
    pub since: Time,
}

/// A way to compare a whole feed with the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, VariantArray)]
#[serde(rename_all = "camelCase")]
pub enum Transfer {
    /// Every body.
    List,
    /// The metadata, and the bodies that changed.
    Repair,
    /// The metadata, beside the watch.
    Audit,
}

/// What a feed has fetched, besides the lists that [`FeedProgress`] counts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Traffic {
    pub repairs: BTreeMap<ListReason, u64>,
    pub audits: u64,
    pub bytes: BTreeMap<Transfer, u64>,
}
