//! Lists and watch events in any form, taken apart so that they can be compared.

use bytes::{Buf, Bytes, BytesMut};
use http::HeaderMap;
use http_body_util::BodyExt;
use prost::Message;
use serde_json::Value;
use warmlog_apimachinery::protobuf::{self, Unknown};
use warmlog_harness::{Raw, Reply};

pub const JSON: &str = "application/json";
pub const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";

/// The `Accept` headers of real clients. `{}` is `List` in a list.
pub const FORMS: [&str; 4] = [
    JSON,
    "application/vnd.kubernetes.protobuf, */*",
    "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1",
    "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1,application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1,application/json",
];

#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    Json(Value),
    Protobuf(Bytes),
}

#[derive(Debug)]
pub struct List {
    pub is_local: bool,
    pub content_type: String,
    pub whole: Content,
    pub kind: String,
    pub version: u64,
    pub token: Option<String>,
    pub remaining: Option<i64>,
    /// Without their types, which only some lists give.
    pub items: Vec<Content>,
}

#[derive(Debug, PartialEq)]
pub struct Event {
    pub kind: String,
    /// The API version and kind.
    pub object_type: (String, String),
    pub object: Content,
    pub version: u64,
}

pub struct Watch {
    pub is_local: bool,
    pub content_type: String,
    body: hyper::body::Incoming,
    unread: BytesMut,
}

/// Only the API server names its requests for its audit log.
pub fn is_local(headers: &HeaderMap) -> bool {
    !headers.contains_key("audit-id")
}

fn untyped(mut object: Value) -> Content {
    object.as_object_mut().unwrap().retain(|name, _| name != "kind" && name != "apiVersion");
    Content::Json(object)
}

impl List {
    pub async fn get(client: &Raw, url: &str, form: &str) -> Self {
        let reply = client.get(url, &form.replace("{}", "List")).await;
        assert_eq!(reply.status, 200, "{url}: {reply:?}");
        Self::parse(&reply)
    }

    pub fn parse(reply: &Reply) -> Self {
        let (whole, kind, version, token, remaining, items) = match Unknown::open(&reply.body) {
            Some(unknown) => {
                let protobuf::List { metadata, items } = unknown.content().unwrap();
                let items = items.into_iter().map(Content::Protobuf).collect();
                (
                    Content::Protobuf(reply.body.clone()),
                    unknown.type_meta.kind,
                    metadata.resource_version,
                    metadata.token,
                    metadata.remaining_item_count,
                    items,
                )
            }
            None => {
                let mut list = reply.json();
                // Go has more than one way to write nothing.
                list["metadata"].as_object_mut().unwrap().retain(|_, value| value != "");
                list["items"] = list["items"].as_array().cloned().unwrap_or_default().into();
                let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
                let kind = text(&list["kind"]);
                let version = text(&list["metadata"]["resourceVersion"]);
                let token = text(&list["metadata"]["continue"]);
                let items = list["items"].as_array().unwrap().iter().cloned().map(untyped).collect();
                let remaining = list["metadata"]["remainingItemCount"].as_i64();
                (Content::Json(list), kind, version, token, remaining, items)
            }
        };
        Self {
            is_local: is_local(&reply.headers),
            content_type: reply.headers["content-type"].to_str().unwrap().into(),
            whole,
            kind,
            version: version.parse().unwrap(),
            token: Some(token).filter(|token| !token.is_empty()),
            remaining,
            items,
        }
    }

    pub fn assert_same(&self, other: &Self, what: &str) {
        let outline = |list: &Self| {
            (list.content_type.clone(), list.kind.clone(), list.token.is_some(), list.remaining, list.names())
        };
        assert_eq!(outline(self), outline(other), "{what}");
        assert_eq!(self.items, other.items, "{what}");
        // The server itself spells a token in more than one way.
        assert!(self.token.is_some() || self.whole == other.whole, "{what}");
    }

    pub fn names(&self) -> Vec<String> {
        self.items.iter().map(Content::name).collect()
    }
}

impl Content {
    pub fn name(&self) -> String {
        match self {
            Self::Json(object) => object["metadata"]["name"].as_str().unwrap().into(),
            Self::Protobuf(bytes) => protobuf::AnyObject::decode(bytes.clone()).unwrap().metadata.name,
        }
    }
}

impl Event {
    pub fn ends_initial_events(&self) -> bool {
        const MARK: &str = "k8s.io/initial-events-end";
        self.kind == "BOOKMARK"
            && match &self.object {
                Content::Json(object) => object["metadata"]["annotations"][MARK] == "true",
                Content::Protobuf(bytes) => protobuf::Bookmark::decode(bytes.clone())
                    .unwrap()
                    .metadata
                    .annotations
                    .get(MARK)
                    .is_some_and(|value| value == "true"),
            }
    }

    /// The code and the reason of an error.
    pub fn status(&self) -> (i64, String) {
        assert_eq!((self.kind.as_str(), self.object_type.1.as_str()), ("ERROR", "Status"));
        match &self.object {
            Content::Json(status) => (status["code"].as_i64().unwrap(), status["reason"].as_str().unwrap().into()),
            Content::Protobuf(bytes) => {
                let status = protobuf::Status::decode(bytes.clone()).unwrap();
                (status.code.into(), status.reason)
            }
        }
    }
}

impl Watch {
    /// `url` has a query already.
    pub async fn open(client: &Raw, url: &str, form: &str) -> Self {
        let accept = form.replace("{}", "");
        let (head, body) =
            client.open("GET", &format!("{url}&watch=true"), &[("accept", &accept)], ()).await.into_parts();
        assert_eq!(head.status, 200, "{url}");
        let content_type = head.headers["content-type"].to_str().unwrap().into();
        Self { is_local: is_local(&head.headers), content_type, body, unread: BytesMut::new() }
    }

    /// `None` at a clean end.
    pub async fn next(&mut self) -> Option<Event> {
        self.try_next().await.expect("the watch broke off")
    }

    pub async fn try_next(&mut self) -> Result<Option<Event>, hyper::Error> {
        loop {
            if let Some(event) = if self.content_type == JSON { self.json_event() } else { self.protobuf_event() } {
                return Ok(Some(event));
            }
            match tokio::time::timeout(warmlog_harness::patience(), self.body.frame()).await.expect("no event came") {
                Some(frame) => self.unread.extend(frame?.into_data().unwrap()),
                None => {
                    assert!(self.unread.is_empty(), "the watch ended inside an event");
                    return Ok(None);
                }
            }
        }
    }

    /// The next events that are not bookmarks.
    pub async fn changes(&mut self, count: usize) -> Vec<Event> {
        let mut changes = Vec::new();
        while changes.len() < count {
            changes.extend(Some(self.next().await.expect("the watch ended")).filter(|event| event.kind != "BOOKMARK"));
        }
        changes
    }

    /// The objects of a streaming list, and the bookmark after them.
    pub async fn initial_events(&mut self) -> (Vec<Event>, Event) {
        let mut objects = Vec::new();
        loop {
            match self.next().await.expect("the watch ended") {
                event if event.kind == "ADDED" => objects.push(event),
                event if event.ends_initial_events() => return (objects, event),
                event => panic!("{event:?} came among the objects"),
            }
        }
    }

    fn json_event(&mut self) -> Option<Event> {
        let line = self.unread.split_to(self.unread.iter().position(|byte| *byte == b'\n')? + 1);
        let mut event: Value = serde_json::from_slice(&line).unwrap();
        let object = event["object"].take();
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        Some(Event {
            kind: text(&event["type"]),
            object_type: (text(&object["apiVersion"]), text(&object["kind"])),
            version: text(&object["metadata"]["resourceVersion"]).parse().unwrap_or(0),
            object: untyped(object),
        })
    }

    fn protobuf_event(&mut self) -> Option<Event> {
        let length = u32::from_be_bytes(*self.unread.first_chunk()?) as usize;
        let mut frame = (self.unread.len() >= 4 + length).then(|| self.unread.split_to(4 + length))?;
        frame.advance(4);
        let event = protobuf::WatchEvent::decode(frame).unwrap();
        let unknown = Unknown::open(&event.object.raw).unwrap();
        let version =
            unknown.content::<protobuf::Bookmark>().and_then(|object| object.metadata.resource_version.parse().ok());
        Some(Event {
            kind: event.kind,
            object_type: (unknown.type_meta.api_version, unknown.type_meta.kind),
            object: Content::Protobuf(unknown.raw),
            version: version.unwrap_or(0),
        })
    }
}

pub const STREAMING: &str = "sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true";
