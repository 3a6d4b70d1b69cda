//! Hooks in Metacontroller's protocol. Such a hook says which children and which status a parent should have, and
//! warmlog makes the writes.
//!
//! A write that changes what the hook would be sent ends its attempt. So a call is a function of one view of the
//! cache, which is all that a replay needs.

mod answer;
mod api;
mod applied;
mod call;
mod children;
mod claims;
mod credentials;
mod documents;
mod event;
mod manifest;
mod parent;
mod reconcile;
mod record;
mod replay;
mod status;

pub use documents::read_documents;
pub use manifest::Manifest;
pub use reconcile::Settings;
pub use replay::{AttemptReplay, Difference, Replay, ReplayReport};
