//! EKS holds one access entry for a principal, and one association for a principal and a policy. If
//! two resources stand for the same one, deleting the old can undo creating the new.

use super::Rule;
use crate::access::Circumstance;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::gate::ProposedChange;
use crate::rules::remedy::Edit;
use crate::rules::severity::Severity;

pub const RULE: Definition = Definition {
    name: "unordered_replacement",
    family: Family::Change,
    severity: Severity::Warning,
    meaning: "One resource creates the entry or the association that another deletes, in no fixed \
        order.",
    detail: "Renaming a key of access_entries does this. The other rules judge the worst order, \
        in which the delete comes last.",
    remedy: "Add a moved block from the old address to the new one.",
    checks: &[Check::ChangeInPlace(findings)],
};

fn findings(change: &ProposedChange) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (origin, circumstance) in &change.proposal.circumstances {
        if let Circumstance::Unordered {
            principal,
            rival,
            what,
        } = circumstance
        {
            let mut finding = Finding::new(Rule::UnorderedReplacement, what)
                .at(origin)
                .at(rival)
                .remedied(Edit::KeepResource);
            finding.arn = principal.as_ref().map(|arn| arn.as_str().to_owned());
            findings.push(finding);
        }
    }
    findings
}
