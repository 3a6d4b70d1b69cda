//! The OpenAPI document, held against what the routes do.

use std::collections::BTreeSet;
use std::{env, fs};

use serde_json::{Value, json};
use warmlog_harness::{Admin, Answer};

use crate::scene::Scene;

/// Validates as a client would, but for taking a field that the document lacks as a fault.
#[track_caller]
fn assert_fits(document: &Value, schema: &Value, answer: &Value) {
    let mut root = json!({"allOf": [schema], "components": document["components"]});
    for schema in root["components"]["schemas"].as_object_mut().unwrap().values_mut() {
        if schema["type"] == "object" && schema.get("properties").is_some() {
            schema["additionalProperties"] = false.into();
        }
    }
    let validator = jsonschema::validator_for(&root).unwrap();
    assert_eq!(Vec::from_iter(validator.iter_errors(answer).map(|error| error.to_string())), [""; 0], "{answer}");
}

#[tokio::test]
async fn every_route_does_what_the_document_says() {
    let (scene, _) = Scene::shared("described").await;
    scene.create_sets(&["a", "b"]).await;
    scene.hook.answer("a", Answer::With(500, "no".into()));
    let _run = scene.warmlog.run(&scene.controller("--backoff 1h..1h")).await;
    scene.touch("pods/a-0").await;
    scene.until_in_step("pods").await;
    scene.warmlog.settle().await;
    let admin = Admin::of(&scene.warmlog);
    let document = admin.get("/v1/openapi.json").await;

    let committed = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/openapi.json");
    if env::var_os("WARMLOG_RECORD").is_some() {
        fs::write(committed, format!("{document:#}\n")).unwrap();
    }
    let is_current = serde_json::from_slice::<Value>(&fs::read(committed).unwrap()).unwrap() == document;
    assert!(is_current, "docs/openapi.json is out of date; run this test with WARMLOG_RECORD=1");

    let values =
        json!({"resource": "rs", "namespace": "described", "name": "a", "since": "1h", "after": 0, "buckets": 3});
    let paths = document["paths"].as_object().unwrap();
    for (path, methods) in paths {
        let (method, operation) = methods.as_object().unwrap().iter().next().unwrap();
        let names = operation["parameters"].as_array().into_iter().flatten().map(|it| it["name"].as_str().unwrap());
        let names = BTreeSet::from_iter(names);
        let given = names.iter().filter_map(|name| Some(format!("{name}={}", values.get(name)?).replace('"', "")));
        let method = method.to_uppercase();
        let url = format!("{path}?{}", Vec::from_iter(given).join("&"));
        let body = json!({"action": "trigger", "controller": "replicaset"});
        operation
            .pointer("/requestBody/content/application~1json/schema")
            .inspect(|it| assert_fits(&document, it, &body));
        let body = if method == "POST" { body.to_string() } else { String::new() };

        let stranger = admin.bearing("wrong").open(&method, &url, &body).await.status();
        assert_eq!(stranger, if operation.get("security").is_some() { 401 } else { 200 }, "{url}");
        assert_eq!(admin.send("DELETE", path, "").await.0, 405, "{path}");

        let (media, content) = operation["responses"]["200"]["content"].as_object().unwrap().iter().next().unwrap();
        let response = admin.open(&method, &url, &body).await;
        assert_eq!(response.status(), 200, "{url}");
        assert!(response.headers()["content-type"].to_str().unwrap().starts_with(media), "{url}");
        if let Some(schema) = content.get("schema") {
            let answer = match media.as_str() {
                "application/json" => serde_json::from_str(&admin.send(&method, &url, &body).await.1).unwrap(),
                _ => admin.lines(&url).await.next().await.unwrap(),
            };
            assert_fits(&document, schema, &answer);
        }

        // The refusal of an unknown parameter lists the known ones.
        if operation.get("parameters").is_some() {
            let (status, cause) = admin.refusal(&format!("{path}?unheardOf=1")).await;
            let known = BTreeSet::from_iter(cause.split('`').skip(3).step_by(2));
            assert_eq!((status, known), (400, names), "{cause}");
        }
    }
    assert_eq!(paths.len(), 21);
    assert_eq!(admin.refusal("/v1/nothing").await, (404, "there is no such route".into()));
}
