//! What `status` and `queue` say.

mod gateway;
mod queue;
mod status;

pub use gateway::*;
pub use queue::*;
pub use status::*;
