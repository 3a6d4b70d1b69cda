//! Asking one peer for news, and giving the engine those of a leader.

use std::collections::BTreeMap;
use std::convert::Infallible;

use warmlog_engine::Wishes;
use warmlog_engine::driver::Handle;
use warmlog_engine::health::{FollowingStatus, PeerState};
use warmlog_engine::replica::Report;
use warmlog_store::Time;

use crate::protocol::{Ask, News, Request};
use crate::{Link, PeerError};

/// Asks for as long as the link lasts. `show` gets how the peer stands at each answer.
pub(crate) async fn keep_asking(
    mut link: Link,
    handle: &Handle,
    show: impl Fn(PeerState, Option<FollowingStatus>),
) -> Result<Infallible, PeerError> {
    let mut report = Report::default();
    let mut wishes = Wishes::default();
    let mut versions_asked = BTreeMap::new();
    loop {
        // A request costs the leader's engine a step.
        let is_new = !wishes.removals.is_empty() || (!wishes.versions.is_empty() && wishes.versions != versions_asked);
        let (request, removals) = is_new.then(|| Request::of(report.summary.term.clone(), &wishes)).unzip();
        versions_asked.clone_from(&wishes.versions);
        let asked = Time::now();
        link.send(&Ask::News(request), removals.unwrap_or_default()).await?;

        let mut records = Vec::new();
        let News { state, following, waited, is_granted, update } = link.receive(|_, it| records.push(it)).await?;
        let granted = Some(std::mem::take(&mut wishes)).filter(|_| is_granted).unwrap_or_default();
        match update {
            Some(mut update) => {
                update.records = records;
                report =
                    report.updated(update).ok_or_else(|| PeerError::Rubbish("its queue does not add up".into()))?;
                let made_after = asked + waited.min(Time::now().since(asked));
                let report = report.clone();
                let followed = handle.call(move |engine| engine.follow(&report, made_after, &granted)).await;
                wishes = followed.unwrap_or_default();
            }
            None => report = Report::default(),
        }
        show(state, following);
    }
}
