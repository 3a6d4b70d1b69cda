//! The error of a finalizer's closure, in the form that kube's `finalizer::Error` can hold.

use std::error::Error;
use std::fmt;
use std::ops::DerefMut;

use warmlog_engine::text::with_causes;

type AnyError = dyn Error + Send + Sync;

/// Makes a `std::error::Error` of an `anyhow::Error`, or of another box around one. Its text has every cause.
#[derive(Debug)]
pub struct Boxed<E>(pub E);

impl<E: DerefMut<Target = AnyError>> fmt::Display for Boxed<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&with_causes(&*self.0))
    }
}

impl<E: DerefMut<Target = AnyError> + fmt::Debug> Error for Boxed<E> {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&*self.0)
    }
}

/// Both types are parameters so that the compiler can infer either from the other. A closure that only
/// uses `?` gets its error type from the caller's result.
#[diagnostic::on_unimplemented(
    message = "a finalizer's closure cannot fail with `{E}` here",
    note = "a `std::error::Error` comes back as it is, and an `anyhow::Error` as `finalizer::Boxed<anyhow::Error>`"
)]
pub trait IntoCause<E, Cause> {
    fn into_cause(error: E) -> Cause;
}

impl<E: Error> IntoCause<E, E> for () {
    fn into_cause(error: E) -> E {
        error
    }
}

// With `Deref`, an `Arc<dyn Error>` would fit both.
impl<E: DerefMut<Target = AnyError>> IntoCause<E, Boxed<E>> for () {
    fn into_cause(error: E) -> Boxed<E> {
        Boxed(error)
    }
}
