//! From a client's scope to the feed that answers it.
//!
//! The API server is asked once about each spelling of a scope. So the choice of form, the
//! warnings, and any refusal of a selector or of the rights are all the server's own.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use http::HeaderValue;
use warmlog_engine::report::Upstream;
use warmlog_store::record::FeedSpec;

use super::encode::Encoder;
use super::feeds::{Feeds, Served};
use super::locked;
use super::read::Scope;
use crate::cluster::{self, ApiError, Form};

/// Far more spellings than any set of clients has.
const MAX_OFFERS: usize = 4096;

/// All that is needed to answer for one scope.
pub(super) struct Offer {
    pub(super) feed: Arc<Served>,
    pub(super) encoder: Encoder,
    pub(super) warnings: Vec<HeaderValue>,
}

#[derive(Default)]
pub(super) struct Offers(Mutex<HashMap<Scope, Arc<Offer>>>);

impl Offers {
    pub(super) fn forget_dropped(&self) {
        locked(&self.0).retain(|_, offer| !offer.feed.is_dropped());
    }

    fn get(&self, scope: &Scope) -> Option<Arc<Offer>> {
        locked(&self.0).get(scope).filter(|offer| !offer.feed.is_dropped()).cloned()
    }

    fn add(&self, scope: Scope, offer: Arc<Offer>) {
        let mut offers = locked(&self.0);
        if offers.len() >= MAX_OFFERS {
            offers.clear();
        }
        offers.insert(scope, offer);
    }
}

impl Feeds {
    /// The feed that a scope means, but for its form.
    pub(super) async fn spec(&self, scope: &Scope, may_start: bool) -> Result<FeedSpec, Upstream> {
        let (handle, sensitivity) = self.engine().await?;
        let (labels, fields) = scope.selectors().ok_or(Upstream::Parameters)?;
        let open = Vec::from_iter(
            handle.view().feeds().map(|(_, table, _)| table.spec().clone()).filter(|spec| scope.is_of(spec)),
        );
        let is_same = |spec: &Arc<FeedSpec>| {
            (&spec.namespace, &spec.labels, &spec.fields) == (&scope.namespace, &labels, &fields)
                && scope.forms.contains(&Form::of(spec))
        };
        if !may_start && !open.iter().any(is_same) {
            return Err(Upstream::NoFeed);
        }
        let resource = match open.first() {
            Some(spec) => spec.resource.clone(),
            None => cluster::served(&self.cluster, &scope.group, &scope.version, &scope.plural)
                .await
                .map_err(refused)?
                .ok_or(Upstream::Refused)?,
        };
        let sensitive = sensitivity.covers(&resource);
        Ok(FeedSpec { resource, namespace: scope.namespace.clone(), labels, fields, sensitive, ..FeedSpec::default() })
    }

    pub(super) async fn offer(&self, scope: &Scope, spec: &FeedSpec, may_start: bool) -> Result<Arc<Offer>, Upstream> {
        if let Some(offer) = self.offers.get(scope) {
            return Ok(offer);
        }
        let as_spelled = FeedSpec { labels: scope.labels.clone(), fields: scope.fields.clone(), ..spec.clone() };
        let sample = cluster::sample(&self.cluster, &as_spelled, &scope.forms).await.map_err(refused)?;
        if !sample.has_numeric_versions || !scope.forms.contains(&sample.form) {
            return Err(Upstream::Refused);
        }
        let spec =
            FeedSpec { encoding: sample.form.encoding, metadata_only: sample.form.metadata_only, ..spec.clone() };
        let (handle, _) = self.engine().await?;
        if !handle.view().feeds().any(|(_, table, _)| table.spec().is_same_stream(&spec)) {
            if !may_start {
                return Err(Upstream::NoFeed);
            }
            cluster::check_access(&self.cluster, &spec).await.map_err(|(_, error)| refused(error))?;
        }
        let encoder = Encoder::new(&spec, &sample.list_kind);
        let offer = Arc::new(Offer { feed: self.demand(spec).await?, encoder, warnings: sample.warnings });
        self.offers.add(scope.clone(), offer.clone());
        Ok(offer)
    }
}

/// The client is to hear it from the server.
pub(super) fn refused(_: ApiError) -> Upstream {
    Upstream::Refused
}
