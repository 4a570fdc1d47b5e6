//! A role that its users can no longer assume is as good as gone, whatever its entry says.

use super::Rule;
use crate::access::Principal;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::gate::ProposedChange;
use crate::rules::severity::Severity;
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
        if change.was.matters(&role)
            && let Some(lost) = change.policy.at_stake(&role)
            && let Some(message) = who_is_shut_out(change, &role)
        {
            findings.push(
                Finding::new(Rule::TrustLost, message)
                    .loss(role.arn(), lost)
                    .at(&trust.origin)
                    .remedied("Keep the statement that lets its users assume it."),
            );
        }
    }
    findings
}

fn who_is_shut_out(change: &ProposedChange, role: &Principal) -> Option<String> {
    let arn = shown(role.arn());
    let new = &change.write.after.trust(&role.key)?.policy;
    if new.trusts_nobody() {
        return Some(format!(
            "The new trust policy of {arn} lets nobody assume it."
        ));
    }
    // A node group's role counts even where the access entry that EKS made for it was not seen.
    let old = change.write.before.trust(&role.key);
    let afterwards = change.will_be.resolve(&role.key);
    let mut kinds = afterwards.nodes.iter().map(|(kind, _)| *kind);
    let shut_out = kinds.find(|kind| {
        let was_trusted = old.is_none_or(|old| old.policy.trusts_service_of(*kind));
        was_trusted && !new.trusts_service_of(*kind)
    })?;
    Some(format!(
        "{arn} is a node role, and its new trust policy leaves out {}.",
        listed(shut_out.services(), 3)
    ))
}
