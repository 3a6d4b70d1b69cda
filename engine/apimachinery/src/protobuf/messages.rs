//! The messages that are the same for every kind, with only the fields that warmlog reads or writes.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint, encoded_len_varint};

/// Whatever is not a watch event starts with this, and goes on as an [`Unknown`].
pub const MAGIC: &[u8] = b"k8s\0";

#[derive(Message)]
pub struct Unknown {
    #[prost(message, required, tag = "1")]
    pub type_meta: TypeMeta,
    #[prost(bytes = "bytes", tag = "2")]
    pub raw: Bytes,
}

#[derive(Message)]
pub struct TypeMeta {
    #[prost(string, required, tag = "1")]
    pub api_version: String,
    #[prost(string, required, tag = "2")]
    pub kind: String,
}

/// Every kind has its metadata first.
#[derive(Message)]
pub struct AnyObject {
    #[prost(message, required, tag = "1")]
    pub metadata: ObjectMeta,
}

/// What tells one version of an object from another.
#[derive(Message)]
pub struct Versioned {
    #[prost(message, required, tag = "1")]
    pub metadata: VersionedMeta,
}

#[derive(Message)]
pub struct VersionedMeta {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "3")]
    pub namespace: String,
    #[prost(string, tag = "5")]
    pub uid: String,
    #[prost(string, tag = "6")]
    pub resource_version: String,
}

#[derive(Message)]
pub struct ObjectMeta {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "3")]
    pub namespace: String,
    #[prost(string, tag = "5")]
    pub uid: String,
    #[prost(string, tag = "6")]
    pub resource_version: String,
    #[prost(int64, tag = "7")]
    pub generation: i64,
    #[prost(message, optional, tag = "8")]
    pub creation_timestamp: Option<Timestamp>,
    #[prost(message, optional, tag = "9")]
    pub deletion_timestamp: Option<Timestamp>,
    #[prost(btree_map = "string, string", tag = "11")]
    pub labels: BTreeMap<String, String>,
    #[prost(message, repeated, tag = "13")]
    pub owner_references: Vec<OwnerReference>,
    #[prost(string, repeated, tag = "14")]
    pub finalizers: Vec<String>,
}

/// An empty one is Go's zero time.
#[derive(Message)]
pub struct Timestamp {
    #[prost(int64, optional, tag = "1")]
    pub seconds: Option<i64>,
}

#[derive(Message)]
pub struct OwnerReference {
    #[prost(string, tag = "1")]
    pub kind: String,
    #[prost(string, tag = "3")]
    pub name: String,
    #[prost(string, tag = "4")]
    pub uid: String,
    #[prost(string, tag = "5")]
    pub api_version: String,
    #[prost(bool, tag = "6")]
    pub controller: bool,
    #[prost(bool, tag = "7")]
    pub block_owner_deletion: bool,
}

#[derive(Message)]
pub struct Bookmark {
    #[prost(message, required, tag = "1")]
    pub metadata: BookmarkMeta,
}

#[derive(Message)]
pub struct BookmarkMeta {
    #[prost(string, tag = "6")]
    pub resource_version: String,
    #[prost(btree_map = "string, string", tag = "12")]
    pub annotations: BTreeMap<String, String>,
}

#[derive(Message)]
pub struct List {
    #[prost(message, required, tag = "1")]
    pub metadata: ListMeta,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub items: Vec<Bytes>,
}

#[derive(Message)]
pub struct ListMeta {
    #[prost(string, required, tag = "1")]
    pub self_link: String,
    #[prost(string, required, tag = "2")]
    pub resource_version: String,
    #[prost(string, required, tag = "3")]
    pub token: String,
    #[prost(int64, optional, tag = "4")]
    pub remaining_item_count: Option<i64>,
}

#[derive(Message)]
pub struct WatchEvent {
    #[prost(string, tag = "1")]
    pub kind: String,
    #[prost(message, required, tag = "2")]
    pub object: RawExtension,
}

#[derive(Message)]
pub struct RawExtension {
    #[prost(bytes = "bytes", tag = "1")]
    pub raw: Bytes,
}

#[derive(Message)]
pub struct Status {
    #[prost(message, optional, tag = "1")]
    pub metadata: Option<ListMeta>,
    #[prost(string, tag = "2")]
    pub status: String,
    #[prost(string, tag = "3")]
    pub message: String,
    #[prost(string, tag = "4")]
    pub reason: String,
    #[prost(message, optional, tag = "5")]
    pub details: Option<StatusDetails>,
    #[prost(int32, tag = "6")]
    pub code: i32,
}

#[derive(Message)]
pub struct StatusDetails {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(int32, optional, tag = "5")]
    pub retry_after_seconds: Option<i32>,
    #[prost(string, tag = "6")]
    pub uid: String,
}

impl Unknown {
    /// `None` if the bytes are something else.
    pub fn open(bytes: &Bytes) -> Option<Self> {
        Self::decode(bytes.slice_ref(bytes.strip_prefix(MAGIC)?)).ok()
    }

    /// The message inside.
    pub fn content<M: Message + Default>(&self) -> Option<M> {
        M::decode(self.raw.clone()).ok()
    }
}

/// What stands around the messages of one kind. It lets them be written without being put together first.
pub struct Wrapper(Vec<u8>);

impl Wrapper {
    /// The content's encoding and type, which the server leaves empty.
    pub const END: &[u8] = b"\x1a\0\x22\0";

    pub fn new(api_version: &str, kind: &str) -> Self {
        let type_meta = TypeMeta { api_version: api_version.into(), kind: kind.into() };
        Self([MAGIC, &Unknown { type_meta, raw: Bytes::new() }.encode_to_vec()].concat())
    }

    /// The size of a message of `length` bytes once it is wrapped.
    pub fn size(&self, length: usize) -> usize {
        self.0.len() + field_size(length) + Self::END.len()
    }

    /// Writes what comes before a message of `length` bytes.
    pub fn begin(&self, length: usize, out: &mut Vec<u8>) {
        out.extend(&self.0);
        begin_field(2, length, out);
    }
}

/// The size of a field with a number below 16 that holds `length` bytes.
pub fn field_size(length: usize) -> usize {
    1 + encoded_len_varint(length as u64) + length
}

pub fn begin_field(number: u32, length: usize, out: &mut Vec<u8>) {
    encode_key(number, WireType::LengthDelimited, out);
    encode_varint(length as u64, out);
}
