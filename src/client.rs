//! The recording client: an ordinary `kube::Client` that tells the engine what each attempt asks.

use http::{Request, Response};
use kube::Client;
use kube::client::Body;
use kube::client::retry::RetryPolicy;
use tower::{BoxError, ServiceBuilder};
use warmlog_kube::{Cluster, record};

use crate::scope::Link;

pub(crate) fn recording_client(cluster: Cluster, link: Link, namespace: String, retries: bool) -> Client {
    let send = move |request| {
        let client = cluster.clone();
        let link = link.clone();
        // kube calls this from a task of its own, but the future runs in the caller's, which has the scope.
        async move {
            match link.ticket().zip(link.handle()) {
                Some((ticket, _)) if ticket.reads.must_wait() => Err("the attempt waits for a cache".into()),
                Some((ticket, handle)) => record(&client, &handle, ticket, request).await,
                None => Ok(client.send(request).await?),
            }
        }
    };
    with_retries(send, retries, namespace)
}

/// The retries are outside `send`, so that a try whose outcome is unknown is not hidden by the next.
pub(crate) fn with_retries<F>(
    send: impl Fn(Request<Body>) -> F + Clone + Send + 'static,
    retries: bool,
    namespace: String,
) -> Client
where
    F: Future<Output = Result<Response<Body>, BoxError>> + Send + 'static,
{
    let retry = retries.then(|| tower::retry::RetryLayer::new(RetryPolicy::server_retry()));
    Client::new(ServiceBuilder::new().option_layer(retry).service_fn(send), namespace)
}
