//! Node groups, Fargate profiles, Auto Mode and running nodes whose role does not get in as their kind of node.

use crate::access::{
    AUTO_NODE_POLICY, AuthMode, EntryType, Facts, NodeKind, Obstacle, Principal, Topic,
};
use crate::rules::finding::Finding;
use crate::rules::list::{Rule, Severity};
use crate::rules::protection::Protection;
use crate::text::{listed, shell_quoted};

pub fn finding(state: Protection, role: &Principal) -> Option<Finding> {
    let (facts, key) = (state.facts, &role.key);
    let unmet = role
        .nodes
        .iter()
        .filter(|(_, gets_in)| *gets_in != Some(true))
        .min_by_key(|(_, gets_in)| gets_in.is_none());
    let (kind, gets_in) = unmet
        .copied()
        .or(role
            .nodes
            .is_empty()
            .then_some((NodeKind::Linux, Some(false))))
        .filter(|_| role.is_used)?;
    let say = |severity, rest: &str, remedy: &str| {
        Some(
            about(facts, role, Rule::NodeWithoutAccess, rest)
                .remedied(remedy)
                .rated(severity),
        )
    };
    match (role.obstacle, role.entry().map(|entry| &entry.entry_type)) {
        (Some(Obstacle::NotInIam), _) if !role.node.is_granted() => say(
            Severity::Error,
            &format!("and IAM has no such role{}.", facts.did_you_mean(key)),
            "Replace those nodes, or recreate the role.",
        ),
        // Each of these has a finding of its own, or could not be read.
        (Some(Obstacle::NotInIam | Obstacle::EntryIsOlder), _)
        | (_, Some(None | Some(EntryType::Standard))) => None,
        (_, Some(Some(own))) if *own == kind.entry_type() => say(
            Severity::Error,
            &format!("and its {own} access entry has no policy for Auto Mode."),
            &format!("Associate {AUTO_NODE_POLICY} at cluster scope."),
        )
        .filter(|_| gets_in.is_some()),
        (_, Some(Some(own))) => say(
            Severity::error_if(gets_in.is_some()),
            &format!("and its access entry has type {own}."),
            &format!("Delete it, and create one of type {kind}."),
        ),
        _ if role.unseen.contains(&Topic::Map) => None,
        _ => {
            let remedy = match add_command(role, kind).filter(|_| facts.map_may_count()) {
                Some(command) => format!("Add it: {command}"),
                None => format!("Create an access entry of type {kind} for it."),
            };
            if role.unseen.contains(&Topic::AccessEntries) {
                return say(
                    Severity::Warning,
                    "and aws-auth does not let it in. Its access entry was not checked.",
                    &remedy,
                );
            }
            say(
                Severity::Error,
                &format!(
                    "and it has no way in as a node of type {}.",
                    kind.entry_type()
                ),
                &remedy,
            )
        }
    }
}

pub fn fargate_by_entry_alone(state: Protection, role: &Principal) -> Option<Finding> {
    let (facts, fargate) = (state.facts, NodeKind::Fargate);
    let is_alone =
        role.is_used && role.entry().is_some() && role.nodes.contains(&(fargate, Some(true)));
    (is_alone && facts.mode() == Some(AuthMode::Both) && facts.map.is_whole()).then_some(())?;
    let rest = "and only an access entry lets it in. Users have seen pods fail to start that way.";
    let remedy = format!(
        "Test a new pod, and if it fails, run: {}",
        add_command(role, fargate)?
    );
    (state.by_map_alone(&role.key).lets_in(fargate) != Some(true))
        .then(|| about(facts, role, Rule::FargateByEntryAlone, rest).remedied(remedy))
}

fn about(facts: &Facts, role: &Principal, rule: Rule, rest: &str) -> Finding {
    let mut users: Vec<String> = facts
        .compute()
        .filter(|own| own.runs_as(&role.key))
        .map(|own| own.origin.clone())
        .collect();
    if users.is_empty() {
        users.extend(
            facts
                .nodes
                .seen()
                .map(|nodes| format!("running nodes ({})", nodes.describe_use(&role.key))),
        );
    }
    let arn = role.iam_arn();
    Finding::new(
        rule,
        format!("{arn} is the role of {}, {rest}", listed(users, 5)),
    )
    .about(arn.as_str())
}

/// What lets its nodes in while the map counts.
fn add_command(role: &Principal, kind: NodeKind) -> Option<String> {
    Some(format!(
        "aws-auth-guard add {} --as {}",
        shell_quoted(role.iam_arn().as_mapped().as_str()),
        kind.preset()?.name()
    ))
}
