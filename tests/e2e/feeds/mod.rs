//! Feeds: what they record, and how they restart and recover.

mod faults;
mod limits;
mod restarts;
mod watching;
