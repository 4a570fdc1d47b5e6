//! Nine teams removed at once are an outage, even if none of them is a node or an admin.

use super::Rule;
use crate::access::{Lost, Principal};
use crate::rules::comparison::Comparison;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::settings::Policy;
use crate::rules::severity::Severity;
use crate::rules::write::Write;

pub const RULE: Definition = Definition {
    name: "mass_access_lost",
    family: Family::Write,
    severity: Severity::Error,
    meaning: "More than --max-removals principals leave the map at once.",
    detail: "Every principal counts, protected or not, unless it is approved. It is off by \
        default.",
    remedy: "Check that the writer has the whole list. If it has, approve them.",
    checks: &[Check::Write(findings)],
};

/// Removing this many without approval raises an alert, whatever `--max-removals` says.
const ALERTING_REMOVALS: usize = 5;

/// Only the removals that nothing approves count against the limit. The approved ones are still
/// listed, so that the record shows that an approval was used.
fn findings(comparison: &Comparison) -> Vec<Finding> {
    let Some(limit) = comparison.policy.max_removals else {
        return Vec::new();
    };
    let total = comparison.removed().count();
    if total <= limit {
        return Vec::new();
    }
    let is_past_limit = unapproved_removals(comparison) > limit;
    let cause =
        format!("it is one of {total} that are removed at once, and --max-removals is {limit}");
    let mut findings = Vec::new();
    for removed in comparison.removed() {
        if is_past_limit || is_approved(comparison, removed) {
            let finding = Finding::new(Rule::MassAccessLost, "loses its access");
            findings.push(finding.loss(removed.arn(), Lost::Login).because(&cause));
        }
    }
    findings
}

fn is_approved(comparison: &Comparison, removed: &Principal) -> bool {
    comparison.is_armed_for(&removed.key) || comparison.approval_of(&removed.key).is_some()
}

fn unapproved_removals(comparison: &Comparison) -> usize {
    comparison
        .removed()
        .filter(|removed| !is_approved(comparison, removed))
        .count()
}

impl Policy {
    /// Whether the write removes enough principals without approval to raise an alert.
    pub fn is_mass_removal(&self, write: &Write) -> bool {
        self.compare_in_cluster(write, unapproved_removals) >= ALERTING_REMOVALS
    }
}
