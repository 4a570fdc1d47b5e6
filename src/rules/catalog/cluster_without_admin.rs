//! A cluster that starts with no admin has nobody who could write a binding for one.

use super::Rule;
use crate::access::{ADMIN_POLICY, AuthMode};
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::gate::ProposedChange;
use crate::rules::remedy::Edit;
use crate::rules::severity::Severity;

pub const RULE: Definition = Definition {
    name: "cluster_without_admin",
    family: Family::Change,
    severity: Severity::Warning,
    meaning: "A new cluster has no admin. EKS refuses that in CONFIG_MAP mode.",
    detail: "Its creator gets no admin permissions, and no access entry has the cluster admin \
        policy. In CONFIG_MAP mode it blocks.",
    remedy: "Add an admin's access entry, or set bootstrap_cluster_creator_admin_permissions = \
        true.",
    checks: &[Check::Change(findings)],
};

fn findings(change: &ProposedChange) -> Vec<Finding> {
    let Some(cluster) = change.write.after.cluster() else {
        return Vec::new();
    };
    if !cluster.is_new || cluster.creator_is_admin != Some(false) {
        return Vec::new();
    }
    let finding = if cluster.mode == Some(AuthMode::ConfigMap) {
        let message =
            "EKS will refuse a new CONFIG_MAP cluster whose creator gets no admin permissions.";
        Finding::new(Rule::ClusterWithoutAdmin, message)
            .rated(Severity::Error)
            .remedied(Edit::MakeCreatorAdmin)
    } else if change.will_be.may_have_admin_by_policy() {
        return Vec::new();
    } else {
        let message =
            "This creates a cluster with no admin: neither its creator nor an access entry is one.";
        let remedy = format!("Add an access entry with {ADMIN_POLICY} at cluster scope.");
        Finding::new(Rule::ClusterWithoutAdmin, message).remedied(remedy)
    };
    vec![finding.at(&cluster.origin)]
}
