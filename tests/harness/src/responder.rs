//! A hook of any protocol, whose answers a function makes.

use std::sync::{Arc, Mutex};

use axum::extract::DefaultBodyLimit;
use axum::response::IntoResponse;
use axum::{Json, Router};
use http::Uri;
use serde_json::Value;
use tokio::task::JoinSet;

use crate::serve;

pub struct Responder {
    pub url: String,
    calls: Arc<Mutex<Vec<(String, Value)>>>,
    _server: JoinSet<()>,
}

impl Responder {
    /// `answer` gets the path and the body of each call.
    pub async fn start<R: IntoResponse + 'static>(answer: fn(&str, &Value) -> R) -> Self {
        let calls = Arc::<Mutex<Vec<_>>>::default();
        let record = calls.clone();
        let receive = move |url: Uri, Json(call): Json<Value>| async move {
            let response = answer(url.path(), &call).into_response();
            record.lock().unwrap().push((url.path().to_owned(), call));
            response
        };
        let (url, _server) = serve(Router::new().fallback(receive).layer(DefaultBodyLimit::disable())).await;
        Self { url, calls, _server }
    }

    /// The calls to this path since the last time.
    pub fn take(&self, path: &str) -> Vec<Value> {
        self.calls.lock().unwrap().extract_if(.., |(own, _)| own == path).map(|(_, call)| call).collect()
    }
}
