//! The denial: what would be lost, why, and what to do next.

use std::collections::HashSet;

use jiff::SignedDuration;

use crate::aws_auth::{ALLOW_REMOVAL, ALLOW_UNTIL, NAME, NAMESPACE};
use crate::rules::comparison::Comparison;
use crate::rules::decision::Denial;
use crate::rules::finding::{Exemption, Finding};
use crate::rules::list::Rule;
use crate::rules::overrides::{Approval, break_glass_flaw};
use crate::text::{fitted, listed, shell_quoted, shown};

const MAX_LIST_BYTES: usize = 6000;
const MAX_ARNS_IN_COMMAND: usize = 50;
const MAX_COMMAND_BYTES: usize = 32 << 10;

pub fn denial(comparison: &Comparison, violations: &[Finding]) -> Denial {
    let standing: Vec<&Finding> = violations
        .iter()
        .filter(|violation| violation.stands())
        .collect();
    let is_in_the_map = |violation: &&Finding| {
        violation
            .principal_key()
            .is_some_and(|key| comparison.before.get(&key).is_some())
    };
    let mut lines = vec![
        if comparison.write.object.is_some() && !standing.iter().any(is_in_the_map) {
            "this write would harm admins who get in by access entries:".to_owned()
        } else if standing.iter().all(|violation| violation.binding.is_some()) {
            format!("this write would harm admins in {NAMESPACE}/{NAME}:")
        } else {
            format!("this write would harm {NAMESPACE}/{NAME}:")
        },
    ];
    lines.extend(
        fitted(standing.iter(), MAX_LIST_BYTES)
            .iter()
            .map(|line| format!("- {line}")),
    );
    lines.extend(takeover(comparison));
    lines.extend(
        idle_overrides(comparison, &standing)
            .iter()
            .map(|why| format!("Override not counted: {why}.")),
    );
    lines.extend(advice(comparison, &standing).into_iter().map(str::to_owned));
    let mut denial = Denial {
        explanation: lines,
        way_out: Vec::new(),
        command: None,
    };
    if standing.iter().all(|violation| violation.arn.is_some()) {
        if comparison.write.old_map().is_some() || comparison.write.object.is_some() {
            let command = approval_command(comparison, violations);
            let lead = "If the loss is intended, approve it for an hour, then repeat the write:";
            (denial.way_out, denial.command) =
                (vec![lead.to_owned(), command.clone()], Some(command));
        } else {
            denial.way_out = vec![format!(
                "If the loss is intended, create the map with the ARN in the annotation {ALLOW_REMOVAL}."
            )];
        }
    }
    denial
}

fn takeover(Comparison { write, .. }: &Comparison) -> Option<String> {
    let takeover = write.takeover?;
    let writer = write
        .field_manager
        .map(|name| format!(" by field manager \"{}\"", shown(name)))
        .unwrap_or_default();
    Some(format!(
        "This write{writer} takes {} from field manager \"{}\". Two owners revert each other: keep every entry in one of them.",
        takeover.key,
        listed(&takeover.from, 3)
    ))
}

fn idle_overrides(
    Comparison {
        write,
        approvals,
        rbac_approvals,
        ..
    }: &Comparison,
    standing: &[&Finding],
) -> Vec<String> {
    let mut reasons: Vec<String> = Vec::new();
    for flaw in approvals
        .iter()
        .chain(rbac_approvals)
        .flat_map(|approval| &approval.flaws)
    {
        if !reasons.contains(flaw) {
            reasons.push(flaw.clone());
        }
    }
    let is_present = [write.old_map(), write.new_map()]
        .into_iter()
        .flatten()
        .any(|map| map.annotations.allow_removal.is_some());
    if (is_present || !rbac_approvals.is_empty())
        && (reasons.is_empty()
            || approvals
                .iter()
                .chain(rbac_approvals)
                .any(Approval::is_armed))
    {
        reasons.push(
            match standing.iter().find(|violation| violation.arn.is_none()) {
                Some(violation) => format!(
                    "allow-removal never lifts the rule \"{}\"",
                    violation.rule.name()
                ),
                None => format!(
                    "allow-removal does not name {}",
                    listed(distinct_arns(standing.iter().copied()), 3)
                ),
            },
        );
    }
    reasons.extend(
        break_glass_flaw(write)
            .filter(|_| write.object.is_none())
            .map(str::to_owned),
    );
    reasons
}

fn advice(comparison: &Comparison, standing: &[&Finding]) -> Vec<&'static str> {
    let Comparison {
        write,
        before,
        after,
        ..
    } = comparison;
    let has = |reason| {
        standing
            .iter()
            .any(|violation| violation.rule == reason && violation.binding.is_none())
    };
    let mut advice = Vec::new();
    if standing.iter().any(|violation| violation.binding.is_some()) {
        advice.push("To keep this access, leave that binding and its role as they are, or first add another binding.");
    }
    if has(Rule::Immutable) {
        advice.push("Remove immutable: true from the write.");
    }
    if has(Rule::CreatorDemoted) {
        advice.push(
            "Give the creator's entry an admin group such as system:masters, or leave the creator out of the map.",
        );
    }
    if has(Rule::Unreadable) {
        advice.push(
            "Fix that text and repeat the write. Line 1 is the first line of the key's own text.",
        );
    } else if has(Rule::NodeAccessLost) && comparison.is_by_node_manager() {
        advice.push(
            "EKS removes a role along with its last managed node group or Fargate profile, and other nodes may still use this one. \
             Move those nodes to a role of their own, or drain and delete them. Then delete the group again if it is still there.",
        );
    } else if write.new_map().is_none() {
        advice.push("Update the map in place instead of deleting it.");
    } else if [
        Rule::NodeAccessLost,
        Rule::AdminAccessLost,
        Rule::ProtectedAccessLost,
        Rule::MassAccessLost,
    ]
    .into_iter()
    .any(has)
    {
        advice.push("To keep this access, correct what you are writing so that each of these entries stays as it was.");
        let is_gone = |violation: &&Finding| {
            violation
                .principal_key()
                .is_some_and(|key| after.get(&key).is_none())
        };
        if standing.iter().any(is_gone)
            && after.principals().any(|(key, _)| before.get(key).is_none())
        {
            advice.push("To replace or correct an ARN, add the right entry now, keep the old one, and approve its removal later.");
        }
    }
    advice
}

fn distinct_arns<'a>(violations: impl Iterator<Item = &'a Finding>) -> Vec<&'a str> {
    let mut seen = HashSet::new();
    violations
        .filter_map(|violation| violation.arn.as_deref())
        .filter(|arn| seen.insert(*arn))
        .collect()
}

fn approval_command(Comparison { write, .. }: &Comparison, violations: &[Finding]) -> String {
    // It replaces the annotation, so it must also name the losses that the present one approves.
    let arns = distinct_arns(
        violations
            .iter()
            .filter(|violation| violation.lifted_by != Some(Exemption::NodeManager)),
    );
    let is_short = arns.len() <= MAX_ARNS_IN_COMMAND
        && arns.iter().map(|arn| arn.len()).sum::<usize>() <= MAX_COMMAND_BYTES;
    let value = shell_quoted(&if is_short {
        arns.join(" ")
    } else {
        "*".to_owned()
    });
    let until = write
        .time
        .checked_add(SignedDuration::from_hours(1))
        .unwrap_or(write.time);
    let approval = format!("{ALLOW_REMOVAL}={value} {ALLOW_UNTIL}={until:.0}");
    // A cluster that uses only access entries may have no map to annotate.
    if let (None, Some(rbac_write)) = (write.old_map(), write.object) {
        let object = rbac_write.object();
        let target = format!(
            "{}/{}",
            object.kind.to_string().to_lowercase(),
            shown(&object.metadata.name)
        );
        return format!(
            "kubectl annotate {} --overwrite {approval}",
            shell_quoted(&target)
        );
    }
    let version = write
        .old_map()
        .and_then(|old| old.resource_version.as_deref())
        .filter(|version| !version.is_empty());
    let version = version
        .map(|version| format!(" --resource-version={}", shell_quoted(&shown(version))))
        .unwrap_or_default();
    format!("kubectl annotate configmap {NAME} -n {NAMESPACE} --overwrite{version} {approval}")
}
