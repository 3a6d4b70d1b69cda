//! The admin endpoint: probes and metrics for the cluster, and questions, actions and a web page for people.

mod access;
mod answers;
mod certificate;
mod limits;
mod openapi;
mod page;
mod problem;
mod routes;
mod viewer;

use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::Router;
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::task::{JoinSet, spawn_blocking};
use tokio_rustls::TlsAcceptor;
use tower::ServiceExt;
use tracing::{info, warn};
use warmlog_engine::driver::Handle;
use warmlog_http::full_disk::{self, Retrying};
use warmlog_http::server;
use warmlog_inspect::report::GatewayStatus;
use warmlog_store::{Store, is_full};

use crate::{AdminPlan, StoreClient, address};
use access::{Right, Tokens};
use certificate::Certificate;
use limits::Limits;

pub use viewer::Viewer;

const READ_FILES_EVERY: Duration = Duration::from_secs(1);
const MAX_CONNECTIONS: usize = 512;

/// The admin endpoint. It answers probes from the moment that it is bound, and stops when dropped.
pub struct Server {
    shared: Arc<Shared>,
    url: String,
    /// Where a command on this machine asks, with no TLS.
    plain: SocketAddr,
    published: Arc<Mutex<Option<File>>>,
    publishing: Option<Retrying>,
    tasks: JoinSet<()>,
}

#[derive(Debug, thiserror::Error)]
pub enum AdminError {
    #[error("cannot listen on {0}: {1}; choose another address")]
    Bind(SocketAddr, io::Error),
    #[error("cannot write the admin token and address into {0}: {1}")]
    Publish(PathBuf, io::Error),
    #[error("cannot use {0}: {1}")]
    File(PathBuf, String),
    #[error("cannot make a token: {0}")]
    Token(io::Error),
}

struct Shared {
    subject: OnceLock<Subject>,
    tokens: Tokens,
    limits: Limits,
    reports: Reports,
}

struct Subject {
    reader: Mutex<StoreClient>,
    /// `None` for a recording, which is always ready.
    engine: Option<Handle>,
}

pub type GatewayReport = Box<dyn Fn() -> Option<GatewayStatus> + Send + Sync>;

pub struct Reports {
    pub gateway: GatewayReport,
    /// In Prometheus's text format.
    pub metrics: Arc<dyn Fn() -> String + Send + Sync>,
}

impl Default for Reports {
    fn default() -> Self {
        Self { gateway: Box::new(|| None), metrics: Arc::new(String::new) }
    }
}

impl Server {
    pub async fn bind(plan: &AdminPlan, reports: Reports) -> Result<Self, AdminError> {
        let tokens = Tokens::default();
        plan.token_file.iter().try_for_each(|path| tokens.add_file(path, Right::Act))?;
        plan.read_token_file.iter().try_for_each(|path| tokens.add_file(path, Right::Read))?;
        let certificate = plan.tls.as_ref().map(Certificate::load).transpose()?;
        let shared = Arc::new(Shared { subject: OnceLock::new(), tokens, limits: Limits::default(), reports });

        let mut tasks = JoinSet::new();
        let all = routes::all(&shared);
        let bound =
            listen(plan.address, certificate.as_ref().map(Certificate::acceptor), all.clone(), &mut tasks).await?;
        let (scheme, plain) = match certificate {
            Some(_) => ("https", listen((Ipv4Addr::LOCALHOST, 0).into(), None, all, &mut tasks).await?),
            None => ("http", bound),
        };
        if !plain.ip().is_loopback() {
            warn!("the admin endpoint at {plain} has no TLS, so tokens and objects cross the network in the clear");
        }
        if let Some(probes) = plan.probes {
            listen(probes, None, routes::probes(&shared), &mut tasks).await?;
        }
        tasks.spawn(follow_files(shared.clone(), certificate));
        Ok(Self {
            shared,
            url: format!("{scheme}://{bound}"),
            plain,
            published: Arc::default(),
            publishing: None,
            tasks,
        })
    }

    /// Starts answering for an engine, and tells readers of its store where to ask.
    pub fn attach(&mut self, handle: Handle, store: &Store) -> Result<(), AdminError> {
        if self.shared.subject.get().is_some() {
            return Ok(());
        }
        let shared = self.shared.clone();
        let published = Arc::downgrade(&self.published);
        let plain = self.plain;
        // The token, the answers and then the address, so that nobody is refused for a moment. `publish` tells of a failure.
        let _ = shared.admit_token_of(store);
        self.answer_for(Subject { reader: StoreClient::of(handle.clone()).into(), engine: Some(handle) });
        let store = store.clone();
        let publish = move || {
            shared.admit_token_of(&store)?;
            if let Some(published) = published.upgrade() {
                let file = address::publish(store.path(), plain);
                *published.lock() = Some(file.map_err(|cause| AdminError::Publish(store.path().into(), cause))?);
            }
            Ok(())
        };
        match publish() {
            Err(AdminError::Publish(_, cause)) if is_full(&cause) => {
                warn!("commands cannot find this process by its store until the disk has room: {cause}");
                self.publishing = Some(full_disk::keep_trying(move || publish().is_ok()));
            }
            other => other?,
        }
        Ok(())
    }

    /// Starts answering questions for whoever bears `token`.
    pub fn show(&self, reader: StoreClient, token: &str) {
        self.shared.tokens.add(token, Right::Read);
        self.answer_for(Subject { reader: reader.into(), engine: None });
    }

    fn answer_for(&self, subject: Subject) {
        let _ = self.shared.subject.set(subject);
        info!("the admin endpoint is at {}", self.url);
    }
}

impl Shared {
    fn admit_token_of(&self, store: &Store) -> Result<(), AdminError> {
        let file = store.marked_path().and_then(address::ensure_token);
        self.tokens.add_file(&file.map_err(|cause| AdminError::Publish(store.path().into(), cause))?, Right::Act)
    }
}

impl Drop for Server {
    /// The address is withdrawn before its port can become someone else's.
    fn drop(&mut self) {
        self.published = Arc::default();
        self.tasks.abort_all();
    }
}

async fn listen(
    address: SocketAddr,
    tls: Option<TlsAcceptor>,
    routes: Router,
    tasks: &mut JoinSet<()>,
) -> Result<SocketAddr, AdminError> {
    let refused = |cause| AdminError::Bind(address, cause);
    let socket = TcpListener::bind(address).await.map_err(refused)?;
    let bound = socket.local_addr().map_err(refused)?;
    let acceptor = server::Acceptor { name: "the admin endpoint", socket, tls, max_connections: MAX_CONNECTIONS };
    tasks.spawn(acceptor.accept(move |request, _| routes.clone().oneshot(request).map(|Ok(response)| response)));
    Ok(bound)
}

/// No request waits for a disk to learn whether its token is good.
async fn follow_files(shared: Arc<Shared>, certificate: Option<Arc<Certificate>>) {
    loop {
        tokio::time::sleep(READ_FILES_EVERY).await;
        let shared = shared.clone();
        let certificate = certificate.clone();
        let read = move || {
            shared.tokens.read_again();
            certificate.iter().for_each(|certificate| certificate.read_again());
        };
        let _ = spawn_blocking(read).await;
    }
}
