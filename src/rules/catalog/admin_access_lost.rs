//! An admin stops being one, through a write to the map or to RBAC.

use super::Rule;
use crate::access::{IamArn, Lost, Principal};
use crate::rules::comparison::Comparison;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::settings::BindingsMode;
use crate::rules::severity::Severity;
use crate::rules::webhook::map_losses::Guarded;
use crate::text::shown;

pub const RULE: Definition = Definition {
    name: "admin_access_lost",
    family: Family::Write,
    severity: Severity::Error,
    meaning: "An admin stops being one.",
    detail: "It leaves the map, loses the group, the username or the ClusterRoleBinding that made \
        it an admin, or gains {{EC2PrivateDNSName}}, which fails the login of anything but \
        an instance.",
    remedy: "Keep the entry, or approve the loss. To correct an ARN, add the right entry first.",
    checks: &[Check::Write(in_the_map), Check::Write(by_access_entry)],
};

pub(super) fn in_the_map(comparison: &Comparison) -> Vec<Finding> {
    let admin_access = Guarded {
        rule: Rule::AdminAccessLost,
        lost: Lost::Admin,
        is_held_by: &|principal| principal.admin.is_granted(),
    };
    admin_access.findings(comparison)
}

/// A write to RBAC can take away the binding that makes an admin of an access entry's group or
/// username. The webhook knows the entries only where the watcher has stored them.
fn by_access_entry(comparison: &Comparison) -> Vec<Finding> {
    let Comparison { policy, write, .. } = comparison;
    let knows_entries = write.before.eks.seen().is_some();
    if write.object.is_none() || !knows_entries || policy.bindings_mode == BindingsMode::Off {
        return Vec::new();
    }
    let before = policy.on(write.before);
    let after = policy.on(write.after);
    let mut findings = Vec::new();
    for admin in before.admins_lost_in(*after) {
        // One who also loses it by the map's entry is found above.
        let loses_it_in_the_map = before.by_map_alone(&admin.key).admin.is_granted()
            && !after.by_map_alone(&admin.key).admin.is_granted();
        if let Some(binding) = admin.binding()
            && admin.entry().is_some()
            && !loses_it_in_the_map
        {
            let cause = format!(
                "ClusterRoleBinding {} no longer makes its access entry one",
                shown(binding)
            );
            findings.push(loss_by_binding(&admin, binding).because(cause));
        }
    }
    findings
}

/// The loss of an admin by access entry, under the ARN that an approval would name.
pub(super) fn loss_by_binding(admin: &Principal, binding: &str) -> Finding {
    let message = format!("loses admin access ({})", admin.admin_reasons());
    Finding::new(Rule::AdminAccessLost, message)
        .loss(IamArn::new(admin.arn()).as_mapped().as_str(), Lost::Admin)
        .by_binding(binding)
}
