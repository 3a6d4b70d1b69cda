//! Finding, merging and reading the files.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use warmlog::Manager;
use warmlog_harness::free_port;

use super::Trial;
use super::pki::P256;
use crate::scene::assert_has;

fn base64_in_lines(path: &Value) -> String {
    let bytes = fs::read(path.as_str().unwrap()).unwrap();
    bytes.chunks(57).map(|line| BASE64_STANDARD.encode(line) + "\r\n").collect()
}

#[tokio::test]
async fn the_files_of_the_variable_are_merged_and_missing_ones_are_skipped() {
    let mut trial = Trial::new("connect-merging").await;
    let good = trial.kubeconfig(json!({}), json!({}));
    trial.write("good", good.to_string());
    trial.write("empty", "");
    trial.write("blank", "apiVersion: v1\nkind: Config\ncurrent-context: \"\"\nclusters: null\npreferences: {}\n");
    trial.write("stranger", trial.kubeconfig(json!({}), json!({"token": "hush"})).to_string());
    trial.write("user/token", trial.token() + "\n");
    trial.write("user/config", json!({"users": [{"name": "local", "user": {"tokenFile": "token"}}]}).to_string());
    for paths in ["good:missing", "missing::empty:blank:good:good", "good:stranger", "user/config:stranger"] {
        trial.environment = vec![("KUBECONFIG", paths.into())];
        trial.both_accept(paths).await;
    }
    trial.environment = vec![("KUBECONFIG", "stranger:good".into())];
    trial.both_refuse("the first file's user", &["401"]).await;
    trial.write("broken", "users: [{token: hush");
    trial.environment = vec![("KUBECONFIG", "good:broken".into())];
    trial.both_refuse("a broken file", &["broken", "not valid YAML at line 1"]).await;

    // kubectl would go on to localhost:8080.
    trial.environment = vec![("KUBECONFIG", "missing:absent".into())];
    assert_has(&trial.warmlog().await.unwrap_err(), &["no file of KUBECONFIG exists: missing:absent"]);
    trial.environment = vec![("KUBECONFIG", String::new())];
    assert_has(&trial.warmlog().await.unwrap_err(), &["no kubeconfig has a current-context", "not a pod"]);
    trial.write(".kube/config", good.to_string());
    trial.both_accept("the file in the home folder").await;
}

#[tokio::test]
async fn base64_may_be_in_lines_and_an_empty_field_is_no_field() {
    let trial = Trial::new("connect-fields").await;
    let good = trial.kubeconfig(json!({}), json!({}));
    let authority = base64_in_lines(&good["clusters"][0]["cluster"]["certificate-authority"]);
    let files = trial.site.pki.user("in-lines", "system:masters", P256);
    trial.configure(
        json!({"certificate-authority": "", "certificate-authority-data": authority}),
        json!({
            "token": "",
            "client-certificate-data": base64_in_lines(&files["client-certificate"]),
            "client-key-data": base64_in_lines(&files["client-key"]),
        }),
    );
    trial.both_accept("base64 in lines").await;

    let empty = |names: &str| Value::from_iter(names.split(' ').map(|name| (name, "")));
    trial.configure(
        empty("certificate-authority-data proxy-url tls-server-name"),
        empty("tokenFile client-certificate client-certificate-data client-key client-key-data username password as as-uid"),
    );
    trial.both_accept("empty fields").await;

    trial.write("token", trial.token());
    for user in
        [json!({"token": "hush", "tokenFile": "token"}), json!({"tokenFile": "gone"}), json!({"client-key": "token"})]
    {
        trial.configure(json!({}), user.clone());
        assert_eq!(trial.warmlog().await, Ok(()), "{user}");
    }
}

#[tokio::test]
async fn yaml_is_read_as_kubectl_reads_it() {
    let trial = Trial::new("connect-yaml").await;
    let cluster = &trial.kubeconfig(json!({}), json!({}))["clusters"][0]["cluster"];
    let text = format!(
        "# A comment.
current-context: other
current-context: local
shared: &shared {cluster}
clusters:
- name: local
  cluster:
    <<: *shared
    disable-compression: yes
    extensions: [{{name: bare}}]
- name: unused
  cluster: {{server: '', certificate-authority: gone}}
contexts:
- {{name: unused, context: {{}}}}
- {{name: local, context: {{cluster: local, user: local, namespace: null}}}}
users:
- {{name: unused, user: null}}
- {{name: local, user: {{token: '{}', exec: null}}}}
---
ignored: [
",
        trial.token()
    );
    let utf16 = Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes));
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    for (case, bytes) in [("plain", text.into_bytes()), ("from Windows", windows.into_bytes()), ("UTF-16", utf16)] {
        trial.write("config", bytes);
        trial.both_accept(case).await;
    }
}

#[tokio::test]
async fn a_server_with_no_scheme_is_plain_http_and_the_user_does_not_sign_in() {
    let mut trial = Trial::new("connect-scheme").await;
    let server = format!("127.0.0.1:{}", trial.site.plane.port());
    trial.configure(json!({"server": server}), json!({}));
    trial.both_refuse("a server with TLS", &[&server, "has no scheme", "https://"]).await;

    let _proxy = trial.scene.proxy().await;
    let mut config: Value = serde_json::from_str(&trial.read("proxy.kubeconfig")).unwrap();
    let server = &mut config["clusters"][0]["cluster"]["server"];
    *server = server.as_str().unwrap().replace("http://", "").into();
    // The plugin would fail if it were asked.
    config["users"][0]["user"] = json!({"exec": super::plugins::plugin("exit 1")});
    trial.write("proxy.kubeconfig", config.to_string());
    trial.both_accept("a server without TLS").await;
}

#[tokio::test]
async fn a_bad_field_is_named_and_no_credential_is_quoted() {
    let trial = Trial::new("connect-bad").await;
    trial.write("junk", "hush");
    trial.write("empty", "");
    let certificate = trial.site.pki.path("own.crt");
    for (cluster, message) in [
        (json!({"server": "https://"}), r#""https://" is not an http or https URL"#),
        (json!({"server": "/api", "certificate-authority": null}), r#""/api" is not an http"#),
        (json!({"server": "ftp://me:hush@127.0.0.1"}), r#""ftp://127.0.0.1" is not an http"#),
        (json!({"server": "https://127.0.0.1:99999"}), ":99999\" is not an http"),
        (json!({"server": format!("https://me:hush@127.0.0.1:{}", free_port())}), "no answer from https://127.0.0.1:"),
        (json!({"server": ["hush"]}), "`server` is incomplete, or has the wrong type"),
        (json!({"proxy-url": "ftp://me:hush@127.0.0.1"}), r#"proxy-url "ftp://127.0.0.1" is not"#),
        (json!({"proxy-url": "me:hush@127.0.0.1:1"}), r#"proxy-url "127.0.0.1:1" is not"#),
        (json!({"tls-server-name": "a b"}), "tls-server-name"),
        (json!({"insecure-skip-tls-verify": true}), "both a certificate-authority and insecure-skip-tls-verify"),
        (json!({"certificate-authority": "gone"}), "cannot read the certificate-authority in"),
        (json!({"certificate-authority": "junk"}), "certificate-authority holds no PEM certificate"),
        (json!({"certificate-authority": null, "certificate-authority-data": "hush!"}), "-data is not base64"),
    ] {
        trial.configure(cluster.clone(), json!({}));
        trial.both_refuse(&cluster.to_string(), &[message]).await;
    }
    for (user, message) in [
        (json!({"token": "hush\nhush"}), "the token has a control character"),
        (json!({"token": {"hush": "hush"}}), "`token` is incomplete, or has the wrong type"),
        (json!({"token": null, "tokenFile": "gone"}), "cannot read the token in"),
        (json!({"token": null, "tokenFile": "empty"}), "is empty"),
        (json!({"as": "a\nb"}), "to impersonate has a control character"),
        (json!({"client-certificate": certificate}), "no client-key"),
        (json!({"client-certificate": certificate, "client-key": "junk"}), "holds no unencrypted PEM key"),
        (json!({"client-certificate": "junk", "client-key": "junk"}), "client certificate holds no PEM"),
        (json!({"token": null, "exec": {}}), "exec has no command"),
        (json!({"token": null, "auth-provider": {"name": "azure"}}), r#""azure" is not supported"#),
    ] {
        trial.configure(json!({}), user.clone());
        trial.both_refuse(&user.to_string(), &[message]).await;
    }
}

#[tokio::test]
async fn a_programs_own_config_is_checked_too() {
    for server in ["127.0.0.1:1", "/path", "ftp://127.0.0.1"] {
        let built = Manager::builder("unused").config(kube::Config::new(server.parse().unwrap())).build().await;
        assert_has(&built.err().unwrap().to_string(), &[server, "is not an http or https URL"]);
    }
}
