//! A partial plan says nothing about the resources that it leaves out.

use super::Rule;
use crate::access::Circumstance;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::gate::ProposedChange;
use crate::rules::severity::Severity;

pub const RULE: Definition = Definition {
    name: "partial_plan",
    family: Family::Change,
    severity: Severity::Note,
    meaning: "The plan was made with -target, or has deferred changes.",
    detail: "Only what it holds was judged.",
    remedy: "Check a whole plan too.",
    checks: &[Check::Change(findings)],
};

fn findings(change: &ProposedChange) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (origin, circumstance) in &change.proposal.circumstances {
        if let Circumstance::Partial = circumstance {
            let message =
                "The plan is partial (-target or deferred changes). Only what it holds was judged.";
            findings.push(Finding::new(Rule::PartialPlan, message).at(origin));
        }
    }
    findings
}
