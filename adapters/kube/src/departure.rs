//! Telling a deletion from an object that only left a selector. A watch reports both alike.

use std::sync::Arc;

use futures::future::BoxFuture;
use http::StatusCode;
use warmlog_engine::controller::{Action, Attempt, Departure, Failure, Reconciler};
use warmlog_engine::driver::Handle;
use warmlog_store::record::{FeedSpec, Resource};
use warmlog_store::{Envelope, Key};

use crate::list::{At, look_up};
use crate::{ApiError, Cluster};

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
        let exists = match self.find(self.resource.clone(), attempt.key()).await {
            Ok(found) => Ok(found.is_some_and(|found| found.uid == attempt.object.envelope().uid)),
            Err(error) if error.status() == Some(StatusCode::NOT_FOUND) => Ok(false),
            // The rights in a namespace often go with its label, so only the namespace itself can tell.
            Err(error) if error.status() == Some(StatusCode::FORBIDDEN) && has_lost_its_namespace(attempt) => {
                let namespace = Key::new(None, attempt.key().namespace().unwrap_or_default());
                let found = self.find(namespaces(), &namespace).await;
                found.map(|found| found.is_some_and(|namespace| namespace.deleted.is_none()))
            }
            Err(error) => Err(error),
        };
        exists.map_err(|error| Failure::new("cannot tell whether the object was deleted").with_detail(error))
    }

    async fn find(&self, resource: Resource, key: &Key) -> Result<Option<Envelope>, ApiError> {
        let unfiltered = FeedSpec { resource, metadata_only: true, ..FeedSpec::default() };
        let (lookup, _) = look_up(&self.cluster, &unfiltered, key, At::Latest).await?;
        Ok(lookup.found.map(|found| found.envelope))
    }
}

/// It left with its namespace, or it left a selector and its namespace has left since.
fn has_lost_its_namespace(attempt: &Attempt) -> bool {
    let mut covered = attempt.view.tables_of(&attempt.controller.primary);
    attempt.object.feed().is_emptied() || !covered.any(|table| table.spec.covers(attempt.key().namespace()))
}

fn namespaces() -> Resource {
    Resource { version: "v1".into(), plural: "namespaces".into(), kind: "Namespace".into(), ..Resource::default() }
}
