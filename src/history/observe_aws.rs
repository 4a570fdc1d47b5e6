//! Adds to the ledger what has become of the authentication mode, the access entries and their principals.

use jiff::Timestamp;

use super::facts::AwsFact;
use super::ledger::Ledger;
use super::position::Source;
use super::saved_entry::SavedEntry;
use super::step::{Step, StepContext};
use crate::access::{Facts, PrincipalDiff};
use crate::aws_auth::PrincipalKey;
use crate::rules::{Approval, Protection};

/// One pass over a cluster's side in AWS.
pub struct AwsObservation<'a> {
    /// The cluster, with every access entry read whole.
    pub now: Protection<'a>,
    /// Each approval that was active at any time since the pass before.
    pub approvals: &'a [Approval],
    /// The version that holds the live map.
    pub version: u64,
    pub at: Timestamp,
    /// When the pass before began.
    pub since: Option<Timestamp>,
}

impl Ledger {
    /// Whether these facts say that something has gone, or is not what it was.
    pub fn is_contradicted_by(&self, facts: &Facts) -> bool {
        !self.aws.latest().is_subset(&AwsFact::all_of(facts))
    }

    /// This principal's access entry in this cluster, as it was before it last changed.
    pub fn earlier_entry(&self, key: &PrincipalKey) -> Option<&SavedEntry> {
        let steps = self
            .steps
            .iter()
            .rev()
            .take_while(|step| step.number > self.own_from);
        steps
            .flat_map(|step| self.aws.ended_at(step.number))
            .find_map(|fact| match fact {
                AwsFact::Entry(entry) if entry.arn().key() == *key => Some(entry),
                _ => None,
            })
    }

    pub fn observe_aws(&mut self, observation: &AwsObservation) {
        let live = AwsFact::all_of(observation.now.facts);
        if live == self.aws.latest() {
            return;
        }
        let step = Step {
            since: observation.since,
            context: self.context_of(observation),
            ..self.next_step(Source::Aws, observation.at, observation.version)
        };
        self.aws.set(step.number, live);
        self.steps.push(step);
    }

    /// The nodes and the approvals are not stored with the step, so what they mean for it is.
    fn context_of(&self, &AwsObservation { now, approvals, .. }: &AwsObservation) -> StepContext {
        let (eks, iam) = AwsFact::read(self.aws.at(u64::MAX));
        let before = Facts {
            eks,
            iam,
            nodes: Default::default(),
            ..now.facts.clone()
        };
        let mut context = StepContext::default();
        for diff in now.policy.on(&before).difference(*now) {
            if diff.losses().is_empty() {
                continue;
            }
            let key = &diff.before.key;
            let with_path = PrincipalKey::of(diff.before.arn());
            if approvals
                .iter()
                .any(|approval| approval.covers(key) || approval.covers(&with_path))
            {
                context.approved.insert(key.as_str().to_owned());
            } else if leaves_no_node_out(&diff, now) {
                context.excused.insert(key.as_str().to_owned());
            }
        }
        context
    }
}

/// Whether a node role's loss in AWS is harmless. That of an admin or a pinned role never is, and
/// deleting the role itself approves nothing.
fn leaves_no_node_out(PrincipalDiff { before, after }: &PrincipalDiff, now: Protection) -> bool {
    if before.admin.is_granted() || now.policy.pinned_by(before).is_some() {
        return false;
    }
    if after.is_used {
        // The old entry was of the wrong kind for the nodes that run, and the new one lets them in.
        return after.is_node();
    }
    // The state before has no nodes, so only a node group or a Fargate profile can have used the role.
    let managed_group_went = before.is_used;
    let role_went = now.facts.iam.has(&before.key) == Some(false);
    // EKS takes a role's entry away with its last node group, whether other nodes need it or not.
    let entry_went = after.entry().is_none() && now.facts.nodes.seen().is_some();
    managed_group_went
        && (role_went || entry_went)
        && !now.facts.nodes.may_have_unmanaged_users(&before.key)
}

impl Facts {
    /// Whether two readings agree on all of AWS that the history stores.
    pub fn agree_on_aws(&self, other: &Self) -> bool {
        AwsFact::all_of(self) == AwsFact::all_of(other)
    }

    /// Whether all was read that can be, so that whatever is missing has really gone.
    pub fn are_fit_to_store(&self) -> bool {
        let account = self
            .cluster()
            .and_then(|cluster| cluster.account.as_deref());
        // IAM cannot be asked about a malformed ARN, or about another account.
        let is_settled = |key: PrincipalKey| {
            key.flaw().is_some() || key.account() != account || self.iam.has(&key).is_some()
        };
        self.mode().is_some()
            && self.eks.is_whole()
            && self.eks.seen().is_some_and(|eks| !eks.lacks_compute)
            && self.rbac.is_whole()
            && (self.map.is_whole() || !self.map_may_count())
            && self.named_principals().all(|arn| is_settled(arn.key()))
    }
}
