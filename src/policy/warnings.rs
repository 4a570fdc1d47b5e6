//! What an allowed write is told. A write that only respells, reorders or adds sound entries
//! hears nothing, so that a warning is worth reading.

use super::overrides::Approval;
use super::protection::is_for_instances;
use super::{Comparison, Lift, Violation};
use crate::aws_auth::{DefectKind, Entry, Key, Unreadable};
use crate::text::shown;

/// Most urgent first. `approval` is the one that the write leaves on the map.
pub fn warnings(comparison: &Comparison, violations: &[Violation], approval: &Approval) -> Vec<String> {
    let Comparison { policy, write, before, after, .. } = comparison;
    let mut warnings = Vec::new();
    warnings.extend(violations.iter().filter_map(|violation| match violation.lifted_by? {
        Lift::NodeManager => Some(format!("excused for node manager {}: {violation}", shown(&write.caller.username))),
        Lift::AllowRemoval => Some(format!("approved by allow-removal: {violation}")),
        Lift::BreakGlass => Some(format!("forced by break-glass: {violation}")),
    }));
    for key in Key::ALL {
        if let Some(why) = after.unreadable(key) {
            warnings.push(format!("{key} is unreadable, so none of its entries count: {why}"));
        } else if let Some(why @ Unreadable::PastLimit(_)) = before.unreadable(key) {
            warnings.push(format!("the old {key} could not be compared: {why}"));
        }
    }
    let defects = comparison.new_defects().filter(|defect| !matches!(defect.kind, DefectKind::Unreadable(_)));
    warnings.extend(defects.map(ToString::to_string));
    for (key, entry) in before.principals() {
        if after.get(key).is_none() && !policy.protects(key, entry) {
            warnings.push(format!("{} loses its access; it is not a node, an admin or protected", shown(&entry.arn)));
        }
    }
    for account in before.accounts.difference(&after.accounts) {
        warnings.push(format!("account {account} is no longer in mapAccounts"));
    }
    let is_node_admin = |entry: &Entry| {
        (entry.username.starts_with("system:node:") || is_for_instances(entry)) && policy.is_admin(entry)
    };
    for (key, entry) in after.principals() {
        if is_node_admin(entry) && !before.get(key).is_some_and(is_node_admin) {
            let (arn, grounds) = (shown(&entry.arn), policy.admin_grounds(entry));
            warnings.push(format!(
                "{arn} has a node's username and an admin group ({grounds}), so its instances are admins"
            ));
        }
        if approval.names(key) && before.get(key).is_none() {
            warnings.push(format!(
                "{} is added while allow-removal names it; remove the annotation to protect it",
                shown(&entry.arn)
            ));
        }
    }
    warnings
}
