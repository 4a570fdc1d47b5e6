//! Finds the principals that the map still lists once it no longer counts.

use super::Rule;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::protection::Protection;
use crate::rules::severity::Severity;
use crate::text::shown;
use crate::typed_text::{Text, text};

pub const RULE: Definition = Definition {
    name: "only_in_map",
    family: Family::State,
    severity: Severity::Error,
    meaning: "The mode is API, and a principal of the map has no access entry.",
    detail: "It has no way in. It is a warning if it was no node, admin or pinned principal.",
    remedy: "Create the entry that migrate --emit prints. If it is meant to be out, remove it \
        from the map.",
    checks: &[Check::Cluster(findings)],
};

fn findings(state: Protection) -> Vec<Finding> {
    let facts = state.facts;
    if facts.map_may_count() || facts.may_have_unseen_entries() {
        return Vec::new();
    }
    let mut findings = Vec::new();
    for (key, mapped) in facts.mapped().principals() {
        let by_map = state.supposing(mapped);
        if by_map.is_seen_to_fail() || state.resolve(key).entry().is_some() {
            continue;
        }
        let message = format!(
            "{} is only in aws-auth, which no longer counts, so it has no way in.",
            shown(by_map.arn())
        );
        let command = Text::command("aws-auth-guard migrate --emit aws-cli");
        findings.push(
            Finding::new(Rule::OnlyInMap, message)
                .about(by_map.arn())
                .rated(Severity::error_if(state.policy.protects(&by_map)))
                .remedied(text!["To print its access entry: ", command]),
        );
    }
    findings
}
