//! The auth provider `gcp`. kubectl has dropped it, but a program's own `kube::Config` may have it, so kube is asked.

use std::convert::Infallible;

use futures::FutureExt;
use http::header::AUTHORIZATION;
use http::{HeaderValue, Request, Response};
use jiff::{SignedDuration, Timestamp};
use kube::Config;
use kube::client::ConfigExt;
use kube::client::middleware::AuthLayer;
use tokio::sync::OnceCell;
use tower::{Layer, ServiceExt, service_fn};

use super::grant::off_the_workers;

/// kube keeps the token until shortly before it expires, and does not tell when that is.
const ASK_EVERY: SignedDuration = SignedDuration::from_secs(10);
/// kube's own errors quote what the provider printed.
const FAILED: &str = "the auth-provider gcp gave no token; use the exec plugin gke-gcloud-auth-plugin instead";

pub(super) struct Provider {
    config: Box<Config>,
    layer: OnceCell<AuthLayer>,
}

impl Provider {
    pub(super) fn new(config: &Config, name: &str) -> Result<Self, String> {
        if name != "gcp" {
            return Err(format!("the auth-provider {name:?} is not supported, so use an exec plugin"));
        }
        Ok(Self { config: config.clone().into(), layer: OnceCell::new() })
    }

    pub(super) async fn authorization(&self) -> Result<(HeaderValue, Timestamp), String> {
        let config = self.config.clone();
        let build = || async { off_the_workers(move || config.auth_layer().ok()?).await.ok().flatten().ok_or(FAILED) };
        let echo = service_fn(|request: Request<String>| {
            std::future::ready(Ok::<_, Infallible>(Response::new(request.headers().get(AUTHORIZATION).cloned())))
        });
        let authorized = self.layer.get_or_try_init(build).await?.layer(echo.map_err(tower::BoxError::from));
        let header = authorized.oneshot(Request::default()).boxed().await.ok().and_then(Response::into_body);
        Ok((header.ok_or(FAILED)?, Timestamp::now() + ASK_EVERY))
    }
}
