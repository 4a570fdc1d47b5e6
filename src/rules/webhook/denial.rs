//! Words a denial: what would be lost, why, and what to do next.

use std::collections::HashSet;

use jiff::SignedDuration;

use crate::access::IamArn;
use crate::aws_auth::{ALLOW_REMOVAL, ALLOW_UNTIL, BREAK_GLASS, NAME, NAMESPACE};
use crate::rules::catalog::Rule;
use crate::rules::comparison::Comparison;
use crate::rules::decision::Denial;
use crate::rules::finding::{Finding, Outcome};
use crate::rules::overrides::break_glass_flaw;
use crate::rules::write::Write;
use crate::text::{fitted, listed, shell_quoted, shown};

const MAX_LIST_BYTES: usize = 6000;
const MAX_ARNS_IN_COMMAND: usize = 50;
const MAX_COMMAND_BYTES: usize = 32 << 10;

pub fn denial(comparison: &Comparison, violations: &[Finding]) -> Denial {
    let write = comparison.write;
    let standing: Vec<&Finding> = violations
        .iter()
        .filter(|violation| violation.stands())
        .collect();

    let mut explanation = vec![opening(comparison, &standing)];
    for line in fitted(standing.iter(), MAX_LIST_BYTES) {
        explanation.push(format!("- {line}"));
    }
    explanation.extend(takeover(write));
    for why in overrides_not_counted(comparison, &standing) {
        explanation.push(format!("Override not counted: {why}."));
    }
    explanation.extend(advice(comparison, &standing).into_iter().map(str::to_owned));
    explanation.extend(advice_on_grants(&standing));

    let mut denial = Denial {
        explanation,
        how_to_approve: None,
        command: None,
    };
    if standing.iter().any(|violation| !violation.is_loss()) {
        return denial;
    }
    if write.old_map().is_some() || write.object.is_some() {
        let lead = "If the loss is intended, approve it for an hour, then repeat the write:";
        denial.how_to_approve = Some(lead.to_owned());
        denial.command = Some(approval_command(write, violations));
    } else {
        denial.how_to_approve = Some(format!(
            "If the loss is intended, create the map with the ARN in the annotation {ALLOW_REMOVAL}."
        ));
    }
    denial
}

fn opening(comparison: &Comparison, standing: &[&Finding]) -> String {
    let harms_the_map = standing
        .iter()
        .filter_map(|violation| violation.principal_key())
        .any(|key| comparison.before.get(&key).is_some());
    if standing.iter().all(|violation| violation.is_grant()) {
        let rule = Rule::AdminNotAllowed;
        format!("this write would make an admin who is not allowed ({rule}):")
    } else if comparison.write.object.is_some() && !harms_the_map {
        "this write would harm admins who get in by access entries:".to_owned()
    } else if standing.iter().all(|violation| violation.binding.is_some()) {
        format!("this write would harm admins in {NAMESPACE}/{NAME}:")
    } else {
        format!("this write would harm {NAMESPACE}/{NAME}:")
    }
}

fn takeover(write: &Write) -> Option<String> {
    let takeover = write.takeover?;
    let writer = match write.field_manager {
        Some(name) => format!(" by field manager \"{}\"", shown(name)),
        None => String::new(),
    };
    Some(format!(
        "This write{writer} takes {} from field manager \"{}\". Two owners revert each other: keep every entry in one of them.",
        takeover.key,
        listed(&takeover.from, 3)
    ))
}

/// Says why each override that is present did not let the write through.
fn overrides_not_counted(comparison: &Comparison, standing: &[&Finding]) -> Vec<String> {
    let write = comparison.write;
    let mut reasons: Vec<String> = Vec::new();
    let mut is_any_active = false;
    for approval in comparison
        .approvals
        .iter()
        .chain(&comparison.rbac_approvals)
    {
        is_any_active |= approval.is_armed();
        for flaw in &approval.flaws {
            if !reasons.contains(flaw) {
                reasons.push(flaw.clone());
            }
        }
    }

    let mut maps = write.old_map().into_iter().chain(write.new_map());
    let has_annotation = maps.any(|map| map.annotations.allow_removal.is_some())
        || !comparison.rbac_approvals.is_empty();
    if has_annotation && (is_any_active || reasons.is_empty()) {
        reasons.push(
            match standing.iter().find(|violation| !violation.is_loss()) {
                Some(violation) => {
                    format!("allow-removal never lifts the rule \"{}\"", violation.rule)
                }
                None => {
                    let arns = distinct_arns(standing.iter().copied());
                    format!("allow-removal does not name {}", listed(arns, 3))
                }
            },
        );
    }
    let is_all_grants = standing.iter().all(|violation| violation.is_grant());
    if write.object.is_none() || is_all_grants {
        reasons.extend(break_glass_flaw(write).map(str::to_owned));
    }
    if let Some(approvals) = write.approvals {
        let losses = standing
            .iter()
            .copied()
            .filter(|violation| violation.is_loss());
        let remarks = distinct_arns(losses)
            .into_iter()
            .filter_map(|arn| approvals.remark_on(&IamArn::new(arn).key()));
        reasons.extend(remarks.take(MAX_ARNS_IN_COMMAND));
    }
    reasons
}

fn advice_on_grants(standing: &[&Finding]) -> Vec<String> {
    let mut advice = Vec::new();
    for grant in standing.iter().filter(|violation| violation.is_grant()) {
        let fix = String::from(grant.fix().unwrap_or_default());
        if !advice.contains(&fix) {
            advice.push(fix);
        }
    }
    if !advice.is_empty() {
        advice.push(format!(
            "No approval lifts this. In an emergency, add the annotation {BREAK_GLASS}=REASON to this same write."
        ));
    }
    advice
}

fn advice(comparison: &Comparison, standing: &[&Finding]) -> Vec<&'static str> {
    let breaks_in_map = |rule: Rule| {
        standing
            .iter()
            .any(|violation| violation.rule == rule && violation.binding.is_none())
    };
    let mut advice = Vec::new();
    if standing.iter().any(|violation| violation.binding.is_some()) {
        advice.push("To keep this access, leave that binding and its role as they are, or first add another binding.");
    }
    if breaks_in_map(Rule::Immutable) {
        advice.push("Remove immutable: true from the write.");
    }
    if breaks_in_map(Rule::CreatorDemoted) {
        advice.push(
            "Give the creator's entry an admin group such as system:masters, or leave the creator out of the map.",
        );
    }

    let entry_rules = [
        Rule::NodeAccessLost,
        Rule::AdminAccessLost,
        Rule::ProtectedAccessLost,
        Rule::MassAccessLost,
    ];
    if breaks_in_map(Rule::Unreadable) {
        advice.push(
            "Fix that text and repeat the write. Line 1 is the first line of the key's own text.",
        );
    } else if breaks_in_map(Rule::NodeAccessLost) && comparison.is_by_node_manager() {
        advice.push(
            "EKS removes a role along with its last managed node group or Fargate profile, and other nodes may still use this one. \
             Move those nodes to a role of their own, or drain and delete them. Then delete the group again if it is still there.",
        );
    } else if comparison.write.new_map().is_none() && comparison.write.object.is_none() {
        advice.push("Update the map in place instead of deleting it.");
    } else if entry_rules.into_iter().any(breaks_in_map) {
        advice.push("To keep this access, correct what you are writing so that each of these entries stays as it was.");
        if looks_like_a_swap(comparison, standing) {
            advice.push("To replace or correct an ARN, add the right entry now, keep the old one, and approve its removal later.");
        }
    }
    advice
}

/// Whether a protected principal leaves the map while another one comes in.
fn looks_like_a_swap(comparison: &Comparison, standing: &[&Finding]) -> bool {
    let Comparison { before, after, .. } = comparison;
    let one_leaves = standing
        .iter()
        .filter_map(|violation| violation.principal_key())
        .any(|key| after.get(&key).is_none());
    let mut changed = comparison.diffs().iter().map(|diff| &diff.after.key);
    one_leaves && changed.any(|key| before.get(key).is_none() && after.get(key).is_some())
}

fn distinct_arns<'a>(violations: impl Iterator<Item = &'a Finding>) -> Vec<&'a str> {
    let mut seen = HashSet::new();
    violations
        .filter_map(|violation| violation.arn.as_deref())
        .filter(|arn| seen.insert(*arn))
        .collect()
}

fn approval_command(write: &Write, violations: &[Finding]) -> String {
    // The command replaces the annotation, so it must also name the losses that the present one
    // approves.
    let not_excused = violations
        .iter()
        .filter(|violation| violation.outcome != Outcome::Excused);
    let arns = distinct_arns(not_excused);
    let bytes: usize = arns.iter().map(|arn| arn.len()).sum();
    let value = if arns.len() <= MAX_ARNS_IN_COMMAND && bytes <= MAX_COMMAND_BYTES {
        shell_quoted(&arns.join(" "))
    } else {
        shell_quoted("*")
    };
    let until = write
        .time
        .checked_add(SignedDuration::from_hours(1))
        .unwrap_or(write.time);
    let approval = format!("{ALLOW_REMOVAL}={value} {ALLOW_UNTIL}={until:.0}");

    // A cluster that uses only access entries may have no map to annotate.
    if let (None, Some(rbac_write)) = (write.old_map(), write.object) {
        let object = rbac_write.object();
        let kind = object.kind.to_string().to_lowercase();
        let target = shell_quoted(&format!("{kind}/{}", shown(&object.metadata.name)));
        return format!("kubectl annotate {target} --overwrite {approval}");
    }
    let version = write
        .old_map()
        .and_then(|old| old.resource_version.as_deref());
    let precondition = match version {
        None | Some("") => String::new(),
        Some(version) => format!(" --resource-version={}", shell_quoted(&shown(version))),
    };
    format!("kubectl annotate configmap {NAME} -n {NAMESPACE} --overwrite{precondition} {approval}")
}
