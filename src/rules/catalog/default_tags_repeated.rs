//! Tags that repeat the provider's `default_tags` show a change to the cluster in every plan.

use super::Rule;
use crate::access::Circumstance;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::gate::ProposedChange;
use crate::rules::severity::Severity;
use crate::text::listed;

pub const RULE: Definition = Definition {
    name: "default_tags_repeated",
    family: Family::Change,
    severity: Severity::Note,
    meaning: "The cluster's tags repeat the provider's default_tags, which makes a perpetual diff.",
    detail: "tags changes and tags_all does not, so nothing changes in AWS.",
    remedy: "Set each tag in one of the two places.",
    checks: &[Check::Change(findings)],
};

fn findings(change: &ProposedChange) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (origin, circumstance) in &change.proposal.circumstances {
        if let Circumstance::IdleTags(names) = circumstance {
            let message = format!(
                "tags repeats the provider's default_tags ({}), which makes a perpetual diff.",
                listed(names, 20)
            );
            let finding = Finding::new(Rule::DefaultTagsRepeated, message).at(origin);
            findings.push(finding.remedied("Set each tag in one of the two places."));
        }
    }
    findings
}
