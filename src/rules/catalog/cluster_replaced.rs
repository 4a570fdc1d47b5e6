//! A setting that matters only at creation replaces the cluster all the same, and a plan says so in
//! one line.

use super::Rule;
use crate::access::{Circumstance, Deletion};
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::gate::ProposedChange;
use crate::rules::remedy::Edit;
use crate::rules::severity::Severity;
use crate::text::{listed, shown};

pub const RULE: Definition = Definition {
    name: "cluster_replaced",
    family: Family::Change,
    severity: Severity::Error,
    meaning: "The cluster is replaced, with every workload in it.",
    detail: "The finding names the attribute that forces it. \
        bootstrap_cluster_creator_admin_permissions and bootstrap_self_managed_addons matter \
        only at creation, so changing them gains nothing.",
    remedy: "Keep the old value, or add ignore_changes for it. Grant access with \
        aws_eks_access_entry. --allow-cluster-delete makes it a note.",
    checks: &[Check::Change(findings)],
};

fn findings(change: &ProposedChange) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (origin, circumstance) in &change.proposal.circumstances {
        if let Circumstance::ClusterDeleted(deletion) = circumstance
            && deletion.is_replacement
        {
            findings.push(finding(deletion).at(origin));
        }
    }
    findings
}

fn finding(deletion: &Deletion) -> Finding {
    let mut lines = vec![format!(
        "The cluster \"{}\" is replaced, with every workload in it.",
        shown(&deletion.name)
    )];
    if !deletion.forced_by.is_empty() {
        let paths = deletion.forced_by.iter().map(|(path, _)| path);
        lines.push(format!("It is forced by {}.", listed(paths, 10)));
    }

    lines.extend(deletion.reason.clone());

    let mut paths = Vec::new();
    let mut old_values = Vec::new();
    for (path, old_value) in &deletion.forced_by {
        let name = path.rsplit('.').next().unwrap_or(path);
        if matters_only_at_creation(name) {
            lines.push(format!("{} matters only at creation.", shown(name)));
            paths.push(path);
            old_values.push(old_value.map_or("null".to_owned(), |flag| flag.to_string()));
        }
    }

    let finding = Finding::new(Rule::ClusterReplaced, lines.join("\n"));
    if paths.is_empty() {
        return finding;
    }
    finding.remedied(Edit::KeepCreationSettings {
        names: listed(paths, 2),
        old_values: listed(old_values, 2),
    })
}

/// Terraform writes these names with underscores, and CloudFormation in camel case.
fn matters_only_at_creation(name: &str) -> bool {
    matches!(
        name.replace('_', "").to_ascii_lowercase().as_str(),
        "bootstrapclustercreatoradminpermissions" | "bootstrapselfmanagedaddons"
    )
}
