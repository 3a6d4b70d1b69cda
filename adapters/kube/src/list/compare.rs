//! Showing that a feed has missed nothing, by a list of metadata in place of a bookmark.

use warmlog_engine::cache::Table;
use warmlog_engine::feed::{End, Query, Source};
use warmlog_store::Envelope;
use warmlog_store::record::FeedSpec;

use super::List;
use crate::Cluster;

/// The version of the server's watch cache, if its objects are exactly those of `table`.
pub async fn unchanged_at(cluster: &Cluster, table: &Table) -> Option<u64> {
    let mut list = List::new(cluster.clone(), FeedSpec::clone(table.spec()), Query::Metadata(Source::Cache));
    let is_held = |theirs: &Envelope| {
        table
            .get(&theirs.key)
            .is_some_and(|ours| ours.envelope().uid == theirs.uid && ours.envelope().version == theirs.version)
    };
    let mut count = 0;
    loop {
        let page = list.next().await?.ok()?;
        page.objects.iter().all(|object| is_held(&object.envelope)).then_some(())?;
        count += page.objects.len();
        match page.end {
            None => {}
            Some(End::At(version)) if count == table.count() => return version.number(),
            Some(_) => return None,
        }
    }
}
