//! A failed call to AWS, as one line that says what to do.

use std::error::Error;
use std::fmt;

use aws_sdk_eks::config::http::HttpResponse;
use aws_sdk_eks::error::{ProvideErrorMetadata, SdkError};

use crate::text::shown;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    Credentials,
    NotPermitted,
    NotFound,
    /// It exists already, or another update is under way.
    Conflict,
    /// AWS understood the request and will not do it.
    Invalid,
    Throttled,
    /// AWS gave no answer, or one that says nothing about the request.
    Unavailable,
}

#[derive(Debug)]
pub struct Failure {
    /// The action, as an IAM policy names it.
    action: &'static str,
    pub cause: Cause,
    /// The message that AWS gave.
    pub said: String,
}

impl Failure {
    pub(super) fn of<E: ProvideErrorMetadata + Error + 'static>(
        action: &'static str,
    ) -> impl Fn(SdkError<E, HttpResponse>) -> Self {
        move |error| {
            let said = error
                .message()
                .map_or_else(|| innermost(&error), str::to_owned);
            let status = error
                .raw_response()
                .map(|response| response.status().as_u16());
            Self {
                action,
                cause: cause(error.code().unwrap_or_default(), status, &said),
                said: shown(&said),
            }
        }
    }

    /// EKS says this of a principal that does not exist, and for a while of one that is new.
    pub fn is_invalid_principal(&self) -> bool {
        self.cause == Cause::Invalid && self.said.to_lowercase().contains("invalid principal")
    }

    pub fn is_another_update_under_way(&self) -> bool {
        self.cause == Cause::Conflict || self.said.contains("in progress")
    }

    pub(super) fn incomplete(action: &'static str) -> Self {
        Self {
            action,
            cause: Cause::Unavailable,
            said: "the answer was incomplete".to_owned(),
        }
    }
}

pub(super) fn innermost(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source())
        .last()
        .map(ToString::to_string)
        .unwrap_or_default()
}

fn cause(code: &str, status: Option<u16>, said: &str) -> Cause {
    let bad_credentials = [
        "ExpiredToken",
        "RequestExpired",
        "IncompleteSignature",
        "MissingAuthenticationToken",
        "InvalidAccessKeyId",
        "InvalidClientTokenId",
        "UnrecognizedClient",
        "InvalidSignature",
        "SignatureDoesNotMatch",
    ];
    if bad_credentials.iter().any(|known| code.starts_with(known))
        || said.contains("security token included")
    {
        return Cause::Credentials;
    }
    if code.contains("Throttl") || code.starts_with("TooManyRequests") || status == Some(429) {
        return Cause::Throttled;
    }
    if code.starts_with("AccessDenied") {
        return Cause::NotPermitted;
    }
    if code == "ResourceNotFoundException" || code == "NoSuchEntity" {
        return Cause::NotFound;
    }
    match status {
        Some(401 | 403) => Cause::NotPermitted,
        Some(409) => Cause::Conflict,
        Some(400) => Cause::Invalid,
        _ => Cause::Unavailable,
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { action, said, .. } = self;
        match self.cause {
            Cause::Credentials => {
                write!(
                    f,
                    "the AWS credentials have expired or are not valid ({said}); log in again, as \
                     with aws sso login"
                )
            }
            Cause::NotPermitted => {
                write!(f, "these AWS credentials lack the right {action} ({said})")
            }
            Cause::Throttled => write!(f, "AWS kept throttling {action}; try again later ({said})"),
            Cause::Unavailable => write!(f, "AWS did not answer {action}: {said}"),
            Cause::NotFound | Cause::Conflict | Cause::Invalid => {
                write!(f, "AWS refused {action}: {said}")
            }
        }
    }
}

impl Error for Failure {}

/// Gives `None` for what does not exist, or was deleted a moment ago.
pub(super) fn if_found<T>(result: Result<T, Failure>) -> Result<Option<T>, Failure> {
    match result {
        Err(failure) if failure.cause == Cause::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Keeps the first missing right, since a read can go on without it and say so at the end.
#[derive(Default)]
pub(super) struct MissingRight(pub Option<Failure>);

impl MissingRight {
    /// Gives `None` where a right is missing. Any other failure stays an error.
    pub fn tolerate<T>(&mut self, result: Result<T, Failure>) -> Result<Option<T>, Failure> {
        match result {
            Err(failure) if failure.cause == Cause::NotPermitted => {
                self.0.get_or_insert(failure);
                Ok(None)
            }
            result => result.map(Some),
        }
    }
}
