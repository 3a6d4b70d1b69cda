//! Settings that cannot be used.

/// The text quotes no credential.
#[derive(Debug, thiserror::Error)]
#[error("cannot set up a client for the cluster: {0}; check --kubeconfig, --context and KUBECONFIG")]
pub struct ConnectError(pub(super) String);
