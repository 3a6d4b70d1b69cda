//! Which resources stay off the disk.

use warmlog_store::record::Resource;

#[derive(Clone)]
pub struct Sensitivity {
    /// Those that were named, besides Secrets.
    pub resources: Vec<Resource>,
    /// The groups of names that the server does not serve. Such a name may be a misspelling of any resource in them.
    pub doubtful_groups: Vec<String>,
}

impl Sensitivity {
    pub fn names(&self, resource: &Resource) -> bool {
        let is_secrets = resource.group.is_empty() && resource.plural == "secrets";
        is_secrets || self.resources.iter().any(|named| named.is_same_as(resource))
    }

    pub fn covers(&self, resource: &Resource) -> bool {
        self.names(resource) || self.doubtful_groups.iter().any(|group| resource.group == group)
    }
}
