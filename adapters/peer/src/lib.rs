//! The link between replicas. **Internal to `warmlog`**: nothing here is a stable interface.
//!
//! Each process dials every peer, and only asks: for a seed, or for news of the peer and of the queues that it leads.
//! A peer says nothing unasked, so one that is slow gets fewer and larger answers, and nothing piles up for it.

mod answer;
mod ask;
mod dial;
mod error;
mod link;
mod peers;
mod plan;
mod protocol;
mod seed;
mod trust;

pub use error::{PeerError, SetupError};
pub use link::{Link, Station};
pub use peers::Peers;
pub use plan::{PeerName, PeerPlan};
pub use protocol::Hello;
pub use seed::Offer;
pub use trust::Trust;
