//! Passing a request to the API server and its answer back, changing nothing but the credentials.

use axum::body::Body;
use axum::response::Response;
use http::header::{CONNECTION, EXPECT, HOST, UPGRADE};
use http::{HeaderMap, HeaderValue, Request, StatusCode, Version};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::upgrade::{self, OnUpgrade};
use hyper_util::rt::TokioIo;
use tower::BoxError;
use warmlog_kube::Relay;

use super::writes::PendingWrite;
use crate::protocol::refusal;

/// Headers that are about one connection, besides those that `Connection` names.
const HOP_BY_HOP: [&str; 7] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
];

pub(super) async fn forward(relay: &Relay, mut request: Request<Incoming>, write: Option<PendingWrite>) -> Response {
    if !request.uri().path().starts_with('/') {
        return refusal(StatusCode::BAD_REQUEST, "the request has no path");
    }
    let client = upgrade::on(&mut request);
    // The relay gives it the server's address, whatever host it names.
    let (mut head, body) = request.into_parts();
    head.version = Version::HTTP_11;
    drop_hop_by_hop(&mut head.headers);
    for name in [HOST, EXPECT] {
        head.headers.remove(name);
    }

    let mut response = match relay.send(Request::from_parts(head, body)).await {
        Ok(response) => response,
        // A Retry-After would make client-go repeat a write that may have been made.
        Err(error) => return refusal(StatusCode::SERVICE_UNAVAILABLE, &format!("the warmlog gateway has {error}")),
    };
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        tokio::spawn(splice(client, upgrade::on(&mut response)));
    }
    drop_hop_by_hop(response.headers_mut());
    let Some(mut write) = write else { return response.map(Body::new) };
    write.answered(response.status(), response.headers());
    response.map(|body| {
        Body::new(body.map_frame(move |frame| {
            frame.data_ref().inspect(|data| write.saw(data));
            frame
        }))
    })
}

/// An upgrade is the one thing that is asked of the next hop too.
fn drop_hop_by_hop(headers: &mut HeaderMap) {
    let lists = headers.get_all(CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let named = Vec::from_iter(lists.flat_map(|list| list.split(',')).map(|name| name.trim().to_ascii_lowercase()));
    for name in named.iter().map(String::as_str).chain(HOP_BY_HOP).filter(|name| *name != UPGRADE) {
        headers.remove(name);
    }
    if named.iter().any(|name| *name == UPGRADE.as_str()) {
        headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    }
}

async fn splice(client: OnUpgrade, server: OnUpgrade) -> Result<(), BoxError> {
    let (client, server) = tokio::try_join!(client, server)?;
    tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut TokioIo::new(server)).await?;
    Ok(())
}
