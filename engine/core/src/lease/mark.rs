//! What a leader writes into the Lease besides client-go's fields, for the standbys that have no link to it.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use warmlog_store::{Position, Text};

/// One holder's time with one Lease.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Term {
    pub holder: String,
    /// The Lease's UID.
    pub lease: String,
    /// The Lease's count of transitions.
    pub number: i32,
}

impl Term {
    /// Whether nobody led between `earlier` and this.
    pub fn follows(&self, earlier: &Self) -> bool {
        self.lease == earlier.lease && earlier.number.checked_add(1) == Some(self.number)
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.holder, self.lease, self.number)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    /// Its writer's. Another program that takes the Lease leaves the mark as it was.
    pub term: Term,
    /// The writer's last record that no feed shows, such as a sweep or an operator's trigger.
    pub unforeseen: Position,
    /// By the controller's name.
    pub removals: BTreeMap<Text, Dealt>,
    /// Whether each controller is paused.
    pub paused: BTreeMap<Text, bool>,
}

/// The removals that a controller's leaders have finished with.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dealt {
    /// A hash of the resource, its namespaces and its selectors.
    pub scope: u64,
    /// They knew of every object that existed at this version or a later one.
    pub since: u64,
    /// They have seen every removal up to these versions, with 0 for none. Namespaces take turns at them, in order.
    pub through: Vec<u64>,
    /// Hashes of the UIDs that are still owed all the same.
    pub except: Vec<u64>,
}

impl Dealt {
    pub(crate) fn through(&self, turn: usize) -> Option<u64> {
        self.through.get(turn.checked_rem(self.through.len())?).copied().filter(|version| *version > 0)
    }
}
