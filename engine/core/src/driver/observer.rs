//! How spans and metrics follow a run, without the engine knowing of either.

use std::fmt::Display;
use std::time::Duration;

use super::Commit;
use crate::View;
use crate::controller::Attempt;

/// It is called on the engine's thread, and so must not block.
pub trait Observer: Send + 'static {
    type Trace: AttemptTrace;

    /// Takes in a commit, which may be empty, and the state after it.
    fn committed(&self, commit: &Commit, took: Duration, view: &View);

    /// Opens the span of an attempt whose start was in the last commit.
    fn launched(&self, attempt: &Attempt) -> Self::Trace;
}

/// Makes an attempt's span the current one, for child spans and for log lines.
pub trait AttemptTrace: Send + Sync + 'static {
    fn around<F: Future + Send>(&self, work: F) -> impl Future<Output = F::Output> + Send;

    fn during<T>(&self, work: impl FnOnce() -> T) -> T;
}

/// Puts a trace id on log lines. It is at the highest level, so that no filter keeps a line and drops its id.
pub fn log_span(trace_id: impl Display) -> tracing::Span {
    tracing::error_span!(parent: None, "attempt", %trace_id)
}
