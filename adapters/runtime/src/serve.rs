//! `warmlog serve`: a recording as a Kubernetes API, with the admin endpoint beside it.

use std::net::SocketAddr;

use tracing::info;
use warmlog_admin::server::{AdminError, Reports, Server};
use warmlog_admin::{AdminPlan, StoreClient};
use warmlog_engine::NoAnswer;
use warmlog_gateway::endpoint::{self, Credentials, GatewayError};
use warmlog_gateway::frozen::{self, RefusedWrite};
use warmlog_inspect::recording::When;

pub struct ServePlan {
    pub endpoint: endpoint::Settings,
    /// The moment, or the newest.
    pub at: Option<When>,
    pub namespace: String,
    /// Where to answer `history`, `why` and the rest, for the token in the kubeconfig.
    pub admin: Option<SocketAddr>,
}

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub enum ServeError {
    Query(#[from] NoAnswer),
    Endpoint(#[from] GatewayError),
    Admin(#[from] AdminError),
}

/// Serves until it is dropped. Each write that it refuses goes to `on_write`.
pub async fn serve(
    store: &StoreClient,
    ServePlan { endpoint, at, namespace, admin }: ServePlan,
    on_write: impl Fn(RefusedWrite) + Send + Sync + 'static,
) -> Result<(), ServeError> {
    let socket = endpoint.bind().await?;
    // The admin endpoint is asked about more than the one moment.
    let since = at.filter(|_| admin.is_none());
    let local = StoreClient::of_recording(store.recording(since).await?);
    let overview = local.work(move |recording| recording.overview(at)).await?;
    // They are kept nowhere, because the store must not change.
    let credentials = Credentials::fresh()?;
    let _admin = match admin {
        Some(address) => Some(Server::bind(&AdminPlan { address, ..AdminPlan::default() }, Reports::default()).await?),
        None => None,
    }
    .inspect(|server| server.show(local, &credentials.token));
    let api = frozen::Api::new(overview, &credentials, on_write);
    endpoint.publish(&credentials, &namespace)?;
    info!("serving the cluster as of {}; set {}", api.time(), endpoint.directions());
    api.serve(socket, &credentials).await;
    Ok(())
}
