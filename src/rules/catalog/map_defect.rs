//! Reports the map's own defects for as long as the map counts.

use super::Rule;
use crate::access::IamArn;
use crate::aws_auth::{Defect, DefectKind, Key};
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::protection::Protection;
use crate::rules::severity::Severity;

pub const RULE: Definition = Definition {
    name: "map_defect",
    family: Family::State,
    severity: Severity::Error,
    meaning: "The authenticator skips or misreads part of the map.",
    detail: "An entry can never match, is shadowed, has a field of the wrong type, or is in a key \
        that cannot be read. It is a warning if no node or admin is lost by it.",
    remedy: "Correct it where the map comes from. show lists each defect with its line.",
    checks: &[Check::Cluster(findings)],
};

fn findings(state: Protection) -> Vec<Finding> {
    let facts = state.facts;
    if !facts.map_may_count() {
        return Vec::new();
    }
    let hidden_creators = state.hidden_creators();
    let mut findings = Vec::new();
    for defect in facts.mapped().defects.iter().chain(&hidden_creators) {
        let is_grave = costs_access(state, defect) && !facts.may_have_unseen_entries();
        let mut finding = Finding::new(Rule::MapDefect, format!("{defect}."))
            .rated(Severity::error_if(is_grave))
            .remedied("Correct it where the map comes from.");
        finding.arn = defect.arn.as_deref().map(str::to_owned);
        findings.push(finding);
    }
    findings
}

/// Listing a role both with and without its path is a common habit, and harmless.
fn costs_access(state: Protection, defect: &Defect) -> bool {
    let intended = || state.resolve(&IamArn::new(defect.arn.as_deref().unwrap_or_default()).key());
    match defect.kind {
        DefectKind::Unreadable(_) => defect.key != Key::Accounts,
        DefectKind::BrokenNode(_) => !intended().is_node(),
        DefectKind::NeverMatches(_) => {
            let dead_entries = state.facts.mapped().never_matching.iter();
            dead_entries
                .filter(|entry| entry.key == defect.key && Some(entry.line) == defect.line)
                .map(|entry| state.supposing(entry))
                .any(|dead| {
                    (dead.node.is_granted() && !intended().is_node())
                        || (dead.admin.is_granted() && !intended().is_admin())
                })
        }
        _ => false,
    }
}
