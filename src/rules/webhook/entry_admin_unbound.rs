//! A write to RBAC takes away the binding that makes an admin of an access entry's group or
//! username. The webhook knows the entries only where the watcher has stored them.

use crate::access::{IamArn, Principal};
use crate::rules::comparison::Comparison;
use crate::rules::finding::Finding;
use crate::rules::list::Rule;
use crate::rules::settings::BindingsMode;
use crate::text::shown;

pub fn findings(Comparison { policy, write, .. }: &Comparison) -> Vec<Finding> {
    let knows_entries = write.before.eks.seen().is_some();
    if write.object.is_none() || !knows_entries || policy.bindings_mode == BindingsMode::Off {
        return Vec::new();
    }
    let before = policy.on(write.before);
    let after = policy.on(write.after);
    // The map's own rule speaks for a principal whose entry in the map stops being an admin too.
    let loses_it_in_the_map = |admin: &Principal| {
        before.by_map_alone(&admin.key).admin.is_granted()
            && !after.by_map_alone(&admin.key).admin.is_granted()
    };
    let mut findings = Vec::new();
    for admin in before.everyone() {
        let Some(binding) = admin.binding() else {
            continue;
        };
        let is_admin_by_entry = admin.entry().is_some() && admin.is_admin();
        if !is_admin_by_entry || after.resolve(&admin.key).is_admin() || loses_it_in_the_map(&admin)
        {
            continue;
        }
        let loss = format!("loses admin access ({})", admin.admin_grounds());
        let cause = format!(
            "ClusterRoleBinding {} no longer makes its access entry one",
            shown(binding)
        );
        let finding = Finding::new(Rule::AdminAccessLost, loss)
            .about(IamArn::new(admin.arn()).as_mapped().as_str())
            .because(cause);
        findings.push(Finding {
            binding: Some(binding.clone()),
            ..finding
        });
    }
    findings
}
