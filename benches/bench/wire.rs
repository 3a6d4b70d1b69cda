//! Timing the events that pass from the API server to a process.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Body;
use futures::channel::mpsc;
use futures::{AsyncBufReadExt, Stream, StreamExt, TryFutureExt, TryStreamExt, stream};
use http::Request;
use tokio::sync::watch;
use tokio::time::MissedTickBehavior;
use warmlog_harness::{Injection, Proxy};

use crate::cluster::Cluster;
use crate::peers::microseconds_now;

pub const EVENT_EVERY: Duration = Duration::from_millis(5);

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
