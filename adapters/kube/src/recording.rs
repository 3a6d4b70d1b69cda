//! Sending an attempt's request, and telling the engine of it.

use bytes::Bytes;
use http::header::UPGRADE;
use http::{Request, Response};
use kube::client::Body;
use tower::BoxError;
use warmlog_engine::controller::{Answer, Completed, Sent, Ticket};
use warmlog_engine::driver::Handle;
use warmlog_otel::RequestSpan;
use warmlog_store::Time;

use crate::Cluster;
use crate::outcome::objects_after;

pub fn sent(request: &Request<Body>) -> impl Future<Output = kube::Result<Sent>> + use<> {
    let method = request.method().to_string();
    let body = request.body().try_clone().unwrap_or_else(Body::empty);
    let url = request.uri().path_and_query().map(ToString::to_string).unwrap_or_default();
    async { Ok(Sent { method, url, body: body.collect_bytes().await? }) }
}

pub async fn record(
    cluster: &Cluster,
    handle: &Handle,
    ticket: Ticket,
    mut request: Request<Body>,
) -> Result<Response<Body>, BoxError> {
    let sent = sent(&request).await?;
    let reaches_a_feed = sent.is_write() && {
        let ticket = ticket.clone();
        let sent = sent.clone();
        handle.call(move |engine| engine.begin_write(&ticket, &sent)).await?
    };
    ticket.secrets.prepare();

    let began = Time::now();
    let is_stream = sent.is_stream() || request.headers().contains_key(UPGRADE);
    let span = RequestSpan::start(&sent, &ticket.secrets, &cluster.config().cluster_url, request.headers_mut());
    let answered = exchange(cluster, request, is_stream).await;
    if let Some(span) = span {
        span.end(answered.as_ref().ok().map(|(response, _)| response.status()));
    }
    let answer =
        answered.as_ref().ok().map(|(response, body)| Answer::new(&sent, response.status().as_u16(), body.clone()));
    let is_unclear = reaches_a_feed && sent.is_unclear(answer.as_ref());
    let found = if is_unclear { objects_after(cluster, &sent).await } else { None };
    let completed = Completed { sent, began, answer, found };
    handle.call(move |engine| engine.end_request(&ticket, &completed)).await?;
    Ok(answered?.0)
}

/// The response, and a copy of its body unless it is a stream.
async fn exchange(cluster: &Cluster, request: Request<Body>, is_stream: bool) -> kube::Result<(Response<Body>, Bytes)> {
    let response = cluster.send(request).await?;
    if is_stream {
        return Ok((response, Bytes::new()));
    }
    let (head, body) = response.into_parts();
    let body = body.collect_bytes().await?;
    Ok((Response::from_parts(head, body.clone().into()), body))
}
