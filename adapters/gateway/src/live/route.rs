//! Who answers a request: a feed, or the API server.

use std::sync::Arc;
use std::time::Duration;

use axum::response::Response;
use http::{Request, StatusCode};
use hyper::body::Incoming;
use tracing::{debug, warn};
use warmlog_engine::text::printable;
use warmlog_http::server::Connection;
use warmlog_http::token::has_bearer_token;
use warmlog_inspect::report::Upstream;
use warmlog_kube::{Cluster, Relay};

use super::feeds::Feeds;
use super::forward::forward;
use super::read::Read;
use super::response::Client;
use super::writes::Writes;
use super::{Counters, local};
use crate::endpoint::{Credentials, GatewayError, Settings};
use crate::protocol::refusal;

pub(super) struct Router {
    pub(super) credentials: Credentials,
    pub(super) counters: Arc<Counters>,
    pub(super) feeds: Arc<Feeds>,
    pub(super) writes: Arc<Writes>,
    relay: Relay,
}

impl Router {
    pub(super) fn new(
        settings: &Settings,
        credentials: Credentials,
        cluster: &Cluster,
        watch_timeout: Duration,
    ) -> Result<Self, GatewayError> {
        let counters = Arc::new(Counters::new(settings));
        Ok(Self {
            credentials,
            feeds: Arc::new(Feeds::new(settings.clone(), cluster.clone(), watch_timeout)),
            writes: Arc::new(Writes::new(counters.clone())),
            counters,
            relay: Relay::to(cluster)?,
        })
    }

    pub(super) async fn answer(self: Arc<Self>, request: Request<Incoming>, connection: Connection) -> Response {
        if !has_bearer_token(request.headers(), &self.credentials.token) {
            if self.counters.count(|status| &mut status.unauthorized) == 1 {
                warn!("the gateway refused a request that lacks its token; `warmlog status` counts further cases");
            }
            return refusal(StatusCode::UNAUTHORIZED, "Unauthorized");
        }
        self.counters.note_request();

        let Settings { bypass, patience, .. } = self.feeds.settings;
        let client = Client { connection, patience, counters: self.counters.clone() };
        let answered = match Read::parse(request.method(), request.uri(), request.headers()) {
            // Its groups would be added to the user that warmlog acts as.
            Err(Upstream::Impersonation) if self.relay.impersonates() => {
                return refusal(StatusCode::FORBIDDEN, "warmlog impersonates a user itself, so its clients cannot");
            }
            _ if bypass => Err(Upstream::Bypass),
            Ok(read) => local::answer(&self.feeds, read, client).await,
            Err(reason) => Err(reason),
        };
        let path = || printable(request.uri().path());
        match answered {
            Ok((kind, response)) => {
                debug!("{} {}: local, {kind:?}", request.method(), path());
                self.counters.count(|status| status.local.entry(kind).or_default());
                response
            }
            Err(reason) => {
                debug!("{} {}: upstream, {reason:?}", request.method(), path());
                self.counters.count(|status| status.upstream.entry(reason).or_default());
                let write = self.writes.begin(&request);
                forward(&self.relay, request, write).await
            }
        }
    }
}
