//! The answer to a request that gets no verdict. The API server then applies the webhook's failure policy.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use crate::server::metrics::Refusal;
use crate::text::shown;

pub struct Refused {
    pub cause: Refusal,
    pub reason: String,
}

impl Refused {
    pub fn new(cause: Refusal, reason: impl Into<String>) -> Self {
        Self {
            cause,
            reason: reason.into(),
        }
    }

    pub fn busy(limit: &str) -> Self {
        Self::new(Refusal::Busy, format!("busy: past the limit of {limit}"))
    }

    pub fn internal() -> Self {
        Self::new(
            Refusal::Internal,
            "internal failure while reading the review",
        )
    }

    pub fn malformed(why: &str) -> Self {
        let reason = format!("not a valid AdmissionReview: {}", shown(why));
        Self::new(Refusal::Malformed, reason)
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        let status = match self.cause {
            Refusal::UnknownPath => StatusCode::NOT_FOUND,
            Refusal::Malformed => StatusCode::BAD_REQUEST,
            Refusal::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Refusal::TooSlow => StatusCode::REQUEST_TIMEOUT,
            Refusal::Busy | Refusal::NotReady => StatusCode::SERVICE_UNAVAILABLE,
            Refusal::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (status, format!("aws-auth-guard: {}\n", self.reason)).into_response()
    }
}
