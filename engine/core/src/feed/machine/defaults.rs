//! A new release of the server, or a change to a CRD, brings defaults that change bodies and not their versions.
//!
//! During an upgrade, one address leads to two releases. The cache follows the newer. What comes from the older meanwhile is
//! fetched again once the feed is back with the newer.

use std::cmp::Ordering;
use std::time::Duration;

use warmlog_store::record::{ListReason, OlderServer, Schema};
use warmlog_store::{Record, Time};

use super::Feed;
use crate::cache::Table;
use crate::feed::Sink;

/// A server that stays older for this long has been rolled back.
const ROLLBACK_AFTER: Duration = Duration::from_hours(1);

impl Feed {
    pub(super) fn take_schema(&mut self, seen: Schema, sink: &mut Sink<'_>) {
        if seen != self.schema {
            self.audit = None;
            self.has_new_bodies = false;
            self.schema = seen;
        }
        let table = sink.table();
        let Some(listed) = table.schema() else { return };
        if self.release_order(table) == Some(Ordering::Greater) {
            // A release that was not known at the last list is taken to have been this one.
            let is_upgrade = !listed.server.is_empty();
            let schema = Schema { server: self.schema.server.clone(), ..listed.clone() };
            let older = is_upgrade.then_some(OlderServer { after: 0, since: sink.journal.now });
            sink.journal.log(Record::Refreshed { feed: sink.feed, schema, has_changed: false });
            sink.change_doubts(|doubts| doubts.older_server = older);
        } else {
            // A feed with no cursor says what it fetches when it does.
            self.expect_bodies_after(table.version().unwrap_or(u64::MAX), sink);
        }
    }

    /// Objects past `version` are about to come from this server. For a list, which may be cut short, that is all of them.
    pub(super) fn expect_bodies_after(&self, version: u64, sink: &mut Sink<'_>) {
        if self.release_order(sink.table()) == Some(Ordering::Less) {
            let since = sink.journal.now;
            sink.change_doubts(|doubts| {
                let older = doubts.older_server.get_or_insert(OlderServer { after: version, since });
                older.after = older.after.min(version);
            });
        }
    }

    /// The server's schema. What it would not tell is taken to be as it was.
    pub(super) fn known_schema(&self, table: &Table) -> Schema {
        let listed = table.schema().cloned().unwrap_or_default();
        let Schema { server, definition } = self.schema.clone();
        Schema {
            server: if server.is_empty() { listed.server } else { server },
            definition: definition.or(listed.definition),
        }
    }

    /// Why every body must be compared with the server's.
    pub(super) fn owed_refresh(&self, table: &Table, now: Time) -> Option<ListReason> {
        let is_rolled_back = table.doubts.older_server.is_some_and(|older| now.since(older.since) >= ROLLBACK_AFTER);
        match self.release_order(table) {
            _ if table.doubts.is_rewound => Some(ListReason::Rewound),
            _ if self.outdated_after(table) == Some(0) => Some(ListReason::ServerChanged),
            // The mark of a CRD can differ between releases too.
            Some(Ordering::Less) => is_rolled_back.then_some(ListReason::ServerChanged),
            _ => self.has_new_definition(table).then_some(ListReason::DefinitionChanged),
        }
    }

    /// The version past which objects may have come from an older server than this one.
    pub(super) fn outdated_after(&self, table: &Table) -> Option<u64> {
        let older = table.doubts.older_server?;
        (self.release_order(table) == Some(Ordering::Equal)).then_some(older.after)
    }

    /// Whether an object of the same version must have the same body here and on the server.
    pub(super) fn shares_defaults(&self, table: &Table) -> bool {
        let is_same_release = table.schema().is_some_and(|listed| listed.server == self.schema.server);
        is_same_release && !self.has_new_definition(table) && table.doubts.older_server.is_none()
    }

    /// Whether another replica that has the same schema has the same body for each version.
    pub(crate) fn has_bodies_of_its_schema(&self, table: &Table) -> bool {
        self.shares_defaults(table) && !table.doubts.is_rewound
    }

    fn has_new_definition(&self, table: &Table) -> bool {
        self.schema.definition.is_some() && table.schema().is_some_and(|it| it.definition != self.schema.definition)
    }

    /// The server's release against the one that the cache follows. `None` if the server would not tell.
    fn release_order(&self, table: &Table) -> Option<Ordering> {
        let listed = &table.schema()?.server;
        match self.schema.server.as_str() {
            "" => None,
            seen if seen == listed => Some(Ordering::Equal),
            _ if listed.is_empty() => Some(Ordering::Greater),
            seen => Some(numbers(seen).cmp(numbers(listed))),
        }
    }
}

/// Of a release such as `v1.34.3-eks-1f2e`.
fn numbers(release: &str) -> impl Iterator<Item = u64> {
    release.trim_start_matches('v').split(['.', '-', '+']).take(3).map_while(|part| part.parse().ok())
}
