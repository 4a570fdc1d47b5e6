//! Runs the rules on a change before it is made. That covers its writes to aws-auth, and the access
//! entries, roles and cluster settings that no webhook sees.

pub mod api_switch;
pub mod hidden_entries;
mod listing;
mod proposed;
mod seen_from_aws;

use std::collections::BTreeSet;

use jiff::Timestamp;

pub use proposed::{JudgedWrite, ProposedChange, unseen_map};
pub use seen_from_aws::about_refused_losses;

use super::approval_list::ApprovalList;
use super::catalog::Rule;
use super::changes::{Change, changes_with_the_maps, resolved_changes};
use super::comparison::Comparison;
use super::decide::{Subject, decide};
use super::definition::{Check, Family};
use super::exceptions::Exceptions;
use super::finding::{Exemption, Finding, Outcome};
use super::scope::Occasion;
use super::settings::Policy;
use super::severity::Severity;
use super::write::Write;
use crate::access::{BeforeAfter, Caller, Circumstance, NotChecked, Proposal, Topic};
use crate::text::shown;

pub struct Gate<'a> {
    pub policy: &'a Policy,
    pub approvals: Option<&'a ApprovalList>,
    pub exceptions: &'a Exceptions,
    /// The user who would apply a manifest. The webhook's verdict can depend on that.
    pub caller: &'a Caller,
    /// The names of the cluster that the user has pointed at, for an input that names none.
    pub cluster_names: &'a [String],
    pub now: Timestamp,
}

#[derive(Default)]
pub struct Judgement {
    /// The most severe come first.
    pub findings: Vec<Finding>,
    /// New admins come first.
    pub changes: Vec<Change>,
    /// What the webhook would answer to each write.
    pub writes: Vec<JudgedWrite>,
    pub not_checked: NotChecked,
    /// Sentences about what the list of changes cannot show.
    pub notes: Vec<String>,
    /// The approved losses that the webhook may meet during the apply, as the map spells them.
    pub to_arm: BTreeSet<String>,
}

/// Whether a change may go ahead.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Conclusion {
    Clean,
    /// It has losses that are approved, or findings that are ignored.
    Tolerated,
    Warned,
    FailedStrict,
    FailedOn(Rule),
    Blocked,
}

impl Conclusion {
    pub fn passes(self) -> bool {
        matches!(self, Self::Clean | Self::Tolerated | Self::Warned)
    }
}

impl Gate<'_> {
    pub fn judge(&self, proposals: &[Proposal]) -> Judgement {
        let mut judgement = Judgement::default();
        for proposal in proposals {
            self.judge_cluster(proposal, proposals, &mut judgement);
        }
        judgement.findings.sort_by_key(|finding| finding.severity);
        judgement
            .changes
            .sort_by_key(|change| !change.makes_an_admin());
        judgement
    }

    fn cluster_names<'a>(&'a self, proposal: &'a Proposal, all: &[Proposal]) -> &'a [String] {
        let cluster = proposal.states.after.cluster();
        let may_be_another = all.len() > 1 || cluster.is_some_and(|cluster| cluster.is_new);
        if proposal.cluster_name.is_some() || may_be_another {
            proposal.cluster_name.as_slice()
        } else {
            self.cluster_names
        }
    }

    fn judge_cluster(&self, proposal: &Proposal, all: &[Proposal], judgement: &mut Judgement) {
        let BeforeAfter { before, after } = &proposal.states;
        let settled = self.policy.on(after).once_eks_has_acted(before);
        let states = BeforeAfter::new(before.clone(), settled);
        let occasion = Occasion {
            cluster_names: self.cluster_names(proposal, all),
            time: self.now,
        };
        let approvals = self.approvals.map(|approvals| approvals.on(occasion));
        let write = Write {
            approvals: approvals.as_ref(),
            ..Write::between(&states, self.now)
        };
        let comparison = Comparison::new(self.policy, &write);
        let change = ProposedChange::new(&comparison, proposal, all, self.caller);

        let subject = Subject::Change(&comparison, self.exceptions, occasion);
        let findings = listing::merged(decide(findings_of(&change), subject));
        judgement.to_arm.extend(to_arm(&change, &findings));
        judgement.findings.extend(findings);

        if change.has_unknown_content() {
            let what = "what aws-auth will hold";
            judgement.not_checked.add(Topic::Map, what);
        }
        for (origin, circumstance) in &proposal.circumstances {
            if matches!(circumstance, Circumstance::UnknownPrincipal) {
                let note = format!("The principal of {} is unknown until apply.", shown(origin));
                judgement.notes.push(note);
            }
        }
        for facts in proposal.states.iter() {
            judgement.not_checked.add_those_of(facts);
        }
        let changes = if change.is_one_write() {
            changes_with_the_maps(&comparison)
        } else {
            resolved_changes(&comparison)
        };
        for mut listed in changes {
            listed.cluster = proposal.cluster.clone();
            judgement.changes.push(listed);
        }
        judgement.writes.extend(change.writes);
    }
}

fn findings_of(change: &ProposedChange) -> Vec<Finding> {
    // Where two rules see the same loss, the first is kept, and the gate's own say more.
    let mut rules = Rule::ALL.to_vec();
    rules.sort_by_key(|rule| rule.family() != Family::Change);

    let mut findings = Vec::new();
    for check in rules.into_iter().flat_map(Rule::checks) {
        match check {
            Check::Change(check) => findings.extend(check(change)),
            Check::ChangeInPlace(check) if !change.write.destroys_cluster() => {
                findings.extend(check(change));
            }
            _ => {}
        }
    }
    findings.extend(seen_from_aws::new_defects(change));
    for finding in &mut findings {
        finding.tool = Some(change.proposal.tool);
    }
    findings
}

fn to_arm(change: &ProposedChange, findings: &[Finding]) -> Vec<String> {
    let mut arns = Vec::new();
    for loss in findings.iter().flat_map(|finding| &finding.losses) {
        if loss.lifted_by == Some(Exemption::Approvals) {
            arns.extend(loss.arn.clone());
        }
    }
    // A change shows neither what unknown content drops, nor the write that EKS makes when a role's
    // last node group goes.
    let Write { before, after, .. } = change.write;
    let has_unknown_content = change.has_unknown_content();
    for (key, entry) in change.before.principals() {
        let loses_its_compute =
            before.compute_with(key).is_some() && after.compute_with(key).is_none();
        if (has_unknown_content || loses_its_compute) && change.approval_of(key).is_some() {
            arns.push(entry.arn.clone());
        }
    }
    arns
}

impl Judgement {
    /// With `is_strict`, a warning fails the change too.
    pub fn conclusion(&self, exceptions: &Exceptions, is_strict: bool) -> Conclusion {
        let worst = self.findings.first().map(|finding| finding.severity);
        let failed_on = exceptions.fail_on.iter().find(|rule| {
            let mut findings = self.findings.iter();
            findings.any(|finding| {
                // A forced grant counts too, since a pull request can add break-glass itself.
                let losses = finding.losses.iter();
                let mut counted = losses.filter(|loss| loss.stands() || loss.is_grant());
                finding.kind() == **rule || counted.any(|loss| loss.falls_under(**rule))
            })
        });
        let is_tolerated = |finding: &Finding| {
            finding.kind() == Rule::LossApproved || finding.outcome != Outcome::Stands
        };
        match (worst, failed_on) {
            (Some(Severity::Error), _) => Conclusion::Blocked,
            (_, Some(rule)) => Conclusion::FailedOn(*rule),
            (Some(Severity::Warning), _) if is_strict => Conclusion::FailedStrict,
            (Some(Severity::Warning), _) => Conclusion::Warned,
            _ if self.findings.iter().any(is_tolerated) => Conclusion::Tolerated,
            _ => Conclusion::Clean,
        }
    }
}
