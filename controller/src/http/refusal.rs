//! Every failure is answered with a status and a JSON [`Refusal`] in words.

use axum::Json;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER};
use axum::response::{IntoResponse, Response};
use gfxfarm_jobs::wire::Refusal;

use crate::error::{Cause, Error};
use crate::policy::model::Refused;

const MAX_REJECTION_BYTES: usize = 64 << 10;

pub fn refuse(status: StatusCode, why: impl Into<String>) -> Response {
    (status, Json(Refusal { error: why.into() })).into_response()
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let status = match self.cause() {
            Cause::Refused(Refused::Invalid(_)) => StatusCode::BAD_REQUEST,
            Cause::Refused(Refused::Forbidden(_)) => StatusCode::FORBIDDEN,
            Cause::Refused(Refused::Unknown(_)) => StatusCode::NOT_FOUND,
            Cause::Refused(Refused::Conflict(_)) => StatusCode::CONFLICT,
            // Asking again will not help, as it might after a 5xx.
            Cause::SetAside { .. } => StatusCode::GONE,
            Cause::TooBig(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Cause::UnknownToken => StatusCode::UNAUTHORIZED,
            Cause::Protocol(_) => StatusCode::UPGRADE_REQUIRED,
            Cause::TooFast { why, retry_seconds } => {
                let refusal = refuse(StatusCode::TOO_MANY_REQUESTS, why);
                return ([(RETRY_AFTER, retry_seconds.to_string())], refusal).into_response();
            }
            _ if self.is_disk_full() => StatusCode::INSUFFICIENT_STORAGE,
            Cause::Shared(_) | Cause::Stopped => StatusCode::SERVICE_UNAVAILABLE,
            _ => {
                tracing::error!("{self}");
                StatusCode::SERVICE_UNAVAILABLE
            }
        };
        refuse(status, self.to_string())
    }
}

/// axum words its own rejections as plain text, or not at all.
pub async fn as_json(response: Response) -> Response {
    let status = response.status();
    let is_plain = response
        .headers()
        .get(CONTENT_TYPE)
        .is_none_or(|kind| kind.as_bytes().starts_with(b"text/plain"));
    if !status.is_client_error() || !is_plain {
        return response;
    }
    match axum::body::to_bytes(response.into_body(), MAX_REJECTION_BYTES).await {
        Ok(text) if !text.is_empty() => refuse(status, String::from_utf8_lossy(&text)),
        _ => refuse(status, status.to_string()),
    }
}
