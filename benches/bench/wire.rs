//! Looking at what passes between a process and the API server.

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, io};

use axum::body::Body;
use futures::channel::mpsc;
use futures::{AsyncBufReadExt, Stream, StreamExt, TryFutureExt, TryStreamExt, stream};
use http::Request;
use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::MissedTickBehavior;
use tokio_util::io::InspectReader;
use warmlog_harness::{Injection, Proxy};

use crate::cluster::Cluster;
use crate::peers::microseconds_now;

pub const EVENT_EVERY: Duration = Duration::from_millis(5);

/// A relay that counts what the server sends, TLS included.
pub struct Meter {
    bytes: Arc<AtomicU64>,
    _relay: JoinSet<()>,
}

impl Meter {
    /// Writes a kubeconfig that leads through it.
    pub async fn start(cluster: &Cluster, kubeconfig: &Path) -> Self {
        let direct = fs::read(cluster.plane.kubeconfig()).expect("the plane has a kubeconfig");
        let mut config: Value = serde_json::from_slice(&direct).expect("it is JSON");
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a port is free");
        let url = format!("https://{}", listener.local_addr().expect("it is bound"));
        let server = std::mem::replace(&mut config["clusters"][0]["cluster"]["server"], url.into());
        let server = server.as_str().and_then(|url| url.strip_prefix("https://")).expect("a URL").to_owned();
        fs::write(kubeconfig, config.to_string()).expect("the folder can be written");

        let bytes = Arc::<AtomicU64>::default();
        let mut relay = JoinSet::new();
        let counted = bytes.clone();
        relay.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(count(client, server.clone(), counted.clone()));
            }
        });
        Self { bytes, _relay: relay }
    }

    /// The bytes since the last call.
    pub fn take(&self) -> u64 {
        self.bytes.swap(0, Ordering::Relaxed)
    }
}

async fn count(mut client: TcpStream, server: String, bytes: Arc<AtomicU64>) -> io::Result<()> {
    let (from_server, to_server) = TcpStream::connect(server).await?.into_split();
    let from_server = InspectReader::new(from_server, |read| _ = bytes.fetch_add(read.len() as u64, Ordering::Relaxed));
    tokio::io::copy_bidirectional(&mut client, &mut tokio::io::join(from_server, to_server)).await.map(drop)
}

/// A proxy that passes the events of pods on at 200 a second, and notes when, by the pod's owner.
///
/// It can hold them back until the server has made them all, which at that rate takes every core of a small machine.
pub struct Tap {
    sent: Arc<Mutex<HashMap<String, u128>>>,
    is_held: watch::Sender<bool>,
    _proxy: Proxy,
}

impl Tap {
    /// Writes a kubeconfig that leads through it.
    pub async fn start(cluster: &Cluster, kubeconfig: &Path) -> Self {
        let proxy = Proxy::start(cluster.api.clone(), kubeconfig).await;
        let client = cluster.api.client.clone();
        let sent = Arc::<Mutex<HashMap<_, _>>>::default();
        let times = sent.clone();
        let (is_held, held) = watch::channel(false);
        proxy.set_rule(move |url| {
            if !url.starts_with("/api/v1/pods?") || !url.contains("watch=true") {
                return None;
            }
            let client = client.clone();
            let times = times.clone();
            let request = Request::get(url).body(Vec::new()).ok()?;
            let answer = async move { client.request_stream(request).await.map_err(io::Error::other) };
            // The server would end a watch that is not read.
            let (queue, lines) = mpsc::unbounded();
            tokio::spawn(answer.map_ok(|body| Box::pin(body).lines()).try_flatten_stream().map(Ok).forward(queue));
            let lines = paced(lines, held.clone()).map_ok(move |line| {
                if let Some(owner) = owner_in(&line) {
                    times.lock().expect("no holder panics").insert(owner.to_owned(), microseconds_now());
                }
                line + "\n"
            });
            Some(Injection::Stream(Body::from_stream(lines)))
        });
        Self { sent, is_held, _proxy: proxy }
    }

    pub async fn hold_during(&self, work: impl Future) {
        self.is_held.send_replace(true);
        work.await;
        self.is_held.send_replace(false);
    }

    /// When each owner's last event went out, since the last call.
    pub fn take(&self) -> HashMap<String, u128> {
        std::mem::take(&mut self.sent.lock().expect("no holder panics"))
    }
}

fn paced<T>(items: mpsc::UnboundedReceiver<T>, held: watch::Receiver<bool>) -> impl Stream<Item = T> {
    let mut ticks = tokio::time::interval(EVENT_EVERY);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    stream::unfold((items, held, ticks), |(mut items, mut held, mut ticks)| async move {
        let item = items.next().await?;
        held.wait_for(|held| !held).await.ok()?;
        ticks.tick().await;
        Some((item, (items, held, ticks)))
    })
}

fn owner_in(event: &str) -> Option<&str> {
    event.split_once(r#""kind":"ReplicaSet","name":""#)?.1.split('"').next()
}
