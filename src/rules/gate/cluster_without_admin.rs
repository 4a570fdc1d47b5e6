//! Only an admin can make the binding that any other way of becoming one needs.

use crate::access::{ADMIN_POLICY, AuthMode, BOOTSTRAP_FLAG, Eks, Principal};
use crate::rules::comparison::Comparison;
use crate::rules::finding::Finding;
use crate::rules::list::{Rule, Severity};

pub fn findings(Comparison { write, will_be, .. }: &Comparison) -> Vec<Finding> {
    let after = write.after;
    let Some(cluster) = after
        .cluster()
        .filter(|cluster| cluster.is_new && cluster.creator_is_admin == Some(false))
    else {
        return Vec::new();
    };
    if cluster.mode == Some(AuthMode::ConfigMap) {
        let message =
            "EKS will refuse a new CONFIG_MAP cluster whose creator gets no admin permissions.";
        let finding = Finding::new(Rule::ClusterWithoutAdmin, message)
            .remedied(format!("Set {BOOTSTRAP_FLAG} = true."));
        return vec![finding.at(&cluster.origin).rated(Severity::Error)];
    }
    let may_have_policy =
        |own: &Principal| own.entry().is_some() && own.has_policy(ADMIN_POLICY) != Some(false);
    let has_nameless_admin = after.accepted_entries(None).next().is_some()
        && after
            .eks
            .seen()
            .into_iter()
            .flat_map(Eks::associations)
            .any(|policy| policy.gives(ADMIN_POLICY) != Some(false));
    if has_nameless_admin || will_be.possible_admins().any(|own| may_have_policy(&own)) {
        return Vec::new();
    }
    let message = "This plan creates a cluster with no admin: neither its creator nor an access entry is one.";
    let remedy = format!("Add an access entry with {ADMIN_POLICY} at cluster scope.");
    vec![
        Finding::new(Rule::ClusterWithoutAdmin, message)
            .remedied(remedy)
            .at(&cluster.origin),
    ]
}
