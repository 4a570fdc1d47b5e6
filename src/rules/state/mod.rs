//! Runs the rules on a cluster as it stands, once the map, EKS, IAM and the nodes are joined.

#[cfg(test)]
mod tests;

use super::catalog::Rule;
use super::decide::{Subject, decide};
use super::definition::Check;
use super::finding::Finding;
use super::protection::Protection;
use crate::access::Topic;

impl Protection<'_> {
    /// Everything that is wrong with the cluster, most severe first.
    pub fn diagnosis(self) -> Vec<Finding> {
        self.diagnosis_by(Rule::ALL)
    }

    /// What these rules find wrong with it.
    pub fn diagnosis_by(self, rules: &[Rule]) -> Vec<Finding> {
        let checks: Vec<Check> = rules.iter().flat_map(|rule| rule.checks()).collect();
        let mut findings = Vec::new();
        for principal in self.everyone() {
            for check in &checks {
                if let Check::Principal(check) = check {
                    findings.extend(check(self, &principal));
                }
            }
        }
        for check in &checks {
            if let Check::Cluster(check) = check {
                findings.extend(check(self));
            }
        }
        let mut findings = decide(findings, Subject::Cluster);
        findings.sort_by_key(|finding| finding.severity);
        findings
    }

    /// Whether the map counts and was not seen, while AWS's side alone shows no admin or leaves a
    /// node role out.
    pub fn is_inconclusive(self) -> bool {
        if !self.facts.not_checked().contains(&Topic::Map) {
            return false;
        }
        let has_admin_by_entry = self
            .everyone()
            .any(|principal| principal.entry().is_some() && principal.is_admin());
        let leaves_nodes_out = self
            .everyone()
            .any(|principal| principal.is_used && !principal.is_node());
        !has_admin_by_entry || leaves_nodes_out
    }
}
