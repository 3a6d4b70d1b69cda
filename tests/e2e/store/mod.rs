//! What the store holds, and what it must not.

mod encryption;
pub mod secrets;
mod soak;
