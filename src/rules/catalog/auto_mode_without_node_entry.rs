//! EKS makes the access entry of Auto Mode's node role only for its built-in node pools.

use super::Rule;
use crate::access::{AutoMode, EntryType, NodeKind};
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::gate::ProposedChange;
use crate::rules::severity::Severity;
use crate::rules::write::Write;

pub const RULE: Definition = Definition {
    name: "auto_mode_without_node_entry",
    family: Family::Change,
    severity: Severity::Warning,
    meaning: "Auto Mode comes on with no node pools, and no role has the access entry for its \
        nodes.",
    detail: "EKS makes that entry only for its built-in node pools, so nodes of your own node \
        classes cannot join.",
    remedy: "Give their role an EC2 entry with AmazonEKSAutoNodePolicy at cluster scope.",
    checks: &[Check::Change(findings)],
};

fn findings(change: &ProposedChange) -> Vec<Finding> {
    let Write { before, after, .. } = change.write;
    let Some(cluster) = after.cluster() else {
        return Vec::new();
    };
    let had_no_pools = before
        .cluster()
        .is_some_and(|old| old.auto_mode == AutoMode::WithoutPools);
    if cluster.auto_mode != AutoMode::WithoutPools || (had_no_pools && !cluster.is_new) {
        return Vec::new();
    }
    let has_unknown_entry = change
        .unknown_entries
        .iter()
        .any(|entry| matches!(entry.entry_type, None | Some(EntryType::Ec2)));
    let has_known_entry = change
        .will_be
        .everyone()
        .any(|principal| principal.lets_in(NodeKind::AutoMode) != Some(false));
    if has_unknown_entry || has_known_entry {
        return Vec::new();
    }
    let message = "Auto Mode has no built-in node pools, so EKS makes no access entry for its nodes, and none was seen.";
    let remedy = format!("Give their role an entry of type {}.", NodeKind::AutoMode);
    vec![
        Finding::new(Rule::AutoModeWithoutNodeEntry, message)
            .at(&cluster.origin)
            .remedied(remedy),
    ]
}
