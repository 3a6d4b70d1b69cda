//! The auth provider `oidc`: an ID token that a refresh token renews.
//!
//! Many issuers take a refresh token only once. So, as kubectl does, this keeps the newest tokens in the kubeconfig.

mod issuer;

use std::path::PathBuf;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::HeaderValue;
use jiff::{SignedDuration, Timestamp};
use kube::config::AuthProviderConfig;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Mutex;
use tracing::warn;

use self::issuer::Issuer;
use super::grant::{bearer, off_the_workers};
use crate::connect::kubeconfig::ORIGIN;
use crate::connect::kubeconfig::file::{KubeconfigFile, typed};

/// A token must outlast the request that carries it.
const MARGIN: SignedDuration = SignedDuration::from_secs(10);
const SETTINGS: &str = "/auth-provider/config";

pub(super) struct Oidc {
    issuer: Box<Issuer>,
    origin: Option<Origin>,
    state: Mutex<State>,
}

struct State {
    current: Tokens,
    /// Those that the kubeconfig had when it was last read or written.
    saved: Tokens,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Tokens {
    id_token: Option<String>,
    refresh_token: Option<String>,
}

#[derive(Clone, Deserialize)]
struct Origin {
    file: PathBuf,
    user: String,
}

impl Oidc {
    pub(super) fn new(provider: &AuthProviderConfig) -> Result<Self, String> {
        let tokens: Tokens = typed(&serde_json::json!(provider.config))?;
        Ok(Self {
            issuer: Issuer::new(&provider.config)?.into(),
            origin: provider.other.get(ORIGIN).and_then(|origin| Origin::deserialize(origin).ok()),
            state: State { current: tokens.clone(), saved: tokens }.into(),
        })
    }

    pub(super) async fn authorization(&self) -> Result<(HeaderValue, Timestamp), String> {
        let state = &mut *self.state.lock().await;
        if !state.current.is_fresh() {
            self.take_up_saved(state).await?;
        }
        if !state.current.is_fresh() {
            self.refresh(state).await?;
        }
        let expiry = state.current.expiry().ok_or("the OIDC issuer gave no ID token with an expiry")?;
        Ok((bearer(state.current.id_token.as_deref().unwrap_or_default())?, expiry))
    }

    /// kubectl may have refreshed them since.
    async fn take_up_saved(&self, state: &mut State) -> Result<(), String> {
        let Some(origin) = self.origin.clone() else { return Ok(()) };
        if let Some(saved) = off_the_workers(move || origin.read()).await?.filter(|saved| *saved != state.saved) {
            *state = State { current: saved.clone(), saved };
        }
        Ok(())
    }

    async fn refresh(&self, state: &mut State) -> Result<(), String> {
        let old = state.current.refresh_token.clone();
        let old = old.ok_or("the OIDC id-token is missing or has expired, and there is no refresh-token")?;
        let issued = self.issuer.refresh(&old).await?;
        state.current = Tokens { id_token: issued.id_token, refresh_token: issued.refresh_token.or(Some(old)) };

        let Some(origin) = self.origin.clone() else { return Ok(()) };
        let file = origin.file.clone();
        let tokens = state.current.clone();
        match off_the_workers(move || origin.write(&tokens)).await? {
            Ok(()) => state.saved = state.current.clone(),
            Err(error) => warn!("cannot save the new OIDC tokens in {}: {error}", file.display()),
        }
        Ok(())
    }
}

impl Tokens {
    fn expiry(&self) -> Option<Timestamp> {
        let payload = self.id_token.as_ref()?.split('.').nth(1)?.trim_end_matches('=');
        let claims: Value = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(payload).ok()?).ok()?;
        Timestamp::from_second(claims["exp"].as_f64()? as i64).ok()?.checked_sub(MARGIN).ok()
    }

    fn is_fresh(&self) -> bool {
        self.expiry() > Some(Timestamp::now())
    }
}

impl Origin {
    fn read(&self) -> Option<Tokens> {
        typed(KubeconfigFile::read(&self.file).ok()?.entry("user", &self.user)?.pointer(SETTINGS)?).ok()
    }

    fn write(&self, tokens: &Tokens) -> std::io::Result<()> {
        KubeconfigFile::edit_user(&self.file, &self.user, |user| {
            if let Some(Value::Object(settings)) = user.pointer_mut(SETTINGS) {
                settings.insert("id-token".into(), tokens.id_token.clone().unwrap_or_default().into());
                settings.insert("refresh-token".into(), tokens.refresh_token.clone().unwrap_or_default().into());
            }
        })
    }
}
