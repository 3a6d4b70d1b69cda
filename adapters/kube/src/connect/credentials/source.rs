//! Which of a user's ways to sign in applies, in client-go's order.

use std::fs;
use std::sync::Arc;

use http::HeaderValue;
use jiff::{SignedDuration, Timestamp};
use kube::Config;
use kube::config::AuthInfo;
use parking_lot::Mutex;
use secrecy::ExposeSecret;
use tracing::warn;

use super::exec::Plugin;
use super::grant::{Grant, bearer, off_the_workers};
use super::oidc::Oidc;
use super::provider::Provider;
use crate::connect::dial::basic;
use crate::connect::kubeconfig::file::data_or_file;
use crate::connect::tls::Identity;

const REREAD_FILES_EVERY: SignedDuration = SignedDuration::from_mins(1);

pub(super) struct Source {
    user: Arc<AuthInfo>,
    /// What the user's own fields and files last gave.
    own: Mutex<Grant>,
    helper: Option<Helper>,
}

enum Helper {
    Plugin(Plugin),
    Oidc(Oidc),
    Provider(Provider),
}

impl Source {
    pub(super) fn new(config: &Config) -> Result<Self, String> {
        let user = &config.auth_info;
        let own = read(user)?;
        let helper = match (&user.exec, &user.auth_provider) {
            (Some(_), Some(_)) => return Err("the user has both exec and auth-provider".into()),
            _ if own.authorization.is_some() => None,
            (Some(exec), None) if own.identity.is_none() => Some(Helper::Plugin(Plugin::new(exec)?)),
            (None, Some(provider)) if provider.name == "oidc" => Some(Helper::Oidc(Oidc::new(provider)?)),
            (None, Some(provider)) => Some(Helper::Provider(Provider::new(config, &provider.name)?)),
            _ => None,
        };
        Ok(Self { user: user.clone().into(), own: own.into(), helper })
    }

    pub(super) async fn grant(&self) -> Result<Grant, String> {
        let (authorization, expiry) = match &self.helper {
            None => return self.reread().await,
            Some(Helper::Plugin(plugin)) => return plugin.run().await,
            Some(Helper::Oidc(oidc)) => oidc.authorization().await?,
            Some(Helper::Provider(provider)) => provider.authorization().await?,
        };
        let own = self.reread().await?;
        let expiry = own.expiry.map_or(expiry, |own| own.min(expiry));
        Ok(Grant { authorization: Some(authorization), identity: own.identity, expiry: Some(expiry) })
    }

    async fn reread(&self) -> Result<Grant, String> {
        let user = self.user.clone();
        if user.token_file.is_none() && user.client_certificate.is_none() {
            return Ok(self.own.lock().clone());
        }
        match off_the_workers(move || read(&user)).await? {
            Ok(grant) => *self.own.lock() = grant,
            Err(problem) => warn!("keeping the old credentials: {problem}"),
        }
        Ok(Grant { expiry: Some(Timestamp::now() + REREAD_FILES_EVERY), ..self.own.lock().clone() })
    }
}

fn read(user: &AuthInfo) -> Result<Grant, String> {
    Ok(Grant { authorization: authorization(user)?, identity: identity(user)?, expiry: None })
}

fn authorization(user: &AuthInfo) -> Result<Option<HeaderValue>, String> {
    let in_file = user.token_file.as_ref().map(|path| match fs::read_to_string(path) {
        Ok(token) if token.trim().is_empty() => Err(format!("the token file {path} is empty")),
        read => read.map_err(|error| format!("cannot read the token in {path}: {error}")),
    });
    let password = user.password.as_ref().map_or("", ExposeSecret::expose_secret);
    match (in_file, &user.token) {
        (Some(Ok(token)), _) => bearer(&token).map(Some),
        (_, Some(token)) => bearer(token.expose_secret()).map(Some),
        (Some(Err(problem)), None) => Err(problem),
        (None, None) => Ok(user.username.as_ref().map(|name| basic(name, password))),
    }
}

/// A key with no certificate is ignored.
fn identity(user: &AuthInfo) -> Result<Option<Identity>, String> {
    let certificate =
        data_or_file("client-certificate", user.client_certificate_data.as_deref(), user.client_certificate.as_deref());
    let Some(certificate) = certificate? else { return Ok(None) };
    let key_data = user.client_key_data.as_ref().map(ExposeSecret::expose_secret);
    let key = data_or_file("client-key", key_data, user.client_key.as_deref())?;
    Identity::from_pem(&certificate, &key.ok_or("the user has a client-certificate and no client-key")?).map(Some)
}
