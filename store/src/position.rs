//! Where a record stands in the log.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Time;

/// A record's sequence number. Positions are contiguous within an epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Position(pub(crate) u64);

impl Position {
    /// Past any that a record has.
    pub const LAST: Self = Self(u64::MAX);

    /// The position with this number.
    pub fn new(number: u64) -> Self {
        Self(number)
    }

    /// The position as a number.
    pub fn get(self) -> u64 {
        self.0
    }

    #[must_use]
    /// The one after it.
    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    pub(crate) fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }

    /// Where a new epoch starts. Records lost with the old one may have been seen, so the leap
    /// clears more positions than a second of writing can use.
    pub(crate) fn leap(self) -> Self {
        const LEAP: u64 = 1_000_000;
        Self((self.0 / LEAP + 2).saturating_mul(LEAP))
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Names one unbroken line of positions. It is random, so no two stores share one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Epoch(u64);

impl Epoch {
    pub(crate) fn random() -> Self {
        Self(fastrand::u64(..))
    }
}

impl fmt::Display for Epoch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Stamp {
    pub time: Time,
    pub position: Position,
}
