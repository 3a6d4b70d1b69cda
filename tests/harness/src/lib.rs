//! What the tests, the demo and the benchmark share: a real control plane on loopback, and the
//! means to run `warmlog` against it. A failure here panics, with the reason.
#![allow(missing_docs, clippy::unwrap_used)]

mod admin;
mod api;
mod balancer;
mod browser;
mod child;
mod command;
mod disk;
mod hook;
mod operator;
mod plane;
mod proxy;
mod raw;
mod responder;
mod soak;
pub mod workload;

use std::net::TcpListener;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::{Duration, Instant};

pub use admin::{Admin, Lines};
pub use api::Api;
pub use balancer::Balancer;
pub use browser::Browser;
pub use child::{Folder, Tether};
pub use command::{Run, Warmlog};
pub use disk::Disk;
pub use hook::{Answer, Hook};
pub use operator::Operator;
pub use plane::{ControlPlane, METADATA_PAGE};
pub use proxy::{Injection, Proxy};
pub use raw::{Protocol, Raw, Reply};
pub use responder::Responder;
pub use soak::{Peak, Soaked, soak};

/// Only a failure ever waits this long. `WARMLOG_TEST_PATIENCE` gives other seconds.
pub fn patience() -> Duration {
    Duration::from_secs(std::env::var("WARMLOG_TEST_PATIENCE").map_or(120, |seconds| seconds.parse().unwrap()))
}

/// Polls until `check` gives a value.
pub async fn eventually<T>(what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = check().await {
            return value;
        }
        assert!(start.elapsed() < patience(), "gave up waiting for {what}");
        tokio::time::sleep((start.elapsed() / 10).clamp(Duration::from_millis(10), Duration::from_millis(200))).await;
    }
}

/// Polls until `check` holds.
pub async fn until(what: &str, mut check: impl AsyncFnMut() -> bool) {
    eventually(what, async || check().await.then_some(())).await;
}

/// A port below those that the system hands out, so that nothing takes it during a restart.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| AtomicU16::new(fastrand::u16(15_000..31_000)));
    let candidates = std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed));
    candidates.take(1000).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).expect("no free port")
}

/// Serves `routes` on loopback until the task is dropped, and returns the URL.
async fn serve(routes: axum::Router) -> (String, tokio::task::JoinSet<()>) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    // As in Go's servers. Nagle's algorithm would hold a watch event back for up to 40 ms.
    let listener = axum::serve::ListenerExt::tap_io(listener, |stream| drop(stream.set_nodelay(true)));
    let mut task = tokio::task::JoinSet::new();
    task.spawn(async { axum::serve(listener, routes).await.unwrap() });
    (url, task)
}
