//! What is wrong with one state of a cluster, once the map, EKS, IAM and the nodes are joined.

mod admins;
mod entry_hides_map;
mod entry_older_than_principal;
mod idle_map;
mod map_defect;
mod node_role_with_standard_entry;
mod node_without_access;
mod principal_missing;
mod principal_not_checked;
mod rescue_entry_left;
#[cfg(test)]
mod tests;

use super::finding::Finding;
use super::protection::Protection;
use crate::access::{Principal, Topic};

const OF_EACH_PRINCIPAL: [fn(Protection, &Principal) -> Option<Finding>; 8] = [
    principal_missing::finding,
    principal_not_checked::finding,
    entry_older_than_principal::finding,
    node_role_with_standard_entry::finding,
    entry_hides_map::finding,
    rescue_entry_left::finding,
    node_without_access::finding,
    node_without_access::fargate_by_entry_alone,
];
const OF_THE_CLUSTER: [fn(Protection) -> Vec<Finding>; 4] = [
    principal_missing::at_earlier_paths,
    map_defect::findings,
    idle_map::findings,
    admins::findings,
];

impl Protection<'_> {
    /// Most severe first.
    pub fn diagnosis(self) -> Vec<Finding> {
        let mut findings = Vec::new();
        for principal in self.everyone() {
            findings.extend(
                OF_EACH_PRINCIPAL
                    .iter()
                    .filter_map(|rule| rule(self, &principal)),
            );
        }
        findings.extend(OF_THE_CLUSTER.iter().flat_map(|rule| rule(self)));
        findings.sort_by_key(|finding| finding.severity);
        findings
    }

    /// The map counts and was not seen, and AWS's side alone shows no admin or leaves a node role out.
    pub fn is_inconclusive(self) -> bool {
        self.facts.not_checked().contains(&Topic::Map)
            && (!self
                .everyone()
                .any(|own| own.entry().is_some() && own.is_admin())
                || self.everyone().any(|own| own.is_used && !own.is_node()))
    }

    /// By what decides for it, or by the entry in the map that this hides.
    fn matters(self, principal: &Principal) -> bool {
        principal.is_used
            || self.policy.protects(principal)
            || principal
                .mapped
                .is_some_and(|mapped| self.policy.protects(&self.supposing(mapped)))
    }
}
