//! Who may ask, and who may act.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use tracing::{info, warn};
use warmlog_http::token::{has_bearer_token, read_tokens};

use super::problem::Refusal;
use super::{AdminError, Shared};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Right {
    Read,
    Act,
}

#[derive(Default)]
pub(super) struct Tokens(Mutex<Vec<Grant>>);

struct Grant {
    right: Right,
    file: Option<PathBuf>,
    tokens: Vec<String>,
}

impl Tokens {
    pub(super) fn add(&self, token: &str, right: Right) {
        self.0.lock().push(Grant { right, file: None, tokens: vec![token.into()] });
    }

    pub(super) fn add_file(&self, path: &Path, right: Right) -> Result<(), AdminError> {
        let tokens = read(path)?;
        let mut grants = self.0.lock();
        if !grants.iter().any(|grant| grant.right == right && grant.file.as_deref() == Some(path)) {
            grants.push(Grant { right, file: Some(path.into()), tokens });
        }
        Ok(())
    }

    /// A file that has gone or is spoilt grants nothing, since that is how a token is revoked.
    pub(super) fn read_again(&self) {
        let files = Vec::from_iter(self.0.lock().iter().map(|grant| grant.file.clone()).enumerate());
        for (number, path) in files.into_iter().filter_map(|(number, file)| Some((number, file?))) {
            let read = read(&path);
            let new = read.as_ref().cloned().unwrap_or_default();
            let old = std::mem::replace(&mut self.0.lock()[number].tokens, new);
            match read {
                Ok(new) if new != old => info!("the admin tokens in {} have changed", path.display()),
                Err(error) if !old.is_empty() => warn!("{error}; its admin tokens no longer work"),
                _ => {}
            }
        }
    }

    /// A token that is in both files may only read.
    fn right_of(&self, headers: &HeaderMap) -> Option<Right> {
        let grants = self.0.lock();
        let borne = grants.iter().filter(|grant| grant.tokens.iter().any(|token| has_bearer_token(headers, token)));
        borne.map(|grant| grant.right).min()
    }
}

fn read(path: &Path) -> Result<Vec<String>, AdminError> {
    read_tokens(path).map_err(|error| AdminError::File(path.into(), error.to_string()))
}

pub(super) async fn require(
    State((shared, needed)): State<(Arc<Shared>, Right)>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    // The store's own token is not known before this.
    shared.reader()?;
    match shared.tokens.right_of(request.headers()) {
        Some(right) if right >= needed => Ok(next.run(request).await),
        Some(_) => Err(Refusal::new(StatusCode::FORBIDDEN, "this token may only read")),
        None => Err(Refusal::new(
            StatusCode::UNAUTHORIZED,
            "send a bearer token, such as the one in the store's admin.token",
        )),
    }
}
