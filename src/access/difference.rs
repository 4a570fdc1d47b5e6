//! Finds the principals whose access differs between two states of a cluster.

use std::collections::{BTreeSet, HashSet};

use super::eks::Association;
use super::loss::{Loss, Lost};
use super::principal::{Obstacle, Principal};
use super::resolve::Access;
use crate::aws_auth::PrincipalKey;

/// One principal in two states.
pub struct PrincipalDiff<'a> {
    pub before: Principal<'a>,
    pub after: Principal<'a>,
}

impl<'a> Access<'a> {
    /// Everyone whose access differs in the later state. Those of the earlier map come first.
    pub fn difference(self, after: Self) -> Vec<PrincipalDiff<'a>> {
        let mut differences = Vec::new();
        for key in self.keys_that_may_differ(after) {
            let difference = PrincipalDiff {
                before: self.resolve(&key),
                after: after.resolve(&key),
            };
            if !difference.before.has_the_same_as(&difference.after)
                || self.is_mapped_twice(after, &key)
            {
                differences.push(difference);
            }
        }
        differences
    }

    /// A map can hold thousands of entries. When nothing but the map changes, those that stay the
    /// same are not resolved at all, which keeps a review fast.
    fn keys_that_may_differ(self, after: Self) -> Vec<PrincipalKey> {
        let old_map = self.facts.mapped();
        let new_map = after.facts.mapped();
        let only_map_changes = self.facts.differs_only_in_map(after.facts);

        let mut keys = Vec::new();
        let mut still_mapped = 0;
        for (key, old_entry) in old_map.principals() {
            if let Some(new_entry) = new_map.get(key) {
                still_mapped += 1;
                if only_map_changes
                    && new_entry.grants_the_same_as(old_entry)
                    && !self.is_mapped_twice(after, key)
                {
                    continue;
                }
            }
            keys.push(key.clone());
        }

        // New entries are mostly appended, so the search starts at the end and stops when it has all.
        let added = new_map
            .principals()
            .rev()
            .filter(|(key, _)| old_map.get(key).is_none())
            .take(new_map.count() - still_mapped);
        let added = Vec::from_iter(added.map(|(key, _)| key.clone()));
        keys.extend(added.into_iter().rev());

        let mut listed = HashSet::new();
        for key in [self.unmapped_keys(), after.unmapped_keys()].concat() {
            let is_in_a_map = old_map.get(&key).is_some() || new_map.get(&key).is_some();
            if !is_in_a_map && listed.insert(key.clone()) {
                keys.push(key);
            }
        }
        keys
    }

    /// Whether either map has rival entries for the principal. Any of them may be the one that EKS
    /// uses, so the rules must see the principal even if the likeliest entry stays the same.
    fn is_mapped_twice(self, after: Self, key: &PrincipalKey) -> bool {
        !self.facts.mapped().twins(key).is_empty() || !after.facts.mapped().twins(key).is_empty()
    }
}

impl PrincipalDiff<'_> {
    /// What the principal could really use before, and cannot use afterwards.
    pub fn losses(&self) -> Vec<Loss> {
        self.before.real_losses(&self.after)
    }

    pub fn loss_of(&self, lost: Lost) -> Option<Loss> {
        self.losses().into_iter().find(|loss| loss.of == lost)
    }

    pub fn makes_an_admin(&self) -> bool {
        self.after.is_admin() && !self.before.is_admin()
    }

    /// Names the cause of a difference between two states that differ only in EKS and IAM.
    pub fn cause_in_aws(&self) -> &'static str {
        match self.after.obstacle {
            Some(Obstacle::NotInIam) => "IAM no longer has it",
            Some(Obstacle::EntryIsOlder) => {
                "it was made again in IAM, and its access entry is the old one's"
            }
            Some(Obstacle::TrustsNobody) => "its trust policy trusts nobody",
            Some(Obstacle::ServiceNotTrusted) => {
                "its trust policy leaves out the service that starts its nodes"
            }
            Some(Obstacle::OnlyForInstances) | None => {
                match (self.before.entry(), self.after.entry()) {
                    (Some(_), Some(_)) => "its access entry or that entry's policies changed",
                    (Some(_), None) => "its access entry was deleted",
                    (None, Some(_)) => "a new access entry hides the map's",
                    (None, None) => "the mode became API",
                }
            }
        }
    }
}

impl Principal<'_> {
    /// Whether both get the same, from the same kind of source.
    pub fn has_the_same_as(&self, other: &Self) -> bool {
        let has_same_source = self.source.name() == other.source.name()
            && self.entry().map(|entry| &entry.entry_type)
                == other.entry().map(|entry| &entry.entry_type);
        let has_same_standing = self.obstacle == other.obstacle
            && self.admin.is_granted() == other.admin.is_granted()
            && self.is_admin() == other.is_admin()
            && self.is_node() == other.is_node();
        has_same_source
            && has_same_standing
            && self.policy_scopes() == other.policy_scopes()
            && (self.has_names_from_eks()
                || (self.username == other.username && self.group_set() == other.group_set()))
    }

    fn policy_scopes(&self) -> BTreeSet<PolicyScope<'_>> {
        self.policies.iter().copied().map(PolicyScope::of).collect()
    }
}

/// What an association grants, apart from where it was read and the order of its namespaces.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct PolicyScope<'a> {
    policy_arn: Option<&'a str>,
    is_cluster_wide: Option<bool>,
    namespaces: BTreeSet<&'a String>,
}

impl<'a> PolicyScope<'a> {
    fn of(association: &'a Association) -> Self {
        Self {
            policy_arn: association.policy_arn.as_deref(),
            is_cluster_wide: association.is_cluster_wide,
            namespaces: association.namespaces.iter().collect(),
        }
    }
}
