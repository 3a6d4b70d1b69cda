//! Connections: HTTP/1.1, or TLS and then HTTP/2 or HTTP/1.1.

use std::convert::Infallible;
use std::time::Duration;

use axum::response::Response;
use futures::FutureExt;
use http::Request;
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;
use tokio_util::sync::CancellationToken;
use tower::BoxError;
use tracing::{debug, warn};

const MAX_STREAMS: u32 = 1000;
/// The API server's own limit.
const MAX_HEADER_BYTES: u32 = 1 << 20;
/// Whoever impersonates a user sends one for each of its groups. hyper's own limit is 100.
const MAX_HEADERS: usize = 1024;
const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(10);
/// Above the 90 s after which Go closes an idle connection, so that the two never race.
const IDLE_DEADLINE: Duration = Duration::from_mins(5);
const PING_EVERY: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Connection(Option<CancellationToken>);

impl Connection {
    /// Closes it, unless other requests share it.
    pub fn cut(&self) {
        self.0.iter().for_each(CancellationToken::cancel);
    }
}

pub struct Acceptor {
    pub name: &'static str,
    pub socket: TcpListener,
    pub tls: Option<TlsAcceptor>,
    pub max_connections: usize,
}

impl Acceptor {
    pub async fn accept<A, F>(self, answer: A)
    where
        A: Fn(Request<Incoming>, Connection) -> F + Clone + Send + 'static,
        F: Future<Output = Response> + Send + 'static,
    {
        let Self { name, socket, tls, max_connections } = self;
        let mut connections = JoinSet::new();
        let mut was_refusing = false;
        loop {
            let accepted = socket.accept().await;
            while connections.try_join_next().is_some() {}
            let trouble = match accepted {
                Ok((socket, _)) if connections.len() < max_connections => {
                    let served = serve(socket, tls.clone(), answer.clone());
                    connections.spawn(
                        served.map(move |ended| ended.inspect_err(|error| debug!("a client of {name}: {error}"))),
                    );
                    was_refusing = false;
                    continue;
                }
                Ok(_) => format!("it has {max_connections} already"),
                Err(error) => {
                    // Most likely there is no file descriptor left, which takes time to change.
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    error.to_string()
                }
            };
            if !std::mem::replace(&mut was_refusing, true) {
                warn!("{name} cannot take a connection: {trouble}");
            }
        }
    }
}

async fn serve<A, F>(socket: TcpStream, tls: Option<TlsAcceptor>, answer: A) -> Result<(), BoxError>
where
    A: Fn(Request<Incoming>, Connection) -> F + Send + 'static,
    F: Future<Output = Response> + Send + 'static,
{
    socket.set_nodelay(true)?;
    let stream = match tls {
        Some(tls) => Either::Left(tokio::time::timeout(HANDSHAKE_DEADLINE, tls.accept(socket)).await??),
        None => Either::Right(socket),
    };
    let is_shared = matches!(&stream, Either::Left(tls) if tls.get_ref().1.alpn_protocol() == Some(b"h2"));
    let cut = CancellationToken::new();
    let connection = Connection((!is_shared).then(|| cut.clone()));
    let service = service_fn(move |request| answer(request, connection.clone()).map(Ok::<_, Infallible>));
    if is_shared {
        let mut http = http2::Builder::new(TokioExecutor::new());
        http.timer(TokioTimer::new()).keep_alive_interval(PING_EVERY).keep_alive_timeout(PING_EVERY);
        http.max_concurrent_streams(MAX_STREAMS).max_header_list_size(MAX_HEADER_BYTES);
        return Ok(http.serve_connection(TokioIo::new(stream), service).await?);
    }
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(IDLE_DEADLINE).max_buf_size(MAX_HEADER_BYTES as usize);
    http.max_headers(MAX_HEADERS);
    // Chunks are queued and not copied, so connections can share one.
    http.writev(true);
    // As Go writes them. Some WebSocket clients compare the names exactly.
    http.title_case_headers(true);
    let served = cut.run_until_cancelled(http.serve_connection(TokioIo::new(stream), service).with_upgrades());
    Ok(served.await.unwrap_or(Ok(()))?)
}
