//! A client that adds credentials and nothing else, for requests that are someone else's.
//!
//! Its connections are its own, so a lease renewal never queues behind a feed.

use std::sync::Arc;

use http::header::{AUTHORIZATION, USER_AGENT};
use http::{Request, Response};
use hyper::body::Incoming;
use kube::client::ConfigExt;
use tower::util::BoxCloneService;
use tower::{BoxError, ServiceBuilder, ServiceExt};

use crate::connect::{Credential, Credentials, Pool, Transport};
use crate::{ApiError, Cluster, ConnectError};

type Service = BoxCloneService<Request<Incoming>, Response<Incoming>, BoxError>;

pub struct Relay {
    transport: Transport,
    credentials: Arc<Credentials>,
    pool: Pool<Service>,
    cluster: Cluster,
    lends_credentials: bool,
}

impl Relay {
    pub fn to(cluster: &Cluster) -> Result<Self, ConnectError> {
        let mut config = cluster.config().clone();
        config.headers.retain(|(name, _)| name != USER_AGENT);
        Ok(Self {
            transport: Transport::new(config)?,
            credentials: cluster.credentials.clone(),
            pool: Pool::default(),
            cluster: cluster.clone(),
            lends_credentials: true,
        })
    }

    /// One that leaves a request's own token. Its connections have none of warmlog's credentials or TLS sessions.
    pub fn without_credentials(cluster: &Cluster) -> Result<Self, ConnectError> {
        let mut config = cluster.config().clone();
        config.auth_info = Default::default();
        config.headers.clear();
        Ok(Self {
            credentials: Credentials::new(&config)?,
            transport: Transport::new(config)?,
            pool: Pool::default(),
            cluster: cluster.clone(),
            lends_credentials: false,
        })
    }

    /// Whether the credentials themselves act as someone else.
    pub fn impersonates(&self) -> bool {
        self.transport.config.auth_info.impersonate.is_some()
    }

    pub async fn send(&self, mut request: Request<Incoming>) -> Result<Response<Incoming>, ApiError> {
        let credential = self.credentials.current().await.map_err(|error| self.cluster.unreachable(&error))?;
        if self.lends_credentials {
            request.headers_mut().remove(AUTHORIZATION);
            credential.authorize(request.headers_mut());
        }
        let service = self.pool.client(&credential, || self.service(&credential));
        let response = service.oneshot(request).await.map_err(|error| self.cluster.unreachable(&*error))?;
        if self.lends_credentials {
            self.credentials.answered(&credential, response.status());
        }
        Ok(response)
    }

    fn service(&self, credential: &Credential) -> Service {
        ServiceBuilder::new()
            .boxed_clone()
            .layer(self.transport.config.base_uri_layer())
            .layer(&self.transport.headers)
            .map_err(BoxError::from)
            .service(self.transport.pooled(credential))
    }
}
