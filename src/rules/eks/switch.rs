//! The switch to `API` turns the map off for good, so whoever has no access entry by then is out.

use super::{HOW_TO_APPROVE, SUPPLY_THE_MAP, list};
use crate::access::{AuthMode, Freshness};
use crate::aws_auth::node::FARGATE_PROXY;
use crate::aws_auth::{Entry, Key};
use crate::rules::Comparison;
use crate::rules::coverage::{Coverage, Shortfall};
use crate::rules::finding::{Finding, Kind, Severity};
use crate::text::{listed, shown};

const SWITCH: &str = "authentication_mode goes to API, which switches aws-auth off and cannot be undone.";

pub fn findings(comparison: &Comparison) -> Vec<Finding> {
    let write = comparison.write;
    let is_switch = write.before.cluster().is_some() && write.before.map_may_count() && !write.after.map_may_count();
    let Some(cluster) = write.after.cluster().filter(|_| is_switch) else { return Vec::new() };
    let (mut lacking, mut doubtful, mut approved) = (Vec::new(), Vec::new(), Vec::new());
    for mapped in comparison.mapped_at_any_time() {
        let Some((is_certain, why)) = gap(comparison, mapped) else { continue };
        let line = format!("- {}: {why}", shown(&mapped.arn));
        match write.approval_of(&mapped.principal) {
            Some(approval) => approved.push(format!("{line} ({approval})")),
            None if is_certain => lacking.push(line),
            None => doubtful.push(line),
        }
    }
    let mut findings = Vec::new();
    let mut add = |severity, kind, message| findings.push(Finding::new(severity, kind, [&cluster.origin], message));
    if !lacking.is_empty() {
        let advice = format!("Apply their access entries first, and switch in a later apply. {HOW_TO_APPROVE}");
        let message = format!("{SWITCH} These would lose their access:\n{}\n{advice}", list(&lacking));
        add(Severity::Blocked, Kind::AccessEntryMissing, message);
    }
    if !doubtful.is_empty() {
        let advice = "Check them with aws eks list-access-entries before you apply.";
        let message =
            format!("{SWITCH} The plan does not show that these keep their access:\n{}\n{advice}", list(&doubtful));
        add(Severity::Warning, Kind::AccessEntryNotShown, message);
    }
    if !approved.is_empty() {
        add(Severity::Note, Kind::LossApproved, format!("{SWITCH} These lose their access:\n{}", list(&approved)));
    }
    let accounts = &comparison.before.accounts;
    if !accounts.is_empty() {
        let message = format!(
            "{SWITCH} Access entries have nothing like mapAccounts, so whoever gets in only by the account {} is out. \
             Give each such role an access entry first.",
            listed(accounts, 10)
        );
        add(Severity::Warning, Kind::AccountsDropped, message);
    }
    let knows = |key| write.before.map.is_whole() || write.old_map().is_some_and(|map| map.text(key).is_some());
    let advice = format!("{SUPPLY_THE_MAP}, to check that each node and admin has an access entry.");
    if !knows(Key::Roles) {
        add(Severity::Warning, Kind::LiveMapNotKnown, format!("{SWITCH} The map is not known. {advice}"));
    } else if !knows(Key::Users) {
        add(Severity::Note, Kind::LiveMapNotKnown, format!("The plan does not show mapUsers. {advice}"));
    }
    findings
}

/// What a principal lacks at the switch, and whether that is a certain loss of protected access.
fn gap(Comparison { policy, write, before, was, will_be, .. }: &Comparison, mapped: &Entry) -> Option<(bool, String)> {
    let (key, was_admin) = (&mapped.principal, was.is_admin(mapped));
    let is_new = write.after.access_entry(key).is_some_and(|entry| entry.freshness == Freshness::New);
    let at_the_switch = was.coverage(mapped, was_admin);
    let is_in_time = before.get(key).is_none()
        || !(is_new || matches!(at_the_switch, Coverage::Missing | Coverage::Weak(Shortfall::NodeOrAdmin, _)));
    // Only EKS writes Fargate's entries, so their shape is proof enough.
    let is_managed = mapped.is_in(FARGATE_PROXY) || write.after.eks.seen()?.compute_with(key).is_some();
    // With entries on, and all of them in sight, one that EKS made would be among them.
    let may_be_made = write.before.may_have_unseen_entries() || write.before.mode() == Some(AuthMode::ConfigMap);
    if write.before.iam.has(key) == Some(false) {
        return None;
    }
    if write.after.access_entry(key).is_some_and(|entry| write.after.has_outlived_its_principal(entry)) {
        return Some((
            was.protects(mapped),
            "its access entry is older than the principal, so it lets nobody in".into(),
        ));
    }
    let why = match will_be.coverage(mapped, was_admin) {
        Coverage::Weak(Shortfall::NodeOrAdmin, why) => return Some((true, why)),
        Coverage::Covered if is_in_time => return None,
        // The entry has hidden the map's since it was made, so the switch changes nothing.
        Coverage::Weak(..) if is_in_time => return None,
        Coverage::Unknown if is_in_time => {
            return Some((false, "what its access entry grants is unknown until apply".into()));
        }
        _ if may_be_made && is_managed && !was_admin => {
            return Some((false, "EKS makes entries for managed node groups and Fargate profiles on its own".into()));
        }
        _ if may_be_made && policy.is_creator(key) => {
            return Some((false, "EKS makes the creator's entry on its own".into()));
        }
        Coverage::Missing if write.after.eks.seen()?.entries_of(Some(key)).is_empty() => {
            "it has no aws_eks_access_entry"
        }
        Coverage::Missing => "EKS will refuse its access entry",
        _ if write.before.mode() == Some(AuthMode::ConfigMap) => "it has no access entry yet",
        _ => "its access entry, or that entry's policy, does not exist yet, and Terraform updates the cluster first",
    };
    Some(if was.protects(mapped) {
        (true, why.to_owned())
    } else {
        (false, format!("{why}; it is not known to be a node or an admin"))
    })
}
