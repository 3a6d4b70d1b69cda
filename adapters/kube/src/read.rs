//! Lists: the pages of a whole feed, and the cheap lookups of one name.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures::future::OptionFuture;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio_util::task::AbortOnDropHandle;
use warmlog_apimachinery::documents::group_path;
use warmlog_apimachinery::protobuf::{self, Unknown};
use warmlog_apimachinery::{FieldSelector, Form, Incoming, Namespace};
use warmlog_engine::feed::{Lookup, Page};
use warmlog_store::record::{Encoding, FeedSpec};
use warmlog_store::{Key, ResourceVersion, Text};

use crate::client::SHORT_DEADLINE;
use crate::{ApiError, Cluster};

const PAGE_SIZE: &str = "500";
/// The server gives up on a request after a minute.
const PAGE_DEADLINE: Duration = Duration::from_secs(75);

#[derive(Deserialize)]
struct List<'a> {
    metadata: ListMetadata,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListMetadata {
    resource_version: Option<ResourceVersion>,
    #[serde(rename = "continue")]
    token: Option<String>,
    remaining_item_count: Option<usize>,
}

/// The feed's URL. Parameters with no value are left out.
pub(crate) fn url(spec: &FeedSpec, parameters: &[(&str, &str)]) -> String {
    let scope = spec.namespace.as_ref().map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
    let selectors = [("labelSelector", spec.labels.as_str()), ("fieldSelector", spec.fields.as_str())];
    let given: Vec<_> = parameters.iter().chain(&selectors).filter(|(_, value)| !value.is_empty()).collect();
    let query = serde_urlencoded::to_string(given).expect("pairs of strings encode");
    format!("{}{scope}/{}?{query}", group_path(&spec.resource.group, &spec.resource.version), spec.resource.plural)
}

/// The pages of a list. The server works on the next while the engine takes in the last.
#[derive(Default)]
pub(crate) struct Pages {
    /// The next page's token, and its body.
    ahead: Option<(String, AbortOnDropHandle<Result<Bytes, ApiError>>)>,
}

impl Pages {
    pub(crate) async fn read(
        &mut self,
        cluster: &Cluster,
        spec: &FeedSpec,
        token: Option<&str>,
    ) -> Result<Page, ApiError> {
        let ahead = self.ahead.take().filter(|(next, _)| Some(next.as_str()) == token);
        let body = match OptionFuture::from(ahead.map(|(_, body)| body)).await {
            Some(Ok(body)) => body?,
            _ => fetch_page(cluster, spec, token, BytesMut::new()).await?,
        };
        let page = parse_page(&body, spec)?;
        if token.is_some() && page.token.as_deref() == token {
            return Err(ApiError::Malformed("the list would never end: a page leads to itself".into()));
        }
        // A buffer of megabytes for each page would leave the heap of each thread with holes of that size.
        let mut buffer = body.try_into_mut().unwrap_or_default();
        buffer.clear();
        self.ahead = page.token.clone().map(|next| {
            let body = tokio::spawn(fetch_page(cluster, spec, Some(&next), buffer));
            (next, AbortOnDropHandle::new(body))
        });
        Ok(page)
    }
}

fn fetch_page(
    cluster: &Cluster,
    spec: &FeedSpec,
    token: Option<&str>,
    buffer: BytesMut,
) -> impl Future<Output = Result<Bytes, ApiError>> + use<> {
    let scope = FeedSpec { namespace: spec.namespace.clone().or_else(|| selected_namespace(spec)), ..spec.clone() };
    let url = url(&scope, &[("limit", PAGE_SIZE), ("continue", token.unwrap_or_default())]);
    let cluster = cluster.clone();
    let accept = Form::of(spec).accept(true);
    async move { Ok(cluster.get_list(&url, &accept, PAGE_DEADLINE, buffer).await?.1) }
}

/// Asked across namespaces for one of them, the server makes its continue token relative to that namespace and
/// reads it relative to the whole resource. So the second page is empty, or is the first again.
fn selected_namespace(spec: &FeedSpec) -> Option<Text> {
    let is_usable = |name: &&str| spec.resource.namespaced && name.parse::<Namespace>().is_ok();
    field_selector(spec).namespace().filter(is_usable).map(Into::into)
}

/// Looks up one key within the feed's selectors. It is a list, so it needs no right to get, and
/// it tells how far the resource has come.
pub(crate) async fn look_up(
    cluster: &Cluster,
    spec: &FeedSpec,
    key: &Key,
    consistent: bool,
) -> Result<Lookup, ApiError> {
    let fields = field_selector(spec).with_name(key.name()).to_string();
    let one = FeedSpec { namespace: key.namespace().map(Into::into), fields, encoding: Encoding::Json, ..spec.clone() };
    let url = url(&one, &[if consistent { ("limit", "1") } else { ("resourceVersion", "0") }]);
    let (_, body) = cluster.get_list(&url, &Form::METADATA.accept(true), SHORT_DEADLINE, BytesMut::new()).await?;
    let page = parse_page(&body, &one)?;
    // An aggregated server may ignore the selector.
    let found = page.objects.iter().map(Incoming::envelope).find(|found| found.key == *key);
    Ok(Lookup {
        key: key.clone(),
        found: found.map(|found| (found.uid.clone(), found.version.clone())),
        at: page.version,
    })
}

pub async fn reached(cluster: &Cluster, spec: &FeedSpec, consistent: bool) -> Result<ResourceVersion, ApiError> {
    Ok(look_up(cluster, spec, &probe_key(spec), consistent).await?.at)
}

/// With a namespace and a name, the server looks at one key and not at every object.
pub(crate) fn probe_key(spec: &FeedSpec) -> Key {
    let namespace = spec.namespace.as_deref().or(spec.resource.namespaced.then_some("default"));
    // A Role may allow only the name that the feed asks for.
    Key::new(namespace, field_selector(spec).name().unwrap_or("warmlog-probe"))
}

fn field_selector(spec: &FeedSpec) -> FieldSelector {
    spec.fields.parse().unwrap_or_default()
}

pub(crate) fn parse_page(body: &Bytes, spec: &FeedSpec) -> Result<Page, ApiError> {
    let page = match spec.encoding {
        Encoding::Json => json_page(body, spec)?,
        Encoding::Protobuf => protobuf_page(body)?,
    };
    if page.version.as_str().is_empty() {
        return Err(ApiError::Malformed("the list has no resourceVersion".into()));
    }
    Ok(Page { token: page.token.filter(|token| !token.is_empty()), ..page })
}

fn json_page(body: &[u8], spec: &FeedSpec) -> Result<Page, ApiError> {
    let List { metadata, items } =
        serde_json::from_slice(body).map_err(|error| ApiError::malformed("the list", &error))?;
    Ok(Page {
        objects: items.into_iter().flatten().map(|item| Incoming::parse(item.get(), spec)).collect::<Result<_, _>>()?,
        version: metadata.resource_version.unwrap_or_default(),
        token: metadata.token,
        remaining: metadata.remaining_item_count,
    })
}

fn protobuf_page(body: &Bytes) -> Result<Page, ApiError> {
    let list = Unknown::open(body).and_then(|unknown| unknown.content());
    let protobuf::List { metadata, items } = list.ok_or_else(|| ApiError::malformed_protobuf("the list"))?;
    Ok(Page {
        objects: items.iter().map(|item| Incoming::from_protobuf(item)).collect::<Result<_, _>>()?,
        version: metadata.resource_version.as_str().into(),
        token: Some(metadata.token),
        remaining: metadata.remaining_item_count.and_then(|count| count.try_into().ok()),
    })
}
