//! An Event of either API, which name the same things differently.

use serde_json::Value;
use warmlog_store::record::Resource;

#[derive(Clone, Copy)]
pub struct Event<'a>(pub &'a Value);

impl<'a> Event<'a> {
    pub fn is_in(resource: &Resource) -> bool {
        resource.plural == "events" && ["", "events.k8s.io"].contains(&resource.group.as_str())
    }

    /// The reference to the object that it is about.
    pub fn subject(self) -> &'a Value {
        self.first_of(&["/involvedObject", "/regarding"])
    }

    pub fn message(self) -> &'a str {
        self.first_of(&["/message", "/note"]).as_str().unwrap_or_default().trim()
    }

    pub fn component(self) -> Option<&'a str> {
        self.first_of(&[
            "/source/component",
            "/deprecatedSource/component",
            "/reportingComponent",
            "/reportingController",
        ])
        .as_str()
    }

    pub fn instance(self) -> Option<&'a str> {
        self.first_of(&["/source/host", "/deprecatedSource/host", "/reportingInstance"]).as_str()
    }

    pub fn count(self) -> u64 {
        self.first_of(&["/series/count", "/count", "/deprecatedCount"]).as_u64().unwrap_or_default().max(1)
    }

    pub fn first_seen(self) -> &'a Value {
        self.first_of(&["/firstTimestamp", "/deprecatedFirstTimestamp", "/eventTime"])
    }

    pub fn last_seen(self) -> &'a Value {
        let last = self.first_of(&["/series/lastObservedTime", "/lastTimestamp", "/deprecatedLastTimestamp"]);
        if last.is_null() { self.first_seen() } else { last }
    }

    fn first_of(self, pointers: &[&str]) -> &'a Value {
        let mut given = pointers.iter().filter_map(|pointer| self.0.pointer(pointer));
        given.find(|value| !value.is_null() && *value != "").unwrap_or(&Value::Null)
    }
}
