//! Why a gateway does not start.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use warmlog_kube::ConnectError;

#[derive(Debug, thiserror::Error)]
pub enum GatewayError {
    #[error(
        "the gateway cannot listen on {0}: it lends warmlog's credentials, so it takes only 127.0.0.1 or [::1], \
         with a port that stays the same across restarts"
    )]
    Address(SocketAddr),
    #[error("the gateway cannot listen on {0}: {1}; choose another port")]
    Bind(SocketAddr, io::Error),
    #[error(
        "warmlog's own configuration leads to the gateway at {0}; set KUBECONFIG or KUBERNETES_SERVICE_HOST for the \
         controller alone"
    )]
    Loop(String),
    #[error("{0} is not a kubeconfig that warmlog wrote, so it is left as it is; give --gateway-kubeconfig a new file")]
    Foreign(PathBuf),
    #[error(
        "{0} holds a service account's files that warmlog did not write; give --gateway-service-account an empty folder"
    )]
    ForeignFolder(PathBuf),
    #[error(
        "--gateway-service-account hands on warmlog's own token, so warmlog must sign in with a token file alone, as in \
         a pod; elsewhere, use --gateway-kubeconfig"
    )]
    NoServiceAccount,
    #[error("cannot write {0} for the gateway's clients: {1}")]
    Publish(PathBuf, io::Error),
    #[error("cannot keep the gateway's certificate and token in {0}: {1}")]
    Credentials(PathBuf, io::Error),
    #[error(transparent)]
    Store(#[from] warmlog_store::Error),
    #[error(transparent)]
    Connect(#[from] ConnectError),
}
