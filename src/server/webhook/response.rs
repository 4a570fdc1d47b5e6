//! Writes the AdmissionReview that answers a review, within the sizes that the API server passes on.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use super::review::API_VERSION;
use crate::rules::{Decision, Mode, Rule, Verdict};
use crate::text::{clipped, fitted, listed, shown};
use crate::typed_text::Text;

/// Past 4,096 characters in all, the API server cuts every warning to 256.
const MAX_WARNING_BYTES: usize = 3900;
const MAX_AUDITED_ARNS: usize = 20;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    /// The API server prefixes each key with the webhook's name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    audit_annotations: BTreeMap<&'static str, String>,
}

#[derive(Serialize)]
struct Status {
    code: u16,
    reason: &'static str,
    message: String,
    /// The API server passes this on to the client, which need not read the message then.
    #[serde(skip_serializing_if = "Option::is_none")]
    details: Option<Value>,
}

impl<'a> Response<'a> {
    pub fn allow(uid: &'a str) -> Self {
        Self {
            uid,
            allowed: true,
            status: None,
            warnings: Vec::new(),
            audit_annotations: BTreeMap::new(),
        }
    }

    fn deny(uid: &'a str, status: Status) -> Self {
        Self {
            allowed: false,
            status: Some(status),
            ..Self::allow(uid)
        }
    }

    pub fn of(
        uid: &'a str,
        decision: &Decision,
        field_manager: Option<&str>,
        advice: &[Text],
    ) -> Self {
        let mut response = match &decision.denial {
            Some(denial) if decision.verdict == Verdict::Denied => {
                let status = Status {
                    code: 403,
                    reason: "Forbidden",
                    message: denial.message_with(advice).into(),
                    details: details(decision),
                };
                Self::deny(uid, status)
            }
            _ => Self::allow(uid),
        };
        let warnings = decision
            .warnings
            .iter()
            .map(|warning| format!("aws-auth-guard: {}", clipped(warning, 1000)));
        response.warnings = fitted(warnings, MAX_WARNING_BYTES);
        response.audit_annotations = audit_annotations(decision, field_manager);
        response
    }

    pub fn internal_failure(uid: &'a str, mode: Mode) -> Self {
        let message = "aws-auth-guard had an internal failure and could not judge this write. Please report it as a bug.";
        if mode == Mode::Warn {
            return Self {
                warnings: vec![message.to_owned()],
                ..Self::allow(uid)
            };
        }
        let remedy = "To write anyway, remove the webhook: kubectl delete validatingwebhookconfiguration aws-auth-guard";
        Self::deny(
            uid,
            Status {
                code: 500,
                reason: "InternalError",
                message: format!("{message} {remedy}"),
                details: None,
            },
        )
    }

    pub fn into_json(self) -> String {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Envelope<'a> {
            api_version: &'a str,
            kind: &'a str,
            response: Response<'a>,
        }
        serde_json::to_string(&Envelope {
            api_version: API_VERSION,
            kind: "AdmissionReview",
            response: self,
        })
        .unwrap_or_default()
    }
}

/// Tells `restore` that only the list of admins is in the way, which must not stop a repair.
fn details(decision: &Decision) -> Option<Value> {
    if !decision.refuses_only_grants() {
        return None;
    }
    let rule = Rule::AdminNotAllowed;
    Some(json!({"causes": [{"reason": rule, "message": rule.definition().meaning}]}))
}

/// What the API server's audit log says about a decision.
fn audit_annotations(
    decision: &Decision,
    field_manager: Option<&str>,
) -> BTreeMap<&'static str, String> {
    let reasons = decision.reasons();
    let reasons = reasons.iter().map(|reason| reason.name());
    let principals = decision
        .violations
        .iter()
        .filter_map(|finding| finding.arn.as_ref());
    let break_glass = decision.break_glass.as_deref();
    let mut annotations = BTreeMap::from([
        ("verdict", decision.verdict.name().to_owned()),
        ("reasons", listed(reasons, usize::MAX)),
        ("principals", listed(principals, MAX_AUDITED_ARNS)),
        ("field-manager", shown(field_manager.unwrap_or_default())),
        ("break-glass", shown(break_glass.unwrap_or_default())),
    ]);
    annotations.retain(|_, value| !value.is_empty());
    annotations
}
