//! The settings of the admin endpoint.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

/// Where the admin endpoint listens, and whom it answers.
#[derive(Clone, Debug)]
pub struct AdminPlan {
    pub address: SocketAddr,
    /// A second address, for the probes and the metrics alone.
    pub probes: Option<SocketAddr>,
    /// With these, `address` speaks TLS.
    pub tls: Option<TlsFiles>,
    /// Tokens that may ask and act, besides the store's own.
    pub token_file: Option<PathBuf>,
    /// Tokens that may only ask.
    pub read_token_file: Option<PathBuf>,
}

/// PEM files, which are read again when they change.
#[derive(Clone, Debug)]
pub struct TlsFiles {
    /// The certificate, and then those of any authorities between it and the root.
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Default for AdminPlan {
    fn default() -> Self {
        Self {
            address: (Ipv4Addr::LOCALHOST, 0).into(),
            probes: None,
            tls: None,
            token_file: None,
            read_token_file: None,
        }
    }
}
