//! A long stream of changes into a real process with a small disk budget.
//!
//! The API server is real but for the watch of pods, because a real one takes hours to make this many events.

use std::convert::Infallible;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::routing::post;
use futures::{StreamExt, stream};
use http::StatusCode;
use serde_json::{Value, json};

use crate::{Admin, Api, Injection, Proxy, Warmlog, patience, serve};

const EVENTS_IN_A_CHUNK: u64 = 20;
/// Each object is made, changed until it has had this many events, and deleted, so that no name comes twice.
const EVENTS_IN_A_LIFE: u64 = 50;
const PARTS: usize = 10;

/// The most that was seen during a tenth of the events.
#[derive(Clone, Copy, Debug, Default)]
pub struct Peak {
    pub resident_bytes: u64,
    pub disk_bytes: u64,
    pub open_files: usize,
}

pub struct Soaked {
    pub peaks: [Peak; PARTS],
    pub elapsed: Duration,
    pub attempts: u64,
    /// `warmlog status` at the end.
    pub status: Value,
}

/// Runs a hook controller for the ReplicaSets of `namespaces` until it has taken in `events` changes to copies of their pods.
pub async fn soak(mut warmlog: Warmlog, api: &Api, namespace: Option<&str>, events: u64, budget: u64) -> Soaked {
    let scope = namespace.map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
    let listed = api.get(&format!("/api/v1{scope}/pods")).await;
    let templates = Arc::new(Vec::from_iter(listed["items"].as_array().unwrap().iter().map(template)));
    // Past any version that the real server can reach before warmlog has listed.
    let first = listed["metadata"]["resourceVersion"].as_str().unwrap().parse::<u64>().unwrap() + 1_000_000;

    warmlog.kubeconfig = warmlog.path("soak.kubeconfig");
    let proxy = Proxy::start(api.clone(), &warmlog.kubeconfig).await;
    proxy.set_rule(move |url| {
        let is_the_feed = url.contains("/pods?") && url.contains("watch=true") && url.contains("allowWatchBookmarks");
        is_the_feed.then(|| Injection::Stream(watch(templates.clone(), first, events)))
    });
    let attempts = Arc::new(AtomicU64::new(0));
    let calls = attempts.clone();
    let codes = [StatusCode::OK, StatusCode::OK, StatusCode::INTERNAL_SERVER_ERROR];
    let answer = async move |_: Bytes| codes[calls.fetch_add(1, Ordering::Relaxed) as usize % codes.len()];
    let (hook, _server) = serve(Router::new().route("/", post(answer))).await;

    let controller = json!({"for": "rs", "owns": ["pods"], "hook": hook, "keyRate": 1, "backoff": "1s..4s"});
    let namespaces = Vec::from_iter(namespace);
    let config = json!({"namespaces": namespaces, "maxSize": budget.to_string(), "watchTimeout": "48h", "controllers": [controller]});
    fs::write(warmlog.path("soak.json"), config.to_string()).unwrap();
    let run = warmlog.run("--config soak.json").await;

    let admin = Admin::of(&warmlog);
    let began = Instant::now();
    let mut peaks = [Peak::default(); PARTS];
    let mut progress = (0, Instant::now());
    loop {
        let status = admin.get("/v1/status").await;
        let pods = status["feeds"].as_array().unwrap().iter().find(|feed| feed["resource"] == "pods").unwrap();
        let done = pods["cursor"].as_str().unwrap().parse::<u64>().unwrap().saturating_sub(first);
        let peak = &mut peaks[(done as usize * PARTS / events as usize).min(PARTS - 1)];
        peak.resident_bytes = peak.resident_bytes.max(run.resident_bytes().unwrap());
        peak.disk_bytes = peak.disk_bytes.max(disk_bytes(&warmlog.store()));
        peak.open_files = peak.open_files.max(run.open_files());
        if done == events {
            run.stop().await;
            return Soaked { peaks, elapsed: began.elapsed(), attempts: attempts.load(Ordering::Relaxed), status };
        }
        progress = if done > progress.0 { (done, Instant::now()) } else { progress };
        assert!(progress.1.elapsed() < patience(), "it is stuck after {done} events");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

impl Soaked {
    /// Panics unless the second half took no more than the first, give or take what an allocator keeps.
    pub fn assert_flat(&self, budget: u64) {
        let most = |peaks: &[Peak], of: fn(&Peak) -> u64| peaks.iter().map(of).max().unwrap();
        let (early, late) = self.peaks.split_at(PARTS / 2);
        let resident = |peaks| most(peaks, |peak| peak.resident_bytes);
        let files = |peaks| most(peaks, |peak| peak.open_files as u64);
        assert!(resident(late) <= resident(early) + (16 << 20), "{:#?}", self.peaks);
        assert!(files(late) <= files(early) + 8, "{:#?}", self.peaks);
        assert!(most(&self.peaks, |peak| peak.disk_bytes) <= budget, "{:#?}", self.peaks);
        assert!(self.status["store"]["oldestPosition"].as_u64() > Some(0), "retention never ran");
        assert!(self.status["feeds"].as_array().unwrap().iter().all(|feed| feed["lists"] == json!({"firstUse": 1})));
    }
}

/// A pod's JSON, cut where its life, its version and its noise go. Its bulk is left out, as that only takes time.
fn template(pod: &Value) -> Vec<String> {
    let mut pod = pod.clone();
    let name = pod["metadata"]["name"].as_str().unwrap().to_owned();
    pod["metadata"]["managedFields"] = Value::Null;
    pod["spec"] = json!({});
    pod["kind"] = "Pod".into();
    pod["apiVersion"] = "v1".into();
    pod["metadata"]["name"] = format!("{name}-<>life<>").into();
    pod["metadata"]["uid"] = format!("{name}-<>life<>").into();
    pod["metadata"]["resourceVersion"] = "<>version<>".into();
    pod["metadata"]["annotations"]["noise"] = "<>noise<>".into();
    pod.to_string().split("<>").map(String::from).collect()
}

fn watch(templates: Arc<Vec<Vec<String>>>, first: u64, events: u64) -> Body {
    let event = move |number: u64, chunk: &mut String| {
        let round = number / templates.len() as u64;
        let template = &templates[number as usize % templates.len()];
        let kind = match round % EVENTS_IN_A_LIFE {
            0 => "ADDED",
            last if last == EVENTS_IN_A_LIFE - 1 => "DELETED",
            _ => "MODIFIED",
        };
        chunk.push_str(&format!(r#"{{"type":"{kind}","object":"#));
        for piece in template {
            match piece.as_str() {
                "life" => chunk.push_str(&(round / EVENTS_IN_A_LIFE).to_string()),
                "version" => chunk.push_str(&(first + number + 1).to_string()),
                "noise" => chunk.push_str(&format!("{:032x}", fastrand::Rng::with_seed(number).u128(..))),
                text => chunk.push_str(text),
            }
        }
        chunk.push_str("}\n");
    };
    let chunks = stream::iter((0..events).step_by(EVENTS_IN_A_CHUNK as usize)).map(move |start| {
        let mut chunk = String::new();
        (start..events.min(start + EVENTS_IN_A_CHUNK)).for_each(|number| event(number, &mut chunk));
        Ok::<_, Infallible>(chunk)
    });
    Body::from_stream(chunks.chain(stream::pending()))
}

/// As `du` counts.
fn disk_bytes(path: &Path) -> u64 {
    let inside = fs::read_dir(path).into_iter().flatten().flatten().map(|entry| disk_bytes(&entry.path()));
    inside.sum::<u64>() + fs::metadata(path).map_or(0, |found| found.blocks() * 512)
}
