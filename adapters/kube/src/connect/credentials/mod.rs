//! The one credential that all of a cluster's connections share.
//!
//! It is renewed by the first request after it has expired or been refused. The renewal is a task of its own, so it
//! runs once however many wait for it, and goes on if they give up.

mod exec;
mod grant;
mod oidc;
mod provider;
mod source;

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use http::header::AUTHORIZATION;
use http::{HeaderMap, StatusCode};
use jiff::Timestamp;
use kube::Config;
use parking_lot::Mutex;
use rustls::ClientConfig;
use warmlog_engine::text::human_duration;

use self::grant::Grant;
use self::source::Source;
use super::ConnectError;
use super::tls::{self, Verifier};

/// Long enough for a person to sign in with a browser.
const RENEWAL_DEADLINE: Duration = Duration::from_mins(5);

type Renewal = Result<Arc<Credential>, SignInError>;

/// The text quotes no credential.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct SignInError(String);

pub(crate) struct Credential {
    grant: Grant,
    /// The same one for as long as the client certificate is the same.
    pub(super) tls: Arc<ClientConfig>,
}

pub(crate) struct Credentials {
    source: Source,
    verifier: Arc<Verifier>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    last: Option<Arc<Credential>>,
    is_refused: bool,
    renewal: Option<Shared<BoxFuture<'static, Renewal>>>,
}

impl Credential {
    pub(crate) fn authorize(&self, headers: &mut HeaderMap) {
        if let Some(authorization) = &self.grant.authorization {
            headers.insert(AUTHORIZATION, authorization.clone());
        }
    }

    pub(crate) fn has_certificate_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.tls, &other.tls)
    }
}

impl Credentials {
    /// It reads the files that `config` names, and runs no plugin yet.
    pub(crate) fn new(config: &Config) -> Result<Arc<Self>, ConnectError> {
        let source = Source::new(config).map_err(ConnectError)?;
        let verifier = Arc::new(Verifier::of(config).map_err(ConnectError)?);
        Ok(Arc::new(Self { source, verifier, state: Mutex::default() }))
    }

    pub(crate) async fn current(self: &Arc<Self>) -> Renewal {
        let renewal = {
            let mut state = self.state.lock();
            if let Some(last) = &state.last
                && !state.is_refused
                && last.grant.expiry.is_none_or(|expiry| Timestamp::now() < expiry)
            {
                return Ok(last.clone());
            }
            let start = || {
                let task = tokio::spawn(self.clone().renew());
                task.map(|ended| ended.unwrap_or_else(|error| Err(SignInError(error.to_string())))).boxed().shared()
            };
            state.renewal.get_or_insert_with(start).clone()
        };
        renewal.await
    }

    /// Takes note of the server's answer to a request that had `used`.
    pub(crate) fn answered(&self, used: &Arc<Credential>, status: StatusCode) {
        if status == StatusCode::UNAUTHORIZED {
            let mut state = self.state.lock();
            state.is_refused |= state.last.as_ref().is_some_and(|last| Arc::ptr_eq(last, used));
        }
    }

    pub(crate) fn has_signed_in(&self) -> bool {
        self.state.lock().last.is_some()
    }

    pub(crate) fn is_renewing(&self) -> bool {
        self.state.lock().renewal.is_some()
    }

    async fn renew(self: Arc<Self>) -> Renewal {
        let late = |_| Err(format!("no credentials came in {}", human_duration(RENEWAL_DEADLINE)));
        let grant = tokio::time::timeout(RENEWAL_DEADLINE, self.source.grant()).await.unwrap_or_else(late);
        let mut state = self.state.lock();
        state.renewal = None;
        let grant = grant.map_err(SignInError)?;
        let tls = match &state.last {
            Some(last) if last.grant.identity == grant.identity => last.tls.clone(),
            _ => tls::client_config(self.verifier.clone(), grant.identity.as_ref()).map_err(SignInError)?.into(),
        };
        state.is_refused = false;
        Ok(state.last.insert(Arc::new(Credential { grant, tls })).clone())
    }
}
