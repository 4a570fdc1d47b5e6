//! IAM Identity Center deletes the roles of a permission set along with the set, and makes new ones
//! under other names.

use super::Rule;
use crate::access::{PermissionSetAction, PermissionSetChange, Principal};
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::gate::ProposedChange;
use crate::rules::severity::Severity;
use crate::text::shown;

pub const RULE: Definition = Definition {
    name: "permission_set_lost",
    family: Family::Change,
    severity: Severity::Error,
    meaning: "The permission set behind a protected AWSReservedSSO_ role is destroyed or replaced.",
    detail: "Identity Center deletes the role, and a new one gets another suffix. Destroying one \
        of the set's assignments is a warning, since the role goes with the last one in its \
        account.",
    remedy: "Keep the permission set, or give another role the same access and approve the loss.",
    checks: &[Check::ChangeInPlace(findings)],
};

fn findings(change: &ProposedChange) -> Vec<Finding> {
    let Some(iam) = change.write.after.iam.seen() else {
        return Vec::new();
    };
    if iam.permission_sets.is_empty() {
        return Vec::new();
    }
    let mut findings = Vec::new();
    for principal in change.was.everyone() {
        let Some(lost) = change.policy.at_stake(&principal) else {
            continue;
        };
        for set in &iam.permission_sets {
            if let Some(finding) = finding(set, &principal) {
                findings.push(finding.loss(principal.arn(), lost).at(&set.origin));
            }
        }
    }
    findings
}

fn finding(set: &PermissionSetChange, principal: &Principal) -> Option<Finding> {
    let arn = shown(principal.arn());
    if set.deletes(&principal.key) {
        let fate = match set.action {
            PermissionSetAction::Replaced => "replaced, so its role gets another name",
            _ => "destroyed, and its role with it",
        };
        let message = format!("The permission set behind {arn} is {fate}.");
        let remedy = "Keep the permission set, or first give another role the same access.";
        return Some(Finding::new(Rule::PermissionSetLost, message).remedied(remedy));
    }
    if !matches!(set.action, PermissionSetAction::Unassigned { .. })
        || !set.concerns(&principal.key)
    {
        return None;
    }
    let message = format!(
        "This assignment goes. If it is the last one of the permission set behind {arn} in that account, Identity Center deletes the role."
    );
    Some(
        Finding::new(Rule::PermissionSetLost, message)
            .rated(Severity::Warning)
            .remedied("Check that the permission set keeps an assignment in that account."),
    )
}
