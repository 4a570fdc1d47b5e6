//! The role of a node group, a Fargate profile, Auto Mode or a running node does not get in as that
//! kind of node.

use super::Rule;
use crate::access::{
    AUTO_NODE_POLICY, Circumstance, EntryType, Facts, NodeKind, Obstacle, Principal, Topic,
};
use crate::aws_auth::Key;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::gate::ProposedChange;
use crate::rules::protection::Protection;
use crate::rules::severity::Severity;
use crate::text::{listed, shell_quoted, shown};
use crate::typed_text::{Text, text};

pub const RULE: Definition = Definition {
    name: "node_without_access",
    family: Family::State,
    severity: Severity::Error,
    meaning: "Nodes use a role that has no way in for their kind.",
    detail: "The role is a node group's, a Fargate profile's, Auto Mode's or a running node's. It \
        is a warning if the access entries could not be listed, if AWS does not document the \
        entry's type for those nodes, and for a new role that a Karpenter node class uses.",
    remedy: "If the access was lost, restore gives it back. Otherwise use add, or create the \
        entry that the finding names.",
    checks: &[Check::Principal(finding), Check::Change(for_new_roles)],
};

fn finding(state: Protection, role: &Principal) -> Option<Finding> {
    if !role.is_used {
        return None;
    }
    let unmet = role
        .nodes
        .iter()
        .filter(|(_, gets_in)| *gets_in != Some(true))
        .min_by_key(|(_, gets_in)| gets_in.is_none());
    let (kind, gets_in) = match unmet {
        Some(unmet) => *unmet,
        None if role.nodes.is_empty() => (NodeKind::Linux, Some(false)),
        None => return None,
    };
    let facts = state.facts;
    let found = |problem: &str| about(facts, role, Rule::NodeWithoutAccess, problem);

    if role.obstacle == Some(Obstacle::NotInIam) && !role.node.is_granted() {
        let problem = format!("IAM has no such role{}.", facts.did_you_mean(&role.key));
        return Some(found(&problem).remedied("Replace those nodes, or recreate the role."));
    }
    // The fault is then in the role, and not in its entry.
    if role.is_unusable() {
        return None;
    }
    if let Some(entry) = role.entry() {
        let entry_type = entry.entry_type.as_ref()?;
        let is_certain = gets_in.is_some();
        return if *entry_type == EntryType::Standard {
            None
        } else if *entry_type != kind.entry_type() {
            let finding = found(&format!("its access entry has type {entry_type}."));
            let remedy = if is_certain {
                format!("Delete it, and create one of type {kind}.")
            } else {
                format!(
                    "AWS does not document that this works. Give these nodes a role of their own, with an entry of type {kind}."
                )
            };
            Some(
                finding
                    .rated(Severity::error_if(is_certain))
                    .remedied(remedy),
            )
        } else if is_certain {
            let problem = format!("its {entry_type} access entry has no policy for Auto Mode.");
            Some(
                found(&problem).remedied(format!("Associate {AUTO_NODE_POLICY} at cluster scope.")),
            )
        } else {
            None
        };
    }
    if role.unseen.contains(&Topic::Map) {
        return None;
    }

    let remedy = match add_command(role, kind) {
        Some(command) if facts.map_may_count() => text!["Add it: ", command],
        _ => format!("Create an access entry of type {kind} for it.").into(),
    };
    let finding = if role.unseen.contains(&Topic::AccessEntries) {
        found("aws-auth does not let it in. Its access entry was not checked.")
            .rated(Severity::Warning)
    } else {
        let entry_type = kind.entry_type();
        found(&format!("it has no way in as a node of type {entry_type}."))
    };
    Some(finding.remedied(remedy))
}

/// A role that the change makes can have no access entry outside the change.
fn for_new_roles(change: &ProposedChange) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (origin, circumstance) in &change.proposal.circumstances {
        let Circumstance::NewNodeRole { name } = circumstance else {
            continue;
        };
        let gets_in = change.will_be.everyone().any(|principal| {
            principal.key.name().eq_ignore_ascii_case(name) && principal.is_node()
        });
        let after = change.write.after;
        let map_may_let_it_in = after.map_may_count() && !after.knows(Key::Roles);
        if gets_in || map_may_let_it_in {
            continue;
        }
        let message = format!(
            "This node class starts nodes with the new role {}, and nothing lets them in.",
            shown(name)
        );
        let remedy =
            "Give the role an access entry of type EC2_LINUX, or of type EC2 for Auto Mode.";
        findings.push(
            Finding::new(Rule::NodeWithoutAccess, message)
                .at(origin)
                .rated(Severity::Warning)
                .remedied(remedy),
        );
    }
    findings
}

/// Starts a finding with the role and the nodes that use it.
pub(super) fn about(facts: &Facts, role: &Principal, rule: Rule, problem: &str) -> Finding {
    let mut users: Vec<String> = facts
        .compute()
        .filter(|compute| compute.runs_as(&role.key))
        .map(|compute| compute.origin.clone())
        .collect();
    if users.is_empty()
        && let Some(nodes) = facts.nodes.seen()
    {
        users.push(format!("running nodes ({})", nodes.describe_use(&role.key)));
    }
    let arn = role.iam_arn();
    let message = format!("{arn} is the role of {}, and {problem}", listed(users, 5));
    Finding::new(rule, message).about(arn.as_str())
}

/// The command that lets the role's nodes in while the map counts.
pub(super) fn add_command(role: &Principal, kind: NodeKind) -> Option<Text> {
    Some(Text::command(format!(
        "aws-auth-guard add {} --as {}",
        shell_quoted(role.iam_arn().as_mapped().as_str()),
        kind.preset()?.name()
    )))
}
