//! A recorded cluster as a read-only Kubernetes API, frozen at one moment.

mod columns;
mod discovery;
mod frozen;
mod reads;
mod table;
mod writes;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::response::Response;
use frozen::Frozen;
use http::{Method, Request, StatusCode};
use hyper::body::Incoming;
use tracing::{info, warn};
use warmlog_engine::ApiPath;
use warmlog_engine::history::When;
use warmlog_engine::text::printable;
pub use writes::RefusedWrite;

use crate::admin::{self, AdminError, bears};
use crate::gateway::{self, Credentials, GatewayError, refusal};
use crate::query::{QueryError, Reader};

/// What to serve, and where.
pub struct Settings {
    /// The address, and the kubeconfig to write.
    pub endpoint: gateway::Settings,
    /// The moment, or the newest.
    pub at: Option<When>,
    /// The kubeconfig's default namespace.
    pub namespace: String,
    /// Where to answer `history`, `why` and the rest, for the token in the kubeconfig.
    pub admin: Option<SocketAddr>,
}

/// Serving cannot start.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
#[allow(missing_docs, reason = "each is its cause")]
pub enum ServeError {
    Query(#[from] QueryError),
    Endpoint(#[from] GatewayError),
    Admin(#[from] AdminError),
}

struct Api {
    frozen: Frozen,
    token: String,
    on_write: Box<dyn Fn(RefusedWrite) + Send + Sync>,
}

/// Serves until it is dropped. Each write that it refuses goes to `on_write`.
pub async fn serve(
    reader: &Reader,
    settings: Settings,
    on_write: impl Fn(RefusedWrite) + Send + Sync + 'static,
) -> Result<(), ServeError> {
    let listener = settings.endpoint.bind().await?;
    let at = settings.at;
    // The admin endpoint is asked about more than the one moment.
    let since = at.filter(|_| settings.admin.is_none());
    let local = Reader::of_recording(reader.recording(since).await?);
    let frozen = Frozen::new(local.work(move |recording| recording.overview(at)).await?);
    frozen.notices().iter().for_each(|notice| warn!("{}", printable(notice)));

    // They are kept nowhere, as the store is not to be changed.
    let credentials = Credentials::fresh()?;
    let _admin = match settings.admin {
        Some(address) => Some(
            admin::Server::bind(&crate::run::AdminPlan { address, ..Default::default() }, admin::Reports::default())
                .await?,
        ),
        None => None,
    }
    .inspect(|server| server.show(local, &credentials.token));
    settings.endpoint.publish(&credentials, &settings.namespace)?;
    info!(
        "serving the cluster as of {}; set KUBECONFIG={}",
        frozen.overview.time(),
        settings.endpoint.kubeconfig.display()
    );

    let door = gateway::door(listener, &credentials);
    let api = Arc::new(Api { frozen, token: credentials.token, on_write: Box::new(on_write) });
    door.accept(move |request, _| api.clone().answer(request)).await;
    Ok(())
}

impl Api {
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Response {
        if !bears(request.headers(), &self.token) {
            return refusal(StatusCode::UNAUTHORIZED, "Unauthorized");
        }
        if request.method() != Method::GET {
            return writes::refuse(request, &self.on_write).await;
        }
        let (head, _) = request.into_parts();
        let work = move || match ApiPath::parse(head.uri.path()) {
            Some(path) => reads::answer(&self.frozen, &path, &head),
            None => discovery::answer(&self.frozen, head.uri.path()),
        };
        let answered = tokio::task::spawn_blocking(work).await;
        answered
            .unwrap_or_else(|error| Err((StatusCode::INTERNAL_SERVER_ERROR, error.to_string())))
            .unwrap_or_else(|(code, message)| refusal(code, &message))
    }
}

/// A code and a message.
type Refusal = (StatusCode, String);
