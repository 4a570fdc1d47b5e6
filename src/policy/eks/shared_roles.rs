//! EKS takes a role's access away with its last managed node group, whoever else uses the role.

use std::collections::HashSet;

use crate::access::{Compute, ComputeKind};
use crate::policy::{Comparison, Finding, Kind, Severity};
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
    if uses.is_empty() {
        return None;
    }
    let facts = format!(
        "This destroys the last managed node group of {role}, so EKS will take the role's access away. It is also used \
         by {}, and those nodes will drop.",
        listed(uses, 5)
    );
    let advice = "Move them to a role of their own first.";
    Some(comparison.loss(key, Severity::Warning, Kind::SharedNodeRole, &group.origin, &facts, advice))
}
