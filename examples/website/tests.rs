//! Unit tests of the reconciler, with no cluster.

mod children;
mod crd;
mod reconcile;

use std::sync::Arc;

use anyhow::Result;
use http::{Method, Request, Response, StatusCode};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Service;
use kube::Client;
use kube::client::Body;
use kube::runtime::events::Recorder;
use parking_lot::Mutex;
use serde_json::{Value, json};
use warmlog::Cache;
use warmlog::testing::{self, Kind};

use crd::Website;
use reconcile::{Context, is_invalid, reconcile};

/// Each write's path and body.
type Writes = Arc<Mutex<Vec<(String, Value)>>>;

fn site() -> Value {
    let metadata = json!({
        "namespace": "shop", "name": "blog", "uid": "1", "resourceVersion": "7", "finalizers": ["example.com/directory"],
    });
    json!({"apiVersion": "example.com/v1", "kind": "Website", "metadata": metadata, "spec": {"content": "posts"}})
}

fn posts() -> Value {
    json!({"metadata": {"namespace": "shop", "name": "posts"}, "data": {"index.html": "Hello"}})
}

/// Its server has no children yet, and takes every write but those to `invalid`.
fn context(contents: Vec<Value>, invalid: &'static str) -> Result<(Arc<Context>, Writes)> {
    let writes = Writes::default();
    let noted = writes.clone();
    let server = tower::service_fn(move |request: Request<Body>| {
        let noted = noted.clone();
        async move {
            let (head, body) = request.into_parts();
            let path = head.uri.path();
            let body: Value = serde_json::from_slice(&body.collect_bytes().await?).unwrap_or_default();
            let refusal = |status: StatusCode| (status, json!({"status": "Failure", "code": status.as_u16()}));
            let (status, answer) = match head.method {
                Method::GET => refusal(StatusCode::NOT_FOUND),
                _ if path.ends_with(invalid) => refusal(StatusCode::UNPROCESSABLE_ENTITY),
                _ if path.ends_with("/status") => (StatusCode::OK, site()),
                _ => (StatusCode::OK, body.clone()),
            };
            noted.lock().extend((head.method != Method::GET).then(|| (path.into(), body)));
            anyhow::Ok(Response::builder().status(status).body(Body::from(answer.to_string().into_bytes()))?)
        }
    });
    let client = Client::new(server, "operator");
    let kinds = [Kind::of::<Website>(), Kind::of::<Deployment>(), Kind::of::<Service>()];
    let context = Context {
        ops: testing::ops(client.clone(), "test", kinds),
        recorder: Recorder::new(client.clone(), "test".into()),
        contents: Cache::from_objects(contents)?,
        client,
    };
    Ok((Arc::new(context), writes))
}

fn written(writes: &Writes, path: &str) -> Option<Value> {
    writes.lock().iter().find(|(written, _)| written.ends_with(path)).map(|(_, body)| body.clone())
}

#[tokio::test]
async fn a_site_with_no_content_says_so_and_since_when_and_gets_no_children() -> Result<()> {
    let (context, writes) = context(Vec::new(), "nothing")?;
    testing::at("2026-03-01T10:32:00Z".parse()?, reconcile(serde_json::from_value(site())?, context)).await?;

    let ready = &written(&writes, "websites/blog/status").unwrap_or_default()["status"]["conditions"][0];
    assert_eq!(ready["reason"], "ContentMissing");
    assert_eq!(ready["lastTransitionTime"], "2026-03-01T10:32:00Z");
    assert_eq!(written(&writes, "deployments/blog"), None);
    Ok(())
}

#[tokio::test]
async fn a_site_mounts_its_content_and_is_listed_in_the_directory() -> Result<()> {
    let (context, writes) = context(vec![posts()], "nothing")?;
    reconcile(serde_json::from_value(site())?, context).await?;

    let deployment = written(&writes, "deployments/blog").unwrap_or_default();
    assert_eq!(deployment["spec"]["template"]["spec"]["volumes"][0]["configMap"]["name"], "posts");
    let directory = written(&writes, "operator/configmaps/websites").unwrap_or_default();
    assert_eq!(directory["data"], json!({"shop.blog": "http://blog.shop.svc"}));
    Ok(())
}

#[tokio::test]
async fn a_child_that_the_server_finds_invalid_is_not_retried() -> Result<()> {
    let (context, _) = context(vec![posts()], "services/blog")?;
    let result = reconcile(serde_json::from_value(site())?, context).await;
    assert!(result.is_err_and(|error| is_invalid(&error)));
    Ok(())
}
