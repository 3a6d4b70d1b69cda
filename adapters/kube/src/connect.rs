//! From a kubeconfig to a client.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use http::{Request, Response, Uri};
use hyper::body::Incoming;
use hyper_rustls::builderstates::WantsProtocols1;
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::middleware::AuthLayer;
use kube::client::{Body, ConfigExt};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use rustls::ClientConfig;
use tower::{BoxError, Service, ServiceBuilder};
use tower_http::decompression::DecompressionLayer;
use warmlog_engine::text::with_causes;

use crate::limits::MAX_HEADERS;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// With the three probes that follow, a peer that has vanished is noticed within a minute.
const KEEPALIVE: Duration = Duration::from_secs(15);

/// Where to find the cluster. The default looks where kubectl does, and then in the pod.
#[derive(Clone, Debug, Default)]
pub struct Connection {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot set up a client for the cluster: {0}; check --kubeconfig, --context and KUBECONFIG")]
pub struct ConnectError(String);

impl ConnectError {
    pub(crate) fn from_cause(cause: impl std::error::Error + 'static) -> Self {
        // The YAML parser goes on to quote the file, which holds credentials.
        Self(with_causes(&cause).lines().next().unwrap_or_default().into())
    }
}

impl Connection {
    pub async fn load(&self) -> Result<Config, ConnectError> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let named = self.context.is_some() || std::env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty());
        let loaded = match &self.kubeconfig {
            Some(path) => {
                Config::from_custom_kubeconfig(Kubeconfig::read_from(path).map_err(ConnectError::from_cause)?, &options)
                    .await
            }
            // A kubeconfig that was asked for and is broken must not fall back to the pod's cluster.
            None if named => Config::from_kubeconfig(&options).await,
            None => return Config::infer().await.map_err(ConnectError::from_cause),
        };
        loaded.map_err(ConnectError::from_cause)
    }
}

/// What every connection needs. Reading it may run a kubeconfig's plugin, which is slow.
#[derive(Clone)]
pub(crate) struct Credentials {
    tls: ClientConfig,
    authorization: Option<Arc<AuthLayer>>,
}

/// HTTP/1.1 connections that are made as they are needed.
pub(crate) struct Pool {
    pub(crate) client: Client,
    pub(crate) credentials: Credentials,
}

impl Pool {
    pub(crate) fn new(config: Config) -> Result<Arc<Self>, ConnectError> {
        let config = with_token_read(config)?;
        let tls = config.rustls_client_config().map_err(ConnectError::from_cause)?;
        let authorization = config.auth_layer().map_err(ConnectError::from_cause)?.map(Arc::new);
        Self::with(config, Credentials { tls, authorization })
    }

    pub(crate) fn with(config: Config, credentials: Credentials) -> Result<Arc<Self>, ConnectError> {
        let config = with_token_read(config)?;
        let client = match config.proxy_url {
            Some(_) => Client::try_from(config),
            None => {
                let connector = credentials.https(&config)?.enable_http1().wrap_connector(tcp(&config));
                credentials.client(&config, pool().build(connector))
            }
        };
        Ok(Arc::new(Self { client: client.map_err(ConnectError::from_cause)?, credentials }))
    }
}

impl Credentials {
    pub(crate) fn https(&self, config: &Config) -> Result<HttpsConnectorBuilder<WantsProtocols1>, ConnectError> {
        let https = HttpsConnectorBuilder::new().with_tls_config(self.tls.clone()).https_or_http();
        let Some(name) = config.tls_server_name.clone() else { return Ok(https) };
        let name = name.try_into().map_err(|_| ConnectError("its tls-server-name is not a host's name".into()))?;
        Ok(https.with_server_name_resolver(FixedServerNameResolver::new(name)))
    }

    /// kube's own stack, on better sockets.
    pub(crate) fn client<S>(&self, config: &Config, transport: S) -> kube::Result<Client>
    where
        S: Service<Request<Body>, Response = Response<Incoming>, Future: Send> + Clone + Send + 'static,
        S::Error: std::error::Error + Send + Sync,
    {
        let service = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .layer(DecompressionLayer::new().no_br().no_deflate().no_zstd().gzip(!config.disable_compression))
            .option_layer(self.authorization.as_deref())
            .layer(config.extra_headers_layer()?)
            .map_err(BoxError::from)
            .service(transport);
        Ok(Client::new(service, config.default_namespace.clone()))
    }
}

/// kube would keep the line break that most token files end with, and reread them only on a timer.
pub(crate) fn with_token_read(mut config: Config) -> Result<Config, ConnectError> {
    if let Some(path) = config.auth_info.token_file.take() {
        let token = fs::read_to_string(&path)
            .map_err(|error| ConnectError(format!("cannot read the token in {path}: {error}")))?;
        config.auth_info.token = Some(token.trim().into());
    }
    config.connect_timeout = Some(CONNECT_TIMEOUT);
    Ok(config)
}

/// With keepalive, and without Nagle's algorithm, which holds the first request on each resumed
/// TLS session back for 40 ms.
pub(crate) fn tcp(config: &Config) -> HttpConnector {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(config.connect_timeout);
    tcp.set_keepalive(Some(KEEPALIVE));
    tcp.set_keepalive_interval(Some(KEEPALIVE));
    tcp.set_keepalive_retries(Some(3));
    tcp
}

pub(crate) fn tunnel(config: &Config, url: &Uri) -> kube::Result<Tunnel<HttpsConnector<HttpConnector>>> {
    let tunnel = Tunnel::new(url.clone(), config.rustls_https_connector_with_connector(tcp(config))?);
    let proxy = Matcher::builder().all(url.to_string()).build().intercept(&config.cluster_url);
    Ok(match proxy.as_ref().and_then(|proxy| proxy.basic_auth()) {
        Some(credentials) => tunnel.with_auth(credentials.clone()),
        None => tunnel,
    })
}

pub(crate) fn pool() -> legacy::Builder {
    let mut pool = legacy::Client::builder(TokioExecutor::new());
    pool.pool_timer(TokioTimer::new()).http1_max_headers(MAX_HEADERS);
    pool
}
