//! An access entry whose principal is unknown until apply can only be listed by its address.

use super::Rule;
use crate::access::Circumstance;
use crate::rules::definition::{Check, Definition, Family, Severity};
use crate::rules::finding::Finding;
use crate::rules::gate::ProposedChange;

pub const RULE: Definition = Definition {
    name: "principal_not_known",
    family: Family::Change,
    severity: Severity::Note,
    meaning: "The principal of a new access entry is unknown until apply.",
    detail: "With the cluster admin policy, it counts as an admin who remains. It never stands in \
        for a principal who loses access.",
    remedy: "To see who it is, apply what it depends on first.",
    checks: &[Check::Change(findings)],
};

fn findings(change: &ProposedChange) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (origin, circumstance) in &change.proposal.circumstances {
        if let Circumstance::UnknownPrincipal = circumstance {
            let message = "The principal of this new access entry is unknown until apply.";
            findings.push(Finding::new(Rule::PrincipalNotKnown, message).at(origin));
        }
    }
    findings
}
