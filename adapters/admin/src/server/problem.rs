//! Errors, as JSON with a cause.

use axum::Json;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use warmlog_engine::NoAnswer;

use crate::paths::Problem;

pub(super) struct Refusal(StatusCode, Problem);

impl Refusal {
    pub(super) fn new(status: StatusCode, error: impl ToString) -> Self {
        Self(status, Problem { error: error.to_string() })
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let header = match self.0 {
            StatusCode::UNAUTHORIZED => Some([(WWW_AUTHENTICATE, "Bearer")]),
            StatusCode::TOO_MANY_REQUESTS => Some([(RETRY_AFTER, "1")]),
            _ => None,
        };
        (self.0, header, Json(self.1)).into_response()
    }
}

impl From<NoAnswer> for Refusal {
    fn from(error: NoAnswer) -> Self {
        let status = match error {
            NoAnswer::Invalid(_) => StatusCode::BAD_REQUEST,
            NoAnswer::NotRecorded(_) => StatusCode::NOT_FOUND,
            NoAnswer::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error)
    }
}

impl From<QueryRejection> for Refusal {
    fn from(rejection: QueryRejection) -> Self {
        Self::new(
            StatusCode::BAD_REQUEST,
            rejection.body_text().trim_start_matches("Failed to deserialize query string: "),
        )
    }
}

impl From<JsonRejection> for Refusal {
    fn from(rejection: JsonRejection) -> Self {
        let status = Some(rejection.status()).filter(|status| *status == StatusCode::PAYLOAD_TOO_LARGE);
        Self::new(status.unwrap_or(StatusCode::BAD_REQUEST), rejection.body_text())
    }
}
