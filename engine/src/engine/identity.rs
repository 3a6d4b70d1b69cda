//! Whether the server belongs to the cluster that the store was written against.
//!
//! The UID of `kube-system` settles that, where the account may read it. Otherwise a new certificate authority only
//! raises the question, and the UIDs of the objects answer it. Nothing is logged or run until they have.

use std::collections::BTreeMap;
use std::time::Duration;

use tracing::{info, warn};
use warmlog_store::Record;
use warmlog_store::record::{ClusterIdentity, EpochCause, FeedId};

use super::Engine;
use crate::cache::Table;
use crate::feed::{FaultKind, Feed, Incoming, Order, Page, Reply, Request};

/// How often a feed that has no more to add asks whether the others have settled it.
const ASK_AGAIN: Duration = Duration::from_millis(500);

pub(super) struct Inquiry {
    seen: ClusterIdentity,
    feeds: BTreeMap<FeedId, Examination>,
    /// Something was seen that the recorded history is unlikely to have led to.
    has_strangers: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Examination {
    Listing,
    Done,
}

impl Engine {
    /// Takes in who a server says it is, and the replies of an inquiry. Returns the order that an inquiry gives `feed`.
    pub(super) fn see_cluster(&mut self, feed: FeedId, reply: &Reply) -> Option<Order> {
        if let Reply::Identified(identity) = reply {
            self.identify(&identity.cluster);
        }
        let inquiry = self.inquiry.as_mut()?;
        let table = self.journal.state.cache.table(feed)?;
        match (reply, inquiry.feeds.get(&feed)) {
            (Reply::Identified(_), None) if table.count() > 0 => {
                inquiry.feeds.insert(feed, Examination::Listing);
                return Some(Request::List { token: None }.into());
            }
            (Reply::Page(page), Some(Examination::Listing)) if has_survivor(page, table) => {
                self.keep_cluster();
                return Some(Request::Identify.into());
            }
            (Reply::Page(page), Some(Examination::Listing)) => {
                inquiry.has_strangers |= has_stranger(page, table);
                if page.token.is_some() {
                    return Some(Request::List { token: page.token.clone() }.into());
                }
                inquiry.feeds.insert(feed, Examination::Done);
            }
            (Reply::Failed(fault), _) => {
                let has_no_say = matches!(fault.kind, FaultKind::Forbidden | FaultKind::NotServed);
                inquiry.feeds.remove(&feed);
                inquiry.feeds.extend(has_no_say.then_some((feed, Examination::Done)));
                self.conclude();
                return None;
            }
            _ => {}
        }
        self.conclude();
        Some(Order { after: ASK_AGAIN, request: Request::Identify })
    }

    fn identify(&mut self, seen: &ClusterIdentity) {
        let known = &self.journal.state.cluster;
        let has_both_uids = known.system_uid.is_some() && seen.system_uid.is_some();
        match known.differs_from(seen) {
            true if has_both_uids => self.change_cluster(seen.clone()),
            true if self.inquiry.is_some() => {}
            true => {
                info!("the certificate authority is new; comparing objects to see whether the cluster is, too");
                self.feeds.values_mut().for_each(Feed::start_over);
                self.inquiry = Some(Inquiry { seen: seen.clone(), feeds: BTreeMap::new(), has_strangers: false });
            }
            false => self.note_cluster(seen.clone()),
        }
    }

    /// Decides once every feed that has objects has been through them, and found none that is still there.
    fn conclude(&mut self) {
        let Some(inquiry) = &self.inquiry else { return };
        let is_awaited = |feed| self.feeds.contains_key(&feed) && inquiry.feeds.get(&feed) != Some(&Examination::Done);
        if self.journal.state.cache.tables().any(|(feed, table)| table.count() > 0 && is_awaited(feed)) {
            return;
        }
        match inquiry.has_strangers.then(|| inquiry.seen.clone()) {
            Some(cluster) => self.change_cluster(cluster),
            None => self.keep_cluster(),
        }
    }

    fn keep_cluster(&mut self) {
        let Some(Inquiry { seen, .. }) = self.inquiry.take() else { return };
        info!("nothing shows that the cluster is another one; the objects and queues are kept");
        // In the log, one set of authorities that directly follows another means another cluster.
        let cluster = ClusterIdentity { authorities: Vec::new(), ..self.journal.state.cluster.clone() };
        self.journal.log(Record::ClusterSeen { cluster });
        self.note_cluster(seen);
    }

    fn change_cluster(&mut self, cluster: ClusterIdentity) {
        warn!("this store was written against another cluster; its objects and queues are void, and every feed lists");
        self.inquiry = None;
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

fn has_survivor(page: &Page, table: &Table) -> bool {
    let mut listed = page.objects.iter().map(Incoming::envelope);
    listed.any(|theirs| table.get(&theirs.key).is_some_and(|ours| ours.envelope().uid == theirs.uid))
}

/// A namesake, an object that the feed would have been told of, or a server that is behind the feed.
fn has_stranger(page: &Page, table: &Table) -> bool {
    let is_past = |version: Option<u64>| version.is_some() && version <= table.version();
    let mut listed = page.objects.iter().map(Incoming::envelope);
    listed.any(|theirs| table.get(&theirs.key).is_some() || is_past(theirs.version.number()))
        || (is_past(page.version.number()) && page.version.number() != table.version())
}
