//! Tokens, TLS, and the port for probes.

use std::fs;

use serde_json::json;
use warmlog_harness::{Admin, free_port, until};

use crate::scene::{Scene, assert_has};

const RELIST: &str = r#"{"action": "relist", "resource": "pods"}"#;

#[tokio::test]
async fn tokens_rotate_and_a_read_only_one_cannot_act() {
    let (scene, _) = Scene::shared("admin-tokens").await;
    let full = scene.warmlog.path("full");
    let read_only = scene.warmlog.path("read");
    let probes = free_port();
    fs::write(&full, "first\n").unwrap();
    fs::write(&read_only, "\u{feff}viewer\r\n").unwrap();
    let flags =
        format!("{} --admin-token-file full --admin-read-token-file read --probes {probes}", scene.watch("pods"));
    let run = scene.warmlog.run(&flags).await;
    let admin = Admin::of(&scene.warmlog);
    let may = async |token: &str| {
        let admin = admin.bearing(token);
        (admin.send("GET", "/v1/status", "").await.0, admin.send("POST", "/v1/actions", RELIST).await.0)
    };
    assert_eq!([may("first").await, may("viewer").await, may("").await], [(200, 200), (200, 403), (401, 401)]);

    fs::write(&full, "first\nsecond\n").unwrap();
    until("the new token to count", async || may("second").await == (200, 200)).await;
    assert_eq!(may("first").await, (200, 200));
    fs::write(&full, "second").unwrap();
    fs::remove_file(&read_only).unwrap();
    until("the old ones not to", async || [may("first").await, may("viewer").await] == [(401, 401); 2]).await;
    assert_eq!([may("second").await, may(&admin.token).await], [(200, 200); 2]);
    assert!(["second", "viewer", &admin.token].iter().all(|token| !run.log().contains(token)));

    let probes = Admin { url: format!("http://127.0.0.1:{probes}"), ..admin.clone() };
    for (path, status) in [("/livez", 200), ("/readyz", 200), ("/metrics", 200), ("/v1/status", 404), ("/", 404)] {
        assert_eq!(probes.send("GET", path, "").await.0, status, "{path}");
    }
    run.stop().await;
    assert_has(&scene.warmlog.refusal(&format!("run {flags}")).await, &["cannot use read: No such file"]);
    fs::write(&read_only, "# for the dashboard\nviewer").unwrap();
    assert_has(&scene.warmlog.refusal(&format!("run {flags}")).await, &["one token on each line"]);
}

#[tokio::test]
async fn tls_follows_its_files_and_the_store_s_own_commands_need_none() {
    let (scene, _) = Scene::shared("admin-tls").await;
    let issue = |name: &str| {
        let issued = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        fs::write(scene.warmlog.path(&format!("{name}.crt")), issued.cert.pem()).unwrap();
        fs::write(scene.warmlog.path(&format!("{name}.key")), issued.signing_key.serialize_pem()).unwrap();
    };
    let install = |from: &str, to: &str| fs::copy(scene.warmlog.path(from), scene.warmlog.path(to)).unwrap();
    ["old", "new"].into_iter().for_each(issue);
    install("old.crt", "tls.crt");
    install("new.key", "tls.key");
    let port = free_port();
    let config = json!({"admin": port.to_string(), "adminCertFile": "tls.crt", "adminKeyFile": "tls.key"});
    fs::write(scene.warmlog.path("config.json"), config.to_string()).unwrap();
    let flags = format!("{} --config config.json", scene.watch("pods"));
    assert_has(&scene.warmlog.refusal(&format!("run {flags}")).await, &["does not go with tls.crt"]);
    assert_has(&scene.warmlog.refusal("run --watch po --admin-key-file tls.key").await, &["needs both"]);

    install("old.key", "tls.key");
    let mut run = scene.warmlog.run(&flags).await;
    let remote = |scheme| format!("status --store {scheme}://127.0.0.1:{port} --token-file store/admin.token");
    let trusting = |name| format!("{} --ca-file {name}.crt", remote("https"));
    assert_has(&scene.warmlog.text(&trusting("old")).await, &["running, ready"]);
    assert_has(&scene.warmlog.text("status").await, &["running, ready"]);
    assert_has(&scene.warmlog.refusal(&trusting("new")).await, &["invalid peer certificate"]);
    assert_has(&scene.warmlog.refusal(&remote("http")).await, &["cannot ask"]);

    install("new.crt", "tls.crt");
    run.wait_for("keeps the certificate that it had").await;
    scene.warmlog.text(&trusting("old")).await;
    install("new.key", "tls.key");
    run.wait_for("has a new certificate").await;
    scene.warmlog.text(&trusting("new")).await;
}
