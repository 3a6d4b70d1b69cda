//! A client that adds credentials and nothing else, for requests that are someone else's.
//!
//! Its connections are its own, so a lease renewal never queues behind a feed.

use http::{Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper_util::client::legacy::connect::Connect;
use kube::Config;
use kube::client::ConfigExt;
use tower::util::BoxCloneService;
use tower::{BoxError, ServiceBuilder, ServiceExt};

use crate::connect::{pool, tcp, tunnel, with_token_read};
use crate::renewed::Renewed;
use crate::{ApiError, Cluster, ConnectError};

type Service = BoxCloneService<Request<Incoming>, Response<Incoming>, BoxError>;

pub struct Relay {
    service: Renewed<Service>,
    cluster: Cluster,
    lends_credentials: bool,
}

impl Relay {
    pub fn to(cluster: &Cluster) -> Result<Self, ConnectError> {
        let mut config = cluster.config().clone();
        config.headers.retain(|(name, _)| name != http::header::USER_AGENT);
        Ok(Self { service: Renewed::new(config, build)?, cluster: cluster.clone(), lends_credentials: true })
    }

    /// One that leaves a request's own token, and has none of warmlog's credentials on its connections.
    pub fn without_credentials(cluster: &Cluster) -> Result<Self, ConnectError> {
        let mut config = cluster.config().clone();
        config.auth_info = Default::default();
        config.headers.clear();
        Ok(Self { service: Renewed::new(config, build)?, cluster: cluster.clone(), lends_credentials: false })
    }

    /// Whether the credentials themselves act as someone else.
    pub fn impersonates(&self) -> bool {
        self.service.config.auth_info.impersonate.is_some()
    }

    pub async fn send(&self, mut request: Request<Incoming>) -> Result<Response<Incoming>, ApiError> {
        if self.lends_credentials {
            request.headers_mut().remove(http::header::AUTHORIZATION);
        }
        let response = self.service.get().oneshot(request).await.map_err(|error| self.cluster.unreachable(&*error))?;
        if response.status() == StatusCode::UNAUTHORIZED && self.lends_credentials {
            self.service.renew();
        }
        Ok(response)
    }
}

fn build(config: Config) -> Result<Service, ConnectError> {
    let config = with_token_read(config)?;
    let connect = || match &config.proxy_url {
        None => stack(&config, config.rustls_https_connector_with_connector(tcp(&config))?),
        Some(url) => stack(&config, config.rustls_https_connector_with_connector(tunnel(&config, url)?)?),
    };
    connect().map_err(ConnectError::from_cause)
}

fn stack(config: &Config, connector: impl Connect + Clone + Send + Sync + 'static) -> kube::Result<Service> {
    Ok(ServiceBuilder::new()
        .boxed_clone()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(pool().build(connector)))
}
