//! Feeds: what they record, and how they restart and recover.

mod faults;
mod limits;
mod lists;
mod protobuf;
mod repairs;
mod restarts;
mod servers;
mod upgrades;
mod watching;

pub use protobuf::UNKNOWN_FIELD;
