//! The web page, in headless Chromium, against real runs.

mod changes;
mod finding;
mod liveness;

use std::process::Stdio;

use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Child;
use warmlog_harness::{Admin, Answer, Browser, Disk, eventually, patience, until};

use crate::scene::{Scene, assert_has};

const MARKUP: &str = r#"<img src=x onerror="window.ran=1"><script>window.ran=1</script>"#;
const NO_RETRY: &str = "--revision 1 --backoff 1h..1h";
const ROWS: &str = "#objects tbody a";

struct Endpoint {
    origin: String,
    token: String,
}

impl Endpoint {
    fn of_run(scene: &Scene) -> Self {
        let Admin { url, token } = Admin::of(&scene.warmlog);
        Self { origin: format!("{url}/"), token }
    }

    async fn of_ui(scene: &Scene, store: &str) -> (Self, Child) {
        let mut command = scene.warmlog.command(&format!("ui --store {store} --listen 127.0.0.1:0 --no-open"));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let url = tokio::time::timeout(patience(), lines.next_line()).await.unwrap().unwrap().unwrap();
        let (origin, token) = url.split_once("#token=").unwrap();
        (Self { origin: origin.into(), token: token.into() }, child)
    }

    async fn open_in(&self, browser: &Browser) {
        browser.open(&format!("{}#token={}", self.origin, self.token)).await;
        browser.wait_for("#health", "").await;
    }

    async fn browse(&self) -> Browser {
        let browser = Browser::start().await;
        self.open_in(&browser).await;
        browser
    }

    fn view(&self, route: &str) -> String {
        format!("{}#/{route}", self.origin)
    }

    /// Checks that the page logged no error and asked no other origin, and returns what it asked for.
    async fn assert_clean(&self, browser: &Browser) -> Vec<String> {
        assert_eq!(browser.take_errors().await, [""; 0]);
        let requests = browser.take_requests().await;
        assert!(requests.iter().any(|url| url.contains("/v1/")), "{requests:?}");
        assert!(requests.iter().all(|url| url.starts_with(&self.origin) && !url.contains(&self.token)), "{requests:?}");
        requests
    }
}

impl Scene {
    /// Changes a ReplicaSet's annotation, on which its hook fails from then on.
    async fn break_set(&self, name: &str, note: &str, error: &str) {
        self.warmlog.settle().await;
        self.hook.answer(name, Answer::With(500, error.into()));
        self.annotate(name, note).await;
        self.queued(name, "retrying").await;
    }

    async fn annotate(&self, set: &str, note: &str) {
        let patch = json!({"metadata": {"annotations": {"note": note}}});
        self.api.patch(&self.url(&format!("replicasets/{set}?fieldManager=deployer")), patch).await;
    }

    fn timeline_of(&self, set: &str) -> String {
        format!("object?resource=replicasets.apps&namespace={}&name={set}", self.namespace)
    }
}

#[tokio::test]
async fn the_keyboard_leads_from_a_failing_key_to_the_change_that_caused_it_and_markup_stays_text() {
    let (scene, _) = Scene::shared("page-cause").await;
    scene.create_sets(&["cart", "search"]).await;
    let _run = scene.warmlog.run(&scene.controller("--revision 1 --backoff 10ms..100ms")).await;
    scene.break_set("cart", &format!("{MARKUP}\u{202e}txt.exe\n\u{1b}[2J"), &format!("no quota {MARKUP}")).await;
    // More than the timeline asks for at first.
    until("many failures", async || scene.warmlog.items("queue").await[0]["failures"].as_u64() > Some(55)).await;
    scene.warmlog.text("pause replicaset").await;
    let endpoint = Endpoint::of_run(&scene);
    let browser = endpoint.browse().await;
    let has_no_markup = "!window.ran && !document.querySelector('main img, main script')";

    assert_has(&browser.wait_for("#health", "1 key is failing").await, &["replicaset is paused"]);
    assert_has(&browser.wait_for("#failing tbody tr", "page-cause/cart").await, &["no quota", MARKUP]);
    browser.wait_for("#busiest tbody tr:first-child", "page-cause/cart").await;
    browser.wait_for("#activity .failures .some", "").await;
    assert_eq!(browser.evaluate(has_no_markup).await, true);

    browser.press(&format!("j{}", Browser::ENTER)).await;
    assert_has(&browser.wait_for(".standing", "modified by deployer").await, &["failures in a row", MARKUP]);
    browser.press(&format!("j{}", Browser::ENTER)).await;
    let change = browser.wait_for(".version:focus", "Modified by deployer").await;
    assert_has(&change, &["metadata.annotations.note", MARKUP, r"\u{202e}txt.exe", r"\u{1b}[2J"]);
    browser.press("k").await;
    assert_has(&browser.wait_for(".attempt:focus", "Attempt 1").await, &["because of itself", MARKUP, "more attempts"]);
    browser.wait_for("#manifest", "<script>window.ran=1</script>").await;
    assert!(!browser.texts("body").await.concat().contains(['\u{202e}', '\u{1b}']));
    assert_eq!(browser.evaluate(has_no_markup).await, true);

    browser.click("#tree li a").await;
    browser.wait_for("h1", "pods page-cause/cart-0").await;
    browser.wait_for("#tree li", "ReplicaSet/cart").await;
    endpoint.assert_clean(&browser).await;

    let parse = "(() => { try { document.body.innerHTML = '<b>' } catch (error) { return error.message } })()";
    assert_has(browser.evaluate(parse).await.as_str().unwrap(), &["TrustedHTML"]);
}

#[tokio::test]
async fn views_follow_the_log_and_keep_focus_selection_and_open_details() {
    let (scene, _) = Scene::shared("page-live").await;
    scene.create_sets(&["cart"]).await;
    let run = scene.warmlog.run(&scene.controller(NO_RETRY)).await;
    let endpoint = Endpoint::of_run(&scene);
    let browser = endpoint.browse().await;
    browser.wait_for("#health", "Healthy").await;
    scene.break_set("cart", "first", "no quota").await;
    assert_has(&browser.wait_for("#failing tbody tr", "no quota").await, &["retrying", "in "]);
    browser.press("q").await;
    browser.wait_for("#keys tbody tr", "no quota").await;

    scene.touch("pods/cart-0").await;
    browser.click("#keys tbody a").await;
    browser.wait_for(".version", "first").await;
    browser.click(".attempt summary").await;
    browser.evaluate("getSelection().selectAllChildren(document.querySelector('.version ins'))").await;
    scene.hook.answer("cart", Answer::With(200, String::new()));
    scene.annotate("cart", "second").await;
    browser.wait_for(".version ins", "second").await;
    browser.wait_until(".standing", <[_]>::is_empty).await;
    browser.wait_for(".attempt details[open]:focus-within ins", "").await;
    assert_eq!(browser.evaluate("getSelection().toString().trim()").await, "first");
    endpoint.assert_clean(&browser).await;

    run.kill().await;
    browser.wait_for("[role=alert]", "does not answer").await;
    browser.wait_for(".version ins", "second").await;
    browser.press("o").await;
    browser.wait_for("#health h1", "No contact").await;
}

#[tokio::test]
async fn a_shared_url_has_no_token_and_opens_the_same_view_in_any_theme_and_width() {
    let (scene, _) = Scene::shared("page-shared").await;
    scene.create_sets(&["cart"]).await;
    let _run = scene.warmlog.run(&scene.controller(NO_RETRY)).await;
    scene.break_set("cart", &"long".repeat(100), &"error".repeat(100)).await;
    let endpoint = Endpoint::of_run(&scene);
    let browser = endpoint.browse().await;
    assert_eq!(browser.url().await, endpoint.view(""));
    browser.click("#failing tbody a").await;
    browser.click(".origin a").await;
    let change = browser.wait_for(".version:focus", "longlong").await;
    let shared = browser.url().await;
    assert!(!shared.contains(&endpoint.token));
    drop(browser);

    let browser = Browser::start().await;
    browser.open(&shared).await;
    browser.wait_for("[name=token]:focus", "").await;
    browser.press(&format!("wrong{}", Browser::ENTER)).await;
    browser.wait_for("[role=alert]", "refused").await;
    assert_has(&browser.take_errors().await.concat(), &["401"]);
    browser.press(&format!("{}{}", endpoint.token, Browser::ENTER)).await;
    assert_eq!(browser.wait_for(".version:focus", "longlong").await, change);
    assert_eq!(browser.url().await, shared);

    let is_dark = "getComputedStyle(document.documentElement).backgroundColor.match(/\\d+/)[0] < 128";
    for (scheme, expected) in [("light", false), ("dark", true)] {
        browser.prefer(scheme).await;
        assert_eq!(browser.evaluate(is_dark).await, expected);
    }
    browser.click("#theme").await;
    assert_eq!(browser.evaluate(is_dark).await, false);

    browser.resize(400, 800).await;
    for (route, part) in [(&*scene.timeline_of("cart"), ".manifest"), ("", "#busiest td"), ("objects", ROWS)] {
        browser.open(&endpoint.view(route)).await;
        browser.wait_for(part, "cart").await;
        assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth").await, true, "{route}");
    }
    endpoint.assert_clean(&browser).await;
}

#[tokio::test]
async fn the_browser_searches_pages_and_goes_back_in_time_with_one_page_of_rows() {
    let (scene, _) = Scene::shared("page-browse").await;
    scene.create_config_maps(120).await;
    let _run = scene.warmlog.run(&scene.watch("configmaps")).await;
    let endpoint = Endpoint::of_run(&scene);
    let browser = endpoint.browse().await;
    let shows = async |numbers: std::ops::Range<usize>| {
        let names = Vec::from_iter(numbers.map(|number| format!("page-browse/map-{number:04}")));
        browser.wait_until(ROWS, |rows| rows == names).await;
    };

    browser.press("b").await;
    shows(0..50).await;
    for (button, numbers) in [("#next", 50..100), ("#next", 100..120), ("#previous", 50..100)] {
        browser.click(button).await;
        shows(numbers).await;
    }
    browser.press("/MAP-001").await;
    shows(10..20).await;
    scene.api.delete(&scene.url("configmaps/map-0019")).await;
    shows(10..19).await;

    browser.press(&format!("{}t", Browser::ESCAPE)).await;
    // The deletion need not be the last record.
    until("the slider to pass the deletion", async || {
        browser.press(Browser::LEFT).await;
        browser.wait_for("main[aria-busy=false]", "").await;
        browser.texts(ROWS).await.len() == 10
    })
    .await;
    shows(10..20).await;
    let past = eventually("the URL", async || {
        let is_current = "new URLSearchParams(location.hash).get('at') === document.querySelector('[name=at]').value";
        if browser.evaluate(is_current).await == true { Some(browser.url().await) } else { None }
    })
    .await;
    assert_has(&past, &["search=MAP-001"]);
    browser.press(Browser::END).await;
    shows(10..19).await;
    browser.open("about:blank").await;
    browser.open(&past).await;
    shows(10..20).await;
    browser.click("#objects tr:last-child a").await;
    browser.wait_for(".manifest", "name: map-0019").await;
    browser.wait_for(".version", "Deleted").await;

    let requests = endpoint.assert_clean(&browser).await;
    let lists = Vec::from_iter(requests.iter().filter(|url| url.contains("/v1/objects") && !url.contains("&name=")));
    assert!(lists.len() > 4 && lists.iter().all(|url| url.contains("envelopes=true&limit=50")), "{lists:?}");

    browser.open(&endpoint.view("objects?labels=a%3D%3D%3D(")).await;
    browser.wait_for("#objects [role=alert]", "Bad selector").await;
}

#[tokio::test]
async fn ui_opens_a_live_store_a_stopped_one_and_an_archive() {
    let (scene, _) = Scene::shared("page-stores").await;
    scene.create_sets(&["cart"]).await;
    let mut run = Some(scene.warmlog.run(&scene.controller(NO_RETRY)).await);
    scene.break_set("cart", "harmful", "no quota").await;
    scene.warmlog.text("export incident").await;
    let browser = Browser::start().await;

    for (store, connection) in [("store", "live"), ("store", "recording"), ("incident", "recording")] {
        let (endpoint, mut ui) = Endpoint::of_ui(&scene, store).await;
        endpoint.open_in(&browser).await;
        browser.wait_for("#connection", connection).await;
        browser.wait_for("#busiest tbody tr", "page-stores/cart").await;
        browser.wait_for("#activity .failures .some", "").await;
        browser.click("#failing tbody a").await;
        assert_has(&browser.wait_for(".standing", "harmful").await, &["no quota"]);
        browser.wait_for("#tree", "Pod/cart-0").await;
        browser.click(".version:last-child .heading a").await;
        browser.wait_until(".manifest", |shown| shown.iter().any(|text| !text.contains("harmful"))).await;
        browser.wait_for("main[aria-busy=false]", "").await;
        endpoint.assert_clean(&browser).await;

        // Nothing was recorded yet at the slider's start, which the page says in place of an error about the time.
        browser.press(&format!("t{}", Browser::HOME)).await;
        browser.wait_until("main[aria-busy=false] #manifest:not(:has(pre))", |found| found.len() == 1).await;
        assert!(!browser.texts("main").await.concat().contains("outside the retained history"));

        browser.open("about:blank").await;
        browser.take_errors().await;
        browser.take_requests().await;
        ui.kill().await.unwrap();
        if let Some(run) = run.take() {
            run.stop().await;
        }
    }
}

#[tokio::test]
async fn the_overview_tells_of_a_lease_and_of_a_disk_that_is_full() {
    let (scene, _) = Scene::shared("page-standby").await;
    scene.create_sets(&["a"]).await;
    let lease = json!({"metadata": {"name": "web"}, "spec": {"holderIdentity": MARKUP, "leaseDurationSeconds": 3600}});
    scene.api.create("/apis/coordination.k8s.io/v1/namespaces/page-standby/leases", lease).await;
    let disk = Disk::under(&scene.warmlog);
    let mut run = disk.spawn(&scene.warmlog, &scene.controller("--lease page-standby/web"));
    run.wait_for("ready after").await;
    let endpoint = Endpoint::of_run(&scene);
    let browser = endpoint.browse().await;
    browser.wait_for("#health", &format!("held by {MARKUP}")).await;
    browser.wait_for("main", "standby").await;

    disk.fill();
    scene.touch("pods/a-0").await;
    browser.wait_for("#health", "not reaching the disk").await;
    endpoint.assert_clean(&browser).await;
}
