//! Adds to the ledger what has become of the mode, the access entries and their principals.

use jiff::Timestamp;

use super::facts::AwsFact;
use super::incident::Source;
use super::ledger::{Ledger, Step};
use super::saved_entry::SavedEntry;
use crate::access::{Facts, Obstacle, Principal, PrincipalDiff};
use crate::aws_auth::PrincipalKey;
use crate::rules::{Approval, Protection};

pub struct AwsObservation<'a> {
    /// With every access entry read whole.
    pub now: Protection<'a>,
    /// Each that was armed at any time since the pass before.
    pub approvals: &'a [Approval],
    /// The version that holds the live map.
    pub version: u64,
    pub at: Timestamp,
    pub since: Option<Timestamp>,
}

impl Ledger {
    /// Whether these facts say that something has gone, or is not what it was.
    pub fn is_contradicted_by(&self, facts: &Facts) -> bool {
        !self.aws.latest().is_subset(&AwsFact::all_of(facts))
    }

    /// The last state of this principal's entry that is not the present one.
    pub fn earlier_entry(&self, key: &PrincipalKey) -> Option<&SavedEntry> {
        let mut ended = self
            .steps
            .iter()
            .rev()
            .flat_map(|step| self.aws.ended_at(step.number));
        ended.find_map(|fact| {
            if let AwsFact::Entry(entry) = fact {
                Some(entry).filter(|own| own.arn().key() == *key)
            } else {
                None
            }
        })
    }

    pub fn observe_aws(
        &mut self,
        &AwsObservation {
            now,
            approvals,
            version,
            at,
            since,
        }: &AwsObservation,
    ) {
        let live = AwsFact::all_of(now.facts);
        if live != self.aws.latest() {
            let (eks, iam) = AwsFact::read(self.aws.at(u64::MAX));
            let before = Facts {
                eks,
                iam,
                nodes: Default::default(),
                ..now.facts.clone()
            };
            let has_an_admin = now.possible_admins().any(|own| own.is_admin());
            let is_meant = |PrincipalDiff { before, after }: &PrincipalDiff| {
                let with_path = PrincipalKey::of(before.arn());
                approvals
                    .iter()
                    .any(|approval| approval.covers(&before.key) || approval.covers(&with_path))
                    || is_no_harm(before, after, now, has_an_admin)
            };
            let shifts = now.policy.on(&before).difference(*now);
            let approved = shifts
                .iter()
                .filter(|shift| !shift.losses().is_empty() && is_meant(shift));
            let approved = approved
                .map(|shift| shift.before.key.as_str().to_owned())
                .collect();
            let step = Step {
                approved,
                since,
                ..self.next_step(Source::Aws, at, version)
            };
            self.aws.set(step.number, live);
            self.steps.push(step);
        }
        // Only facts this fresh may close a loss by the map. Those of a watcher that has stopped would hide it.
        for incident in self
            .incidents
            .iter_mut()
            .filter(|incident| incident.source != Source::Aws)
        {
            incident.losses.retain(|loss| {
                !(now.resolve(&loss.key()).entry().is_some() && loss.is_regained(now))
            });
        }
        self.incidents.retain(|incident| incident.is_open());
    }
}

fn is_no_harm(before: &Principal, after: &Principal, now: Protection, has_an_admin: bool) -> bool {
    let has_gone =
        after.obstacle == Some(Obstacle::NotInIam) || now.facts.iam.has(&before.key) == Some(false);
    match (after.is_used, before.is_admin()) {
        // The entry was of the wrong kind for the nodes that run.
        (true, was_admin) => after.is_node() && !was_admin,
        (false, true) => has_gone && has_an_admin,
        // EKS takes a role's entry away with its last node group.
        (false, false) => {
            has_gone || (before.is_used && after.entry().is_none() && now.facts.nodes.is_whole())
        }
    }
}

impl Facts {
    /// As far as the history stores them.
    pub fn agree_on_aws(&self, other: &Self) -> bool {
        AwsFact::all_of(self) == AwsFact::all_of(other)
    }

    /// Whether all was read that can be, so that what is missing has gone. IAM cannot see into another account.
    pub fn are_fit_to_store(&self) -> bool {
        let account = self
            .cluster()
            .and_then(|cluster| cluster.account.as_deref());
        let is_known = |key: PrincipalKey| {
            key.flaw().is_some() || key.account() != account || self.iam.has(&key).is_some()
        };
        self.mode().is_some()
            && self.eks.is_whole()
            && self.eks.seen().is_some_and(|eks| !eks.lacks_compute)
            && self.rbac.is_whole()
            && (self.map.is_whole() || !self.map_may_count())
            && self.named_principals().all(|arn| is_known(arn.key()))
    }
}
