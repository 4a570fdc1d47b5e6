//! A flag that only matters at creation replaces the cluster all the same, and a plan says so in one line.

use crate::access::{BOOTSTRAP_FLAG, Circumstance, Deletion, Proposal};
use crate::rules::finding::Finding;
use crate::rules::list::{Rule, Severity};
use crate::text::{listed, shown};

const INTENDED: &str = "If this is intended, pass --allow-cluster-delete.";

pub fn findings(proposal: &Proposal, is_allowed: bool) -> Vec<Finding> {
    let deletions = proposal
        .circumstances
        .iter()
        .filter_map(|(origin, circumstance)| match circumstance {
            Circumstance::ClusterDeleted(deletion) => {
                Some(finding(deletion, is_allowed).at(origin))
            }
            _ => None,
        });
    deletions.collect()
}

fn finding(
    Deletion {
        name,
        is_replacement,
        forced_by,
        reason,
    }: &Deletion,
    is_allowed: bool,
) -> Finding {
    let (rule, verb) = if *is_replacement {
        (Rule::ClusterReplaced, "replaced")
    } else {
        (Rule::ClusterDestroyed, "destroyed")
    };
    let mut lines = vec![format!(
        "The cluster \"{}\" is {verb}, with every workload in it.",
        shown(name)
    )];
    if !forced_by.is_empty() {
        lines.push(format!(
            "It is forced by {}.",
            listed(forced_by.iter().map(|(path, _)| path), 10)
        ));
    } else if let Some(reason) = reason {
        lines.push(format!(
            "Terraform's reason: {}.",
            shown(&reason.replace('_', " "))
        ));
    }
    let only_at_creation = |path: &str| {
        [BOOTSTRAP_FLAG, "bootstrap_self_managed_addons"]
            .iter()
            .any(|flag| path.ends_with(flag))
    };
    let idle: Vec<_> = forced_by
        .iter()
        .filter(|(path, _)| only_at_creation(path))
        .collect();
    let flags = idle
        .iter()
        .map(|(path, _)| path.rsplit('.').next().unwrap_or_default());
    lines.extend(flags.map(|flag| format!("{} matters only at creation.", shown(flag))));
    lines.extend((!is_allowed && !idle.is_empty()).then(|| INTENDED.to_owned()));
    let remedy = match idle.first() {
        Some(_) => Some(format!(
            "Keep the old value ({}), or add lifecycle {{ ignore_changes = [{}] }}.",
            listed(
                idle.iter()
                    .map(|(_, old)| old.map_or("null".to_owned(), |old| old.to_string())),
                2
            ),
            listed(idle.iter().map(|(path, _)| path), 2)
        )),
        None => (!is_allowed).then(|| INTENDED.to_owned()),
    };
    let severity = if is_allowed {
        Severity::Note
    } else {
        Severity::Error
    };
    Finding {
        remedy,
        severity,
        ..Finding::new(rule, lines.join("\n"))
    }
}
