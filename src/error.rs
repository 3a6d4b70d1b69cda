//! The errors of a manager, and those of users' code.

use std::fmt;

use warmlog_engine::{NoAnswer, driver};
use warmlog_kube::ConnectError;
use warmlog_runtime::StartError;

/// A manager could not start, or has stopped. The message says why, and what to do.
#[derive(thiserror::Error)]
#[error("{cause}")]
pub struct Error {
    kind: ErrorKind,
    cause: BoxError,
}

/// What an [`Error`] is about, for a program that handles some of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting, a name or a selector cannot be used. Trying again does not help.
    InvalidSetup,
    /// There is no usable kubeconfig or service account.
    ClusterConfig,
    /// The API server did not answer, or could not say what it serves. It may later.
    Unreachable,
    /// The API server does not accept the credentials.
    Unauthorized,
    /// A right is missing, to a feed or to the lease.
    Forbidden,
    /// The API server has no such resource, or cannot watch it.
    UnknownResource,
    /// Another process has the store open.
    StoreLocked,
    /// The store or the archive cannot be read or written.
    Store,
    /// The admin endpoint or the link to peers cannot be set up, as when its port is taken.
    Listen,
    /// The manager has stopped, or never started.
    Stopped,
    /// An attempt failed. Only [`Trigger::results`](crate::Trigger::results) gives it.
    Reconcile,
    /// The recording has no attempt that a replay asks for.
    NotRecorded,
    /// A bug in warmlog, or a process that has run out of threads or descriptors.
    Internal,
}

impl Error {
    /// What it is about.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, cause: impl Into<BoxError>) -> Self {
        Self { kind, cause: cause.into() }
    }

    pub(crate) fn from_cause(cause: impl Cause) -> Self {
        Self::new(cause.kind(), cause)
    }
}

pub(crate) trait Cause: Into<BoxError> {
    fn kind(&self) -> ErrorKind;
}

/// A mistake in the set-up is passed around as its message.
impl Cause for String {
    fn kind(&self) -> ErrorKind {
        ErrorKind::InvalidSetup
    }
}

impl Cause for ConnectError {
    fn kind(&self) -> ErrorKind {
        ErrorKind::ClusterConfig
    }
}

impl Cause for driver::Stopped {
    fn kind(&self) -> ErrorKind {
        ErrorKind::Stopped
    }
}

impl Cause for warmlog_store::Error {
    fn kind(&self) -> ErrorKind {
        if matches!(self, Self::Locked(_)) { ErrorKind::StoreLocked } else { ErrorKind::Store }
    }
}

impl Cause for driver::Error {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Store(error) => error.kind(),
            Self::Thread(_) | Self::Panicked => ErrorKind::Internal,
        }
    }
}

impl Cause for NoAnswer {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Invalid(_) => ErrorKind::InvalidSetup,
            Self::NotRecorded(_) => ErrorKind::NotRecorded,
            Self::Unavailable(_) => ErrorKind::Store,
        }
    }
}

impl Cause for StartError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Store(error) => error.kind(),
            Self::Engine(error) => error.kind(),
            Self::Connect(_) => ErrorKind::ClusterConfig,
            Self::Unreachable(_) | Self::Discovery { .. } => ErrorKind::Unreachable,
            Self::Credentials { .. } => ErrorKind::Unauthorized,
            Self::Forbidden { .. } | Self::Lease { .. } => ErrorKind::Forbidden,
            Self::UnknownResource { .. } | Self::Unwatchable(_) => ErrorKind::UnknownResource,
            Self::Selector { .. } | Self::NoProtobuf(_) | Self::Keys { .. } => ErrorKind::InvalidSetup,
            Self::RepeatedName { .. } | Self::Invalid(_) => ErrorKind::InvalidSetup,
            Self::Stopped(_) => ErrorKind::Stopped,
            Self::Signals(_) => ErrorKind::Internal,
            // The peers', and those of the endpoints that are compiled in.
            _ => ErrorKind::Listen,
        }
    }
}

/// As the message, because that is what `main` prints when it returns an error.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

pub(crate) type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// An error and its causes, without the dump of the whole `Status` that kube puts after the server's message.
pub(crate) fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    // A transparent wrapper skips kube's own error, and gives its boxed source.
    let statuses = causes.filter_map(|cause| cause.downcast_ref::<Box<kube::core::Status>>());
    statuses.fold(warmlog_engine::text::with_causes(error), |text, status| text.replace(&format!(" ({status:?})"), ""))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_refusal_by_the_server_is_told_once() {
        let refusal = kube::Error::Api(kube::core::Status::failure("pods \"a\" is forbidden", "Forbidden").boxed());
        let text = super::describe(&refusal);
        assert_eq!((text.matches("is forbidden").count(), text.contains("Status {")), (1, false), "{text}");
    }
}
