//! Where clients find the API: its port, its certificate and token, and the files that tell of them.

mod credentials;
mod error;
mod kubeconfig;
mod publish;
mod service_account;
mod tokens;

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use tokio::net::TcpListener;
use warmlog_http::server::Acceptor;

pub use credentials::Credentials;
pub use error::GatewayError;
pub(crate) use service_account::ServiceAccount;

#[derive(Clone, Debug)]
pub struct Settings {
    pub address: SocketAddr,
    pub kubeconfig: Option<PathBuf>,
    /// The folder for clients that use their in-cluster configuration.
    pub service_account: Option<PathBuf>,
    /// That of the kubeconfig, and of the files in that folder.
    pub kubeconfig_mode: u32,
    /// Whether every request goes upstream.
    pub bypass: bool,
    pub drops_managed_fields: bool,
    /// The most feeds that clients may start.
    pub max_feeds: usize,
    /// A consistent list of fewer objects, if they are not large, goes upstream, which is sooner than a bookmark comes.
    pub tiny_feed: usize,
    /// How long a feed outlasts its last use.
    pub feed_expiry: Duration,
    /// How long it waits for a feed, for the store, and for a client.
    pub patience: Duration,
}

impl Settings {
    pub fn new(address: SocketAddr, kubeconfig: Option<PathBuf>) -> Self {
        Self {
            address,
            kubeconfig,
            service_account: None,
            kubeconfig_mode: 0o600,
            bypass: false,
            drops_managed_fields: false,
            max_feeds: 256,
            // The size of client-go's page.
            tiny_feed: 500,
            // The API server ends a watch within an hour, so even one that went upstream comes back sooner.
            feed_expiry: Duration::from_hours(2),
            patience: Duration::from_secs(30),
        }
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.address)
    }

    /// Takes the port, if the address and the kubeconfig's place will do.
    pub async fn bind(&self) -> Result<TcpListener, GatewayError> {
        let host = self.address.ip();
        if (host != Ipv4Addr::LOCALHOST && host != Ipv6Addr::LOCALHOST) || self.address.port() == 0 {
            return Err(GatewayError::Address(self.address));
        }
        self.kubeconfig.as_deref().map_or(Ok(()), kubeconfig::check)?;
        TcpListener::bind(self.address).await.map_err(|cause| GatewayError::Bind(self.address, cause))
    }

    pub fn publish(&self, credentials: &Credentials, namespace: &str) -> Result<(), GatewayError> {
        let Some(path) = &self.kubeconfig else { return Ok(()) };
        let text = kubeconfig::text(&self.url(), credentials, namespace);
        publish::replace(path, text.as_bytes(), self.kubeconfig_mode)
            .map_err(|cause| GatewayError::Publish(path.clone(), cause))
    }

    /// What a client must be given, after "set".
    pub fn directions(&self) -> String {
        let kubeconfig = self.kubeconfig.iter().map(|path| format!("KUBECONFIG={}", path.display()));
        let in_cluster = self.service_account.iter().map(|folder| {
            format!(
                "KUBERNETES_SERVICE_HOST={} and KUBERNETES_SERVICE_PORT={}, with {} mounted as the service account's folder",
                self.address.ip(),
                self.address.port(),
                folder.display()
            )
        });
        Vec::from_iter(kubeconfig.chain(in_cluster)).join(", or ")
    }
}

pub fn acceptor(socket: TcpListener, credentials: &Credentials) -> Acceptor {
    // A client on HTTP/1.1 has a connection for each watch.
    Acceptor { name: "the gateway", socket, tls: Some(credentials.tls.clone()), max_connections: 4096 }
}
