//! What an allowed write is told. A write that only respells, reorders or adds sound entries
//! hears nothing, so that a warning is worth reading.

use super::protection::Protection;
use super::violation::{Lift, Reason, Violation};
use super::{Comparison, WARN_MODE_PREFIX, creator};
use crate::aws_auth::node::NODE_PREFIX;
use crate::aws_auth::{DefectKind, Entry, Key, Unreadable};
use crate::text::shown;

/// Most urgent first.
pub fn warnings(comparison: &Comparison, violations: &[Violation]) -> Vec<String> {
    let Comparison { write, before, after, was, will_be, approvals: [_, approval_left], .. } = comparison;
    let standing = violations.iter().filter(|violation| violation.stands());
    let mut warnings: Vec<String> = standing.map(|violation| format!("{WARN_MODE_PREFIX}: {violation}")).collect();
    warnings.extend(violations.iter().filter_map(|violation| match violation.lifted_by? {
        Lift::NodeManager => Some(format!("excused for node manager {}: {violation}", shown(&write.caller.username))),
        Lift::AllowRemoval => Some(format!("approved by allow-removal: {violation}")),
        Lift::BreakGlass => Some(format!("forced by break-glass: {violation}")),
        Lift::Approvals => None,
    }));
    // What is wrong with the map is no news to someone who writes another object.
    if write.object.is_some() {
        return warnings;
    }
    for key in Key::ALL {
        if let Some(why) = after.unreadable(key) {
            warnings.push(format!("{key} is unreadable, so none of its entries count: {why}"));
        } else if let Some(why @ Unreadable::PastLimit(_)) = before.unreadable(key) {
            warnings.push(format!("the old {key} could not be compared: {why}"));
        }
    }
    let defects = comparison.new_defects().filter(|defect| !matches!(defect.kind, DefectKind::Unreadable(_)));
    warnings.extend(defects.chain(&creator::newly_hidden(comparison)).map(ToString::to_string));
    let standing = if write.before.rbac.is_whole() {
        "it is not a node, an admin or protected"
    } else {
        "a ClusterRoleBinding may make it an admin, since the cluster's RBAC was not checked"
    };
    for entry in unprotected_removals(comparison).filter(|entry| write.approval_of(&entry.principal).is_none()) {
        warnings.push(format!("{} loses its access; {standing}", shown(&entry.arn)));
    }
    for account in before.accounts.difference(&after.accounts).filter(|_| !is_approved_teardown(comparison)) {
        warnings.push(format!("account {account} is no longer in mapAccounts"));
    }
    let is_node_admin = |state: &Protection, entry: &Entry| {
        state.is_admin(entry) && (entry.username.starts_with(NODE_PREFIX) || entry.is_for_instances())
    };
    for (key, entry) in after.principals() {
        if is_node_admin(will_be, entry) && !before.get(key).is_some_and(|old| is_node_admin(was, old)) {
            let (arn, grounds) = (shown(&entry.arn), will_be.admin_grounds(entry));
            warnings.push(format!(
                "{arn} has a node's username and an admin group ({grounds}), so its instances are admins"
            ));
        }
        if approval_left.names(key) && before.get(key).is_none() {
            warnings.push(format!(
                "{} is added while allow-removal names it; remove the annotation to protect it",
                shown(&entry.arn)
            ));
        }
    }
    warnings
}

/// What `--approvals` turns from a denial or a warning into a note.
pub fn notes(comparison: &Comparison, violations: &[Violation]) -> Vec<String> {
    let write = comparison.write;
    if write.approvals.is_none() {
        return Vec::new();
    }
    let protected =
        violations.iter().filter(|violation| violation.reason != Reason::MassAccessLost).filter_map(|violation| {
            let why = write.approval_of(&violation.principal_key()?)?;
            Some(format!("{why}: {violation}"))
        });
    let others = unprotected_removals(comparison).filter_map(|entry| {
        Some(format!("{}: {} loses its access", write.approval_of(&entry.principal)?, shown(&entry.arn)))
    });
    protected.chain(others).collect()
}

fn is_approved_teardown(Comparison { write, .. }: &Comparison) -> bool {
    write.approvals.is_some() && write.destroys_cluster()
}

fn unprotected_removals<'a>(Comparison { before, after, was, .. }: &'a Comparison) -> impl Iterator<Item = &'a Entry> {
    before.principals().filter(|(key, entry)| after.get(key).is_none() && !was.protects(entry)).map(|(_, entry)| entry)
}
