//! An access entry that hides the map's entry takes away groups or a username that nothing
//! protects.

use super::Rule;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::gate::ProposedChange;
use crate::rules::gate::hidden_entries::hidden;
use crate::rules::severity::Severity;

pub const RULE: Definition = Definition {
    name: "access_entry_hides",
    family: Family::Change,
    severity: Severity::Warning,
    meaning: "A new access entry hides someone's groups or username.",
    detail: "An access entry takes over from the map at once, and groups are not merged.",
    remedy: "Give the entry the same groups and username.",
    checks: &[Check::ChangeInPlace(findings)],
};

fn findings(change: &ProposedChange) -> Vec<Finding> {
    hidden(change)
        .iter()
        .filter(|entry| !entry.is_protected)
        .map(|entry| entry.finding(Rule::AccessEntryHides, change))
        .collect()
}
