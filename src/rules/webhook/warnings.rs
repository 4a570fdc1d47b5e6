//! What an allowed write is told. A write that only respells, reorders or adds sound entries
//! hears nothing, so that a warning is worth reading.

use crate::access::{Principal, PrincipalDiff};
use crate::aws_auth::node::NODE_PREFIX;
use crate::aws_auth::{DefectKind, Key, Unreadable};
use crate::rules::comparison::Comparison;
use crate::rules::decision::WARN_MODE_PREFIX;
use crate::rules::finding::{Exemption, Finding};
use crate::rules::list::Rule;
use crate::text::shown;

/// Most urgent first.
pub fn warnings(comparison: &Comparison, violations: &[Finding]) -> Vec<String> {
    let Comparison {
        write,
        before,
        after,
        was,
        will_be,
        shifts,
        approvals: [_, approval_left],
        ..
    } = comparison;
    let standing = violations.iter().filter(|violation| violation.stands());
    let mut warnings: Vec<String> = standing
        .map(|violation| format!("{WARN_MODE_PREFIX}: {violation}"))
        .collect();
    warnings.extend(
        violations
            .iter()
            .filter_map(|violation| match violation.lifted_by? {
                Exemption::NodeManager => Some(format!(
                    "excused for node manager {}: {violation}",
                    shown(&write.caller.username)
                )),
                Exemption::AllowRemoval => Some(format!("approved by allow-removal: {violation}")),
                Exemption::BreakGlass => Some(format!("forced by break-glass: {violation}")),
                Exemption::Approvals => None,
            }),
    );
    // What is wrong with the map is no news to someone who writes another object.
    if write.object.is_some() {
        return warnings;
    }
    for key in Key::ALL {
        if let Some(why) = after.unreadable(key) {
            warnings.push(format!(
                "{key} is unreadable, so none of its entries count: {why}"
            ));
        } else if let Some(why @ Unreadable::PastLimit(_)) = before.unreadable(key) {
            warnings.push(format!("the old {key} could not be compared: {why}"));
        }
    }
    let defects = comparison
        .new_defects()
        .filter(|defect| !matches!(defect.kind, DefectKind::Unreadable(_)));
    let (was_hidden, mut hidden) = (was.hidden_creators(), will_be.hidden_creators());
    hidden.retain(|creator| {
        was_hidden.iter().all(|earlier| earlier.arn != creator.arn)
            && creator
                .principal_key()
                .is_none_or(|key| before.get(&key).is_none())
    });
    warnings.extend(defects.chain(&hidden).map(ToString::to_string));
    let standing = if write.before.rbac.is_whole() {
        "it is not a node, an admin or protected"
    } else {
        "a ClusterRoleBinding may make it an admin, since the cluster's RBAC was not checked"
    };
    for removed in unprotected_removals(comparison)
        .filter(|removed| comparison.approval_of(&removed.key).is_none())
    {
        warnings.push(format!(
            "{} loses its access; {standing}",
            shown(removed.arn())
        ));
    }
    for account in before
        .accounts
        .difference(&after.accounts)
        .filter(|_| !is_approved_teardown(comparison))
    {
        warnings.push(format!("account {account} is no longer in mapAccounts"));
    }
    let is_node_admin = |own: &Principal| {
        own.admin.is_granted()
            && own.map_entry().is_some_and(|entry| {
                entry.username.starts_with(NODE_PREFIX) || entry.is_for_instances()
            })
    };
    for PrincipalDiff {
        before: old,
        after: new,
    } in shifts
    {
        let arn = || shown(new.arn());
        if is_node_admin(new) && !is_node_admin(old) {
            warnings.push(format!(
                "{} has a node's username and an admin group ({}), so its instances are admins",
                arn(),
                new.admin_grounds()
            ));
        }
        if approval_left.names(&new.key) && old.mapped.is_none() && new.mapped.is_some() {
            warnings.push(format!(
                "{} is added while allow-removal names it; remove the annotation to protect it",
                arn()
            ));
        }
    }
    warnings
}

/// What `--approvals` turns from a denial or a warning into a note.
pub fn notes(comparison: &Comparison, violations: &[Finding]) -> Vec<String> {
    let write = comparison.write;
    if write.approvals.is_none() {
        return Vec::new();
    }
    let protected = violations
        .iter()
        .filter(|violation| violation.rule != Rule::MassAccessLost)
        .filter_map(|violation| {
            let why = comparison.approval_of(&violation.principal_key()?)?;
            Some(format!("{why}: {violation}"))
        });
    let others = unprotected_removals(comparison).filter_map(|removed| {
        Some(format!(
            "{}: {} loses its access",
            comparison.approval_of(&removed.key)?,
            shown(removed.arn())
        ))
    });
    protected.chain(others).collect()
}

fn is_approved_teardown(Comparison { write, .. }: &Comparison) -> bool {
    write.approvals.is_some() && write.destroys_cluster()
}

fn unprotected_removals<'c, 'a>(
    comparison: &'c Comparison<'a>,
) -> impl Iterator<Item = &'c Principal<'a>> {
    comparison
        .removed()
        .filter(|removed| !comparison.policy.protects(removed))
}
