//! Whether the server belongs to the cluster that the store was written against.
//!
//! The UID of `kube-system` settles that, where the account may read it. Otherwise a new certificate authority only
//! raises the question, and the UIDs of the objects answer it. Nothing is logged or run until they have.

use std::collections::BTreeMap;
use std::time::Duration;

use tracing::{info, warn};
use warmlog_apimachinery::Incoming;
use warmlog_store::Record;
use warmlog_store::record::{ClusterIdentity, EpochCause, FeedId};

use super::Engine;
use crate::cache::Table;
use crate::feed::{End, FaultKind, Feed, NextRequest, Page, Query, Reply, Request, Source};

/// How often a feed that has no more to add asks whether the others have settled it.
const ASK_AGAIN: Duration = Duration::from_millis(500);

pub(super) struct ClusterCheck {
    seen: ClusterIdentity,
    feeds: BTreeMap<FeedId, Examination>,
    /// Something was seen that the recorded history is unlikely to have led to.
    has_foreign_objects: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Examination {
    Listing,
    Done,
}

impl Engine {
    /// Takes in a server's identity, and the replies to a cluster check. Returns the check's next request for `feed`.
    pub(super) fn observe_cluster(&mut self, feed: FeedId, reply: &Reply) -> Option<NextRequest> {
        if let Reply::Identified(identity) = reply {
            self.identify(&identity.cluster);
        }
        let check = self.check.as_mut()?;
        let table = self.journal.state.cache.table(feed)?;
        match (reply, check.feeds.get(&feed)) {
            (Reply::Identified(_), None) if table.count() > 0 => {
                check.feeds.insert(feed, Examination::Listing);
                return Some(Request::List(Query::Bodies(Source::Pages)).into());
            }
            (Reply::Page(page), Some(Examination::Listing)) if has_known_object(page, table) => {
                self.keep_cluster();
                return Some(Request::Identify.into());
            }
            (Reply::Page(page), Some(Examination::Listing)) => {
                check.has_foreign_objects |= has_foreign_object(page, table);
                if page.end.is_none() {
                    return Some(Request::NextPage.into());
                }
                check.feeds.insert(feed, Examination::Done);
            }
            (Reply::Failed(fault), _) => {
                let has_no_say = matches!(fault.kind, FaultKind::Forbidden | FaultKind::NotServed);
                check.feeds.remove(&feed);
                check.feeds.extend(has_no_say.then_some((feed, Examination::Done)));
                self.conclude();
                return None;
            }
            _ => {}
        }
        self.conclude();
        Some(NextRequest { after: ASK_AGAIN, request: Request::Identify })
    }

    fn identify(&mut self, seen: &ClusterIdentity) {
        let known = &self.journal.state.cluster;
        let has_both_uids = known.system_uid.is_some() && seen.system_uid.is_some();
        match known.differs_from(seen) {
            true if has_both_uids => self.change_cluster(seen.clone()),
            true if self.check.is_some() => {}
            true => {
                info!("the certificate authority is new; comparing objects to see whether the cluster is, too");
                self.feeds.values_mut().for_each(Feed::start_over);
                self.check =
                    Some(ClusterCheck { seen: seen.clone(), feeds: BTreeMap::new(), has_foreign_objects: false });
            }
            false => self.note_cluster(seen.clone()),
        }
    }

    /// Decides once every feed that has objects has been through them, and found none that is still there.
    fn conclude(&mut self) {
        let Some(check) = &self.check else { return };
        let is_awaited = |feed| self.feeds.contains_key(&feed) && check.feeds.get(&feed) != Some(&Examination::Done);
        if self.journal.state.cache.tables().any(|(feed, table)| table.count() > 0 && is_awaited(feed)) {
            return;
        }
        match check.has_foreign_objects.then(|| check.seen.clone()) {
            Some(cluster) => self.change_cluster(cluster),
            None => self.keep_cluster(),
        }
    }

    fn keep_cluster(&mut self) {
        let Some(ClusterCheck { seen, .. }) = self.check.take() else { return };
        info!("nothing shows that the cluster is another one; the objects and queues are kept");
        // In the log, one set of authorities that directly follows another means another cluster.
        let cluster = ClusterIdentity { authorities: Vec::new(), ..self.journal.state.cluster.clone() };
        self.journal.log(Record::ClusterSeen { cluster });
        self.note_cluster(seen);
    }

    fn change_cluster(&mut self, cluster: ClusterIdentity) {
        warn!(
            "this store was written against another cluster; its objects and queues are dropped, and every feed lists"
        );
        self.check = None;
        self.feeds.values_mut().for_each(Feed::forget_cluster);
        self.controllers.values_mut().for_each(|controller| controller.forget_cluster(&self.journal));
        self.new_epoch = Some(EpochCause::OtherCluster);
        self.journal.log(Record::ClusterSeen { cluster });
    }

    fn note_cluster(&mut self, mut cluster: ClusterIdentity) {
        let known = &self.journal.state.cluster;
        cluster.system_uid = cluster.system_uid.or_else(|| known.system_uid.clone());
        if cluster != *known {
            self.journal.log(Record::ClusterSeen { cluster });
        }
    }
}

fn has_known_object(page: &Page, table: &Table) -> bool {
    let mut listed = page.objects.iter().map(Incoming::envelope);
    listed.any(|theirs| table.get(&theirs.key).is_some_and(|ours| ours.envelope().uid == theirs.uid))
}

/// A namesake, an object that the feed would have been told of, or a server that is behind the feed.
fn has_foreign_object(page: &Page, table: &Table) -> bool {
    let is_past = |version: Option<u64>| version.is_some() && version <= table.version();
    let mut listed = page.objects.iter().map(Incoming::envelope);
    listed.any(|theirs| table.get(&theirs.key).is_some() || is_past(theirs.version.number()))
        || matches!(&page.end, Some(End::At(end)) if is_past(end.number()) && end.number() != table.version())
}
