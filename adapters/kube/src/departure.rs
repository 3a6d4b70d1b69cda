//! Telling a deletion from an object that only left a selector. A watch reports both alike.

use std::sync::Arc;

use futures::future::BoxFuture;
use http::StatusCode;
use warmlog_engine::controller::{Action, Attempt, Departure, Failure, Reconciler};
use warmlog_engine::driver::Handle;
use warmlog_store::record::{FeedSpec, Resource};

use crate::Cluster;
use crate::list::{At, look_up};

/// Asks the server as each removal runs, so that the feed never waits for it.
pub struct ConfirmDepartures {
    pub cluster: Cluster,
    pub handle: Handle,
    pub resource: Resource,
    pub inner: Arc<dyn Reconciler>,
}

impl Reconciler for ConfirmDepartures {
    fn reconcile(&self, mut attempt: Attempt) -> BoxFuture<'_, Result<Action, Failure>> {
        Box::pin(async move {
            if attempt.departure.is_some() && attempt.object.feed().is_filtered() && self.still_exists(&attempt).await?
            {
                attempt.departure = Some(Departure::LeftScope);
                let ticket = attempt.ticket.clone();
                let _ = self.handle.call(move |engine| engine.note_left_scope(&ticket)).await;
            }
            self.inner.reconcile(attempt).await
        })
    }

    fn reports_requests(&self) -> bool {
        self.inner.reports_requests()
    }
}

impl ConfirmDepartures {
    async fn still_exists(&self, attempt: &Attempt) -> Result<bool, Failure> {
        let unfiltered = FeedSpec { resource: self.resource.clone(), metadata_only: true, ..FeedSpec::default() };
        match look_up(&self.cluster, &unfiltered, attempt.key(), At::Latest).await {
            Ok((lookup, _)) => {
                Ok(lookup.found.is_some_and(|found| found.envelope.uid == attempt.object.envelope().uid))
            }
            Err(error) if error.status() == Some(StatusCode::NOT_FOUND) => Ok(false),
            Err(error) => Err(Failure::new("cannot tell whether the object was deleted").with_detail(error)),
        }
    }
}
