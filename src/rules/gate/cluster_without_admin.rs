//! Only an admin can make the binding that any other way of becoming one needs.

use crate::access::{ADMIN_POLICY, AuthMode, BOOTSTRAP_FLAG, Eks, Principal};
use crate::rules::comparison::Comparison;
use crate::rules::finding::Finding;
use crate::rules::list::{Rule, Severity};

pub fn findings(Comparison { write, will_be, .. }: &Comparison) -> Vec<Finding> {
    let after = write.after;
    let Some(cluster) = after.cluster().filter(|cluster| cluster.is_new && cluster.creator_is_admin == Some(false))
    else {
        return Vec::new();
    };
    if cluster.mode == Some(AuthMode::ConfigMap) {
        let message = format!(
            "EKS will refuse a new CONFIG_MAP cluster whose creator gets no admin permissions, since nobody could ever get \
             in. Set {BOOTSTRAP_FLAG} = true, or use API_AND_CONFIG_MAP with an admin's access entry."
        );
        return vec![Finding::new(Rule::ClusterWithoutAdmin, message).at(&cluster.origin).rated(Severity::Error)];
    }
    let may_have_policy = |own: &Principal| own.entry().is_some() && own.has_policy(ADMIN_POLICY) != Some(false);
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
    let message = format!(
        "This plan creates a cluster with no admin: its creator gets no admin permissions, and no access entry has \
         {ADMIN_POLICY} at cluster scope. Add one, or set {BOOTSTRAP_FLAG} = true."
    );
    vec![Finding::new(Rule::ClusterWithoutAdmin, message).at(&cluster.origin)]
}
