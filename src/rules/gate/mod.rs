//! Judges a change before it is made: its writes to the map, and the ways in that no webhook sees.

mod admin_binding_lost;
mod admin_entry_lost;
mod auto_mode;
mod blind_spots;
mod cluster_deleted;
mod cluster_without_admin;
mod covered_by_entry;
mod eks_refuses;
mod entry_grants_nothing;
mod entry_hides;
mod entry_made_by_eks;
mod last_admin_lost;
mod map_writes;
mod node_entry_lost;
mod node_entry_of_wrong_kind;
mod pinned_entry_lost;
mod policies_dropped;
mod principal_destroyed;
mod principal_recreated;
mod public_endpoint;
pub mod seen_from_aws;
mod shared_node_role;
mod switch;
mod two_owners;
mod wording;

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::approval_list::ApprovalList;
use super::changes::{Change, changes_with_the_maps, resolved_changes};
use super::comparison::Comparison;
use super::decision::Decision;
use super::finding::{Exemption, Finding};
use super::list::{Rule, Severity};
use super::settings::{Mode, Policy};
use super::write::Write;
use crate::access::{BeforeAfter, Circumstance, NotChecked, Proposal, Topic};

type GateRule = fn(&Comparison) -> Vec<Finding>;

const OF_ANY_CLUSTER: [GateRule; 6] = [
    eks_refuses::findings,
    entry_made_by_eks::findings,
    cluster_without_admin::findings,
    node_entry_of_wrong_kind::findings,
    auto_mode::findings,
    public_endpoint::findings,
];
const OF_A_CLUSTER_THAT_STAYS: [GateRule; 9] = [
    entry_hides::findings,
    node_entry_lost::findings,
    admin_entry_lost::findings,
    pinned_entry_lost::findings,
    policies_dropped::findings,
    principal_destroyed::findings,
    principal_recreated::findings,
    shared_node_role::findings,
    covered_by_entry::findings,
];

pub struct Gate<'a> {
    pub policy: &'a Policy,
    pub approvals: Option<&'a ApprovalList>,
    pub allows_cluster_delete: bool,
    pub now: Timestamp,
}

#[derive(Default)]
pub struct Judgement {
    /// Most severe first.
    pub findings: Vec<Finding>,
    /// New admins first.
    pub changes: Vec<Change>,
    pub not_checked: NotChecked,
    /// The approved losses that the webhook may meet during the apply, as the map spells them.
    pub to_arm: BTreeSet<String>,
}

impl Gate<'_> {
    pub fn judge(&self, proposals: &[Proposal]) -> Judgement {
        let mut judgement = Judgement::default();
        for proposal in proposals {
            self.compare(proposal, |comparison| {
                let mut findings = two_owners::findings(proposal);
                findings.extend(map_writes::findings(comparison, proposal));
                findings.extend(blind_spots::findings(comparison, proposal));
                findings.extend(admin_binding_lost::findings(comparison));
                add_what_no_webhook_sees(comparison, proposal, &mut findings);
                findings.extend(seen_from_aws::missing_principals(comparison));
                findings.extend(cluster_deleted::findings(
                    proposal,
                    self.allows_cluster_delete,
                ));

                let has_unknown_content = proposal
                    .circumstances
                    .iter()
                    .any(|(_, own)| matches!(own, Circumstance::UnknownContent { .. }));
                if has_unknown_content {
                    judgement
                        .not_checked
                        .add(Topic::Map, "what aws-auth will hold");
                }
                proposal
                    .states
                    .iter()
                    .for_each(|facts| judgement.not_checked.add_those_of(facts));
                judgement
                    .to_arm
                    .extend(to_arm(comparison, &findings, has_unknown_content));
                let changes = resolved_changes(comparison).into_iter();
                judgement.changes.extend(changes.map(|change| Change {
                    cluster: proposal.cluster.clone(),
                    ..change
                }));
                judgement.findings.extend(findings);
            });
        }
        self.apply_warn_mode(&mut judgement.findings);
        judgement
            .changes
            .sort_by_key(|change| !change.makes_an_admin());
        judgement
    }

    /// For a pair of files, whose write to the map is judged apart.
    pub fn judge_beside_the_map(
        &self,
        proposal: &Proposal,
        decision: &Decision,
    ) -> (Vec<Finding>, Vec<Change>) {
        self.compare(proposal, |comparison| {
            let mut findings: Vec<Finding> = decision.standing().cloned().collect();
            let of_the_webhook = findings.len();
            add_what_no_webhook_sees(comparison, proposal, &mut findings);
            findings.drain(..of_the_webhook);
            findings.retain(|finding| finding.rule != Rule::CoveredByAccessEntry);
            findings.extend(admin_binding_lost::of_entries(comparison));
            self.apply_warn_mode(&mut findings);
            (findings, changes_with_the_maps(comparison))
        })
    }

    fn compare<T>(
        &self,
        Proposal {
            states: BeforeAfter { before, after },
            ..
        }: &Proposal,
        then: impl FnOnce(&Comparison) -> T,
    ) -> T {
        let policy = self.policy.enforcing();
        let states = BeforeAfter::new(before.clone(), policy.on(after).once_eks_has_acted(before));
        then(&Comparison::new(
            &policy,
            &Write {
                approvals: self.approvals,
                ..Write::between(&states, self.now)
            },
        ))
    }

    /// The installed guard's mode says what the webhook will do, and nothing about the rest.
    fn apply_warn_mode(&self, findings: &mut [Finding]) {
        let is_softened = |finding: &Finding| {
            self.policy.mode == Mode::Warn
                && (!self.policy.is_mode_inherited
                    || matches!(finding.rule, Rule::WriteDenied | Rule::AdminBindingLost))
        };
        for finding in findings
            .iter_mut()
            .filter(|finding| finding.severity == Severity::Error && is_softened(finding))
        {
            let whose = if self.policy.is_mode_inherited {
                "The installed guard is in warn mode"
            } else {
                "--mode asks for warn mode"
            };
            finding
                .message
                .insert_str(0, &format!("{whose}, so this is only a warning. "));
            finding.severity = Severity::Warning;
        }
        findings.sort_by_key(|finding| finding.severity);
    }
}

fn add_what_no_webhook_sees(
    comparison: &Comparison,
    proposal: &Proposal,
    findings: &mut Vec<Finding>,
) {
    findings.extend(OF_ANY_CLUSTER.iter().flat_map(|rule| rule(comparison)));
    if !comparison.write.destroys_cluster() {
        findings.extend(switch::findings(comparison, proposal.updates_cluster_first));
        findings.extend(
            OF_A_CLUSTER_THAT_STAYS
                .iter()
                .flat_map(|rule| rule(comparison)),
        );
        findings.extend(last_admin_lost::finding(comparison, findings));
    }
    findings.extend(entry_grants_nothing::findings(comparison, findings));
}

fn to_arm(comparison: &Comparison, findings: &[Finding], has_unknown_content: bool) -> Vec<String> {
    let write = comparison.write;
    let seen = findings
        .iter()
        .flat_map(|finding| &finding.losses)
        .filter(|loss| loss.lifted_by == Some(Exemption::Approvals));
    // No plan shows what unknown content drops, or the write that EKS makes when a role's last node group goes.
    let unseen = comparison.before.principals().filter(|(key, _)| {
        (has_unknown_content
            || (write.before.compute_with(key).is_some()
                && write.after.compute_with(key).is_none()))
            && comparison.approval_of(key).is_some()
    });
    seen.filter_map(|loss| loss.arn.clone())
        .chain(unseen.map(|(_, entry)| entry.arn.clone()))
        .collect()
}
