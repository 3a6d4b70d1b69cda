//! Why an operation failed.

/// An operation of [`Ops`](super::Ops) failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OpError {
    /// The request failed.
    #[error(transparent)]
    Kube(Box<kube::Error>),
    /// Another writer gave the same fields other values. Nothing was written.
    #[error("another writer changed {} too", paths.join(", "))]
    #[non_exhaustive]
    Conflict {
        /// The fields, such as `spec.containers[name=app].image`.
        paths: Vec<String>,
    },
    /// The object kept changing until the tries or the time ran out.
    #[error("the object kept changing; gave up after {tries} tries")]
    #[non_exhaustive]
    Contended {
        /// The requests that were made.
        tries: u32,
    },
    /// The deadline passed during a request, which may yet take effect.
    #[error("the deadline passed before the server answered")]
    TimedOut,
    /// The object was deleted, and another has taken its name. Nothing was written.
    #[error("the object was deleted and made again")]
    Replaced,
    /// An object of the child's name belongs to someone else. Nothing was written.
    #[error("{0}")]
    NotOurs(String),
    /// The patch's check said no. Nothing was written.
    #[error("the check refused the patch: {0}")]
    Refused(#[source] Box<dyn std::error::Error + Send + Sync>),
    /// The server does not serve the kind, or the kind does not support the operation.
    #[error("{0}")]
    Unsupported(String),
    /// The arguments can never work, such as a patch that renames its object.
    #[error("{0}")]
    Invalid(String),
}

impl From<kube::Error> for OpError {
    fn from(error: kube::Error) -> Self {
        Self::Kube(Box::new(error))
    }
}

/// The HTTP status of a refusal.
pub(super) fn code<T>(result: &Result<T, kube::Error>) -> Option<u16> {
    if let Err(kube::Error::Api(status)) = result { Some(status.code) } else { None }
}

pub(super) fn to_json(value: &impl serde::Serialize) -> Result<serde_json::Value, OpError> {
    serde_json::to_value(value).map_err(|error| kube::Error::SerdeError(error).into())
}

pub(super) fn from_json<T: serde::de::DeserializeOwned>(value: &serde_json::Value) -> Result<T, OpError> {
    T::deserialize(value).map_err(|error| kube::Error::SerdeError(error).into())
}
