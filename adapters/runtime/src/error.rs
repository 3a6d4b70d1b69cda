//! Why a run does not start. Each message says what to do.

use std::path::PathBuf;

use http::StatusCode;
use warmlog_engine::driver;
use warmlog_kube::{ApiError, ConnectError};
use warmlog_store::record::FeedSpec;

/// A run could not start, and nothing stored is lost.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Store(#[from] warmlog_store::Error),
    #[error(transparent)]
    Engine(#[from] driver::Error),
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error(transparent)]
    Peers(#[from] warmlog_peer::SetupError),
    #[error(
        "cannot reach the API server: {0}; check that it is up, and that the kubeconfig and context are the right ones"
    )]
    Unreachable(ApiError),
    #[error("the API server at {url} does not accept the credentials: {cause}; renew them, or choose another context")]
    Credentials { url: String, cause: ApiError },
    #[error("cannot ask the API server at {url} what it serves: {cause}; check that `kubectl api-resources` works")]
    Discovery { url: String, cause: ApiError },
    #[error(
        "the server has no resource {:?}{caveat}; `kubectl api-resources` lists the names. \
         To wait for a CRD, name it with its whole group, as in widgets.example.com",
        name.trim_end_matches('.')
    )]
    UnknownResource { name: String, caveat: String },
    #[error("{0} cannot be listed and watched; `kubectl api-resources --verbs=list,watch` shows what can")]
    Unwatchable(String),
    #[error("missing the right to {verb} {objects}; grant list and watch with {remedy} ({cause})")]
    Forbidden { verb: &'static str, objects: String, remedy: &'static str, cause: ApiError },
    #[error("the server refuses the selector of {feed}; correct or remove it ({cause})")]
    Selector { feed: String, cause: ApiError },
    #[error("the server cannot send {0} as protobuf, as for any custom resource; remove `protobuf: true`")]
    NoProtobuf(String),
    #[error("missing the right to get the lease {name}; grant get, create and update on it with a Role ({cause})")]
    Lease { name: String, cause: ApiError },
    #[error("cannot use the encryption key file {}: {problem}; `openssl rand -hex 32` makes a key", path.display())]
    Keys { path: PathBuf, problem: String },
    #[error("two {what} are named {name:?}; give each its own name")]
    RepeatedName { what: &'static str, name: String },
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Stopped(#[from] driver::Stopped),
    #[error("cannot listen for signals: {0}")]
    Signals(std::io::Error),
    #[cfg(feature = "gateway")]
    #[error(transparent)]
    Gateway(#[from] warmlog_gateway::endpoint::GatewayError),
    #[cfg(feature = "admin")]
    #[error(transparent)]
    Admin(#[from] warmlog_admin::server::AdminError),
}

impl StartError {
    pub(crate) fn discovery(url: String, cause: ApiError) -> Self {
        match cause {
            ApiError::Unreachable(_) => Self::Unreachable(cause),
            ApiError::Refused { status: StatusCode::UNAUTHORIZED, .. } => Self::Credentials { url, cause },
            _ => Self::Discovery { url, cause },
        }
    }

    pub(crate) fn forbidden(verb: &'static str, spec: &FeedSpec, cause: ApiError) -> Self {
        let (scope, remedy) = match &spec.namespace {
            Some(namespace) => (format!("in namespace {namespace}"), "a Role there"),
            None if spec.resource.namespaced => {
                ("in all namespaces".into(), "a ClusterRole, or name namespaces with -n")
            }
            None => ("in the cluster".into(), "a ClusterRole"),
        };
        Self::Forbidden { verb, objects: format!("{} {scope}", spec.resource), remedy, cause }
    }
}
