//! An access entry that hides the map's entry takes protected access away at once.

use super::Rule;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::gate::ProposedChange;
use crate::rules::gate::hidden_entries::hidden;
use crate::rules::severity::Severity;

pub const RULE: Definition = Definition {
    name: "access_entry_demotes",
    family: Family::Change,
    severity: Severity::Error,
    meaning: "A weaker access entry hides a node, an admin or a pinned principal's groups.",
    detail: "An access entry takes over from the map at once. One whose rights are unknown until \
        apply blocks too. It is a warning if the entry was too weak before the change.",
    remedy: "Give the entry the same rights. migrate --emit prints one that has them.",
    checks: &[Check::ChangeInPlace(findings)],
};

fn findings(change: &ProposedChange) -> Vec<Finding> {
    let mut findings = Vec::new();
    for entry in hidden(change) {
        if entry.is_protected {
            let finding = entry.finding(Rule::AccessEntryDemotes, change);
            findings.push(finding.rated(Severity::error_if(!entry.was_lost_already)));
        }
    }
    findings
}
