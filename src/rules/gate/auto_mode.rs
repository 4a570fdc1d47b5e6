//! EKS makes the node role's entry only for its built-in node pools.

use crate::access::{AccessEntry, AutoMode, EntryType, Facts, NodeKind};
use crate::rules::comparison::Comparison;
use crate::rules::finding::Finding;
use crate::rules::list::Rule;

pub fn findings(Comparison { write, will_be, .. }: &Comparison) -> Vec<Finding> {
    let has_no_pools = |facts: &Facts| {
        facts
            .cluster()
            .is_some_and(|cluster| cluster.auto_mode == AutoMode::WithoutPools)
    };
    let Some(cluster) = write.after.cluster().filter(|cluster| {
        has_no_pools(write.after) && (cluster.is_new || !has_no_pools(write.before))
    }) else {
        return Vec::new();
    };
    let may_serve = |entry: &AccessEntry| {
        entry
            .entry_type
            .as_ref()
            .is_none_or(|own| *own == EntryType::Ec2)
    };
    if write.after.accepted_entries(None).any(may_serve)
        || will_be
            .everyone()
            .any(|own| own.lets_in(NodeKind::AutoMode) != Some(false))
    {
        return Vec::new();
    }
    let message = "Auto Mode has no built-in node pools, so EKS makes no access entry for its nodes, and none was seen.";
    let remedy = format!("Give their role an entry of type {}.", NodeKind::AutoMode);
    vec![
        Finding::new(Rule::AutoModeWithoutNodeEntry, message)
            .remedied(remedy)
            .at(&cluster.origin),
    ]
}
