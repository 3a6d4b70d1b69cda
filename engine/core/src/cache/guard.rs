//! Users' closures run on the engine's thread, and must not take it down.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use tracing::error;

use super::{Cached, DecodeError};
use crate::text::printable;

/// Returns `None`, with an error in the log, if `work` panics or `object` does not decode.
pub fn guarded<T>(what: &str, object: &Cached, work: impl FnOnce() -> Result<T, DecodeError>) -> Option<T> {
    let problem = match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(value)) => return Some(value),
        Ok(Err(error)) => error.to_string(),
        Err(_) if object.feed.sensitive => "it panicked".into(),
        Err(panic) => format!("it panicked: {}", panic_message(&*panic)),
    };
    error!("{}: {what} failed on {:?}: {}", object.feed, object.envelope().key, printable(&problem));
    None
}

pub fn panic_message(panic: &(dyn Any + Send)) -> &str {
    panic
        .downcast_ref::<String>()
        .map(String::as_str)
        .or_else(|| panic.downcast_ref::<&str>().copied())
        .unwrap_or_default()
}
