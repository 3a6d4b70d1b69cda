//! What the store holds, and what it must not.

pub mod secrets;
mod soak;
