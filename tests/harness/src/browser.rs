//! Headless Chromium, driven over WebDriver.

use std::fs;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use axum::body::Body;
use http::Request;
use http_body_util::BodyExt;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use serde_json::{Value, json};

use crate::child::{Folder, Tether};
use crate::{free_port, patience, until};

const FLAGS: [&str; 12] = [
    "--headless",
    // The sandbox does not start as root, or in most containers.
    "--no-sandbox",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-crash-reporter",
    // Chromium ends when the pipe closes, so it cannot outlive its driver.
    "--remote-debugging-pipe",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1400,1000",
];

/// One tab with a profile of its own. Dropping it ends the browser.
pub struct Browser {
    client: Client<HttpConnector, Body>,
    port: u16,
    /// The path of its session.
    session: String,
    _driver: Tether,
    folder: Folder,
}

impl Browser {
    pub const ENTER: &str = "\u{e007}";
    pub const ESCAPE: &str = "\u{e00c}";
    pub const HOME: &str = "\u{e011}";
    pub const END: &str = "\u{e010}";
    pub const LEFT: &str = "\u{e012}";

    pub async fn start() -> Self {
        let folder = Folder::new("browser-");
        let port = free_port();
        let places = ["HOME", "TMPDIR", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"];
        let mut command = Vec::from(places.map(|name| format!("{name}={}", folder.display())));
        command.extend(["chromedriver".into(), format!("--port={port}")]);
        let _driver = Tether::process("env", &command, &folder.join("driver.log"));
        let client = Client::builder(TokioExecutor::new()).build_http();
        let mut browser = Self { client, port, session: String::new(), _driver, folder };
        until("chromedriver", async || TcpStream::connect(("127.0.0.1", port)).is_ok()).await;

        let logs = json!({"browser": "ALL", "performance": "ALL"});
        let wanted = json!({"goog:chromeOptions": {"args": FLAGS}, "goog:loggingPrefs": logs});
        let session = browser.post("session", json!({"capabilities": {"alwaysMatch": wanted}})).await;
        browser.session = format!("/session/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    pub async fn open(&self, url: &str) {
        self.post("url", json!({"url": url})).await;
    }

    pub async fn url(&self) -> String {
        self.evaluate("location.href").await.as_str().unwrap().into()
    }

    /// The value of a JavaScript expression, or of the promise that it gives.
    pub async fn evaluate(&self, expression: &str) -> Value {
        self.post("execute/sync", json!({"script": format!("return ({expression})"), "args": []})).await
    }

    /// The text that is rendered for each element that matches.
    pub async fn texts(&self, selector: &str) -> Vec<String> {
        let all = format!("Array.from(document.querySelectorAll({}), found => found.innerText)", json!(selector));
        serde_json::from_value(self.evaluate(&all).await).unwrap()
    }

    /// Waits until the texts of the elements that match pass `check`, and returns them.
    pub async fn wait_until(&self, selector: &str, check: impl Fn(&[String]) -> bool) -> Vec<String> {
        let start = Instant::now();
        loop {
            let texts = self.texts(selector).await;
            if check(&texts) {
                return texts;
            }
            if start.elapsed() > patience() {
                let page = self.texts("body").await.concat();
                let errors = self.take_errors().await;
                panic!("gave up waiting on {selector}, which has {texts:?}; errors: {errors:?}; the page:\n{page}");
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    /// Waits for an element that matches and holds `text`, and returns all of its text.
    pub async fn wait_for(&self, selector: &str, text: &str) -> String {
        let texts = self.wait_until(selector, |texts| texts.iter().any(|found| found.contains(text))).await;
        texts.into_iter().find(|found| found.contains(text)).unwrap()
    }

    /// Presses each key in turn, wherever the focus is.
    pub async fn press(&self, keys: &str) {
        let strokes = keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|way| json!({"type": way, "value": key})));
        let keyboard = json!({"type": "key", "id": "keyboard", "actions": Vec::from_iter(strokes)});
        self.post("actions", json!({"actions": [keyboard]})).await;
    }

    pub async fn click(&self, selector: &str) {
        self.wait_for(selector, "").await;
        let found = self.post("element", json!({"using": "css selector", "value": selector})).await;
        let id = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.post(&format!("element/{id}/click"), json!({})).await;
    }

    /// Sets the system's colour scheme: `light` or `dark`.
    pub async fn prefer(&self, scheme: &str) {
        let params = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        self.post("goog/cdp/execute", json!({"cmd": "Emulation.setEmulatedMedia", "params": params})).await;
    }

    pub async fn resize(&self, width: u32, height: u32) {
        let params = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.post("goog/cdp/execute", json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": params})).await;
    }

    /// Waits until a JavaScript expression is true.
    pub async fn until(&self, expression: &str) {
        until(expression, async || self.evaluate(expression).await == true).await;
    }

    /// The console's warnings and errors since the last time. They include what a security policy refused.
    pub async fn take_errors(&self) -> Vec<String> {
        let entries = self.take_log("browser").await.into_iter();
        let errors = entries.filter(|entry| entry["level"] == "SEVERE" || entry["level"] == "WARNING");
        errors.map(|entry| entry["message"].as_str().unwrap().into()).collect()
    }

    /// The URLs that pages from a server have asked for since the last time.
    pub async fn take_requests(&self) -> Vec<String> {
        let url = |entry: Value| {
            let event = serde_json::from_str::<Value>(entry["message"].as_str()?).ok()?["message"].take();
            let is_of_page = event["params"]["documentURL"].as_str()?.starts_with("http");
            let url = event["params"]["request"]["url"].as_str()?;
            (event["method"] == "Network.requestWillBeSent" && is_of_page).then(|| url.into())
        };
        self.take_log("performance").await.into_iter().filter_map(url).collect()
    }

    async fn take_log(&self, kind: &str) -> Vec<Value> {
        serde_json::from_value(self.post("se/log", json!({"type": kind})).await).unwrap()
    }

    async fn post(&self, path: &str, body: Value) -> Value {
        let request = Request::post(format!("http://127.0.0.1:{}{}/{path}", self.port, self.session))
            .header("content-type", "application/json");
        let sent = self.client.request(request.body(body.to_string().into()).unwrap());
        let answer = tokio::time::timeout(patience(), sent).await.expect("chromedriver did not answer").unwrap();
        let (head, answer) = answer.into_parts();
        let mut answer: Value = serde_json::from_slice(&answer.collect().await.unwrap().to_bytes()).unwrap();
        assert!(head.status.is_success(), "{path} {body}: {}", answer["value"]["message"]);
        answer["value"].take()
    }

    /// The driver answers once Chromium has ended, after which nothing writes to the folder.
    fn quit(&self) -> io::Result<()> {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port))?;
        stream.set_read_timeout(Some(patience()))?;
        stream.write_all(format!("DELETE {} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n", self.session).as_bytes())?;
        stream.read_exact(&mut [0])
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.quit();
        if std::thread::panicking() {
            eprintln!(
                "chromedriver logged:\n{}",
                fs::read_to_string(self.folder.join("driver.log")).unwrap_or_default()
            );
        }
    }
}
