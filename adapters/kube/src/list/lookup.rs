//! Lists of one name. They need no right to get, and tell how far the resource has come.

use warmlog_apimachinery::Form;
use warmlog_engine::feed::Lookup;
use warmlog_store::record::{Encoding, FeedSpec};
use warmlog_store::{Key, ResourceVersion};

use super::answer::{Answer, Reading};
use super::url::{field_selector, probe_key, url};
use crate::client::SHORT_DEADLINE;
use crate::{ApiError, Cluster};

#[derive(Clone, Copy)]
pub(crate) enum At<'a> {
    Cache,
    Latest,
    Exactly(&'a ResourceVersion),
}

impl At<'_> {
    pub(crate) fn of(consistent: bool) -> Self {
        if consistent { Self::Latest } else { Self::Cache }
    }
}

/// Looks up one key within the feed's selectors, and in its form. It also returns the answer's size.
pub(crate) async fn look_up(
    cluster: &Cluster,
    spec: &FeedSpec,
    key: &Key,
    at: At<'_>,
) -> Result<(Lookup, u64), ApiError> {
    let fields = field_selector(spec).with_name(key.name()).to_string();
    let one = FeedSpec { namespace: key.namespace().map(Into::into), fields, ..spec.clone() };
    let url = match at {
        At::Cache => url(&one, &[("resourceVersion", "0")]),
        At::Latest => url(&one, &[("limit", "1")]),
        At::Exactly(version) => url(&one, &[("resourceVersion", version.as_str()), ("resourceVersionMatch", "Exact")]),
    };
    let accept = Form::of(spec).accept(true);
    let mut answer = cluster.within(SHORT_DEADLINE, Answer::open(cluster, &url, &accept, one, Reading::Body)).await?;
    let (mut batch, outline) = answer.read_all(|object| object.envelope.key == *key).await?;
    Ok((Lookup { key: key.clone(), at: outline.metadata.resource_version, found: batch.objects.pop() }, batch.bytes))
}

/// The resource's version: in etcd, or else in the server's watch cache.
pub async fn reached(cluster: &Cluster, spec: &FeedSpec, consistent: bool) -> Result<ResourceVersion, ApiError> {
    let lean = FeedSpec { encoding: Encoding::Json, metadata_only: true, ..spec.clone() };
    let (lookup, _) = look_up(&cluster.linked().await?, &lean, &probe_key(spec), At::of(consistent)).await?;
    Ok(lookup.at)
}
