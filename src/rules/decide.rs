//! Decides what becomes of findings. Approvals, break-glass, ignores and warn mode apply here and
//! nowhere else, so a rule reports what it sees and softening one finding never hides another.

use std::collections::HashMap;

use super::catalog::Rule;
use super::comparison::Comparison;
use super::exceptions::Exceptions;
use super::finding::{ApprovedBecause, Effect, Finding, Outcome};
use super::overrides::break_glass;
use super::scope::Occasion;
use super::settings::{BindingsMode, Mode, Policy};
use super::severity::Severity;
use crate::aws_auth::PrincipalKey;
use crate::text::sentence;

/// What the findings are about, with everything that can soften them there.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Write(&'a Comparison<'a>),
    Change(&'a Comparison<'a>, &'a Exceptions, Occasion<'a>),
    Cluster,
}

/// Gives each finding its outcome, and last of all drops those that only repeat another.
pub fn decide(mut findings: Vec<Finding>, subject: Subject) -> Vec<Finding> {
    for finding in &mut findings {
        match subject {
            Subject::Write(comparison) => finding.outcome = outcome_in_webhook(finding, comparison),
            Subject::Change(comparison, exceptions, occasion) => {
                finding.outcome = outcome_in_gate(finding, comparison, exceptions, occasion);
                finding.remarks = remarks_on(finding, comparison, exceptions, occasion);
            }
            Subject::Cluster => {}
        }
        apply_outcome(finding);
    }
    match subject {
        // A record keeps every rule that a write broke.
        Subject::Write(_) => findings,
        Subject::Change(_, exceptions, _) => without_repeats(findings, &exceptions.fail_on),
        Subject::Cluster => without_repeats(findings, &[]),
    }
}

fn outcome_in_webhook(finding: &Finding, comparison: &Comparison) -> Outcome {
    if let Some(loser) = loser_of(finding) {
        if is_excused(finding, &loser, comparison) {
            return Outcome::Excused;
        }
        if let Some(why) = comparison.approval_of(&loser) {
            return Outcome::Approved(why);
        }
        if is_annotated(finding, &loser, comparison) {
            return Outcome::Annotated;
        }
    }
    // On an RBAC object, break-glass lifts only a grant. A loss there needs an approval.
    let may_be_forced = comparison.write.object.is_none() || finding.is_grant();
    if may_be_forced && break_glass(comparison.write).is_some() {
        return Outcome::BreakGlass;
    }
    outcome_by_mode(finding, comparison.policy)
}

fn outcome_in_gate(
    finding: &Finding,
    comparison: &Comparison,
    exceptions: &Exceptions,
    occasion: Occasion,
) -> Outcome {
    let loser = loser_of(finding);
    let approvals = comparison.write.approvals;
    // The other grounds for an approval say that the map's entry is no longer needed, and a loss
    // that the gate sees is a real one.
    if let (Some(loser), Some(approvals)) = (&loser, approvals)
        && approvals.names(loser)
    {
        return Outcome::Approved(ApprovedBecause::Named);
    }
    if exceptions.allows_cluster_delete && finding.rule.deletes_the_cluster() {
        return Outcome::ClusterDeleteAllowed;
    }
    if finding.severity != Severity::Note && exceptions.ignores_of(finding, occasion).is_some() {
        return Outcome::Ignored;
    }
    if loser.is_some_and(|loser| is_annotated(finding, &loser, comparison)) {
        return Outcome::Annotated;
    }
    if is_forced_into_the_map(finding, comparison) {
        return Outcome::BreakGlass;
    }
    if finding.severity == Severity::Error {
        return outcome_by_mode(finding, comparison.policy);
    }
    Outcome::Stands
}

/// Break-glass on the map lifts a grant that the map's new text makes, as it will in the webhook.
fn is_forced_into_the_map(finding: &Finding, comparison: &Comparison) -> bool {
    let is_in_new_text = |key: PrincipalKey| {
        let had = comparison.before.get(&key);
        let entry = comparison.will_be.resolve(&key).map_entry();
        entry.is_some_and(|entry| had.is_none_or(|had| !had.grants_the_same_as(entry)))
    };
    finding.rule == Rule::AdminNotAllowed
        && break_glass(comparison.write).is_some()
        && finding.key_without_path().is_some_and(is_in_new_text)
}

/// Says which ignore or dated approval softened the finding, or why one that is about it did not.
fn remarks_on(
    finding: &Finding,
    comparison: &Comparison,
    exceptions: &Exceptions,
    occasion: Occasion,
) -> Vec<String> {
    let mut remarks = Vec::new();
    if finding.outcome == Outcome::Ignored {
        let ignores = exceptions.ignores_of(finding, occasion).unwrap_or_default();
        remarks.extend(ignores.iter().map(|ignore| ignore.remark()));
        remarks.dedup();
        return remarks;
    }
    if let (Some(loser), Some(approvals)) = (loser_of(finding), comparison.write.approvals)
        && let Some(remark) = approvals.remark_on(&loser)
    {
        remarks.push(sentence(&remark));
    }
    if !finding.outcome.is_approved() {
        remarks.extend(exceptions.ignores_not_counted(finding, occasion));
    }
    remarks
}

fn loser_of(finding: &Finding) -> Option<PrincipalKey> {
    if finding.is_loss() {
        finding.key_without_path()
    } else {
        None
    }
}

/// EKS sees only its own node groups and Fargate profiles, so it cannot speak for other nodes.
fn is_excused(finding: &Finding, loser: &PrincipalKey, comparison: &Comparison) -> bool {
    let nodes = &comparison.write.before.nodes;
    matches!(finding.rule, Rule::NodeAccessLost | Rule::MassAccessLost)
        && comparison.is_by_node_manager()
        && !nodes.may_have_unmanaged_users(loser)
}

/// An annotation on an RBAC object approves only the losses that come from RBAC.
fn is_annotated(finding: &Finding, loser: &PrincipalKey, comparison: &Comparison) -> bool {
    let mut on_rbac_objects = comparison.rbac_approvals.iter();
    comparison.is_armed_for(loser)
        || (finding.binding.is_some() && on_rbac_objects.any(|approval| approval.covers(loser)))
}

fn outcome_by_mode(finding: &Finding, policy: &Policy) -> Outcome {
    if policy.mode == Mode::Warn {
        Outcome::WarnMode
    } else if policy.bindings_mode != BindingsMode::Enforce
        && finding.falls_under(Rule::AdminBindingLost)
    {
        Outcome::BindingsWarnMode
    } else {
        Outcome::Stands
    }
}

fn apply_outcome(finding: &mut Finding) {
    let at_most = match finding.outcome {
        Outcome::Stands => Severity::Error,
        Outcome::Annotated
        | Outcome::BreakGlass
        | Outcome::Excused
        | Outcome::WarnMode
        | Outcome::BindingsWarnMode => Severity::Warning,
        Outcome::Approved(_) | Outcome::ClusterDeleteAllowed | Outcome::Ignored => Severity::Note,
    };
    finding.severity = finding.severity.max(at_most);
    finding.lifted_by = finding.outcome.exemption();
    if finding.lifted_by.is_some() {
        for loss in &mut finding.losses {
            loss.lifted_by = finding.lifted_by;
        }
    }
}

/// Several rules may see one loss. The gravest finding stays, or else the first, which is that of
/// the more specific rule. A finding that `--fail-on` asks for always stays.
fn without_repeats(findings: Vec<Finding>, wanted: &[Rule]) -> Vec<Finding> {
    let mut by_principal: HashMap<PrincipalKey, Vec<(usize, &Finding)>> = HashMap::new();
    for (position, finding) in findings.iter().enumerate() {
        let named = finding.losses.iter().chain([finding]);
        for key in named.filter_map(Finding::key_without_path) {
            by_principal
                .entry(key)
                .or_default()
                .push((position, finding));
        }
    }
    let is_repeat = |position: usize, finding: &Finding| {
        let others = finding
            .key_without_path()
            .and_then(|key| by_principal.get(&key));
        others
            .into_iter()
            .flatten()
            .any(|&(other_position, other)| match finding.effect {
                Effect::Loss(_) => {
                    other.effect == finding.effect
                        && (other.severity, other_position) < (finding.severity, position)
                }
                Effect::Symptom => {
                    other.effect != Effect::Symptom
                        && (other.severity <= finding.severity || other.outcome.is_approved())
                }
                Effect::Grant | Effect::Defect => false,
            })
    };
    let mut kept = Vec::new();
    for (position, finding) in findings.iter().enumerate() {
        if wanted.contains(&finding.kind()) || !is_repeat(position, finding) {
            kept.push(finding.clone());
        }
    }
    kept
}
