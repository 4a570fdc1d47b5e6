//! A flag that only matters at creation replaces the cluster all the same, and a plan says so in one line.

use crate::access::{BOOTSTRAP_FLAG, Circumstance, Deletion, Proposal};
use crate::rules::finding::Finding;
use crate::rules::list::{Rule, Severity};
use crate::text::{listed, shown};

pub fn findings(proposal: &Proposal, is_allowed: bool) -> Vec<Finding> {
    let deletions = proposal.circumstances.iter().filter_map(|(origin, circumstance)| match circumstance {
        Circumstance::ClusterDeleted(deletion) => Some(finding(deletion, is_allowed).at(origin)),
        _ => None,
    });
    deletions.collect()
}

fn finding(Deletion { name, is_replacement, forced_by, reason }: &Deletion, is_allowed: bool) -> Finding {
    let (rule, verb) =
        if *is_replacement { (Rule::ClusterReplaced, "replaced") } else { (Rule::ClusterDestroyed, "destroyed") };
    let mut lines = vec![format!("The cluster \"{}\" is {verb}, with every workload in it.", shown(name))];
    if !forced_by.is_empty() {
        lines.push(format!("It is forced by {}.", listed(forced_by.iter().map(|(path, _)| path), 10)));
    } else if let Some(reason) = reason {
        lines.push(format!("Terraform's reason: {}.", shown(&reason.replace('_', " "))));
    }
    for (path, old) in forced_by {
        let Some(flag) =
            [BOOTSTRAP_FLAG, "bootstrap_self_managed_addons"].into_iter().find(|flag| path.ends_with(flag))
        else {
            continue;
        };
        let old = old.map_or("null".to_owned(), |old| old.to_string());
        let instead =
            if flag == BOOTSTRAP_FLAG { " Grant access with an access entry (aws_eks_access_entry)." } else { "" };
        lines.push(format!(
            "{flag} matters only at creation, so changing it gains nothing. Keep the old value ({old}), or add \
             lifecycle {{ ignore_changes = [{}] }}.{instead}",
            shown(path)
        ));
    }
    lines.extend((!is_allowed).then(|| "If this is intended, pass --allow-cluster-delete.".to_owned()));
    Finding::new(rule, lines.join("\n")).rated(if is_allowed { Severity::Note } else { Severity::Error })
}
