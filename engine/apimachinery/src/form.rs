//! The forms that objects come in, and the media types that ask for them.

use warmlog_store::record::{Encoding, FeedSpec};

pub const JSON: &str = "application/json";
pub const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
/// The kind of an object that is only its metadata.
pub const PARTIAL: &str = "PartialObjectMetadata";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Form {
    pub encoding: Encoding,
    pub metadata_only: bool,
}

impl Form {
    pub const METADATA: Self = Self { encoding: Encoding::Json, metadata_only: true };

    pub fn of(spec: &FeedSpec) -> Self {
        Self { encoding: spec.encoding, metadata_only: spec.metadata_only }
    }

    pub fn media_type(self) -> &'static str {
        match self.encoding {
            Encoding::Json => JSON,
            Encoding::Protobuf | Encoding::Either => PROTOBUF,
        }
    }

    /// Its entry in an `Accept` header.
    pub fn offer(self, is_list: bool) -> String {
        match (self.metadata_only, if is_list { "List" } else { "" }) {
            (true, list) => format!("{};as={PARTIAL}{list};g=meta.k8s.io;v=v1", self.media_type()),
            (false, _) => self.media_type().into(),
        }
    }

    /// A whole `Accept` header. A server that cannot send metadata alone may send all of the JSON, which is then cut down.
    pub fn accept(self, is_list: bool) -> String {
        match self.encoding {
            Encoding::Either => {
                format!("{},{}", self.offer(is_list), Self { encoding: Encoding::Json, ..self }.accept(is_list))
            }
            Encoding::Json if self.metadata_only => format!("{},{JSON}", self.offer(is_list)),
            _ => self.offer(is_list),
        }
    }
}
