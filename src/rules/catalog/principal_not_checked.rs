//! IAM cannot see into another account.

use super::Rule;
use crate::access::{Principal, Topic};
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::protection::Protection;
use crate::rules::severity::Severity;
use crate::text::shown;

pub const RULE: Definition = Definition {
    name: "principal_not_checked",
    family: Family::State,
    severity: Severity::Note,
    meaning: "A principal is in another account, whose IAM cannot be read from here.",
    detail: "It counts as neither missing nor fine.",
    remedy: "Look it up with that account's credentials.",
    checks: &[Check::Principal(finding)],
};

fn finding(state: Protection, principal: &Principal) -> Option<Finding> {
    let cluster_account = state.facts.cluster()?.account.as_deref()?;
    if principal.key.account() == Some(cluster_account) || !principal.unseen.contains(&Topic::Iam) {
        return None;
    }
    let message = format!(
        "{} is in another account, so it was not checked.",
        shown(principal.arn())
    );
    Some(
        Finding::new(Rule::PrincipalNotChecked, message)
            .about(principal.arn())
            .remedied("Look it up in that account's IAM."),
    )
}
