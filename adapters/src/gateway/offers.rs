//! From a client's scope to the feed that answers it.
//!
//! The API server is asked once about each spelling of a scope. So the choice of form, the
//! warnings, and any refusal of a selector or of the rights are all the server's own.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use http::HeaderValue;
use warmlog_engine::cache::Table;
use warmlog_engine::report::Upstream;
use warmlog_store::record::{FeedSpec, Schema};

use super::encode::Encoder;
use super::feeds::{Feeds, Served};
use super::locked;
use super::read::Scope;
use crate::cluster::{self, ApiError, Form, Sample};

/// Far more spellings than any set of clients has.
const MAX_OFFERS: usize = 4096;

/// All that is needed to answer for one scope.
pub(super) struct Offer {
    pub(super) feed: Arc<Served>,
    pub(super) encoder: Encoder,
    pub(super) warnings: Vec<HeaderValue>,
    /// That of the feed when the server was asked. Another one can bring other kinds and warnings.
    schema: Option<Schema>,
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

    fn add(
        &self,
        scope: &Scope,
        feed: Arc<Served>,
        table: &Table,
        Sample { list_kind, warnings, .. }: Sample,
    ) -> Arc<Offer> {
        let encoder = Encoder::new(table.spec(), &list_kind);
        let offer = Arc::new(Offer { feed, encoder, warnings, schema: table.schema().cloned() });
        let mut offers = locked(&self.0);
        if offers.len() >= MAX_OFFERS {
            offers.clear();
        }
        offers.insert(scope.clone(), offer.clone());
        offer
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
        match (open.iter().any(is_same), may_start) {
            (true, _) => {}
            (false, true) => self.make_room(handle).await?,
            (false, false) => return Err(Upstream::NoFeed),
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
        let sample = self.sample(scope, spec).await?;
        let spec =
            FeedSpec { encoding: sample.form.encoding, metadata_only: sample.form.metadata_only, ..spec.clone() };
        let (handle, _) = self.engine().await?;
        if !handle.view().feeds().any(|(_, table, _)| table.spec().is_same_stream(&spec)) {
            if !may_start {
                return Err(Upstream::NoFeed);
            }
            cluster::check_access(&self.cluster, &spec).await.map_err(|(_, error)| refused(error))?;
        }
        let feed = self.demand(spec).await?;
        let table = feed.sight.borrow().table.clone();
        Ok(self.offers.add(scope, feed, &table, sample))
    }

    /// The offer that goes with `table`, which is a later state of its feed.
    pub(super) async fn renewed(
        &self,
        scope: &Scope,
        offer: Arc<Offer>,
        table: &Table,
    ) -> Result<Arc<Offer>, Upstream> {
        if offer.schema.as_ref() == table.schema() {
            return Ok(offer);
        }
        Ok(self.offers.add(scope, offer.feed.clone(), table, self.sample(scope, table.spec()).await?))
    }

    async fn sample(&self, scope: &Scope, spec: &FeedSpec) -> Result<Sample, Upstream> {
        let as_spelled = FeedSpec { labels: scope.labels.clone(), fields: scope.fields.clone(), ..spec.clone() };
        let sample = cluster::sample(&self.cluster, &as_spelled, &scope.forms).await.map_err(refused)?;
        if sample.has_numeric_versions && scope.forms.contains(&sample.form) {
            Ok(sample)
        } else {
            Err(Upstream::Refused)
        }
    }
}

/// The client is to hear it from the server.
pub(super) fn refused(_: ApiError) -> Upstream {
    Upstream::Refused
}
