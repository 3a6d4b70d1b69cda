//! What records say about the parts that a program adds while it runs.

use serde::{Deserialize, Serialize};

use super::{CacheId, FeedId};
use crate::{Text, Time};

/// What the store keeps for a part, from a start until the program adds it again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartSpec {
    pub feeds: Vec<FeedId>,
    pub caches: Vec<CacheId>,
    pub controllers: Vec<Text>,
    pub listeners: Vec<Text>,
    /// The first start that it has not been added since.
    pub absent_since: Option<Time>,
}
