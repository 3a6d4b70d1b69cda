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
    let names = [
        "DB_PASSWORD",
        "PGPASSWORD",
        "apiToken",
        "CLIENT_SECRET",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_ACCESS_KEY_ID",
        "APP_SECRETS",
        "DBPASS",
        "DB_PASS_PROD",
    ];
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
        "curl -H 'X-Api-Key: @@' http://a",
        "curl -s -u admin:@@ http://a",
        "mysql -uroot -p@@ shop",
        "redis-cli -a @@ ping",
        "app --password \\\n  @@\n",
        "jdbc:oracle:thin:scott/@@@db:1521/shop",
        "https://example.com/blob?sv=1&sig=@@",
        "db:\n  apiKey:\n    @@\n  port: 1\n",
        "tokens:\n- @@\n- '@@'\nport: 1\n",
        "api_keys: [@@, \"@@\"]\n",
        "db: {user: a, password: @@}\n",
        "token = \"\"\"\n@@\n\"\"\"\n",
        r#"<property name="password" value="@@"/>"#,
        "<name>fs.s3a.secret.key</name><value>@@</value>",
        "<secret><![CDATA[@@]]></secret>",
        "define('DB_PASSWORD', '@@'); ['password' => '@@']",
        "[OUTPUT]\n    HTTP_Passwd @@\n",
        "proxy_set_header X-Api-Key @@;\nproxy_pass http://backend;\n",
        "CREATE USER app WITH PASSWORD '@@';",
        "machine a login b password @@\n",
    ];
    let others = [
        json!({"args": ["--token=@@", "--v=2"]}),
        json!({"args": ["--db-password", "@@", "serve"]}),
        json!({"metadata": {"annotations": {"example.com/api-token": "@@"}}}),
        json!({"metadata": {"annotations": {"applied": env("DB_PASS").to_string()}}}),
        json!({"spec": {"password": {"value": "@@"}}}),
        json!({"spec": {"credentials": {"id": "a", "key": "@@"}}}),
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
            {"name": "GOOGLE_APPLICATION_CREDENTIALS", "value": "/var/run/gcp/key.json"},
            {"name": "DB_SECRET", "value": "db"},
            {"name": "MAX_TOKENS", "value": "4096"},
            {"name": "TOKEN_TIMEOUT", "value": "30s"},
            {"name": "RUN_AS_USER", "value": "1000"},
        ],
        "args": ["--tls-secret=kube-system/web-tls", "--use-token=true", "https://example.com:8443/a@b"],
        "command": ["--use-service-account-credentials", "serve", "--webhook-secret=webhook-server-cert"],
        "spec": {"secret": "my-db", "passwordSecret": "pg-admin", "existingSecretPasswordKey": "postgres-password"},
        "data": {"token-review.yaml": "kind: Thing\n", "a.yaml": "secret:\n  name: db\nnote: Basic authentication\n"},
        "topologyKey": "zone",
        "hard": {"secrets": "10"},
        "message": "cannot get the token: it has expired",
    });
    assert_eq!(masked(pod.clone()), pod);
}

#[test]
fn a_credential_that_looks_like_something_else_is_masked() {
    let env = |name, value| json!({"env": [{"name": name, "value": value}]});
    for (json, value) in [
        (env("AUTH_SECRET", "keyboard-cat"), "keyboard"),
        (env("URL", "postgres://app:ab/cdEF12@db/shop"), "cdEF12"),
        (env("AUTH_HEADER", "Basic YWRtaW46aHVudGVyMg=="), "YWRtaW46"),
        (env("STRIPE", "sk_live_0123456789abcdef"), "0123456789"),
        (json!({"pinPassword": 987_654_321}), "987654321"),
    ] {
        assert!(!masked(json).to_string().contains(value), "{value}");
    }
}

#[test]
fn a_user_name_is_masked_only_where_it_is_given() {
    let json =
        masked(json!({"env": [{"name": "DB_USER", "value": "orders-service-v2"}], "image": "orders-service-v2"}));
    assert!(json["env"][0]["value"] != "orders-service-v2" && json["image"] == "orders-service-v2", "{json}");
}

#[test]
fn a_copy_that_comes_first_is_masked_and_told_of_in_the_second_reading() {
    let mut credentials = Credentials::new().unwrap();
    credentials.mask_json(&mut json!({"password": SECRET}));
    credentials.start_over();
    assert_eq!(credentials.note(), None);
    let mut copy = format!("log in with {SECRET}");
    assert!(credentials.mask_text(&mut copy) && !copy.contains(SECRET));
    assert!(credentials.note().unwrap().starts_with("has 1 credential masked (password)"));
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
    let parts = [
        "password", "token", ":", "=", " ", "\n", "\"", "\\", "'", "|", "é", "://", "@", "-", "{", "<", ">", "x", "[",
        ",",
    ];
    warmlog_rounds::for_each(warmlog_rounds::seeds(3000), |seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        let text = String::from_iter((0..rng.usize(..16)).filter_map(|_| rng.choice(parts)));
        assert!(text::find(&text).is_sorted_by(|(a, _), (b, _)| a.end <= b.start), "{text:?}");
        assert!(masked(text.into()).is_string());
    });
}
