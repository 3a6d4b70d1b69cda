//! The web page's files. They hold no data, so they need no token.

use axum::Router;
use axum::routing::{MethodRouter, get};
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS};

/// With no trusted type allowed, the browser itself refuses to parse any string as markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! assets {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("page/", $name)))),*] };
}

const ASSETS: &[(&str, &str)] = assets![
    "activity.js",
    "answers.js",
    "api.js",
    "attempt.js",
    "change.js",
    "dom.js",
    "frame.js",
    "happenings.js",
    "health.js",
    "icon.svg",
    "keyboard.js",
    "lanes.js",
    "lines.js",
    "main.js",
    "object.js",
    "objects.js",
    "overview.js",
    "parts.js",
    "places.js",
    "queue.js",
    "route.js",
    "saved.js",
    "slider.js",
    "sources.js",
    "standing.js",
    "style.css",
    "time.js",
    "timeline.js",
    "tree.js",
    "words.js",
];

pub(super) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let index = Router::new().route("/", file("index.html", include_str!("page/index.html")));
    ASSETS.iter().fold(index, |routes, (name, text)| routes.route(&format!("/assets/{name}"), file(name, text)))
}

fn file<S: Clone + Send + Sync + 'static>(name: &str, text: &'static str) -> MethodRouter<S> {
    let content_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    let headers = [
        (CONTENT_TYPE, content_type),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
        (CACHE_CONTROL, "no-cache"),
    ];
    get(async move || (headers, text))
}
