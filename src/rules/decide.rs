//! Decides what becomes of findings. Approvals, break-glass, ignores and warn mode apply here and
//! nowhere else, so a rule reports what it sees and softening one finding never hides another.

use std::collections::HashMap;

use super::catalog::Rule;
use super::comparison::Comparison;
use super::finding::{ApprovedBecause, Effect, Finding, Outcome};
use super::overrides::break_glass;
use super::settings::{BindingsMode, Mode, Policy};
use super::severity::Severity;
use crate::aws_auth::PrincipalKey;

/// What the user has said about the findings of a change, beside approving losses.
#[derive(Clone, Default)]
pub struct Exceptions {
    pub allows_cluster_delete: bool,
    /// Findings of these rules become notes.
    pub ignore: Vec<Rule>,
    /// Findings of these rules fail the change however severe they are.
    pub fail_on: Vec<Rule>,
}

/// What the findings are about, with everything that can soften them there.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Write(&'a Comparison<'a>),
    Change(&'a Comparison<'a>, &'a Exceptions),
    Cluster,
}

/// Gives each finding its outcome, and last of all drops those that only repeat another.
pub fn decide(mut findings: Vec<Finding>, subject: Subject) -> Vec<Finding> {
    for finding in &mut findings {
        finding.outcome = match subject {
            Subject::Write(comparison) => outcome_in_webhook(finding, comparison),
            Subject::Change(comparison, exceptions) => {
                outcome_in_gate(finding, comparison, exceptions)
            }
            Subject::Cluster => Outcome::Stands,
        };
        apply_outcome(finding);
    }
    match subject {
        // A record keeps every rule that a write broke.
        Subject::Write(_) => findings,
        Subject::Change(_, exceptions) => without_repeats(findings, &exceptions.fail_on),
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
    if break_glass(comparison.write).is_some() {
        return Outcome::BreakGlass;
    }
    outcome_by_mode(finding, comparison.policy)
}

fn outcome_in_gate(finding: &Finding, comparison: &Comparison, exceptions: &Exceptions) -> Outcome {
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
    if finding.severity != Severity::Note && is_ignored(finding, &exceptions.ignore) {
        return Outcome::Ignored;
    }
    if loser.is_some_and(|loser| is_annotated(finding, &loser, comparison)) {
        return Outcome::Annotated;
    }
    if finding.severity == Severity::Error {
        return outcome_by_mode(finding, comparison.policy);
    }
    Outcome::Stands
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

/// A refused write is ignored under its own rule, or once every loss in it is.
fn is_ignored(finding: &Finding, ignored: &[Rule]) -> bool {
    let is_named = |finding: &Finding| ignored.iter().any(|rule| finding.falls_under(*rule));
    let mut standing = finding
        .losses
        .iter()
        .filter(|loss| loss.stands())
        .peekable();
    is_named(finding) || (standing.peek().is_some() && standing.all(is_named))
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

impl Finding {
    /// Whether naming this rule in a flag means this finding.
    pub(super) fn falls_under(&self, rule: Rule) -> bool {
        self.kind() == rule || (rule == Rule::AdminBindingLost && self.binding.is_some())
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
