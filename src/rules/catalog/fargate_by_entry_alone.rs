//! Users have seen Fargate pods fail to start when only an access entry lets their role in while
//! the map is on too.

use super::Rule;
use crate::access::{AuthMode, NodeKind, Principal};
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::protection::Protection;
use crate::rules::severity::Severity;
use crate::typed_text::text;

pub const RULE: Definition = Definition {
    name: "fargate_by_entry_alone",
    family: Family::State,
    severity: Severity::Note,
    meaning: "Only an access entry lets Fargate in, which users have seen fail while the map is on \
        too.",
    detail: "AWS documents the entry as enough, so this is only a note.",
    remedy: "Test a new pod. If it does not start, put the role in the map with add --as fargate.",
    checks: &[Check::Principal(finding)],
};

fn finding(state: Protection, role: &Principal) -> Option<Finding> {
    let facts = state.facts;
    let fargate = NodeKind::Fargate;
    let gets_in_by_entry =
        role.is_used && role.entry().is_some() && role.nodes.contains(&(fargate, Some(true)));
    if !gets_in_by_entry || facts.mode() != Some(AuthMode::Both) || !facts.map.is_whole() {
        return None;
    }
    if state.by_map_alone(&role.key).lets_in(fargate) == Some(true) {
        return None;
    }
    let problem = "only an access entry lets it in. Users have seen pods fail to start that way.";
    let command = super::node_without_access::add_command(role, fargate)?;
    let finding =
        super::node_without_access::about(facts, role, Rule::FargateByEntryAlone, problem);
    Some(finding.remedied(text!["Test a new pod, and if it fails, run: ", command]))
}
