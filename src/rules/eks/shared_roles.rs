//! EKS takes a role's access away with its last managed node group, whoever else uses the role.

use std::collections::HashSet;

use crate::access::{Compute, ComputeKind};
use crate::rules::Comparison;
use crate::rules::finding::{Finding, Kind, Severity};
use crate::text::listed;

pub fn findings(comparison: &Comparison) -> Vec<Finding> {
    let mut roles = HashSet::new();
    let groups = comparison.write.before.eks.seen().into_iter().flat_map(|eks| &eks.compute);
    let groups = groups.filter(|compute| compute.kind == ComputeKind::NodeGroup);
    let first_of_each_role = groups.filter(|group| group.role.as_ref().is_some_and(|role| roles.insert(role.key())));
    first_of_each_role.filter_map(|group| shared(comparison, group)).collect()
}

fn shared(comparison: &Comparison, group: &Compute) -> Option<Finding> {
    let after = comparison.write.after;
    let role = group.role.as_ref()?;
    let (key, iam) = (&role.key(), after.iam.seen()?);
    if after.eks.seen()?.compute_with(key).is_some() || iam.is_gone(key) {
        return None;
    }
    let starters = iam.role_uses.iter().filter(|used| used.role_name.eq_ignore_ascii_case(key.name()));
    let uses: Vec<&String> =
        starters.map(|used| &used.origin).chain(after.access_entry(key).map(|entry| &entry.origin)).collect();
    let lead = format!("This destroys the last managed node group of {role}, so EKS will take the role's access away.");
    let (severity, facts) = match after.nodes.seen() {
        Some(nodes) if after.nodes.unmanaged_users(key).is_some() => {
            (Severity::Blocked, format!("{lead} {}, and those will drop.", nodes.describe_use(key)))
        }
        _ if uses.is_empty() => return None,
        nodes => {
            let now = nodes.map_or("Pass --live to see which nodes use it".to_owned(), |nodes| {
                format!("Right now, {}", nodes.describe_use(key))
            });
            (
                Severity::Warning,
                format!("{lead} It is also used by {}, and any such nodes will drop. {now}.", listed(uses, 5)),
            )
        }
    };
    Some(comparison.loss(
        key,
        severity,
        Kind::SharedNodeRole,
        &group.origin,
        &facts,
        "Move them to a role of their own first.",
    ))
}
