//! A client's list, asked for one name. The answer shows what the server makes of the client's
//! selectors and `Accept` header, at next to no cost.

use http::HeaderValue;
use http::header::WARNING;
use warmlog_apimachinery::FieldSelector;
use warmlog_apimachinery::form::{Form, PARTIAL};
use warmlog_store::record::{Encoding, FeedSpec};

use crate::client::SHORT_DEADLINE;
use crate::list::{Answer, Reading, probe_key, url};
use crate::{ApiError, Cluster};

pub struct Sample {
    /// The one that the server chose.
    pub form: Form,
    /// A CRD may call its lists anything.
    pub list_kind: String,
    pub warnings: Vec<HeaderValue>,
    pub has_numeric_versions: bool,
}

/// The selectors of `spec` go to the server as they are spelled.
pub async fn sample(cluster: &Cluster, spec: &FeedSpec, forms: &[Form]) -> Result<Sample, ApiError> {
    let key = probe_key(spec);
    let fields = format!("{},{}", spec.fields, FieldSelector::default().with_name(key.name()));
    let one = FeedSpec { namespace: key.namespace().map(Into::into), fields, ..spec.clone() };
    let accept = Vec::from_iter(forms.iter().map(|form| form.offer(true))).join(",");
    let url = url(&one, &[("resourceVersion", "0")]);
    let cluster = cluster.linked().await?;
    let open = Answer::open(&cluster, &url, &accept, FeedSpec { encoding: Encoding::Either, ..one }, Reading::Nothing);
    let mut answer = cluster.within(SHORT_DEADLINE, open).await?;
    let (_, outline) = answer.read_all(|_| false).await?;
    Ok(Sample {
        form: Form { encoding: answer.encoding, metadata_only: outline.kind.strip_suffix("List") == Some(PARTIAL) },
        list_kind: outline.kind,
        warnings: answer.headers.get_all(WARNING).iter().cloned().collect(),
        has_numeric_versions: outline.metadata.resource_version.number().is_some(),
    })
}
