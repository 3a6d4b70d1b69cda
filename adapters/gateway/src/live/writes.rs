//! Logging the writes that pass through. A write never waits for its record.

use std::io::Read;
use std::mem;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use flate2::read::GzDecoder;
use http::header::CONTENT_ENCODING;
use http::{HeaderMap, Method, Request, StatusCode};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use tokio::sync::{Mutex, mpsc};
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;
use warmlog_apimachinery::protobuf::{self, Unknown};
use warmlog_engine::controller::Sent;
use warmlog_engine::driver::Handle;
use warmlog_engine::text::clipped;
use warmlog_store::record::ClientWrite;
use warmlog_store::{Text, Time};

use super::Counters;
use super::agent::user_agent;

/// More wait only while the store restores or stalls, and are then counted and dropped.
const MAX_WAITING: usize = 8192;
/// Above the API server's limit on an object.
const MAX_ANSWER_BYTES: usize = 8 << 20;
const MAX_TEXT_BYTES: usize = 256;

type Waiting = (ClientWrite, TaskTrackerToken);

pub(super) struct Writes {
    sender: mpsc::Sender<Waiting>,
    receiver: Mutex<mpsc::Receiver<Waiting>>,
    engine: OnceLock<Handle>,
    unlogged: TaskTracker,
    counters: Arc<Counters>,
}

/// A write that is under way. It is logged when dropped, so also if its client or the server goes away.
pub(super) struct PendingWrite {
    writes: Arc<Writes>,
    write: ClientWrite,
    /// Whether the request bears one of the gateway's own tokens.
    is_own: bool,
    answer: Vec<u8>,
    is_gzipped: bool,
    token: TaskTrackerToken,
}

/// What an answer says about the object: in `metadata`, or for a Status in `details`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Identity {
    name: String,
    uid: String,
    resource_version: String,
}

#[derive(Deserialize)]
struct Answer {
    kind: String,
    metadata: Option<Identity>,
    details: Option<Identity>,
}

impl Writes {
    pub(super) fn new(counters: Arc<Counters>) -> Self {
        let (sender, receiver) = mpsc::channel(MAX_WAITING);
        Self { sender, receiver: Mutex::new(receiver), engine: OnceLock::new(), unlogged: TaskTracker::new(), counters }
    }

    /// `None` for a request that changes no object.
    pub(super) fn begin<B>(self: &Arc<Self>, request: &Request<B>, is_own: bool) -> Option<PendingWrite> {
        let url = request.uri().path_and_query()?.to_string();
        let sent = Sent { method: request.method().to_string(), url, body: Bytes::new() };
        let path = sent.target().filter(|_| sent.is_write())?;
        let text = |part: &str| Text::from(clipped(&percent_decode_str(part).decode_utf8_lossy(), MAX_TEXT_BYTES));
        let verb = match *request.method() {
            Method::POST => "create",
            Method::PUT => "update",
            Method::PATCH => "patch",
            _ if path.name.is_some() => "delete",
            _ => "deletecollection",
        };
        let write = ClientWrite {
            began: Time::now(),
            after: self.engine.get().map(|handle| handle.view().position()).unwrap_or_default(),
            verb: verb.into(),
            group: text(path.group),
            plural: text(path.plural),
            subresource: path.subresource.map(text),
            namespace: path.namespace.map(text),
            name: path.name.map(text),
            agent: user_agent(request.headers()).into(),
            ..ClientWrite::default()
        };
        Some(PendingWrite {
            writes: self.clone(),
            write,
            is_own,
            answer: Vec::new(),
            is_gzipped: false,
            token: self.unlogged.token(),
        })
    }

    pub(super) async fn log_to(self: Arc<Self>, handle: Handle) {
        let handle = self.engine.get_or_init(|| handle);
        let mut receiver = self.receiver.lock().await;
        let mut batch = Vec::new();
        while receiver.recv_many(&mut batch, MAX_WAITING).await > 0 {
            let (writes, tokens): (Vec<_>, Vec<_>) = batch.drain(..).unzip();
            if handle.call(move |engine| writes.into_iter().for_each(|write| engine.note_write(write))).await.is_err() {
                return;
            }
            tokens.into_iter().for_each(|_| _ = self.counters.count(|status| &mut status.writes_logged));
        }
    }

    pub(super) async fn drain(&self) {
        self.unlogged.close();
        self.unlogged.wait().await;
    }
}

impl PendingWrite {
    pub(super) fn answered(&mut self, status: StatusCode, headers: &HeaderMap) {
        self.write.status = Some(status.as_u16());
        self.is_gzipped = headers.get(CONTENT_ENCODING).is_some_and(|encoding| encoding == "gzip");
    }

    pub(super) fn saw(&mut self, data: &[u8]) {
        // That answer is a list, which names no one object.
        if self.write.verb != "deletecollection" && self.answer.len() < MAX_ANSWER_BYTES {
            self.answer.extend_from_slice(data);
        }
    }

    fn identity(&mut self) -> Option<Identity> {
        let mut answer = mem::take(&mut self.answer);
        if self.is_gzipped {
            let packed = mem::take(&mut answer);
            GzDecoder::new(packed.as_slice()).take(MAX_ANSWER_BYTES as u64).read_to_end(&mut answer).ok()?;
        }
        let answer = Bytes::from(answer);
        match Unknown::open(&answer) {
            Some(unknown) if unknown.type_meta.kind == "Status" => {
                let protobuf::StatusDetails { name, uid, .. } = unknown.content::<protobuf::Status>()?.details?;
                Some(Identity { name, uid, ..Identity::default() })
            }
            Some(unknown) => {
                let protobuf::ObjectMeta { name, uid, resource_version, .. } =
                    unknown.content::<protobuf::AnyObject>()?.metadata;
                Some(Identity { name, uid, resource_version })
            }
            None => {
                let Answer { kind, metadata, details } = serde_json::from_slice(&answer).ok()?;
                if kind == "Status" { details } else { metadata }
            }
        }
    }
}

impl Drop for PendingWrite {
    fn drop(&mut self) {
        // Only the server can vouch for another token. Whoever can reach the port could otherwise fill the log.
        if !self.is_own && self.write.status == Some(StatusCode::UNAUTHORIZED.as_u16()) {
            return;
        }
        let Identity { name, uid, resource_version } = self.identity().unwrap_or_default();
        let given = |text: &str| (!text.is_empty()).then(|| clipped(text, MAX_TEXT_BYTES));
        let mut write = mem::take(&mut self.write);
        // Any other refusal may name something else, such as the namespace that is missing.
        if write.status.is_some_and(|status| status < 300 || status == 409 || status == 422) {
            write.name = write.name.or(given(&name).map(Into::into));
        }
        write.uid = given(&uid).as_deref().map(Into::into);
        write.version = given(&resource_version).as_deref().map(Into::into);
        if self.writes.sender.try_send((write, self.token.clone())).is_err() {
            self.writes.counters.count(|status| &mut status.writes_dropped);
        }
    }
}
