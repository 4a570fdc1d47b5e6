//! A change that was not read must never look like one that passed.

use super::Rule;
use crate::access::Circumstance;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::gate::ProposedChange;
use crate::rules::severity::Severity;

pub const RULE: Definition = Definition {
    name: "not_read",
    family: Family::Change,
    severity: Severity::Error,
    meaning: "Something that decides access changes, and it cannot be read.",
    detail: "That covers Crossplane objects, a Flux Kustomization that patches the map, and a \
        CloudFormation transform or a value that cannot be resolved. One that stays the same \
        is not reported.",
    remedy: "Render it to a form that is read, or check it by hand and pass --ignore not_read.",
    checks: &[Check::Change(findings)],
};

fn findings(change: &ProposedChange) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (origin, circumstance) in &change.proposal.circumstances {
        if let Circumstance::NotRead { what, advice } = circumstance {
            let advice = advice.as_deref().unwrap_or("Check it by hand.");
            let remedy = format!("{advice} To accept it unread, pass --ignore not_read.");
            findings.push(
                Finding::new(Rule::NotRead, what)
                    .at(origin)
                    .remedied(remedy),
            );
        }
    }
    findings
}
