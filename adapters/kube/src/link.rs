//! The connections that feeds share.
//!
//! Behind a balancer, each connection can reach another API server, with its own watch cache and release. So a feed keeps
//! to one HTTP/2 connection. That is never replaced unseen: when it ends, the feed's requests fail, and it starts over.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::FutureExt;
use http::{Request, Response};
use hyper::client::conn::http2::{self, SendRequest};
use hyper_util::client::legacy::connect::Connection;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::Client;
use kube::client::Body;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;
use tower::{BoxError, ServiceExt, service_fn};
use warmlog_store::record::{FeedId, FeedSpec};

use crate::ApiError;
use crate::connect::{Credential, Transport};
use crate::layers::Stack;
use crate::limits::MAX_HEADER_BYTES;
use crate::single_flight::SingleFlight;

/// What the server may send of one answer before it is read.
const STREAM_WINDOW: u32 = 2 << 20;
/// Large enough that feeds which are not reading never hold up the others.
const CONNECTION_WINDOW: u32 = 1 << 30;
const LARGEST_FRAME: u32 = 256 << 10;
const MAX_SEATS: usize = 256;
/// A ping goes out after this much silence, and gets as long for its answer.
const PING_AFTER: Duration = Duration::from_secs(15);
const TRY_HTTP2_EVERY: Duration = Duration::from_mins(5);

pub(crate) struct Link {
    /// `None` where the server, or a proxy before it, keeps no HTTP/2 connection. Requests then go by the pool.
    http2: Option<SendRequest<Body>>,
    /// One for each feed. The rest of the connection's streams are for short requests.
    pub(crate) seats: Arc<Semaphore>,
    /// By path and `Accept`.
    pub(crate) documents: SingleFlight<(String, String), Result<Bytes, ApiError>>,
    /// The watches that were opened for feeds before those ran.
    pub(crate) head_starts: Mutex<HashMap<FeedId, (FeedSpec, Waiting)>>,
    /// The one that it was opened with.
    credential: Arc<Credential>,
    opened: Instant,
    is_retired: AtomicBool,
}

pub(crate) type Waiting = AbortOnDropHandle<Option<Quiet>>;

/// A watch had no event after `last_event`, up to its `bookmark`.
#[derive(Clone, Copy)]
pub(crate) struct Quiet {
    pub(crate) last_event: u64,
    pub(crate) bookmark: u64,
}

/// A link lasts for as long as someone uses it, or it is the newest.
#[derive(Default)]
pub(crate) struct Links {
    pub(crate) opening: SingleFlight<(), Result<Arc<Link>, ApiError>>,
    open: Mutex<Vec<Weak<Link>>>,
    newest: Mutex<Option<Arc<Link>>>,
    pub(crate) of_feeds: Mutex<HashMap<FeedId, Weak<Link>>>,
}

impl Links {
    pub(crate) fn add(&self, link: &Arc<Link>) {
        self.open.lock().push(Arc::downgrade(link));
        *self.newest.lock() = Some(link.clone());
    }

    pub(crate) fn retire(&self, is_outdated: impl Fn(&Link) -> bool) {
        self.open
            .lock()
            .iter()
            .filter_map(Weak::upgrade)
            .filter(|link| is_outdated(link))
            .for_each(|link| link.retire());
    }

    pub(crate) fn find(&self, fits: impl Fn(&Link) -> bool) -> Option<Arc<Link>> {
        let mut open = self.open.lock();
        open.retain(|link| link.strong_count() > 0);
        open.iter().filter_map(Weak::upgrade).find(|link| link.is_usable() && fits(link))
    }
}

impl Link {
    pub(crate) async fn open(
        transport: &Transport,
        layers: &Stack,
        credential: Arc<Credential>,
    ) -> Result<Self, BoxError> {
        let socket = transport.connector(&credential).oneshot(transport.config.cluster_url.clone()).boxed().await?;
        if !socket.connected().is_negotiated_h2() {
            return Ok(Self::new(None, Semaphore::MAX_PERMITS, credential));
        }
        let (sender, mut connection) = http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_frame_size(LARGEST_FRAME)
            .max_header_list_size(MAX_HEADER_BYTES)
            .keep_alive_interval(PING_AFTER)
            .keep_alive_timeout(PING_AFTER)
            .handshake(socket)
            .await?;
        // The server's limit on streams comes before its first answer. It closes the connection after that answer if the
        // client is anonymous or its credentials are refused, which only a second request shows.
        let first = client_on(sender.clone(), transport);
        let ask = async || {
            let request = Request::get("/version").body(Body::empty())?;
            Ok::<_, BoxError>(layers.around(request, (first.clone(), credential.clone()), send_signed_in).await?)
        };
        let stays_open = tokio::select! {
            _ = &mut connection => false,
            answered = async { ask().await.and(ask().await) } => answered.is_ok(),
        };
        if !stays_open {
            return Ok(Self::new(None, Semaphore::MAX_PERMITS, credential));
        }
        let seats = (connection.current_max_send_streams() / 3 * 2).clamp(1, MAX_SEATS);
        tokio::spawn(connection);
        Ok(Self::new(Some(sender), seats, credential))
    }

    fn new(http2: Option<SendRequest<Body>>, seats: usize, credential: Arc<Credential>) -> Self {
        let seats = Arc::new(Semaphore::new(seats));
        Self {
            http2,
            seats,
            documents: SingleFlight::default(),
            head_starts: Mutex::default(),
            credential,
            opened: Instant::now(),
            is_retired: AtomicBool::new(false),
        }
    }

    pub(crate) fn client(&self, transport: &Transport) -> Option<Client> {
        self.http2.clone().map(|sender| client_on(sender, transport))
    }

    pub(crate) fn has_certificate_of(&self, credential: &Credential) -> bool {
        self.credential.has_certificate_of(credential)
    }

    pub(crate) fn is_http2(&self) -> bool {
        self.http2.is_some()
    }

    /// Watches that are open go on, and their feeds move when those end.
    pub(crate) fn retire(&self) {
        self.is_retired.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_usable(&self) -> bool {
        let is_open = match &self.http2 {
            Some(sender) => !sender.is_closed(),
            None => self.opened.elapsed() < TRY_HTTP2_EVERY,
        };
        is_open && !self.is_retired.load(Ordering::Relaxed)
    }
}

async fn send_signed_in(
    (client, credential): (Client, Arc<Credential>),
    mut request: Request<Body>,
) -> kube::Result<Response<Body>> {
    credential.authorize(request.headers_mut());
    client.send(request).await
}

fn client_on(sender: SendRequest<Body>, transport: &Transport) -> Client {
    transport.client(service_fn(move |request| sender.clone().send_request(request)))
}
