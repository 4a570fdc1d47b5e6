//! Nodes whose role loses its entry in the map go NotReady within minutes.

use super::Rule;
use crate::access::Lost;
use crate::rules::comparison::Comparison;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::severity::Severity;
use crate::rules::webhook::map_losses::Guarded;

pub const RULE: Definition = Definition {
    name: "node_access_lost",
    family: Family::Write,
    severity: Severity::Error,
    meaning: "A node role leaves the map, or loses a group or the username that its nodes need.",
    detail: "A principal in system:nodes leaves the map, or loses system:nodes, \
        system:bootstrappers, system:node-proxier or eks:kube-proxy-windows. So does one \
        whose working node username changes. A broken username may be corrected.",
    remedy: "Keep the entry until its nodes are gone, then approve its removal.",
    checks: &[Check::Write(findings)],
};

fn findings(comparison: &Comparison) -> Vec<Finding> {
    let node_access = Guarded {
        rule: Rule::NodeAccessLost,
        lost: Lost::Node,
        is_held_by: &|principal| principal.node.is_granted(),
    };
    node_access.findings(comparison)
}
