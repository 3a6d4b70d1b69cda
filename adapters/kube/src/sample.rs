//! A client's list, asked for one name. The answer shows what the server makes of the client's
//! selectors and `Accept` header, at next to no cost.

use bytes::BytesMut;
use http::HeaderValue;
use http::header::WARNING;
use serde::Deserialize;
use warmlog_apimachinery::FieldSelector;
use warmlog_apimachinery::form::{Form, PARTIAL};
use warmlog_apimachinery::protobuf::Unknown;
use warmlog_store::record::{Encoding, FeedSpec};

use crate::client::SHORT_DEADLINE;
use crate::read::{parse_page, probe_key, url};
use crate::{ApiError, Cluster};

pub struct Sample {
    /// The one that the server chose.
    pub form: Form,
    /// A CRD may call its lists anything.
    pub list_kind: String,
    pub warnings: Vec<HeaderValue>,
    pub has_numeric_versions: bool,
}

#[derive(Deserialize)]
struct Typed {
    kind: String,
}

/// The selectors of `spec` go to the server as they are spelled.
pub async fn sample(cluster: &Cluster, spec: &FeedSpec, forms: &[Form]) -> Result<Sample, ApiError> {
    let key = probe_key(spec);
    let fields = format!("{},{}", spec.fields, FieldSelector::default().with_name(key.name()));
    let one = FeedSpec { namespace: key.namespace().map(Into::into), fields, ..spec.clone() };
    let accept = Vec::from_iter(forms.iter().map(|form| form.offer(true))).join(",");
    let url = url(&one, &[("resourceVersion", "0")]);
    let (head, body) = cluster.get_list(&url, &accept, SHORT_DEADLINE, BytesMut::new()).await?;

    let (encoding, list_kind) = match Unknown::open(&body) {
        Some(unknown) => (Encoding::Protobuf, unknown.type_meta.kind),
        None => {
            let typed = serde_json::from_slice::<Typed>(&body);
            (Encoding::Json, typed.map_err(|error| ApiError::malformed("the list", &error))?.kind)
        }
    };
    let version = parse_page(&body, &FeedSpec { encoding, ..one })?.version;
    Ok(Sample {
        form: Form { encoding, metadata_only: list_kind.strip_suffix("List") == Some(PARTIAL) },
        list_kind,
        warnings: head.headers.get_all(WARNING).iter().cloned().collect(),
        has_numeric_versions: version.number().is_some(),
    })
}
