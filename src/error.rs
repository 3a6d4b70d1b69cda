//! The errors of a manager, and those of users' code.

use std::fmt;

/// A manager could not start, or has stopped. The message says why, and what to do.
#[derive(thiserror::Error)]
#[error("{0}")]
pub struct Error(BoxError);

impl Error {
    pub(crate) fn from_cause(cause: impl Into<BoxError>) -> Self {
        Self(cause.into())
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
