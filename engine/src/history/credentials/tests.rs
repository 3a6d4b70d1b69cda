use serde_json::json;

use super::*;

const SECRET: &str = "s3cr3t-Value";

fn masked(mut json: Value) -> Value {
    Credentials::new().unwrap().mask_json(&mut json);
    json
}

#[test]
fn each_place_where_people_put_a_credential_is_masked_and_nothing_around_it() {
    let env = |name: &str| json!({"env": [{"name": name, "value": "@@"}]});
    let file = |text: &str| json!({"data": {"app.conf": text}});
    let names =
        ["DB_PASSWORD", "PGPASSWORD", "apiToken", "CLIENT_SECRET", "AWS_SECRET_ACCESS_KEY", "AWS_ACCESS_KEY_ID"];
    let files = [
        "postgres://app:@@@db:5432/shop",
        "redis://:@@@cache",
        "app:@@@tcp(db:3306)/shop",
        "https://example.com/hook?id=7&token=@@&x=1",
        "Server=db;Pwd=@@;Database=shop",
        "host: db\npassword: @@\nport: 1\n",
        "db:\r\n  password: \"@@\"\r\n",
        "token: |\n  @@\nnext: 1\n",
        "[db]\npassword = @@\n",
        "export API_KEY='@@'; run",
        "run --verbose --password @@ --port 1",
        "- name: DB_PASSWORD\n  value: @@\n",
        "<db><password>@@</password></db>",
        "requirepass @@\n",
        r#"{"db":{"password":"@@"}}"#,
        r#"the server said {"password": "@@"}"#,
    ];
    let others = [
        json!({"args": ["--token=@@", "--v=2"]}),
        json!({"args": ["--db-password", "@@", "serve"]}),
        json!({"metadata": {"annotations": {"example.com/api-token": "@@"}}}),
        json!({"metadata": {"annotations": {"applied": env("DB_PASS").to_string()}}}),
        json!({"spec": {"password": {"value": "@@"}}}),
        json!([{"op": "add", "path": "/data/password", "value": "@@"}]),
        json!({"a": "copied: @@", "env": [{"name": "TOKEN", "value": "@@"}]}),
    ];
    for template in names.map(env).into_iter().chain(files.map(file)).chain(others).map(|it| it.to_string()) {
        let mut credentials = Credentials::new().unwrap();
        let mut json =
            serde_json::from_str(&template.replace("@@@", "\0@").replace("@@", "\0").replace('\0', SECRET)).unwrap();
        assert!(credentials.mask_json(&mut json), "{template}");
        let mask = mask_of(&credentials.key, SECRET);
        assert_eq!(json.to_string(), template.replace("@@@", "\0@").replace("@@", "\0").replace('\0', &mask));
    }
}

#[test]
fn private_keys_are_masked_in_text_and_in_base64_and_certificates_stay() {
    let pem = |kind| format!("-----BEGIN {kind}-----\nMIIB\n-----END {kind}-----\n");
    let both = |pem: String| json!({"data": {"a": pem}, "binaryData": {"b": BASE64_STANDARD.encode(&pem)}, "c": BASE64_STANDARD.encode(&pem)});
    let json = masked(both(pem("RSA PRIVATE KEY")));
    let mask = json["data"]["a"].as_str().unwrap();
    assert!(mask.starts_with("masked") && json == both(mask.into()), "{json}");
    assert_eq!(masked(both(pem("CERTIFICATE"))), both(pem("CERTIFICATE")));
}

#[test]
fn names_of_secrets_and_references_to_them_stay() {
    let pod = json!({
        "metadata": {
            "name": "token", "labels": {"secret": "yes"},
            "annotations": {"nginx.ingress.kubernetes.io/auth-secret": "basic-auth", "external-secrets.io/id": "7"},
        },
        "imagePullSecrets": [{"name": "registry"}],
        "volumes": [{"secret": {"secretName": "db"}}, {"serviceAccountToken": {"path": "token", "audience": "api"}}],
        "env": [
            {"name": "DB_PASSWORD", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}},
            {"name": "PASSWORD", "value": "$(DB_PASSWORD)"},
            {"name": "SECRET_NAME", "value": "db"},
            {"name": "TOKEN_FILE", "value": "/var/run/token"},
        ],
        "args": ["--tls-secret=kube-system/web-tls", "--use-token=true", "https://example.com:8443/a@b"],
        "topologyKey": "zone",
        "hard": {"secrets": "10"},
        "message": "cannot get the token: it has expired",
    });
    assert_eq!(masked(pod.clone()), pod);
}

#[test]
fn masks_are_equal_within_an_archive_and_not_between_two() {
    let object = json!({"a": {"password": "one"}, "b": {"token": "one"}, "c": {"password": "two"}});
    let [first, second] = [masked(object.clone()), masked(object)];
    assert_eq!(first["a"]["password"], first["b"]["token"]);
    assert!(first["a"] != first["c"] && first["a"] != second["a"]);
}

#[test]
fn a_value_is_followed_however_many_came_before_it() {
    let mut credentials = Credentials::new().unwrap();
    let values = Vec::from_iter((0..100).map(|number| format!("Value-{number:03}")));
    credentials.mask_json(&mut json!({"tokens": values}));
    let mut error = values.join(" ");
    assert!(credentials.mask_text(&mut error) && !error.contains("Value"), "{error}");
}

#[test]
fn no_text_panics() {
    let parts =
        ["password", "token", ":", "=", " ", "\n", "\"", "\\", "'", "|", "é", "://", "@", "-", "{", "<", ">", "x"];
    warmlog_rounds::for_each(warmlog_rounds::seeds(3000), |seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        let text = String::from_iter((0..rng.usize(..16)).filter_map(|_| rng.choice(parts)));
        assert!(text::find(&text).is_sorted_by(|(a, _), (b, _)| a.end <= b.start), "{text:?}");
        assert!(masked(text.into()).is_string());
    });
}
