//! What an allowed write is told. A write that only respells, reorders or adds sound entries
//! hears nothing, so that a warning is worth reading.

use crate::access::{Principal, PrincipalDiff};
use crate::aws_auth::{DefectKind, Key, Unreadable};
use crate::rules::catalog::{Rule, admin_not_allowed};
use crate::rules::comparison::Comparison;
use crate::rules::decision::WARN_MODE_PREFIX;
use crate::rules::finding::{Finding, Outcome};
use crate::text::shown;

/// The most urgent come first.
pub fn warnings(comparison: &Comparison, violations: &[Finding]) -> Vec<String> {
    let mut warnings = about_violations(comparison, violations);
    warnings.extend(admin_not_allowed::warnings(comparison));
    // What is wrong with the map is no news to someone who writes another object.
    if comparison.write.object.is_none() {
        warnings.extend(about_defects(comparison));
        warnings.extend(about_removals(comparison));
        warnings.extend(about_additions(comparison));
    }
    warnings
}

fn about_violations(comparison: &Comparison, violations: &[Finding]) -> Vec<String> {
    let mut warnings = Vec::new();
    for violation in violations.iter().filter(|violation| violation.stands()) {
        warnings.push(format!("{WARN_MODE_PREFIX}: {violation}"));
    }
    for violation in violations {
        let grounds = match violation.outcome {
            Outcome::Excused => {
                let username = shown(&comparison.write.caller.username);
                format!("excused for node manager {username}")
            }
            Outcome::Annotated => "approved by allow-removal".to_owned(),
            Outcome::BreakGlass => "forced by break-glass".to_owned(),
            _ => continue,
        };
        warnings.push(format!("{grounds}: {violation}"));
    }
    warnings
}

fn about_defects(comparison: &Comparison) -> Vec<String> {
    let Comparison { before, after, .. } = comparison;
    let mut warnings = Vec::new();
    for key in Key::ALL {
        if let Some(why) = after.unreadable(key) {
            warnings.push(format!(
                "{key} is unreadable, so none of its entries count: {why}"
            ));
        } else if let Some(why @ Unreadable::PastLimit(_)) = before.unreadable(key) {
            warnings.push(format!("the old {key} could not be compared: {why}"));
        }
    }
    for defect in comparison.new_defects() {
        if !matches!(defect.kind, DefectKind::Unreadable(_)) {
            warnings.push(defect.to_string());
        }
    }
    let hidden_before = comparison.was.hidden_creators();
    for defect in comparison.will_be.hidden_creators() {
        let is_new = hidden_before.iter().all(|old| old.arn != defect.arn);
        let was_mapped = defect
            .principal_key()
            .is_some_and(|key| before.get(&key).is_some());
        if is_new && !was_mapped {
            warnings.push(defect.to_string());
        }
    }
    warnings
}

fn about_removals(comparison: &Comparison) -> Vec<String> {
    let write = comparison.write;
    let standing = if write.before.rbac.is_whole() {
        "it is not a node, an admin or protected"
    } else {
        "a ClusterRoleBinding may make it an admin, since the cluster's RBAC was not checked"
    };
    let mut warnings = Vec::new();
    for removed in unprotected_removals(comparison) {
        if comparison.approval_of(&removed.key).is_none() {
            let arn = shown(removed.arn());
            warnings.push(format!("{arn} loses its access; {standing}"));
        }
    }
    let is_approved_teardown = write.approvals.is_some() && write.destroys_cluster();
    if !is_approved_teardown {
        let kept = &comparison.after.accounts;
        for account in comparison.before.accounts.difference(kept) {
            warnings.push(format!("account {account} is no longer in mapAccounts"));
        }
    }
    warnings
}

fn about_additions(comparison: &Comparison) -> Vec<String> {
    let mut warnings = Vec::new();
    for PrincipalDiff { before, after } in comparison.diffs() {
        if after.makes_nodes_admins() && !before.makes_nodes_admins() {
            warnings.push(format!(
                "{} has a node's username and an admin group ({}), so its instances are admins",
                shown(after.arn()),
                after.admin_reasons()
            ));
        }
        let is_added = before.mapped.is_none() && after.mapped.is_some();
        if is_added && comparison.approvals.after.names(&after.key) {
            warnings.push(format!(
                "{} is added while allow-removal names it; remove the annotation to protect it",
                shown(after.arn())
            ));
        }
    }
    warnings
}

/// Lists what `--approvals` turns from a denial or a warning into a note.
pub fn notes(comparison: &Comparison, violations: &[Finding]) -> Vec<String> {
    let mut notes = Vec::new();
    let Some(approvals) = comparison.write.approvals else {
        return notes;
    };
    for violation in violations {
        // Each principal of a mass removal gets its line below, or under its own rule.
        if let Outcome::Approved(why) = violation.outcome
            && violation.rule != Rule::MassAccessLost
        {
            notes.push(format!("{why}: {violation}"));
            notes.extend(
                violation
                    .key_without_path()
                    .and_then(|key| approvals.remark_on(&key)),
            );
        }
    }
    for removed in unprotected_removals(comparison) {
        if let Some(why) = comparison.approval_of(&removed.key) {
            notes.push(format!("{why}: {} loses its access", shown(removed.arn())));
        }
    }
    notes
}

fn unprotected_removals<'c, 'a>(
    comparison: &'c Comparison<'a>,
) -> impl Iterator<Item = &'c Principal<'a>> {
    comparison
        .removed()
        .filter(|removed| !comparison.policy.protects(removed))
}
