//! What every rule about a write or a change looks at: two resolved states and their difference.

use std::collections::HashSet;

use super::finding::ApprovedBecause;
use super::overrides::Approval;
use super::protection::Protection;
use super::settings::Policy;
use super::write::Write;
use crate::access::{BeforeAfter, Facts, IN_EKS, Life, NodeKind, Principal, PrincipalDiff};
use crate::aws_auth::{AuthMap, Defect, Entry, PrincipalKey};

pub struct Comparison<'a> {
    pub policy: &'a Policy,
    pub write: &'a Write<'a>,
    /// What the map grants before the write.
    pub before: &'a AuthMap,
    pub after: &'a AuthMap,
    /// The whole cluster before the write.
    pub was: Protection<'a>,
    pub will_be: Protection<'a>,
    diffs: Vec<PrincipalDiff<'a>>,
    /// The `allow-removal` on the old map and on the new one.
    pub(super) approvals: BeforeAfter<Approval>,
    /// The `allow-removal` on each RBAC object that changes.
    pub(super) rbac_approvals: Vec<Approval>,
}

impl Policy {
    /// Compares the two states as the webhook does, which has none of AWS's facts.
    pub fn compare_in_cluster<T>(&self, write: &Write, then: impl FnOnce(&Comparison) -> T) -> T {
        let before = write.before.without_aws().seen_by(write.caller);
        let after = Facts {
            caller: before.caller.clone(),
            ..write.after.without_aws()
        };
        let states = BeforeAfter::new(&before, &after);
        then(&Comparison::of_states(self, write, states))
    }
}

impl<'a> Comparison<'a> {
    pub fn new(policy: &'a Policy, write: &'a Write<'a>) -> Self {
        Self::of_states(policy, write, BeforeAfter::new(write.before, write.after))
    }

    fn of_states(policy: &'a Policy, write: &'a Write<'a>, states: BeforeAfter<&'a Facts>) -> Self {
        let was = policy.on(states.before);
        let will_be = policy.on(states.after);
        let rbac_approvals = write
            .rbac_overrides()
            .into_iter()
            .map(|annotations| Approval::in_cluster(annotations, write.before, write.time))
            .collect();
        Self {
            policy,
            write,
            before: states.before.mapped(),
            after: states.after.mapped(),
            was,
            will_be,
            diffs: was.difference(*will_be),
            approvals: Approval::on_both_maps(write),
            rbac_approvals,
        }
    }

    /// Everyone whose access differs.
    pub fn diffs(&self) -> &[PrincipalDiff<'a>] {
        &self.diffs
    }

    /// The principals who leave the map.
    pub fn removed(&self) -> impl Iterator<Item = &Principal<'a>> {
        self.diffs()
            .iter()
            .filter(|diff| diff.before.mapped.is_some() && diff.after.mapped.is_none())
            .map(|diff| &diff.before)
    }

    /// The entries of the old map, and those that the new one adds.
    pub(super) fn mapped_at_any_time(&self) -> impl Iterator<Item = &'a Entry> + use<'a> {
        let before = self.before;
        let added = self
            .after
            .principals()
            .filter(move |(key, _)| before.get(key).is_none());
        before.principals().chain(added).map(|(_, entry)| entry)
    }

    /// A defect that was there before is never held against a write.
    pub fn new_defects(&self) -> impl Iterator<Item = &'a Defect> + use<'a> {
        let known: HashSet<_> = self.before.defects.iter().map(Defect::identity).collect();
        self.after
            .defects
            .iter()
            .filter(move |defect| !known.contains(&defect.identity()))
    }

    pub fn is_by_node_manager(&self) -> bool {
        let username = &self.write.caller.username;
        self.policy.node_managers.contains(username)
    }

    /// Whether `allow-removal` on the old map or on the new one covers this principal.
    pub fn is_armed_for(&self, key: &PrincipalKey) -> bool {
        self.approvals.iter().any(|approval| approval.covers(key))
    }

    /// Says why `--approvals` lets this principal leave the map, if it does.
    pub(super) fn approval_of(&self, key: &PrincipalKey) -> Option<ApprovedBecause> {
        let approvals = self.write.approvals?;
        if approvals.names(key) {
            Some(ApprovedBecause::Named)
        } else if !approvals.is_from_a_file() {
            None
        } else if self.write.destroys_cluster() {
            Some(ApprovedBecause::ClusterGoes)
        } else if self.retires_node_role(key) {
            Some(ApprovedBecause::RoleIsRetired)
        } else if self.has_moved_to_entry(key) {
            Some(ApprovedBecause::MovedToEntry)
        } else {
            None
        }
    }

    /// Whether the change destroys a node role that nothing will use. That is the one case in which
    /// destroying a role takes no access away.
    pub(super) fn retires_node_role(&self, key: &PrincipalKey) -> bool {
        let Write { before, after, .. } = self.write;
        let life = after.identity(key).map(|identity| identity.life);
        if !matches!(life, Some(Life::Destroyed | Life::Renamed | Life::Replaced)) {
            return false;
        }
        let role = self.policy.on(before).resolve(key);
        let is_only_for_nodes = role.is_for_nodes()
            && !role.admin.is_granted()
            && self.policy.pinned_by(&role).is_none();
        let is_still_used = after.compute_with(key).is_some()
            || after.nodes.unmanaged_users(key).is_some()
            || !self.node_starters(key).is_empty();
        if !is_only_for_nodes || is_still_used {
            return false;
        }
        let loses_its_group = before.compute_with(key).is_some();
        match after.nodes.seen() {
            Some(nodes) if after.nodes.is_whole() => loses_its_group || nodes.ready(key) == 0,
            _ => loses_its_group && self.declared_entry_of(key).is_none(),
        }
    }

    /// The instance profiles, node classes and the like that start nodes with this role afterwards.
    pub(super) fn node_starters(&self, key: &PrincipalKey) -> Vec<&'a str> {
        let Some(iam) = self.write.after.iam.seen() else {
            return Vec::new();
        };
        iam.role_uses
            .iter()
            .filter(|role_use| role_use.role_name.eq_ignore_ascii_case(key.name()))
            .map(|role_use| role_use.origin.as_str())
            .collect()
    }

    /// The place where the user's own code gives this principal an access entry afterwards. EKS makes
    /// the entry of a managed node group itself, so such an entry is a sign of other nodes.
    pub(super) fn declared_entry_of(&self, key: &PrincipalKey) -> Option<&'a str> {
        let entry = self.policy.on(self.write.after).resolve(key).entry()?;
        if entry.origin == IN_EKS {
            return None;
        }
        Some(&entry.origin)
    }

    fn has_moved_to_entry(&self, key: &PrincipalKey) -> bool {
        let had = self.policy.on(self.write.before).by_map_alone(key);
        // Users have seen Fargate pods fail with an access entry alone while the map is on.
        let is_for_fargate = had.nodes.iter().any(|(kind, _)| *kind == NodeKind::Fargate);
        let entry_covers_it = |facts: &Facts| {
            let principal = self.policy.on(facts).resolve(key);
            let entry_exists = principal
                .entry()
                .is_some_and(|entry| !entry.is_being_made());
            entry_exists && principal.obstacle.is_none() && had.losses(&principal).is_empty()
        };
        had.mapped.is_some()
            && !is_for_fargate
            && entry_covers_it(self.write.before)
            && entry_covers_it(self.write.after)
    }
}
