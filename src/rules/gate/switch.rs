//! The switch to `API` turns the map off for good, so whoever has no access entry by then is out.

use super::wording::{SUPPLY_THE_MAP, lines_of};
use crate::access::{AccessEntry, AuthMode, Freshness, NodeKind, Obstacle, Principal};
use crate::aws_auth::{Entry, Key};
use crate::rules::comparison::Comparison;
use crate::rules::finding::Finding;
use crate::rules::list::{Rule, Severity};
use crate::text::{listed, shown};

const SWITCH: &str = "The mode goes to API, which switches aws-auth off and cannot be undone.";

pub fn findings(comparison: &Comparison, updates_cluster_first: bool) -> Vec<Finding> {
    let write = comparison.write;
    let is_switch = write.before.cluster().is_some()
        && write.before.map_may_count()
        && !write.after.map_may_count();
    let Some(cluster) = write.after.cluster().filter(|_| is_switch) else {
        return Vec::new();
    };
    let (mut lacking, mut doubtful, mut approved) = (Vec::new(), Vec::new(), Vec::new());
    for mapped in comparison.mapped_at_any_time() {
        let Some((is_certain, why)) = gap(comparison, mapped, updates_cluster_first) else {
            continue;
        };
        let line = format!("- {}: {why}", shown(&mapped.arn));
        match comparison.approval_of(&mapped.principal) {
            Some(approval) => approved.push(format!("{line} ({approval})")),
            None if is_certain => lacking.push(line),
            None => doubtful.push(line),
        }
    }
    let listing = |rule, lead: &str, lines: &[String]| {
        (!lines.is_empty())
            .then(|| Finding::new(rule, format!("{SWITCH} {lead}:\n{}", lines_of(lines))))
    };
    let accounts = &comparison.before.accounts;
    let accounts = (!accounts.is_empty()).then(|| {
        let message = format!(
            "{SWITCH} Whoever gets in only by mapAccounts ({}) is out.",
            listed(accounts, 10)
        );
        Finding::new(Rule::AccountsDropped, message)
            .remedied("Give each such role an access entry first.")
    });
    let unknown_map = match [Key::Roles, Key::Users].map(|key| write.before.knows(key)) {
        [false, _] => Some(Finding::new(
            Rule::LiveMapNotKnown,
            format!("{SWITCH} The map is not known."),
        )),
        [true, false] => Some(
            Finding::new(Rule::LiveMapNotKnown, "The change does not show mapUsers.")
                .rated(Severity::Note),
        ),
        [true, true] => None,
    };
    let findings = [
        listing(
            Rule::AccessEntryMissing,
            "These would lose their access",
            &lacking,
        )
        .map(|own| {
            own.remedied("Apply their access entries first, and switch in a later apply.")
                .approvable()
        }),
        listing(
            Rule::AccessEntryNotShown,
            "Nothing shows that these keep their access",
            &doubtful,
        )
        .map(|own| own.remedied("Before you apply, check them with aws eks list-access-entries.")),
        listing(Rule::LossApproved, "These lose their access", &approved),
        accounts,
        unknown_map.map(|own| own.remedied(SUPPLY_THE_MAP)),
    ];
    findings
        .into_iter()
        .flatten()
        .map(|finding| finding.at(&cluster.origin))
        .collect()
}

/// What a principal lacks at the switch, and whether that is a certain loss of protected access.
fn gap(
    Comparison {
        policy,
        write,
        before,
        was,
        will_be,
        ..
    }: &Comparison,
    mapped: &Entry,
    is_cluster_first: bool,
) -> Option<(bool, String)> {
    let (key, had) = (
        &mapped.principal,
        Some(was.supposing(mapped)).filter(|had| had.gets_in != Some(false))?,
    );
    let (then, now) = (was.resolve(key), will_be.resolve(key));
    let entry = now
        .entry()
        .filter(|entry| entry.freshness != Freshness::ByEks);
    if now.obstacle == Some(Obstacle::EntryIsOlder) {
        return Some((
            policy.protects(&had),
            "its access entry is older than the principal, so it lets nobody in".into(),
        ));
    }
    let vital_loss = |own: &Principal| {
        had.real_losses(own)
            .into_iter()
            .find(|loss| loss.is_vital() && loss.is_certain)
    };
    let is_late = is_cluster_first
        && before.get(key).is_some()
        && (entry.is_some_and(AccessEntry::is_being_made)
            || then.entry().is_none()
            || vital_loss(&then).is_some());
    let has_nameless = write.after.accepted_entries(None).next().is_some();
    if entry.is_some() {
        if let Some(loss) = vital_loss(&now) {
            return Some((true, loss.words));
        }
        // One that grants less has hidden the map's since it was made, so the switch changes nothing.
        if !is_late && had.real_losses(&now).iter().all(|loss| loss.is_certain) {
            return None;
        }
    }
    // Only EKS writes Fargate's entries, so their shape is proof enough.
    let is_managed =
        had.lets_in(NodeKind::Fargate) == Some(true) || write.after.compute_with(key).is_some();
    // With entries on, and all of them in sight, one that EKS made would be among them.
    let may_be_made =
        write.before.may_have_unseen_entries() || write.before.mode() == Some(AuthMode::ConfigMap);
    let doubt = |why: &str| Some((false, why.to_owned()));
    let why = match entry {
        _ if !is_late && (entry.is_some() || has_nameless) => {
            return doubt("what its access entry grants is not known");
        }
        _ if may_be_made && is_managed && !had.is_admin() => {
            return doubt(
                "EKS makes entries for managed node groups and Fargate profiles on its own",
            );
        }
        _ if may_be_made && was.creator(key).is_some() => {
            return doubt("EKS makes the creator's entry on its own");
        }
        None if write
            .after
            .eks
            .seen()?
            .entries_of(Some(key))
            .iter()
            .any(|entry| entry.freshness == Freshness::New) =>
        {
            "EKS will refuse its access entry"
        }
        None if !has_nameless && is_cluster_first => "it has no aws_eks_access_entry",
        None if !has_nameless => "it has no access entry",
        _ if write.before.mode() == Some(AuthMode::ConfigMap) => "it has no access entry yet",
        _ => {
            "its access entry, or that entry's policy, does not exist yet, and Terraform updates the cluster first"
        }
    };
    if policy.protects(&had) {
        Some((true, why.to_owned()))
    } else {
        doubt(&format!("{why}; it is not known to be a node or an admin"))
    }
}
