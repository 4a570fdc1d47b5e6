//! EKS takes a role's access away with its last managed node group, whoever else uses the role.

use std::collections::HashSet;

use crate::access::{Compute, IN_EKS};
use crate::rules::comparison::Comparison;
use crate::rules::finding::Finding;
use crate::rules::list::{Rule, Severity};
use crate::text::listed;

pub fn findings(comparison: &Comparison) -> Vec<Finding> {
    let mut roles = HashSet::new();
    let groups = comparison
        .write
        .before
        .compute()
        .filter(|compute| compute.is_node_group());
    let first_of_each_role = groups.filter(|group| {
        group
            .role
            .as_ref()
            .is_some_and(|role| roles.insert(role.key()))
    });
    first_of_each_role
        .filter_map(|group| shared(comparison, group))
        .collect()
}

fn shared(comparison: &Comparison, group: &Compute) -> Option<Finding> {
    let (after, role) = (comparison.write.after, group.role.as_ref()?);
    let (key, iam) = (&role.key(), after.iam.seen()?);
    if after
        .compute()
        .any(|compute| compute.is_node_group() && compute.runs_as(key))
        || iam.is_gone(key)
    {
        return None;
    }
    let now = comparison.will_be.resolve(key);
    let starters = iam
        .role_uses
        .iter()
        .filter(|used| used.role_name.eq_ignore_ascii_case(key.name()));
    // Every node group has the entry that EKS made for it, so only one of the user's own shows another use.
    let own_entry = now
        .entry()
        .map(|entry| &entry.origin)
        .filter(|origin| *origin != IN_EKS);
    let uses: Vec<&String> = starters.map(|used| &used.origin).chain(own_entry).collect();
    let is_by_entry = now.entry().is_some() || !after.map_may_count();
    let (fate, will) = if is_by_entry {
        ("may delete the role's access entry", "may")
    } else {
        ("will take the role's access away", "will")
    };
    let lead = format!("This destroys the last managed node group of {role}, so EKS {fate}.");
    let (is_certain, message) = match after.nodes.seen() {
        Some(nodes) if after.nodes.unmanaged_users(key).is_some() => (
            !is_by_entry,
            format!("{lead} {}, and those {will} drop.", nodes.describe_use(key)),
        ),
        _ if uses.is_empty() => return None,
        nodes => {
            let now = nodes.map_or(
                "Pass --live to see which nodes use it".to_owned(),
                |nodes| format!("Right now, {}", nodes.describe_use(key)),
            );
            (
                false,
                format!(
                    "{lead} It is also used by {}, and any such nodes {will} drop. {now}.",
                    listed(uses, 5)
                ),
            )
        }
    };
    let finding = Finding::new(Rule::SharedNodeRole, message)
        .at(&group.origin)
        .rated(Severity::error_if(is_certain));
    Some(comparison.weighed(&now, finding, "Move them to a role of their own first."))
}
