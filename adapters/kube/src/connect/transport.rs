//! What all requests to one cluster have in common, and pools of connections to it.

use std::sync::Arc;

use http::{Request, Response};
use hyper::body::Incoming;
use hyper_util::client::legacy;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::middleware::ExtraHeadersLayer;
use kube::client::{Body, ConfigExt};
use kube::{Client, Config};
use parking_lot::Mutex;
use rustls::ClientConfig;
use tower::{BoxError, Service, ServiceBuilder};
use tower_http::decompression::DecompressionLayer;

use super::dial::{Connector, Dialer};
use super::{ConnectError, Credential, url};
use crate::limits::MAX_HEADERS;

pub(crate) struct Transport {
    pub(crate) config: Config,
    /// The configuration's own, and those that impersonate.
    pub(crate) headers: ExtraHeadersLayer,
    dialer: Dialer,
}

impl Transport {
    pub(crate) fn new(config: Config) -> Result<Self, ConnectError> {
        if !url::is_valid(&config.cluster_url, &["http", "https"]) {
            let server = url::quoted(&config.cluster_url.to_string());
            return Err(ConnectError(format!("the server {server} is not an http or https URL")));
        }
        let dialer = Dialer::new(config.proxy_url.as_ref(), config.tls_server_name.as_deref()).map_err(ConnectError)?;
        let headers = config.extra_headers_layer();
        let headers =
            headers.map_err(|_| ConnectError("the identity to impersonate has a control character".into()))?;
        Ok(Self { config, headers, dialer })
    }

    /// It makes single connections, with HTTP/2 if the server has it.
    pub(crate) fn connector(&self, credential: &Credential) -> Connector {
        self.dialer.http2_or_http1(&credential.tls)
    }

    /// It makes HTTP/1.1 connections as they are needed.
    pub(crate) fn pooled<B>(&self, credential: &Credential) -> legacy::Client<Connector, B>
    where
        B: hyper::body::Body<Data: Send> + Send,
    {
        legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .http1_max_headers(MAX_HEADERS)
            .build(self.dialer.http1(&credential.tls))
    }

    /// kube's own stack, but for the credentials.
    pub(crate) fn client<S>(&self, connections: S) -> Client
    where
        S: Service<Request<Body>, Response = Response<Incoming>, Future: Send> + Clone + Send + 'static,
        S::Error: std::error::Error + Send + Sync,
    {
        let service = ServiceBuilder::new()
            .layer(self.config.base_uri_layer())
            .layer(DecompressionLayer::new().no_br().no_deflate().no_zstd().gzip(!self.config.disable_compression))
            .layer(&self.headers)
            .map_err(BoxError::from)
            .service(connections);
        Client::new(service, self.config.default_namespace.clone())
    }
}

/// A client that is built again for a new client certificate, since a connection keeps the one that it began with.
pub(crate) struct Pool<C>(Mutex<Option<(Arc<ClientConfig>, C)>>);

impl<C> Default for Pool<C> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<C: Clone> Pool<C> {
    pub(crate) fn client(&self, credential: &Credential, build: impl FnOnce() -> C) -> C {
        let mut built = self.0.lock();
        built.take_if(|(tls, _)| !Arc::ptr_eq(tls, &credential.tls));
        built.get_or_insert_with(|| (credential.tls.clone(), build())).1.clone()
    }

    /// Later requests get new connections.
    pub(crate) fn clear(&self) {
        *self.0.lock() = None;
    }
}
