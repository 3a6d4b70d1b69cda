//! Lists and watch events as the API server spells them, around the bytes that it sent for each object.

use http::StatusCode;
use prost::Message;
use serde_json::{Value, json};
use warmlog_apimachinery::documents::status;
use warmlog_apimachinery::form::{JSON, PARTIAL, PROTOBUF};
use warmlog_apimachinery::protobuf::{self, Wrapper, begin_field, field_size};
use warmlog_engine::cache::EventType;
use warmlog_store::record::{Encoding, FeedSpec};

const INITIAL_EVENTS_END: &str = "k8s.io/initial-events-end";

pub(crate) struct ListMeta {
    pub(crate) version: u64,
    pub(crate) token: Option<String>,
    pub(crate) remaining: Option<usize>,
}

pub(crate) enum Encoder {
    /// Each text is the start of an object, up to the comma after its type.
    Json {
        recorded: String,
        object: String,
        item: String,
        list: String,
    },
    Protobuf {
        object: Wrapper,
        list: Wrapper,
    },
}

fn json_start(api_version: &str, kind: &str) -> String {
    format!(r#"{{"kind":{},"apiVersion":{},"#, Value::from(kind), Value::from(api_version))
}

impl Encoder {
    pub(crate) fn new(spec: &FeedSpec, list_kind: &str) -> Self {
        let own_version = spec.resource.api_version();
        let (api_version, kind) = if spec.metadata_only {
            ("meta.k8s.io/v1", PARTIAL)
        } else {
            (own_version.as_str(), spec.resource.kind.as_str())
        };
        match spec.encoding {
            Encoding::Protobuf => {
                Self::Protobuf { object: Wrapper::new(api_version, kind), list: Wrapper::new(api_version, list_kind) }
            }
            Encoding::Json | Encoding::Either => Self::Json {
                recorded: json_start(&own_version, &spec.resource.kind),
                object: json_start(api_version, kind),
                // Items of a built-in list have no type. A custom object starts otherwise, and so keeps its own.
                item: if spec.metadata_only { json_start(api_version, kind) } else { "{".into() },
                list: json_start(api_version, list_kind),
            },
        }
    }

    pub(crate) fn content_type(&self, is_watch: bool) -> String {
        match self {
            Self::Json { .. } => JSON.into(),
            Self::Protobuf { .. } if is_watch => format!("{PROTOBUF};stream=watch"),
            Self::Protobuf { .. } => PROTOBUF.into(),
        }
    }

    /// Protobuf starts with its length, and so needs the items' sizes. It returns that of the whole answer.
    pub(crate) fn begin_list(
        &self,
        meta: &ListMeta,
        sizes: impl Iterator<Item = usize>,
        out: &mut Vec<u8>,
    ) -> Option<usize> {
        let ListMeta { version, token, remaining } = meta;
        match self {
            Self::Json { list, .. } => {
                let token = token.as_ref().map(|token| format!(r#","continue":"{token}""#)).unwrap_or_default();
                let remaining = remaining.map(|count| format!(r#","remainingItemCount":{count}"#)).unwrap_or_default();
                out.extend(
                    format!(r#"{list}"metadata":{{"resourceVersion":"{version}"{token}{remaining}}},"items":["#)
                        .bytes(),
                );
                None
            }
            Self::Protobuf { list, .. } => {
                let metadata = protobuf::ListMeta {
                    self_link: String::new(),
                    resource_version: version.to_string(),
                    token: token.clone().unwrap_or_default(),
                    remaining_item_count: remaining.and_then(|count| count.try_into().ok()),
                };
                let head = protobuf::List { metadata, items: Vec::new() }.encode_to_vec();
                let length = head.len() + sizes.map(field_size).sum::<usize>();
                list.begin(length, out);
                out.extend(head);
                Some(list.size(length))
            }
        }
    }

    pub(crate) fn item(&self, index: usize, body: &[u8], out: &mut Vec<u8>) {
        match self {
            Self::Json { recorded, item, .. } => {
                out.extend((index > 0).then_some(b','));
                retyped(body, recorded, item, out);
            }
            Self::Protobuf { .. } => {
                begin_field(2, body.len(), out);
                out.extend(body);
            }
        }
    }

    pub(crate) fn end_list(&self, out: &mut Vec<u8>) {
        out.extend(match self {
            Self::Json { .. } => b"]}\n",
            Self::Protobuf { .. } => Wrapper::END,
        });
    }

    pub(crate) fn change(&self, kind: EventType, body: &[u8], out: &mut Vec<u8>) {
        let kind = match kind {
            EventType::Added => "ADDED",
            EventType::Modified => "MODIFIED",
            EventType::Deleted => "DELETED",
        };
        match self {
            Self::Json { recorded, object, .. } => json_event(kind, out, |out| retyped(body, recorded, object, out)),
            Self::Protobuf { object, .. } => protobuf_event(kind, object, body, out),
        }
    }

    pub(crate) fn bookmark(&self, version: u64, ends_objects: bool, out: &mut Vec<u8>) {
        let annotations = ends_objects.then(|| (INITIAL_EVENTS_END.into(), "true".into())).into_iter().collect();
        let metadata = protobuf::BookmarkMeta { resource_version: version.to_string(), annotations };
        match self {
            Self::Json { object, .. } => {
                let mut json = json!({"resourceVersion": metadata.resource_version});
                if ends_objects {
                    json["annotations"] = json!(metadata.annotations);
                }
                json_event("BOOKMARK", out, |out| out.extend(format!(r#"{object}"metadata":{json}}}"#).bytes()));
            }
            Self::Protobuf { object, .. } => {
                protobuf_event("BOOKMARK", object, &protobuf::Bookmark { metadata }.encode_to_vec(), out)
            }
        }
    }

    /// The 410 that makes a client list again.
    pub(crate) fn expired(&self, version: u64, out: &mut Vec<u8>) {
        let code = StatusCode::GONE;
        let reason = "Expired";
        let message = format!("too old resource version: {version}");
        match self {
            Self::Json { .. } => json_event("ERROR", out, |out| out.extend(status(code, &message).to_string().bytes())),
            Self::Protobuf { .. } => {
                let status = protobuf::Status {
                    metadata: None,
                    status: "Failure".into(),
                    message,
                    reason: reason.into(),
                    details: None,
                    code: code.as_u16().into(),
                };
                protobuf_event("ERROR", &Wrapper::new("v1", "Status"), &status.encode_to_vec(), out);
            }
        }
    }
}

fn retyped(body: &[u8], old_start: &str, new_start: &str, out: &mut Vec<u8>) {
    match body.strip_prefix(old_start.as_bytes()) {
        Some(rest) => [new_start.as_bytes(), rest].iter().for_each(|part| out.extend(*part)),
        None => out.extend(body),
    }
}

fn json_event(kind: &str, out: &mut Vec<u8>, object: impl FnOnce(&mut Vec<u8>)) {
    [r#"{"type":""#, kind, r#"","object":"#].iter().for_each(|part| out.extend(part.bytes()));
    object(out);
    out.extend(b"}\n");
}

/// A length, and then a [`protobuf::WatchEvent`].
fn protobuf_event(kind: &str, wrapper: &Wrapper, message: &[u8], out: &mut Vec<u8>) {
    let wrapped = wrapper.size(message.len());
    out.extend(((field_size(kind.len()) + field_size(field_size(wrapped))) as u32).to_be_bytes());
    begin_field(1, kind.len(), out);
    out.extend(kind.bytes());
    begin_field(2, field_size(wrapped), out);
    begin_field(1, wrapped, out);
    wrapper.begin(message.len(), out);
    out.extend(message);
    out.extend(Wrapper::END);
}
