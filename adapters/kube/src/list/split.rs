//! The bytes of a list, cut into its items as they come, so that no answer is ever held whole.

use bytes::{Buf, BytesMut};
use memchr::memchr2;
use prost::Message;
use prost::encoding::decode_varint;
use serde::Deserialize;
use warmlog_apimachinery::protobuf::{self, MAGIC};
use warmlog_store::ResourceVersion;
use warmlog_store::record::Encoding;

use crate::ApiError;

/// All of a list but its items.
const MAX_OUTLINE_BYTES: usize = 1 << 20;
/// Two varints.
const MAX_FIELD_HEAD_BYTES: usize = 20;

/// What a list says besides its items.
#[derive(Debug, Default, PartialEq, Deserialize)]
pub(crate) struct Outline {
    #[serde(default)]
    pub(crate) kind: String,
    pub(crate) metadata: ListMetadata,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ListMetadata {
    pub(crate) resource_version: ResourceVersion,
    #[serde(rename = "continue")]
    pub(crate) token: Option<String>,
    pub(crate) remaining_item_count: Option<usize>,
}

pub(crate) enum Splitter {
    Json(JsonSplitter),
    Protobuf(ProtobufSplitter),
}

#[derive(Default)]
pub(crate) struct JsonSplitter {
    /// The list's text, with a zero in place of all its items.
    outline: Vec<u8>,
    /// How much of the buffer has been scanned.
    scanned: usize,
    depth: usize,
    is_in_string: bool,
    is_in_items: bool,
}

#[derive(Default)]
pub(crate) struct ProtobufSplitter {
    outline: Outline,
    has_magic: bool,
    /// The bytes of the list that are still to come, once the wrapper around it has been opened.
    left: Option<usize>,
}

impl Splitter {
    pub(crate) fn new(encoding: Encoding) -> Self {
        match encoding {
            Encoding::Json => Self::Json(JsonSplitter::default()),
            _ => Self::Protobuf(ProtobufSplitter::default()),
        }
    }

    /// Takes the next item off `buffer`, if all of it is there.
    pub(crate) fn next(&mut self, buffer: &mut BytesMut) -> Result<Option<BytesMut>, ApiError> {
        match self {
            Self::Json(splitter) => splitter.next(buffer),
            Self::Protobuf(splitter) => splitter.next(buffer),
        }
    }

    /// `rest` is what `next` has left of a whole answer.
    pub(crate) fn finish(&mut self, rest: &[u8]) -> Result<Outline, ApiError> {
        let mut outline: Outline = match self {
            Self::Json(splitter) => serde_json::from_slice(&[&splitter.outline, rest].concat())
                .map_err(|error| ApiError::malformed("the list", &error))?,
            Self::Protobuf(splitter) if splitter.left == Some(0) && rest.is_empty() => {
                std::mem::take(&mut splitter.outline)
            }
            Self::Protobuf(_) => return Err(ApiError::Malformed("the list is cut short".into())),
        };
        if outline.metadata.resource_version.as_str().is_empty() {
            return Err(ApiError::Malformed("the list has no resourceVersion".into()));
        }
        outline.metadata.token.take_if(|token| token.is_empty());
        Ok(outline)
    }
}

impl JsonSplitter {
    /// A list has one array at its top, and the objects in that are its items.
    fn next(&mut self, buffer: &mut BytesMut) -> Result<Option<BytesMut>, ApiError> {
        while let Some(byte) = self.next_outside_strings(buffer) {
            match byte {
                b'{' if self.is_in_items && self.depth == 2 => {
                    let before = buffer.split_to(self.scanned - 1);
                    self.scanned = 1;
                    self.depth += 1;
                    self.add_to_outline(&before)?;
                }
                b'{' | b'[' => {
                    self.depth += 1;
                    if self.depth == 2 {
                        self.is_in_items = byte == b'[';
                    }
                }
                b'}' | b']' => {
                    self.depth = self.depth.saturating_sub(1);
                    if self.is_in_items && self.depth == 2 {
                        return Ok(Some(buffer.split_to(std::mem::take(&mut self.scanned))));
                    }
                }
                _ => {}
            }
        }
        Ok(None)
    }

    fn next_outside_strings(&mut self, buffer: &[u8]) -> Option<u8> {
        while self.is_in_string {
            let Some(offset) = memchr2(b'"', b'\\', buffer.get(self.scanned..)?) else {
                self.scanned = buffer.len();
                return None;
            };
            self.is_in_string = buffer[self.scanned + offset] == b'\\';
            // What is escaped is passed over, even if it has not come yet.
            self.scanned += offset + 1 + usize::from(self.is_in_string);
        }
        let byte = *buffer.get(self.scanned)?;
        self.scanned += 1;
        self.is_in_string = byte == b'"';
        Some(byte)
    }

    fn add_to_outline(&mut self, before_item: &[u8]) -> Result<(), ApiError> {
        if self.outline.is_empty() || before_item.trim_ascii() != b"," {
            self.outline.extend(before_item.iter().chain(b"0"));
        }
        if self.outline.len() > MAX_OUTLINE_BYTES {
            return Err(ApiError::too_large("the list's own metadata", MAX_OUTLINE_BYTES));
        }
        Ok(())
    }
}

impl ProtobufSplitter {
    fn next(&mut self, buffer: &mut BytesMut) -> Result<Option<BytesMut>, ApiError> {
        let malformed = || ApiError::malformed_protobuf("the list");
        if !self.has_magic && buffer.len() >= MAGIC.len() {
            self.has_magic = buffer.split_to(MAGIC.len()) == MAGIC;
            self.has_magic.then_some(()).ok_or_else(malformed)?;
        }
        while let Some((number, head, length)) = field_head(buffer).filter(|_| self.has_magic) {
            let size = head.checked_add(length).ok_or_else(malformed)?;
            if (number, self.left) == (2, None) {
                buffer.advance(head);
                self.left = Some(length);
                continue;
            }
            if buffer.len() < size {
                return Ok(None);
            }
            let content = buffer.split_to(size).split_off(head);
            match (number, &mut self.left) {
                (1, None) => self.outline.kind = protobuf::TypeMeta::decode(content).map_err(|_| malformed())?.kind,
                (_, None | Some(0)) => {}
                (_, Some(left)) => {
                    *left = left.checked_sub(size).ok_or_else(malformed)?;
                    match number {
                        1 => {
                            self.outline.metadata = protobuf::ListMeta::decode(content).map_err(|_| malformed())?.into()
                        }
                        2 => return Ok(Some(content)),
                        _ => {}
                    }
                }
            }
        }
        if buffer.len() < MAX_FIELD_HEAD_BYTES { Ok(None) } else { Err(malformed()) }
    }
}

/// The number of the first field, the size of its head, and its length. A list has only fields with a length.
fn field_head(buffer: &[u8]) -> Option<(u64, usize, usize)> {
    let mut rest = buffer;
    let key = decode_varint(&mut rest).ok().filter(|key| key & 7 == 2)?;
    let length = decode_varint(&mut rest).ok()?.try_into().ok()?;
    Some((key >> 3, buffer.len() - rest.len(), length))
}

impl From<protobuf::ListMeta> for ListMetadata {
    fn from(metadata: protobuf::ListMeta) -> Self {
        Self {
            resource_version: metadata.resource_version.as_str().into(),
            token: Some(metadata.token),
            remaining_item_count: metadata.remaining_item_count.and_then(|count| count.try_into().ok()),
        }
    }
}
