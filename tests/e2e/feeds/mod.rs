//! Feeds: what they record, and how they restart and recover.

mod faults;
mod head_starts;
mod limits;
mod lists;
mod protobuf;
mod repairs;
mod restarts;
mod servers;
mod upgrades;
mod watching;

pub use protobuf::UNKNOWN_FIELD;
