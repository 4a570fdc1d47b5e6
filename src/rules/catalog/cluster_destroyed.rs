//! Renaming a resource is enough to destroy a cluster.

use super::Rule;
use crate::access::Circumstance;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::gate::ProposedChange;
use crate::rules::remedy::Edit;
use crate::rules::severity::Severity;
use crate::text::shown;

pub const RULE: Definition = Definition {
    name: "cluster_destroyed",
    family: Family::Change,
    severity: Severity::Error,
    meaning: "The cluster is destroyed, with every workload in it.",
    detail: "A renamed resource or module does this too.",
    remedy: "Add a moved block. If it is intended, --allow-cluster-delete makes it a note.",
    checks: &[Check::Change(findings)],
};

fn findings(change: &ProposedChange) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (origin, circumstance) in &change.proposal.circumstances {
        if let Circumstance::ClusterDeleted(deletion) = circumstance
            && !deletion.is_replacement
        {
            let mut lines = vec![format!(
                "The cluster \"{}\" is destroyed, with every workload in it.",
                shown(&deletion.name)
            )];
            lines.extend(deletion.reason.clone());
            let finding = Finding::new(Rule::ClusterDestroyed, lines.join("\n"));
            findings.push(finding.at(origin).remedied(Edit::KeepCluster));
        }
    }
    findings
}
