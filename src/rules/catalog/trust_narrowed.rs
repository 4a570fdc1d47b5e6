//! Whoever leaves a protected role's trust policy loses the role's access to the cluster.

use super::Rule;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::gate::ProposedChange;
use crate::rules::severity::Severity;
use crate::text::{listed, shown};

pub const RULE: Definition = Definition {
    name: "trust_narrowed",
    family: Family::Change,
    severity: Severity::Warning,
    meaning: "A principal leaves the trust policy of a protected role.",
    detail: "Others can still assume the role, and nothing shows who really uses it.",
    remedy: "Check that whoever needs the role can still assume it.",
    checks: &[Check::ChangeInPlace(findings)],
};

fn findings(change: &ProposedChange) -> Vec<Finding> {
    let Some(iam) = change.write.after.iam.seen() else {
        return Vec::new();
    };
    let mut findings = Vec::new();
    for (key, new) in &iam.trust {
        let Some(old) = change.write.before.trust(key) else {
            continue;
        };
        let role = change.was.resolve(key);
        let dropped: Vec<String> = old
            .policy
            .dropped_by(&new.policy)
            .map(ToString::to_string)
            .collect();
        if dropped.is_empty() || !change.was.matters(&role) {
            continue;
        }
        let Some(lost) = change.policy.at_stake(&role) else {
            continue;
        };
        let message = format!(
            "{} no longer trusts {}.",
            shown(role.arn()),
            listed(dropped, 10)
        );
        findings.push(
            Finding::new(Rule::TrustNarrowed, message)
                .loss(role.arn(), lost)
                .at(&new.origin)
                .remedied("Check that whoever needs the role can still assume it."),
        );
    }
    findings
}
