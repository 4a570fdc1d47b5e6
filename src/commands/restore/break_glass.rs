//! When a repair forces its write with break-glass, and how.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::aws_auth::BREAK_GLASS;
use crate::rules::Rule;
use crate::sources::kube::admission::Rejection;

/// Break-glass counts only with a new value, so the reason holds the time.
pub fn reason(command: &str) -> String {
    format!("aws-auth-guard {command} at {}", Timestamp::now())
}

/// The merge patch that takes a spent reason off its object.
pub fn removal() -> Value {
    json!({"metadata": {"annotations": {BREAK_GLASS: null}}})
}

pub fn is_guard_down(error: &kube::Error) -> bool {
    let kube::Error::Api(status) = error else {
        return false;
    };
    Rejection::in_message(&status.message)
        .is_some_and(|rejection| rejection.is_the_guards() && rejection.is_unreachable)
}

/// Whether the guard denied a write only for making an admin who is not on the list.
pub fn is_refused_by_the_list(error: &kube::Error) -> bool {
    let kube::Error::Api(status) = error else {
        return false;
    };
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    causes.any(|cause| cause.reason == Rule::AdminNotAllowed.name())
}
