//! Removing a ClusterRoleBinding locks its admins out with no write to the map.

use super::{HOW_TO_APPROVE, SUPPLY_THE_MAP, list};
use crate::rules::finding::{Finding, Kind, Severity};
use crate::rules::settings::BindingsMode;
use crate::rules::violation::{Lift, Violation};
use crate::rules::{Comparison, rules};
use crate::text::listed;

pub fn findings(comparison: &Comparison) -> Vec<Finding> {
    let Comparison { policy, write, .. } = comparison;
    if policy.bindings_mode == BindingsMode::Off || !write.after.map_may_count() {
        return Vec::new();
    }
    let mut lost = rules::lost_access(comparison);
    lost.retain(|violation| violation.binding.is_some());
    if lost.is_empty() {
        return Vec::from_iter(unmapped(comparison));
    }
    for violation in &mut lost {
        violation.lifted_by = comparison.lift(violation);
    }
    let (approved, others): (Vec<_>, Vec<_>) =
        lost.into_iter().partition(|violation| violation.lifted_by == Some(Lift::Approvals));
    let is_refused = others.iter().any(|violation| violation.stands() && policy.enforces(violation));
    let finding = |severity, kind, losses: Vec<Violation>, ending: &str| {
        let lines: Vec<String> = losses.iter().map(|violation| format!("- {violation}")).collect();
        let message = format!("This change to RBAC takes admin access away:\n{}\n{ending}", list(&lines));
        (!losses.is_empty()).then(|| Finding { losses, ..Finding::new(severity, kind, [""; 0], message) })
    };
    let severity = if is_refused { Severity::Blocked } else { Severity::Warning };
    let advice = format!("Keep the binding, or bind another of their groups first. {HOW_TO_APPROVE}");
    let findings = [
        finding(severity, Kind::AdminBindingLost, others, &advice),
        finding(Severity::Note, Kind::LossApproved, approved, "This is approved."),
    ];
    findings.into_iter().flatten().collect()
}

/// Who is in a group that stops being admin is for the map to say.
fn unmapped(Comparison { write, will_be, .. }: &Comparison) -> Option<Finding> {
    let old = &write.before.rbac.seen().filter(|_| !write.after.map.is_whole())?.admins;
    let groups = old.groups.keys().filter(|group| !will_be.makes_admin("", std::slice::from_ref(group)));
    let users = old.users.keys().filter(|user| !will_be.makes_admin(user, &[]));
    let lost: Vec<String> =
        groups.map(|name| format!("group {name}")).chain(users.map(|name| format!("user {name}"))).collect();
    let message = format!(
        "This change to RBAC takes admin access from {}. The plan does not show who that is. {SUPPLY_THE_MAP}.",
        listed(&lost, 10)
    );
    (!lost.is_empty()).then(|| Finding::new(Severity::Warning, Kind::AdminBindingLost, [""; 0], message))
}
