//! A role that its users can no longer assume is as good as gone, whatever its entry says.

use super::Rule;
use crate::access::Obstacle;
use crate::rules::definition::{Check, Definition, Family, Severity};
use crate::rules::finding::Finding;
use crate::rules::gate::ProposedChange;
use crate::text::{listed, shown};

pub const RULE: Definition = Definition {
    name: "trust_lost",
    family: Family::Change,
    severity: Severity::Error,
    meaning: "A node role stops trusting its service, or a protected role trusts nobody.",
    detail: "Its entry keeps looking sound. Running nodes drop when their credentials expire. A \
        statement with a condition counts as trusting.",
    remedy: "Keep the statement in the trust policy, or approve the loss.",
    checks: &[Check::ChangeInPlace(findings)],
};

fn findings(change: &ProposedChange) -> Vec<Finding> {
    let Some(iam) = change.write.after.iam.seen() else {
        return Vec::new();
    };
    let mut findings = Vec::new();
    for (key, trust) in &iam.trust {
        let role = change.was.resolve(key);
        let afterwards = change.will_be.resolve(key);
        if !afterwards.is_barred_by_trust() || !change.was.matters(&role) {
            continue;
        }
        let Some(lost) = change.policy.at_stake(&role) else {
            continue;
        };
        let arn = shown(role.arn());
        let message = if afterwards.obstacle == Some(Obstacle::TrustsNobody) {
            format!("The new trust policy of {arn} lets nobody assume it.")
        } else {
            format!(
                "{arn} is a node role, and its new trust policy leaves out {}.",
                listed(role.node_kind().services(), 3)
            )
        };
        findings.push(
            Finding::new(Rule::TrustLost, message)
                .loss(role.arn(), lost)
                .at(&trust.origin)
                .remedied("Keep the statement that lets its users assume it."),
        );
    }
    findings
}
