//! A failed request, and what it means.

use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use serde::Deserialize;
use warmlog_apimachinery::Malformed;
use warmlog_apimachinery::protobuf::{self, Unknown};
use warmlog_engine::feed::FaultKind;
use warmlog_engine::text::{clipped, printable};

const MAX_MESSAGE_BYTES: usize = 400;

#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    #[error("{0}")]
    Unreachable(String),
    #[error("the server answered {status}{}{message}", if message.is_empty() { "" } else { ": " })]
    Refused {
        status: StatusCode,
        message: String,
        retry_after: Option<Duration>,
        /// For a continue token that has expired, one that goes on at a newer version.
        newer_token: Option<Box<str>>,
    },
    /// The answer was not what the API promises. The text quotes none of it.
    #[error("{0}")]
    Malformed(String),
    #[error("the server cannot send metadata alone")]
    NoMetadataForm,
    #[error("{}", Malformed::UnknownField)]
    UnknownField,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    code: Option<u16>,
    message: String,
    details: Option<Details>,
    metadata: Continuation,
}

#[derive(Default, Deserialize)]
struct Continuation {
    #[serde(rename = "continue")]
    token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Details {
    retry_after_seconds: Option<u64>,
}

impl Status {
    fn parse(body: &Bytes) -> Option<Self> {
        let Some(unknown) = Unknown::open(body) else { return serde_json::from_slice(body).ok() };
        let protobuf::Status { code, message, details, metadata, .. } = unknown.content()?;
        let retry_after_seconds = details.and_then(|details| details.retry_after_seconds?.try_into().ok());
        // Go writes a zero where JSON would have nothing.
        let details = Details { retry_after_seconds: retry_after_seconds.filter(|seconds| *seconds > 0) };
        let metadata = Continuation { token: metadata.map(|metadata| metadata.token) };
        Some(Self { code: code.try_into().ok(), message, details: Some(details), metadata })
    }
}

impl From<Malformed> for ApiError {
    fn from(error: Malformed) -> Self {
        match error {
            Malformed::UnknownField => Self::UnknownField,
            _ => Self::Malformed(error.to_string()),
        }
    }
}

/// The layers above the first cause only say which library noticed.
pub(crate) fn first_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error)
}

impl ApiError {
    /// The HTTP status decides, because a proxy's body can be anything. Inside a watch there is none.
    pub(crate) fn refusal(status: Option<StatusCode>, retry_after: Option<u64>, body: &Bytes) -> Self {
        let Status { code, message, details, metadata } = Status::parse(body).unwrap_or_else(|| {
            let words = String::from_utf8_lossy(body);
            Status { message: Vec::from_iter(words.split_whitespace()).join(" "), ..Status::default() }
        });
        Self::Refused {
            status: status.or_else(|| StatusCode::from_u16(code?).ok()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR),
            message: printable(&clipped(&message, MAX_MESSAGE_BYTES)),
            retry_after: retry_after.or_else(|| details?.retry_after_seconds).map(Duration::from_secs),
            newer_token: metadata.token.filter(|token| !token.is_empty()).map(Into::into),
        }
    }

    pub(crate) fn malformed(what: &str, error: &serde_json::Error) -> Self {
        let problem = if error.is_eof() { "is cut short" } else { "is not the JSON that the Kubernetes API sends" };
        Self::Malformed(format!("{what} {problem}"))
    }

    pub(crate) fn too_large(what: &str, max_bytes: usize) -> Self {
        Self::Malformed(format!("{what} is over the limit of {} MiB", max_bytes >> 20))
    }

    pub(crate) fn malformed_protobuf(what: &str) -> Self {
        Self::Malformed(format!("{what} is not the protobuf that the Kubernetes API sends"))
    }

    pub fn status(&self) -> Option<StatusCode> {
        if let Self::Refused { status, .. } = self { Some(*status) } else { None }
    }

    /// Whether a server that is starting or busy would say this.
    pub fn may_pass(&self) -> bool {
        self.status().is_some_and(|status| status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS)
    }

    pub(crate) fn fault_kind(&self) -> FaultKind {
        let (status, message, retry_after) = match self {
            Self::Refused { status, message, retry_after, .. } => (status, message, retry_after),
            Self::NoMetadataForm => return FaultKind::NoMetadataForm,
            Self::UnknownField => return FaultKind::UnknownField,
            Self::Unreachable(_) | Self::Malformed(_) => return FaultKind::Other,
        };
        match (*status, retry_after) {
            (StatusCode::GONE, _) => FaultKind::Expired,
            (StatusCode::NOT_FOUND, _) => FaultKind::NotServed,
            (StatusCode::FORBIDDEN, _) => FaultKind::Forbidden,
            (StatusCode::UNAUTHORIZED | StatusCode::BAD_REQUEST | StatusCode::NOT_ACCEPTABLE, _) => FaultKind::Refused,
            // A proxy's 504 says nothing about versions.
            (StatusCode::GATEWAY_TIMEOUT, _) if message.to_lowercase().contains("too large resource version") => {
                FaultKind::TooNew
            }
            (_, Some(wait)) => FaultKind::Throttled(*wait),
            (StatusCode::TOO_MANY_REQUESTS, None) => FaultKind::Throttled(Duration::ZERO),
            _ => FaultKind::Other,
        }
    }

    /// Drops words that could quote an object. Those about rights cannot.
    pub(crate) fn without_quotes(mut self) -> Self {
        if let Self::Refused { status, message, .. } = &mut self
            && ![StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(status)
        {
            message.clear();
        }
        self
    }
}
