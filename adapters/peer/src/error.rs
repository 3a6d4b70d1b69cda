//! Why a run cannot have peers, and why one peer is of no use.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use rustls::AlertDescription::{AccessDenied, BadCertificate, DecryptError, UnknownCA};
use rustls::Error::{AlertReceived, General, InvalidCertificate, NoCertificatesPresented};
use tokio_util::codec::LengthDelimitedCodecError;
use warmlog_store::Undecodable;

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("peers need a token that they share; add --peer-token-file FILE, which `openssl rand -hex 32` can fill")]
    NoToken,
    #[error("a peer token needs --peers HOST:PORT or --peer-listen ADDR")]
    NoPeers,
    #[error("cannot use the peer token file {}: {problem}", path.display())]
    Tokens { path: PathBuf, problem: String },
    #[error("cannot listen for peers on {0}: {1}")]
    Bind(SocketAddr, io::Error),
}

/// Each message follows the peer's name.
#[derive(Debug, thiserror::Error)]
pub enum PeerError {
    #[error("{0}")]
    Unreachable(io::Error),
    #[error("it closed the link")]
    Closed,
    #[error("it does not answer")]
    Silent,
    #[error("the peer tokens have changed")]
    Rotated,
    #[error("this process's own peer token file is unusable")]
    NoToken,
    #[error("it has none of this process's peer tokens")]
    Token,
    #[error("it belongs to another cluster")]
    OtherCluster,
    #[error("it stands for another lease, {0}")]
    OtherLease(String),
    #[error("it runs a newer release, {0}")]
    NewerRelease(String),
    #[error("it sent a record of a newer release")]
    NewerRecord,
    #[error("it sent what no peer would: {0}")]
    Rubbish(String),
    #[error("it stopped halfway through a message")]
    Halfway,
    #[error("it sent more than the store's size limit")]
    TooLarge,
}

impl PeerError {
    /// A peer that is merely away is routine.
    pub fn is_refusal(&self) -> bool {
        !matches!(self, Self::Unreachable(_) | Self::Closed | Self::Silent | Self::Rotated | Self::NoToken)
    }
}

impl From<io::Error> for PeerError {
    fn from(error: io::Error) -> Self {
        match error.get_ref().map(|cause| (cause.downcast_ref(), cause.is::<LengthDelimitedCodecError>())) {
            // The last is what rustls says when it has no certificate for a client.
            Some((Some(InvalidCertificate(_) | NoCertificatesPresented | General(_)), _)) => Self::Token,
            Some((Some(AlertReceived(AccessDenied | BadCertificate | DecryptError | UnknownCA)), _)) => Self::Token,
            Some((Some(_), _) | (_, true)) => Self::Rubbish(error.to_string()),
            _ if error.kind() == io::ErrorKind::UnexpectedEof => Self::Closed,
            _ => Self::Unreachable(error),
        }
    }
}

impl From<Undecodable> for PeerError {
    fn from(error: Undecodable) -> Self {
        match error {
            Undecodable::Malformed => Self::Rubbish("a record does not decode".into()),
            Undecodable::Newer => Self::NewerRecord,
        }
    }
}

impl From<serde_json::Error> for PeerError {
    /// The parser's own message would quote the peer, at any length.
    fn from(_: serde_json::Error) -> Self {
        Self::Rubbish("a message does not decode".into())
    }
}
