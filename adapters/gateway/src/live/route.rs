//! Who answers a request: a feed, or the API server.

use std::sync::Arc;
use std::time::Duration;

use axum::response::Response;
use http::{Request, StatusCode};
use hyper::body::Incoming;
use tracing::{debug, warn};
use warmlog_engine::text::printable;
use warmlog_http::server::Connection;
use warmlog_http::token::{bearer_token, is_same_token};
use warmlog_inspect::report::Upstream;
use warmlog_kube::{Cluster, Relay};

use super::feeds::Feeds;
use super::forward::forward;
use super::misses::{List, Misses};
use super::read::Read;
use super::response::Client;
use super::writes::Writes;
use super::{Counters, local};
use crate::endpoint::{Credentials, GatewayError, ServiceAccount, Settings};
use crate::protocol::refusal;

pub(super) struct Router {
    pub(super) credentials: Credentials,
    pub(super) account: Option<ServiceAccount>,
    pub(super) counters: Arc<Counters>,
    pub(super) feeds: Arc<Feeds>,
    pub(super) writes: Arc<Writes>,
    relay: Relay,
    /// For other identities.
    bare_relay: Relay,
    misses: Misses,
}

impl Router {
    pub(super) fn new(
        settings: &Settings,
        credentials: Credentials,
        cluster: &Cluster,
        watch_timeout: Duration,
    ) -> Result<Self, GatewayError> {
        let counters = Arc::new(Counters::new(settings));
        let account = |folder| ServiceAccount::new(folder, settings.kubeconfig_mode, cluster.config());
        Ok(Self {
            credentials,
            account: settings.service_account.as_deref().map(account).transpose()?,
            feeds: Arc::new(Feeds::new(settings.clone(), cluster.clone(), watch_timeout)),
            writes: Arc::new(Writes::new(counters.clone())),
            counters,
            relay: Relay::to(cluster)?,
            bare_relay: Relay::without_credentials(cluster)?,
            misses: Misses::default(),
        })
    }

    pub(super) async fn answer(self: Arc<Self>, request: Request<Incoming>, connection: Connection) -> Response {
        let Some(token) = bearer_token(request.headers()) else {
            self.note_unauthorized();
            return refusal(StatusCode::UNAUTHORIZED, "Unauthorized");
        };
        let is_own = is_same_token(token, &self.credentials.token)
            || self.account.as_ref().is_some_and(|account| account.has_token(token));
        if is_own {
            self.counters.note_request();
        }

        let Settings { bypass, patience, .. } = self.feeds.settings;
        let client = Client { connection, patience, counters: self.counters.clone() };
        let answered = match Read::parse(request.method(), request.uri(), request.headers()) {
            _ if !is_own => Err(Upstream::OtherIdentity),
            // Its groups would be added to the user that warmlog acts as.
            Err(Upstream::Impersonation) if self.relay.impersonates() => {
                return refusal(StatusCode::FORBIDDEN, "warmlog impersonates a user itself, so its clients cannot");
            }
            _ if bypass => Err(Upstream::Bypass),
            Ok(read) => local::answer(&self.feeds, read, client).await,
            Err(reason) => Err(reason),
        };
        let list = List::of(&request);
        let path = || printable(request.uri().path());
        match answered {
            Ok((kind, response)) => {
                debug!("{} {}: local, {kind:?}", request.method(), path());
                self.counters.count(|status| status.local.entry(kind).or_default());
                list.inspect(|list| self.misses.forget(list));
                response
            }
            Err(reason) => {
                debug!("{} {}: upstream, {reason:?}", request.method(), path());
                self.counters.count(|status| status.upstream.entry(reason).or_default());
                let write = self.writes.begin(&request, is_own);
                let response = forward(if is_own { &self.relay } else { &self.bare_relay }, request, write).await;
                match response.status() {
                    _ if is_own => {}
                    StatusCode::UNAUTHORIZED => self.note_unauthorized(),
                    _ => self.counters.note_request(),
                }
                // No feed could have done better in an outage, or without the right.
                if let Some(list) = list.filter(|_| response.status().is_success()) {
                    self.misses.note(list, reason);
                }
                response
            }
        }
    }

    fn note_unauthorized(&self) {
        if self.counters.count(|status| &mut status.unauthorized) == 1 {
            warn!("a request to the gateway had no valid token; `warmlog status` counts further cases");
        }
    }
}
