//! EKS takes a role's access away with its last managed node group, whoever else uses the role.

use std::collections::HashSet;

use super::Rule;
use crate::access::{Compute, IamArn, Lost, Topic};
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::gate::ProposedChange;
use crate::rules::severity::Severity;
use crate::text::listed;

pub const RULE: Definition = Definition {
    name: "shared_node_role",
    family: Family::Change,
    severity: Severity::Error,
    meaning: "A role's last managed node group goes, and other nodes use the role.",
    detail: "EKS then takes the role out of the map, and may delete its access entry. A running \
        node, an instance profile, Auto Mode, a Karpenter node class or an access entry of \
        your own shows another use. It is a warning if only that entry does, and --live \
        knows every node's role.",
    remedy: "Move those nodes to a role of their own first, or approve the loss.",
    checks: &[Check::ChangeInPlace(findings)],
};

fn findings(change: &ProposedChange) -> Vec<Finding> {
    let mut judged = HashSet::new();
    let mut findings = Vec::new();
    for group in change.write.before.compute() {
        if let Some(role) = &group.role
            && group.is_node_group()
            && judged.insert(role.key())
        {
            findings.extend(finding(change, group, role));
        }
    }
    findings
}

fn finding(change: &ProposedChange, group: &Compute, role: &IamArn) -> Option<Finding> {
    let after = change.write.after;
    let key = &role.key();
    let keeps_a_group = after
        .compute()
        .any(|compute| compute.is_node_group() && compute.runs_as(key));
    if keeps_a_group || change.retires_node_role(key) {
        return None;
    }
    let has_running_users = after.nodes.unmanaged_users(key).is_some();
    let mut uses = change.node_starters(key);
    // An entry is only a sign of other nodes, and the nodes themselves can show that there are none.
    let is_grave = has_running_users || !uses.is_empty() || !after.nodes.is_whole();
    uses.extend(change.declared_entry_of(key));
    if !has_running_users && uses.is_empty() {
        return None;
    }

    let gets_in_by_entry = change.will_be.resolve(key).entry().is_some() || !after.map_may_count();
    let fate = if gets_in_by_entry {
        "may delete the role's access entry, and its other nodes may drop"
    } else {
        "will take the role's access away, and its other nodes will drop"
    };
    let mut message =
        format!("This destroys the last managed node group of {role}, so EKS {fate}.");
    if !uses.is_empty() {
        message += &format!(" It is also used by {}.", listed(uses, 5));
    }
    let mut not_seen = None;
    match after.nodes.seen() {
        Some(nodes) => message += &format!(" Right now, {}.", nodes.describe_use(key)),
        None => not_seen = Some(Topic::Nodes),
    }
    Some(
        Finding::new(Rule::SharedNodeRole, message)
            .loss(role.as_str(), Lost::Node)
            .at(&group.origin)
            .rated(Severity::error_if(is_grave))
            .without_seeing(not_seen)
            .remedied("Move them to a role of their own first."),
    )
}
