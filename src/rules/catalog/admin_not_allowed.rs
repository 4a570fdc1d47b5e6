//! Where the operator lists who may be a cluster admin, nobody else may become one.
//!
//! A write or a change is judged only on the admins that it makes. Those who were there before show
//! up in the diagnosis of the cluster, and stop nothing.

use super::Rule;
use crate::access::{ADMIN_POLICY, Association, Bound, Freshness, IN_EKS, IamArn, Principal};
use crate::rules::comparison::Comparison;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::{Effect, Finding};
use crate::rules::gate::ProposedChange;
use crate::rules::protection::Protection;
use crate::rules::settings::Policy;
use crate::rules::severity::Severity;
use crate::rules::unlisted_admins::NewAdmin;
use crate::text::{listed, shown};

pub const RULE: Definition = Definition {
    name: "admin_not_allowed",
    family: Family::Write,
    severity: Severity::Error,
    meaning: "Someone who is not in rules.allowedAdmins is an admin, or becomes one.",
    detail: "It applies to the aws-auth ConfigMap, to RBAC and to access entries. An admin who was \
        there before stops no change, and neither does giving back lost access, which plan and \
        check can tell only with --live. Making an admin of system:authenticated, \
        system:unauthenticated or system:anonymous is refused whenever a list is set, and is a \
        warning otherwise.",
    remedy: "Give it lesser rights, or add it to rules.allowedAdmins. An approval does not lift \
        this, and break-glass does.",
    checks: &[
        Check::Write(in_a_write),
        Check::Change(in_a_change),
        Check::Cluster(in_the_cluster),
    ],
};

const NOT_LISTED: &str = "is not on the list of allowed admins";
const REMEDY: &str = "Give it lesser rights, or add it to rules.allowedAdmins.";
const REMEDY_FOR_EVERYONE: &str = "Bind a group that holds only your admins instead.";

fn in_a_write(comparison: &Comparison) -> Vec<Finding> {
    if !comparison.policy.allowed_admins.is_set() {
        return Vec::new();
    }
    let mut findings = Vec::new();
    for_each_made_by_a_write(comparison, |admin| {
        if admin.is_restored {
            return;
        }
        let admin = &admin.principal;
        let message = format!("becomes an admin ({})", admin.admin_reasons());
        let finding = grant(message).about(admin.arn());
        let finding = finding.because(format!("it {NOT_LISTED}"));
        findings.push(finding.remedied(remedy(comparison.policy, admin)));
    });
    for subject in comparison.everyone_as_new_admin() {
        let finding = grant(everyone(&subject, "becomes")).because("no list allows that");
        findings.push(finding.remedied(REMEDY_FOR_EVERYONE));
    }
    findings
}

/// Visits each unlisted admin whom the write makes.
fn for_each_made_by_a_write(comparison: &Comparison, visit: impl FnMut(&NewAdmin)) {
    let mut admins = comparison.new_unlisted_admins();
    // The webhook's comparison leaves access entries out. A write to RBAC can make an admin of a
    // group that one of them is in, so it is compared again with those that the watcher has stored.
    let write = comparison.write;
    let is_to_rbac = write.object.is_some();
    let with_entries;
    if comparison.policy.allowed_admins.is_set() && is_to_rbac && write.before.eks.seen().is_some()
    {
        with_entries = Comparison::new(comparison.policy, write);
        admins.extend(with_entries.new_unlisted_admins());
    }
    admins.values().for_each(visit);
}

fn remedy(policy: &Policy, admin: &Principal) -> String {
    match policy.allowed_admins.missed_by_its_path(admin) {
        Some(pattern) => format!(
            "{REMEDY} The pattern {} cannot match it, because aws-auth shows no role's path.",
            shown(pattern.as_str())
        ),
        None => REMEDY.to_owned(),
    }
}

/// What a write that passes is told about the list.
pub fn warnings(comparison: &Comparison) -> Vec<String> {
    let mut warnings = Vec::new();
    // Asking this first spares most reviews a second pass over the patterns.
    if comparison.may_restore_an_admin() {
        for_each_made_by_a_write(comparison, |admin| {
            if admin.is_restored {
                warnings.push(restored(admin.principal.arn()));
            }
        });
    }
    if !comparison.policy.allowed_admins.is_set() {
        for subject in comparison.everyone_as_new_admin() {
            warnings.push(everyone(&subject, "becomes"));
        }
    }
    warnings
}

/// What a repair says of an admin whom it brings back.
pub fn restored(arn: &str) -> String {
    format!(
        "{} {NOT_LISTED}, which never stops a repair. Afterwards, add it to rules.allowedAdmins or take its admin access away",
        shown(arn)
    )
}

fn in_a_change(change: &ProposedChange) -> Vec<Finding> {
    let mut findings = Vec::new();
    // For a change that is one write, `in_a_write` has already reported all that the webhook sees.
    if !change.is_one_write() {
        for subject in change.everyone_as_new_admin() {
            findings.push(about_everyone(change.will_be, &subject, "becomes"));
        }
    }
    if !change.policy.allowed_admins.is_set() {
        return findings;
    }
    change
        .policy
        .compare_in_cluster(change.write, |in_cluster| {
            // `in_cluster` leaves access entries out, as the webhook does for the map. So it misses
            // an admin by access entry, and finds one in the map whom an access entry overrides.
            let as_the_webhook_sees = in_cluster.new_unlisted_admins();
            let mut admins = change.new_unlisted_admins();
            for (key, admin) in as_the_webhook_sees {
                if change.is_one_write() {
                    admins.remove(&key);
                } else {
                    admins.entry(key).or_insert(admin);
                }
            }
            findings.extend(admins.values().map(|admin| about_new_admin(change, admin)));
            findings.extend(not_on_the_installed_list(in_cluster));
        });
    findings.extend(policies_out_of_sight(change));
    findings.extend(bindings_of_unseen_members(change));
    findings
}

fn about_new_admin(change: &ProposedChange, admin: &NewAdmin) -> Finding {
    let principal = &admin.principal;
    let arn = IamArn::new(principal.arn());
    let becomes = format!("{arn} becomes an admin ({})", principal.admin_reasons());
    let finding = if admin.is_restored {
        grant(restored(principal.arn()) + ".").rated(Severity::Warning)
    } else if arn.has_placeholder() || arn.is_logical_id() {
        grant(format!(
            "{becomes}. Its ARN is not known yet, so it cannot be found on the list of allowed admins."
        ))
        .remedied(
            "Create the role first, or show its ARN: render the file, or pass --resources or \
             --parameter with a template. A pattern such as arn:aws:iam::*:role/ops needs no account.",
        )
    } else {
        grant(format!("{becomes}, and {NOT_LISTED}.")).remedied(remedy(change.policy, principal))
    };
    finding
        .about(principal.arn())
        .at(place_of(change, principal))
}

/// The resource that most likely makes the admin.
fn place_of<'a>(change: &'a ProposedChange, admin: &'a Principal) -> &'a str {
    let mut policies = admin.policies.iter();
    let policy = policies.find(|policy| policy.gives(ADMIN_POLICY) == Some(true));
    let origin = match (policy, admin.entry(), change.proposal.writes.last()) {
        (Some(policy), ..) => &policy.origin,
        (None, Some(entry), _) => &entry.origin,
        (None, None, Some(write)) => &write.origin,
        (None, None, None) => "",
    };
    if origin == IN_EKS { "" } else { origin }
}

/// One pull request may extend the list and make the admin. The webhook still has the old list.
fn not_on_the_installed_list(in_cluster: &Comparison) -> Vec<Finding> {
    let policy = in_cluster.policy;
    let mut findings = Vec::new();
    for admin in in_cluster.new_admins().into_values() {
        let principal = &admin.principal;
        if !admin.is_restored
            && policy.allowed_admins.allows(principal)
            && !policy.installed_admins.allows(principal)
        {
            let message = format!(
                "{} becomes an admin, and is not yet on the installed guard's list, so the webhook will refuse that.",
                shown(principal.arn())
            );
            findings.push(
                grant(message)
                    .about(principal.arn())
                    .rated(Severity::Warning)
                    .remedied("Upgrade the chart with the new list before you apply this."),
            );
        }
    }
    findings
}

/// The admin policy may go to someone whom `resolve` cannot show as an admin, since the change hides
/// the principal, the policy or the entry. No webhook will see that at apply, so it stops here.
fn policies_out_of_sight(change: &ProposedChange) -> Vec<Finding> {
    let Some(eks) = change.write.after.eks.seen() else {
        return Vec::new();
    };
    let mut findings = Vec::new();
    for policy in eks.associations() {
        if policy.freshness == Freshness::New && policy.gives(ADMIN_POLICY) != Some(false) {
            findings.extend(about_policy(change, policy).map(|finding| finding.at(&policy.origin)));
        }
    }
    findings
}

/// Gives `None` if the policy's holder is listed, was an admin, or is reported as a new admin already.
fn about_policy(change: &ProposedChange, policy: &Association) -> Option<Finding> {
    let make_it_known = "Apply what it depends on first, so that the plan shows it.";
    let Some(arn) = &policy.principal else {
        let message = "This may make an admin, and its principal is unknown until apply.";
        return Some(grant(message.to_owned()).remedied(make_it_known));
    };
    let holder = change.will_be.resolve(&arn.key());
    if change.policy.allowed_admins.allows(&holder)
        || holder.admin.is_granted()
        || change.was.resolve(&holder.key).is_admin()
    {
        return None;
    }
    let finding = if policy.gives(ADMIN_POLICY).is_none() {
        let message = format!("{arn} {NOT_LISTED}, and its new policy is unknown until apply.");
        grant(message).remedied(make_it_known)
    } else if holder.entry().is_none() && change.write.after.may_have_unseen_entries() {
        grant(format!("{arn} gets {ADMIN_POLICY}, and {NOT_LISTED}.")).remedied(REMEDY)
    } else {
        return None;
    };
    Some(finding.about(arn.as_str()))
}

/// Warns of a new admin binding whose members the gate could not see. It does not block, since they
/// may come from an OIDC provider, which the list does not cover.
fn bindings_of_unseen_members(change: &ProposedChange) -> Option<Finding> {
    let unseen = change.what_hides_members()?;
    let after = change.write.after.rbac.seen()?;
    let mut subjects = after.admins_beyond(change.write.before.rbac.seen()?);
    let everyone = after.admins_that_are_everyone();
    subjects.retain(|subject| !everyone.contains(subject));
    if subjects.is_empty() {
        return None;
    }
    let message = format!(
        "This change to RBAC gives admin access to {}. Who that is was not seen, and so was not checked against the list of allowed admins.",
        listed(subjects.iter().map(Bound::to_string), 10)
    );
    Some(
        grant(message)
            .rated(Severity::Warning)
            .without_seeing([unseen]),
    )
}

fn in_the_cluster(state: Protection) -> Vec<Finding> {
    let mut findings = Vec::new();
    for admin in state.unlisted_admins() {
        let message = format!(
            "{} is an admin ({}), and {NOT_LISTED}.",
            shown(admin.arn()),
            admin.admin_reasons()
        );
        let finding = grant(message).about(admin.arn());
        findings.push(finding.remedied(remedy(state.policy, &admin)));
    }
    for subject in state.everyone_as_admin() {
        findings.push(about_everyone(state, &subject, "is"));
    }
    findings
}

fn about_everyone(state: Protection, subject: &Bound, verb: &str) -> Finding {
    grant(everyone(subject, verb) + ".")
        .rated(Severity::error_if(state.policy.allowed_admins.is_set()))
        .remedied(REMEDY_FOR_EVERYONE)
}

fn everyone(subject: &Bound, verb: &str) -> String {
    format!(
        "ClusterRoleBinding {} binds the {subject}, so every such caller {verb} an admin",
        shown(&subject.binding)
    )
}

fn grant(message: String) -> Finding {
    Finding::new(Rule::AdminNotAllowed, message).with_effect(Effect::Grant)
}
