//! Removing a ClusterRoleBinding locks its admins out with no write to the map.

use super::wording::{SUPPLY_THE_MAP, lines_of};
use crate::access::{Facts, IamArn, Lost, PrincipalDiff, Topic};
use crate::aws_auth::PrincipalKey;
use crate::aws_auth::edit::NewEntry;
use crate::rules::comparison::Comparison;
use crate::rules::finding::{Exemption, Finding};
use crate::rules::list::{Rule, Severity};
use crate::rules::settings::BindingsMode;
use crate::rules::webhook::lost_access;
use crate::text::{listed, shown};

pub fn findings(comparison: &Comparison) -> Vec<Finding> {
    let Comparison {
        policy,
        write,
        was,
        will_be,
        ..
    } = comparison;
    if policy.bindings_mode == BindingsMode::Off || write.destroys_cluster() {
        return Vec::new();
    }
    let mut lost = lost_by_entry(comparison);
    if write.after.map_may_count() {
        // The webhook refuses even where an access entry hides the map's, if it enforces this at all.
        let is_real = |key: PrincipalKey| {
            was.resolve(&key).map_entry().is_some() && !will_be.resolve(&key).is_admin()
        };
        let counts = |loss: &Finding| {
            let is_told = lost
                .iter()
                .any(|own| loss.principal_key().is_some_and(|key| own.is_about(&key)));
            loss.binding.is_some()
                && !is_told
                && (policy.bindings_mode == BindingsMode::Enforce
                    || loss.principal_key().is_some_and(is_real))
        };
        let in_map: Vec<Finding> = policy
            .compare_in_cluster(write, lost_access::findings)
            .into_iter()
            .filter(counts)
            .collect();
        lost.extend(in_map);
    }
    if lost.is_empty() {
        Vec::from_iter(unmapped(comparison))
    } else {
        grouped(comparison, lost)
    }
}

/// Only the admins by access entry, where the webhook's own findings are given apart.
pub fn of_entries(comparison: &Comparison) -> Vec<Finding> {
    let is_on = comparison.policy.bindings_mode != BindingsMode::Off;
    grouped(
        comparison,
        if is_on {
            lost_by_entry(comparison)
        } else {
            Vec::new()
        },
    )
}

fn lost_by_entry(
    Comparison {
        policy,
        write,
        shifts,
        ..
    }: &Comparison,
) -> Vec<Finding> {
    let with_old_bindings = Facts {
        rbac: write.before.rbac.clone(),
        ..write.after.clone()
    };
    let lost = shifts
        .iter()
        .filter_map(|shift @ PrincipalDiff { before, .. }| {
            let binding = before
                .entry()
                .and(before.binding())
                .filter(|_| shift.loss_of(Lost::Admin).is_some())?;
            let finding = Finding::new(
                Rule::AdminAccessLost,
                format!("loses admin access ({})", before.admin_grounds()),
            )
            .about(IamArn::new(before.arn()).as_mapped().as_str())
            .because(format!(
                "ClusterRoleBinding {} no longer makes it one",
                shown(binding)
            ));
            policy
                .on(&with_old_bindings)
                .resolve(&before.key)
                .is_admin()
                .then(|| Finding {
                    binding: Some(binding.clone()),
                    ..finding
                })
        });
    lost.collect()
}

fn grouped(comparison: &Comparison, lost: Vec<Finding>) -> Vec<Finding> {
    let lost = lost.into_iter().map(|loss| Finding {
        lifted_by: comparison.lift(&loss),
        ..loss
    });
    let (approved, others): (Vec<_>, Vec<_>) =
        lost.partition(|loss| loss.lifted_by == Some(Exemption::Approvals));
    let is_refused = comparison.policy.bindings_mode == BindingsMode::Enforce
        && others.iter().any(Finding::stands);
    let finding = |rule, losses: Vec<Finding>, lead: &str| {
        let lines: Vec<String> = losses.iter().map(|loss| format!("- {loss}")).collect();
        let message = format!(
            "This change to RBAC takes admin access away{lead}:\n{}",
            lines_of(&lines)
        );
        (!losses.is_empty()).then(|| Finding {
            losses,
            ..Finding::new(rule, message)
        })
    };
    let unapproved = finding(Rule::AdminBindingLost, others, "").map(|finding| {
        finding
            .rated(Severity::error_if(is_refused))
            .remedied("Keep the binding, or bind another of their groups first.")
            .approvable()
    });
    unapproved
        .into_iter()
        .chain(finding(Rule::LossApproved, approved, ", which is approved"))
        .collect()
}

/// Who is in a group that stops being admin is for the map to say.
fn unmapped(Comparison { write, will_be, .. }: &Comparison) -> Option<Finding> {
    let old = &write
        .before
        .rbac
        .seen()
        .filter(|_| write.after.not_checked().contains(&Topic::Map))?
        .admins;
    let is_lost = |username: &str, groups: Vec<String>| {
        !will_be
            .supposing(
                &NewEntry {
                    arn: String::new(),
                    username: username.to_owned(),
                    groups,
                }
                .as_entry(),
            )
            .admin
            .is_granted()
    };
    let groups = old
        .groups
        .keys()
        .filter(|group| is_lost("", vec![(*group).clone()]))
        .map(|name| format!("group {name}"));
    let lost: Vec<String> = groups
        .chain(
            old.users
                .keys()
                .filter(|user| is_lost(user, Vec::new()))
                .map(|name| format!("user {name}")),
        )
        .collect();
    let message = format!(
        "This change to RBAC takes admin access from {}.  The plan does not show who that is.",
        listed(&lost, 10)
    );
    (!lost.is_empty())
        .then(|| Finding::new(Rule::AdminBindingLost, message).remedied(SUPPLY_THE_MAP))
}
