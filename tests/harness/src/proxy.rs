//! A proxy in front of the real API server, for the faults that a real one cannot be made to show.

use std::convert::Infallible;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::response::Response;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::plane::write_kubeconfig;
use crate::{Api, serve};

/// What happens to one request.
pub enum Injection {
    /// It is answered with this status, `Retry-After` and body, and the server never sees it.
    Answer(u16, Option<u32>, String),
    /// It gets a 200, and then nothing, for ever.
    Silence,
    /// It gets a 200 and this body, and the server never sees it.
    Stream(Body),
    /// The server's JSON is changed.
    Rewrite(fn(&mut Value)),
    /// It asks for plain JSON, as if the server knew no other form.
    PlainJson,
    /// Each part of the answer is held back this long.
    Lag(Duration),
    /// The answer breaks off once this many bytes of it have passed.
    CutAfter(usize),
    /// The server's protobuf list or watch is changed, with no change to its length.
    Replace(&'static [u8], &'static [u8]),
    /// The headers are held back until there is some of the body, as some proxies do.
    LateHeaders,
    /// It gets a 200 with these bytes, as gzip.
    Gzipped(Vec<u8>),
    /// The server acts on it, and the client gets a 502.
    LoseAnswer,
}

type Rule = Box<dyn FnMut(&str) -> Option<Injection> + Send>;

pub struct Proxy {
    shared: Arc<Shared>,
    _server: JoinSet<()>,
}

struct Shared {
    api: Api,
    rule: Mutex<Rule>,
    last_body: Mutex<Bytes>,
    writes: Mutex<Vec<String>>,
}

impl Proxy {
    /// Starts the proxy, and writes a kubeconfig that leads to it.
    pub async fn start(api: Api, kubeconfig: &Path) -> Self {
        let shared = Arc::new(Shared {
            api,
            rule: Mutex::new(Box::new(|_| None)),
            last_body: Mutex::default(),
            writes: Mutex::default(),
        });
        let (url, _server) = serve(Router::new().fallback(relay).with_state(shared.clone())).await;
        write_kubeconfig(kubeconfig, json!({"server": url}), json!({}));
        Self { shared, _server }
    }

    /// `rule` sees the path and query of every request from now on.
    pub fn set_rule(&self, rule: impl FnMut(&str) -> Option<Injection> + Send + 'static) {
        *self.shared.rule.lock().unwrap() = Box::new(rule);
    }

    /// That of the last request that had one.
    pub fn last_body(&self) -> Bytes {
        self.shared.last_body.lock().unwrap().clone()
    }

    /// The method and the path of each write since the last time, but for reviews of rights.
    pub fn take_writes(&self) -> Vec<String> {
        std::mem::take(&mut self.shared.writes.lock().unwrap())
    }

    /// Injects into the `nth` request from now whose URL holds `text`, counting from 1.
    pub fn inject_once(&self, text: &'static str, mut nth: usize, injection: Injection) {
        let mut injection = Some(injection);
        self.set_rule(move |url| {
            nth = nth.saturating_sub(url.contains(text).into());
            injection.take_if(|_| nth == 0)
        });
    }
}

async fn relay(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let (mut head, body) = request.into_parts();
    if !head.method.is_safe() && !head.uri.path().ends_with("reviews") {
        shared.writes.lock().unwrap().push(format!("{} {}", head.method, head.uri.path()));
    }
    let injection = match shared.rule.lock().unwrap()(&head.uri.to_string()) {
        Some(Injection::Stream(body)) => return Response::new(body),
        other => other,
    };
    match &injection {
        Some(Injection::Answer(status, retry_after, body)) => {
            let response = retry_after
                .iter()
                .fold(Response::builder(), |response, seconds| response.header("retry-after", *seconds));
            return response.status(*status).body(body.clone().into()).unwrap();
        }
        Some(Injection::Silence) => {
            return Response::new(Body::from_stream(stream::pending::<Result<Bytes, Infallible>>()));
        }
        Some(Injection::Gzipped(bytes)) => {
            return Response::builder().header("content-encoding", "gzip").body(bytes.clone().into()).unwrap();
        }
        Some(Injection::PlainJson) => drop(head.headers.remove("accept")),
        Some(Injection::Rewrite(_)) => {
            ["accept", "accept-encoding"].into_iter().for_each(|name| _ = head.headers.remove(name))
        }
        Some(Injection::CutAfter(_) | Injection::Replace(..)) => drop(head.headers.remove("accept-encoding")),
        Some(Injection::Lag(_) | Injection::LateHeaders | Injection::LoseAnswer | Injection::Stream(_)) | None => {}
    }
    head.headers.remove("host");
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
    if !body.is_empty() {
        shared.last_body.lock().unwrap().clone_from(&body);
    }
    let response = shared.api.client.send(http::Request::from_parts(head, body.into())).await.unwrap();
    match injection {
        Some(Injection::Rewrite(rewrite)) => {
            let mut json = serde_json::from_slice(&response.into_body().collect_bytes().await.unwrap()).unwrap();
            rewrite(&mut json);
            Response::new(json.to_string().into())
        }
        Some(Injection::Lag(lag)) => response.map(|body| {
            Body::from_stream(Body::new(body).into_data_stream().then(move |part| async move {
                tokio::time::sleep(lag).await;
                part
            }))
        }),
        Some(Injection::CutAfter(bytes)) => {
            let (head, body) = response.into_parts();
            let start = body.collect_bytes().await.unwrap().slice(..bytes);
            let cut = async {
                tokio::time::sleep(Duration::from_millis(200)).await;
                Err(io::Error::other("cut"))
            };
            Response::from_parts(head, Body::from_stream(stream::iter([Ok(start)]).chain(stream::once(cut))))
        }
        Some(Injection::Replace(old, new)) => response.map(|body| {
            Body::from_stream(Body::new(body).into_data_stream().map_ok(move |part| {
                let mut part = part.to_vec();
                if let Some(at) = part.windows(old.len()).position(|bytes| bytes == old) {
                    part[at..][..old.len()].copy_from_slice(new);
                }
                part
            }))
        }),
        Some(Injection::LateHeaders) => {
            let (head, body) = response.into_parts();
            let (first, rest) = Body::new(body).into_data_stream().into_future().await;
            Response::from_parts(head, Body::from_stream(stream::iter(first).chain(rest)))
        }
        Some(Injection::LoseAnswer) => Response::builder().status(502).body(Body::empty()).unwrap(),
        _ => response.map(Body::new),
    }
}
