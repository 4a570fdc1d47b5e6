//! What the rules about a change all look at: the difference of two resolved states, and what approves it.

use std::collections::HashSet;

use super::finding::{Exemption, Finding};
use super::list::Rule;
use super::overrides::{Approval, break_glass};
use super::protection::Protection;
use super::settings::Policy;
use super::write::Write;
use crate::access::{Facts, NodeKind, Principal, PrincipalDiff};
use crate::aws_auth::{AuthMap, Defect, PrincipalKey};

pub struct Comparison<'a> {
    pub policy: &'a Policy,
    pub write: &'a Write<'a>,
    /// What the map grants.
    pub before: &'a AuthMap,
    pub after: &'a AuthMap,
    pub was: Protection<'a>,
    pub will_be: Protection<'a>,
    pub shifts: Vec<PrincipalDiff<'a>>,
    /// On the old object and on the new one.
    pub(super) approvals: [Approval; 2],
    /// On the RBAC objects that change.
    pub(super) rbac_approvals: Vec<Approval>,
}

impl Policy {
    /// Without AWS's facts, as the webhook sees the write.
    pub fn compare_in_cluster<T>(&self, write: &Write, then: impl FnOnce(&Comparison) -> T) -> T {
        let before = write.before.without_aws().seen_by(write.caller);
        let after = Facts {
            witness: before.witness.clone(),
            ..write.after.without_aws()
        };
        then(&Comparison::of(self, write, [&before, &after]))
    }
}

impl<'a> Comparison<'a> {
    pub fn new(policy: &'a Policy, write: &'a Write<'a>) -> Self {
        Self::of(policy, write, [write.before, write.after])
    }

    fn of(policy: &'a Policy, write: &'a Write<'a>, states: [&'a Facts; 2]) -> Self {
        let ([was, will_be], [before, after]) = (
            states.map(|facts| policy.on(facts)),
            states.map(Facts::mapped),
        );
        let rbac_approvals = write
            .rbac_overrides()
            .into_iter()
            .map(|own| Approval::in_cluster(own, write.before, write.time))
            .collect();
        let (shifts, approvals) = (was.difference(*will_be), Approval::around(write));
        Self {
            policy,
            write,
            before,
            after,
            was,
            will_be,
            shifts,
            approvals,
            rbac_approvals,
        }
    }

    /// Those who leave the map.
    pub fn removed(&self) -> impl Iterator<Item = &Principal<'a>> {
        self.shifts
            .iter()
            .filter(|shift| shift.before.mapped.is_some() && shift.after.mapped.is_none())
            .map(|shift| &shift.before)
    }

    /// A defect that was there before is never held against a write.
    pub fn new_defects(&self) -> impl Iterator<Item = &'a Defect> + use<'a> {
        let known: HashSet<_> = self.before.defects.iter().map(Defect::identity).collect();
        self.after
            .defects
            .iter()
            .filter(move |defect| !known.contains(&defect.identity()))
    }

    pub fn is_armed_for(&self, key: &PrincipalKey) -> bool {
        self.approvals.iter().any(|approval| approval.covers(key))
    }

    /// Why `--approvals` approves this principal's loss, if it does.
    pub fn approval_of(&self, key: &PrincipalKey) -> Option<&'static str> {
        let (list, write) = (self.write.approvals?, self.write);
        if list.names(key) {
            return Some("approved by name");
        }
        list.follows_plan.then_some(())?;
        if write.destroys_cluster() {
            Some("approved, since the plan destroys the cluster")
        } else if write.after.iam.seen().is_some_and(|iam| iam.is_gone(key)) {
            Some("approved, since the plan destroys its role or user")
        } else {
            self.has_moved(key)
                .then_some("approved, since its equivalent access entry exists already")
        }
    }

    /// Users have seen Fargate pods fail by an entry alone while the map is on, so that is no move.
    fn has_moved(&self, key: &PrincipalKey) -> bool {
        let states = [self.write.before, self.write.after].map(|facts| self.policy.on(facts));
        let had = states[0].by_map_alone(key);
        let covers = |state: &Protection| {
            let now = state.resolve(key);
            now.entry().is_some_and(|entry| !entry.is_being_made())
                && now.obstacle.is_none()
                && had.losses(&now).is_empty()
        };
        had.mapped.is_some()
            && had.nodes.iter().all(|(kind, _)| *kind != NodeKind::Fargate)
            && states.iter().all(covers)
    }

    pub fn is_by_node_manager(&self) -> bool {
        self.policy
            .node_managers
            .contains(&self.write.caller.username)
    }

    /// EKS sees only its own node groups and Fargate profiles, so it cannot know of other nodes.
    fn is_excused(&self, violation: &Finding, key: &PrincipalKey) -> bool {
        matches!(violation.rule, Rule::NodeAccessLost | Rule::MassAccessLost)
            && self.is_by_node_manager()
            && !self.write.before.nodes.may_have_unmanaged_users(key)
    }

    pub fn lift(&self, violation: &Finding) -> Option<Exemption> {
        let key = violation.principal_key();
        let is_armed_on_object = |key| {
            violation.binding.is_some()
                && self
                    .rbac_approvals
                    .iter()
                    .any(|approval| approval.covers(key))
        };
        if key
            .as_ref()
            .is_some_and(|key| self.is_excused(violation, key))
        {
            Some(Exemption::NodeManager)
        } else if key
            .as_ref()
            .is_some_and(|key| self.approval_of(key).is_some())
        {
            Some(Exemption::Approvals)
        } else if key
            .as_ref()
            .is_some_and(|key| self.is_armed_for(key) || is_armed_on_object(key))
        {
            Some(Exemption::AllowRemoval)
        } else {
            break_glass(self.write).map(|_| Exemption::BreakGlass)
        }
    }
}
