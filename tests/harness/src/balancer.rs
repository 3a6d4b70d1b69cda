//! A TCP balancer in front of real API servers or peers. It counts what passes, TLS included.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use futures::FutureExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio_util::io::InspectReader;

/// How a TLS hello offers HTTP/2.
const OFFERS_HTTP2: &[u8] = b"\x02h2\x08http/1.1";

pub struct Balancer {
    pub port: u16,
    shared: Arc<Shared>,
    _relay: JoinSet<()>,
}

#[derive(Default)]
struct Shared {
    servers: Vec<u16>,
    connections: AtomicUsize,
    bytes: AtomicU64,
    stall: Notify,
    is_cut: watch::Sender<bool>,
}

impl Balancer {
    /// Connections go in turn to those of these ports that take them.
    pub async fn start(servers: &[u16]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let shared = Arc::new(Shared { servers: servers.into(), ..Shared::default() });
        let mut relay = JoinSet::new();
        let accepting = shared.clone();
        relay.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(accepting.clone().relay(client));
            }
        });
        Self { port, shared, _relay: relay }
    }

    /// The connections that it has taken.
    pub fn connections(&self) -> usize {
        self.shared.connections.load(Ordering::Relaxed)
    }

    /// What the servers have sent since the last call.
    pub fn take_bytes(&self) -> u64 {
        self.shared.bytes.swap(0, Ordering::Relaxed)
    }

    /// The HTTP/2 connections that are open stay so, and pass nothing more.
    pub fn stall_http2(&self) {
        self.shared.stall.notify_waiters();
    }

    /// While it is cut, nothing passes and nothing is refused. The connections that it held are then closed.
    pub fn set_cut(&self, is_cut: bool) {
        self.shared.is_cut.send_replace(is_cut);
    }
}

impl Shared {
    async fn relay(self: Arc<Self>, mut client: TcpStream) -> io::Result<()> {
        let mut hello = [0; 4096];
        client.set_nodelay(true)?;
        client.peek(&mut hello).await?;
        let is_http2 = hello.windows(OFFERS_HTTP2.len()).any(|bytes| bytes == OFFERS_HTTP2);
        let (from_server, to_server) = self.connect().await?.into_split();
        let count = |read: &[u8]| _ = self.bytes.fetch_add(read.len() as u64, Ordering::Relaxed);
        let mut server = tokio::io::join(InspectReader::new(from_server, count), to_server);
        let mut is_cut = self.is_cut.subscribe();
        tokio::select! {
            biased;
            _ = is_cut.wait_for(|is_cut| *is_cut).map(drop) => is_cut.wait_for(|is_cut| !is_cut).await.map(drop).map_err(io::Error::other),
            copied = tokio::io::copy_bidirectional(&mut client, &mut server) => copied.map(drop),
            () = self.stall.notified(), if is_http2 => std::future::pending().await,
        }
    }

    async fn connect(&self) -> io::Result<TcpStream> {
        let turn = self.connections.fetch_add(1, Ordering::Relaxed) % self.servers.len();
        for port in self.servers[turn..].iter().chain(&self.servers[..turn]) {
            if let Ok(server) = TcpStream::connect(("127.0.0.1", *port)).await {
                return server.set_nodelay(true).map(|()| server);
            }
        }
        Err(io::ErrorKind::ConnectionRefused.into())
    }
}
