//! Why a question or an action about the store is refused.

use std::collections::BTreeSet;

use warmlog_apimachinery::{ResourceName, preference};
use warmlog_store::record::Resource;

#[derive(Debug, thiserror::Error)]
pub enum NoAnswer {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotRecorded(String),
    /// The store cannot answer now, or the answer would be the past.
    #[error("{0}")]
    Unavailable(String),
}

impl NoAnswer {
    pub fn unavailable(cause: impl ToString) -> Self {
        Self::Unavailable(cause.to_string())
    }
}

impl From<warmlog_store::Error> for NoAnswer {
    fn from(error: warmlog_store::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

pub fn resolve<'a>(name: &str, resources: impl Iterator<Item = &'a Resource>) -> Result<&'a Resource, NoAnswer> {
    let name: ResourceName = name.parse().map_err(|error| NoAnswer::Invalid(format!("{error}")))?;
    let mut resources = Vec::from_iter(resources);
    resources.sort_by_cached_key(|resource| preference(resource));
    name.find(resources.clone()).or_else(|| name.in_any_version().find(resources.clone())).ok_or_else(|| {
        let held = Vec::from_iter(resources.iter().map(ToString::to_string).collect::<BTreeSet<_>>());
        let held = if held.is_empty() { "nothing yet".into() } else { held.join(", ") };
        NoAnswer::NotRecorded(format!("the store does not record {name}; it has {held}"))
    })
}
