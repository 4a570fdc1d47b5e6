//! Removing a ClusterRoleBinding locks its admins out with no write to the map.

use super::Rule;
use crate::access::Lost;
use crate::aws_auth::edit::NewEntry;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::gate::ProposedChange;
use crate::rules::settings::BindingsMode;
use crate::rules::severity::Severity;
use crate::rules::webhook::map_losses::unbound;
use crate::text::listed;

pub const RULE: Definition = Definition {
    name: "admin_binding_lost",
    family: Family::Change,
    severity: Severity::Error,
    meaning: "A change to a ClusterRoleBinding or a ClusterRole costs an admin.",
    detail: "Its admins are locked out with no write to the map. It also blocks where a group or \
        a user stops being an admin and its members were not seen. --bindings-mode warn on \
        the command line makes it a warning.",
    remedy: "Keep the binding, bind another of their groups first, or approve the loss. --live, \
        --aws-auth and --aws show who is in a group.",
    checks: &[Check::ChangeInPlace(findings)],
};

fn findings(change: &ProposedChange) -> Vec<Finding> {
    let write = change.write;
    if change.policy.bindings_mode == BindingsMode::Off || write.before.has_same_rbac(write.after) {
        return Vec::new();
    }
    let mut losses = of_access_entries(change);
    // A file's write is judged together with its RBAC objects, and that covers the map's admins.
    if write.after.map_may_count() && !change.is_one_write() {
        // The webhook refuses this even where an access entry hides the map's entry.
        let in_the_map = change
            .policy
            .compare_in_cluster(write, super::admin_access_lost::in_the_map);
        losses.extend(in_the_map.into_iter().filter(|loss| loss.binding.is_some()));
    }
    if losses.is_empty() {
        return Vec::from_iter(of_unseen_members(change));
    }
    losses.into_iter().map(finding).collect()
}

fn finding(loss: Finding) -> Finding {
    let mut finding = Finding::new(Rule::AdminBindingLost, loss.to_string())
        .with_effect(loss.effect)
        .under("This change to RBAC takes admin access away:")
        .remedied("Keep the binding, or bind another of their groups first.");
    finding.arn = loss.arn.clone();
    finding.binding = loss.binding.clone();
    finding.losses = vec![loss];
    finding
}

fn of_access_entries(change: &ProposedChange) -> Vec<Finding> {
    let with_old_bindings = change.with_old_bindings();
    let with_old_bindings = change.policy.on(&with_old_bindings);
    let mut losses = Vec::new();
    for diff in change.diffs() {
        let admin = &diff.before;
        if let Some(binding) = admin.binding()
            && admin.entry().is_some()
            && diff.loss_of(Lost::Admin).is_some()
            && with_old_bindings.resolve(&admin.key).is_admin()
        {
            let loss = super::admin_access_lost::loss_by_binding(admin, binding);
            losses.push(loss.because(unbound(binding)));
        }
    }
    losses
}

/// A group or a user stops being an admin, and whatever would say who that is was not seen.
fn of_unseen_members(change: &ProposedChange) -> Option<Finding> {
    let unseen = change.what_hides_members()?;
    let stays_admin = |username: &str, groups: Vec<String>| {
        let member = NewEntry {
            arn: String::new(),
            username: username.to_owned(),
            groups,
        };
        change
            .will_be
            .supposing(&member.as_entry())
            .admin
            .is_granted()
    };
    let admins = &change.write.before.rbac.seen()?.admins;
    let mut subjects = Vec::new();
    for group in admins.groups.keys() {
        if !stays_admin("", vec![group.clone()]) {
            subjects.push(format!("group {group}"));
        }
    }
    for user in admins.users.keys() {
        if !stays_admin(user, Vec::new()) {
            subjects.push(format!("user {user}"));
        }
    }
    if subjects.is_empty() {
        return None;
    }
    let message = format!(
        "This change to RBAC takes admin access from {}, and who that is was not seen.",
        listed(&subjects, 10)
    );
    Some(
        Finding::new(Rule::AdminBindingLost, message)
            .without_seeing([unseen])
            .remedied("Keep the binding."),
    )
}
