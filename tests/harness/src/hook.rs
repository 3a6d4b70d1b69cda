//! A hook that records its calls, and answers as it is told to.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::extract::{DefaultBodyLimit, State};
use axum::routing::post;
use axum::{Json, Router};
use http::{HeaderMap, StatusCode};
use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::{eventually, serve};

pub struct Hook {
    pub url: String,
    shared: Arc<Shared>,
    _server: JoinSet<()>,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Answer {
    With(u16, String),
    /// Holds the call until it is given another answer.
    Later,
}

#[derive(Default)]
struct Shared {
    /// Each has the time that it came as `received`.
    calls: watch::Sender<Vec<Value>>,
    answers: watch::Sender<HashMap<String, Answer>>,
    /// By the position of the call.
    traceparents: watch::Sender<HashMap<Value, String>>,
    pace: Mutex<Pace>,
}

#[derive(Default)]
struct Pace {
    delay: Duration,
    /// By name.
    last_answers: HashMap<String, Instant>,
    overlaps: Vec<String>,
}

impl Hook {
    pub async fn start() -> Self {
        let shared = Arc::<Shared>::default();
        let (url, _server) = serve(
            Router::new().route("/", post(receive)).layer(DefaultBodyLimit::disable()).with_state(shared.clone()),
        )
        .await;
        Self { url, shared, _server }
    }

    /// Sets the answer for objects of this name. The default is an empty 200.
    pub fn answer(&self, name: &str, answer: Answer) {
        self.shared.answers.send_modify(|answers| drop(answers.insert(name.into(), answer)));
    }

    /// Every answer takes this long from now on.
    pub fn slow_down(&self, delay: Duration) {
        self.shared.pace.lock().unwrap().delay = delay;
    }

    /// The names that had two calls at once, of which neither was given up.
    pub fn overlaps(&self) -> Vec<String> {
        self.shared.pace.lock().unwrap().overlaps.clone()
    }

    /// The calls since the last time.
    pub fn take(&self) -> Vec<Value> {
        self.shared.calls.send_replace(Vec::new())
    }

    /// The names that were called since the last time, sorted and each once.
    pub fn take_names(&self) -> Vec<String> {
        BTreeSet::from_iter(self.take().iter().map(|call| call["key"]["name"].as_str().unwrap().into()))
            .into_iter()
            .collect()
    }

    /// The `traceparent` header that a call came with.
    pub fn traceparent(&self, call: &Value) -> Option<String> {
        self.shared.traceparents.borrow().get(&call["position"]).cloned()
    }

    /// Waits for a call about `name`, and takes it.
    pub async fn next(&self, name: &str) -> Value {
        eventually(&format!("a call for {name}"), async || {
            let index = self.shared.calls.borrow().iter().position(|call| call["key"]["name"] == name)?;
            let mut taken = None;
            self.shared.calls.send_modify(|calls| taken = Some(calls.remove(index)));
            taken
        })
        .await
    }
}

async fn receive(
    State(shared): State<Arc<Shared>>,
    headers: HeaderMap,
    Json(mut call): Json<Value>,
) -> (StatusCode, String) {
    let name = call["key"]["name"].as_str().unwrap().to_owned();
    let began = Instant::now();
    call["received"] = Timestamp::now().to_string().into();
    if let Some(header) = headers.get("traceparent").and_then(|header| header.to_str().ok()) {
        shared.traceparents.send_modify(|all| drop(all.insert(call["position"].clone(), header.into())));
    }
    // Read before the call shows, so that an answer set in reaction is for the next call.
    let mut answers = shared.answers.subscribe();
    let mut answer = answers.borrow().get(&name).cloned();
    shared.calls.send_modify(|calls| calls.push(call));
    if answer == Some(Answer::Later) {
        answer =
            answers.wait_for(|answers| answers.get(&name) != Some(&Answer::Later)).await.unwrap().get(&name).cloned();
    }
    let delay = shared.pace.lock().unwrap().delay;
    if !delay.is_zero() {
        tokio::time::sleep(delay).await;
    }
    let mut pace = shared.pace.lock().unwrap();
    if pace.last_answers.insert(name.clone(), Instant::now()) > Some(began) {
        pace.overlaps.push(name);
    }
    match answer {
        Some(Answer::With(status, body)) => (StatusCode::from_u16(status).unwrap(), body),
        _ => (StatusCode::OK, String::new()),
    }
}
