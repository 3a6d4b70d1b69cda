//! From a client's scope to the feed that answers it.
//!
//! The API server is asked once about each spelling of a scope. So the choice of form, the
//! warnings, and any refusal of a selector or of the rights are all the server's own.

use std::collections::HashMap;
use std::sync::Arc;

use http::HeaderValue;
use parking_lot::Mutex;
use warmlog_apimachinery::Form;
use warmlog_engine::cache::Table;
use warmlog_inspect::report::Upstream;
use warmlog_kube::{ApiError, Cluster, Sample};
use warmlog_store::record::{FeedSpec, Schema};

use super::feeds::{Feeds, ServedFeed};
use super::read::Scope;
use crate::protocol::encode::Encoder;

/// Far more spellings than any set of clients has.
const MAX_NEGOTIATED: usize = 4096;

pub(super) struct Negotiated {
    pub(super) feed: Arc<ServedFeed>,
    pub(super) encoder: Encoder,
    pub(super) warnings: Vec<HeaderValue>,
    /// The feed's schema when the server was asked. A new schema can bring other kinds and warnings.
    schema: Option<Schema>,
}

#[derive(Default)]
pub(super) struct Negotiations(Mutex<HashMap<Scope, Arc<Negotiated>>>);

impl Negotiations {
    pub(super) fn forget_dropped(&self) {
        self.0.lock().retain(|_, negotiated| !negotiated.feed.is_dropped());
    }

    fn get(&self, scope: &Scope) -> Option<Arc<Negotiated>> {
        self.0.lock().get(scope).filter(|negotiated| !negotiated.feed.is_dropped()).cloned()
    }

    fn add(
        &self,
        scope: &Scope,
        feed: Arc<ServedFeed>,
        table: &Table,
        Sample { list_kind, warnings, .. }: Sample,
    ) -> Arc<Negotiated> {
        let encoder = Encoder::new(table.spec(), &list_kind);
        let negotiated = Arc::new(Negotiated { feed, encoder, warnings, schema: table.schema().cloned() });
        let mut negotiations = self.0.lock();
        if negotiations.len() >= MAX_NEGOTIATED {
            negotiations.clear();
        }
        negotiations.insert(scope.clone(), negotiated.clone());
        negotiated
    }
}

impl Feeds {
    /// The way to the server that a scope's feed is watching, if it has a feed.
    pub(super) fn cluster_for(&self, scope: &Scope) -> Cluster {
        self.negotiations.get(scope).map_or_else(|| self.cluster.clone(), |it| self.cluster.of_feed(it.feed.id))
    }

    /// The feed that a scope means, but for its form.
    pub(super) async fn spec(&self, scope: &Scope, may_start: bool) -> Result<FeedSpec, Upstream> {
        let (handle, sensitivity) = self.engine().await?;
        let (labels, fields) = scope.selectors().ok_or(Upstream::Parameters)?;
        let open = Vec::from_iter(
            handle.view().feeds().map(|(_, table, _)| table.spec().clone()).filter(|spec| scope.is_of(spec)),
        );
        let drops_managed_fields = self.settings.drops_managed_fields;
        let is_same = |spec: &Arc<FeedSpec>| {
            (&spec.namespace, &spec.labels, &spec.fields) == (&scope.namespace, &labels, &fields)
                && spec.drops_managed_fields == drops_managed_fields
                && scope.forms.contains(&Form::of(spec))
        };
        match (open.iter().any(is_same), may_start) {
            (true, _) => {}
            (false, true) => self.make_room(handle).await?,
            (false, false) => return Err(Upstream::NoFeed),
        }
        let resource = match open.first() {
            Some(spec) => spec.resource.clone(),
            None => warmlog_kube::served(&self.cluster, &scope.group, &scope.version, &scope.plural)
                .await
                .map_err(refused)?
                .ok_or(Upstream::Refused)?,
        };
        let sensitive = sensitivity.covers(&resource);
        Ok(FeedSpec {
            resource,
            namespace: scope.namespace.clone(),
            labels,
            fields,
            drops_managed_fields,
            sensitive,
            ..FeedSpec::default()
        })
    }

    pub(super) async fn negotiated(
        &self,
        scope: &Scope,
        spec: &FeedSpec,
        may_start: bool,
    ) -> Result<Arc<Negotiated>, Upstream> {
        if let Some(negotiated) = self.negotiations.get(scope) {
            return Ok(negotiated);
        }
        let sample = self.sample(scope, spec).await?;
        let spec =
            FeedSpec { encoding: sample.form.encoding, metadata_only: sample.form.metadata_only, ..spec.clone() };
        let (handle, _) = self.engine().await?;
        if !handle.view().feeds().any(|(_, table, _)| table.spec().is_same_stream(&spec)) {
            if !may_start {
                return Err(Upstream::NoFeed);
            }
            warmlog_kube::check_access(&self.cluster, &spec).await.map_err(|(_, error)| refused(error))?;
        }
        let feed = self.demand(spec).await?;
        let table = feed.feed_view.borrow().table.clone();
        Ok(self.negotiations.add(scope, feed, &table, sample))
    }

    /// The negotiation that goes with `table`, which is a later state of its feed.
    pub(super) async fn renewed(
        &self,
        scope: &Scope,
        negotiated: Arc<Negotiated>,
        table: &Table,
    ) -> Result<Arc<Negotiated>, Upstream> {
        if negotiated.schema.as_ref() == table.schema() {
            return Ok(negotiated);
        }
        Ok(self.negotiations.add(scope, negotiated.feed.clone(), table, self.sample(scope, table.spec()).await?))
    }

    async fn sample(&self, scope: &Scope, spec: &FeedSpec) -> Result<Sample, Upstream> {
        let as_spelled = FeedSpec { labels: scope.labels.clone(), fields: scope.fields.clone(), ..spec.clone() };
        let sample = warmlog_kube::sample(&self.cluster, &as_spelled, &scope.forms).await.map_err(refused)?;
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
