//! One access entry as eksctl's `accessConfig` and ACK's `AccessEntry` state it. Both use nearly
//! the same fields.

use std::collections::BTreeSet;

use serde::Deserialize;

use crate::access::{AccessEntry, Association, Eks, EntryType, Freshness, IamArn};

/// What a tool does when an entry that exists is edited, or leaves the file.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Upkeep {
    /// ACK updates the entry, and deletes it with its object.
    #[default]
    UpdatesAndDeletes,
    /// With the deletion policy `retain`, ACK leaves the entry in EKS.
    OnlyUpdates,
    /// eksctl skips an entry that exists.
    OnlyCreates,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StatedEntry {
    #[serde(skip)]
    pub origin: String,
    #[serde(skip)]
    pub upkeep: Upkeep,
    #[serde(rename = "principalARN")]
    pub principal: String,
    #[serde(rename = "type")]
    entry_type: Option<String>,
    kubernetes_groups: Option<Vec<String>>,
    #[serde(alias = "kubernetesUsername")]
    username: Option<String>,
    access_policies: Option<Vec<StatedPolicy>>,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StatedPolicy {
    #[serde(rename = "policyARN")]
    policy_arn: String,
    access_scope: Option<Scope>,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
struct Scope {
    #[serde(rename = "type")]
    kind: Option<String>,
    namespaces: Option<Vec<String>>,
}

impl StatedEntry {
    pub fn arn(&self) -> IamArn {
        IamArn::new(self.principal.trim())
    }

    pub fn entry_type(&self) -> EntryType {
        match self.entry_type.as_deref() {
            None | Some("") => EntryType::Standard,
            Some(name) => EntryType::parse(name),
        }
    }

    /// Whether both say the same, wherever they stand in their files.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let moved = Self {
            origin: other.origin.clone(),
            ..self.clone()
        };
        moved == *other
    }

    /// Adds the entry as one that EKS holds already.
    pub fn add_as_stored(&self, eks: &mut Eks) {
        eks.add_entry(self.entry(Freshness::Stored));
        for policy in self.policies(Freshness::Stored) {
            eks.add_association(policy);
        }
    }

    /// Adds the entry as it will be once it is applied on top of `stored`.
    pub fn add_as_change(&self, eks: &mut Eks, stored: &Eks) {
        let arn = self.arn();
        let Some(old) = self.updatable_in(stored) else {
            eks.add_entry(self.entry(Freshness::New));
            for policy in self.policies(Freshness::New) {
                eks.add_association(policy);
            }
            return;
        };
        eks.add_entry(self.update_of(old));
        let old_policies = stored.associations_of(Some(&arn.key()));
        for mut policy in self.policies(Freshness::New) {
            if old_policies.iter().any(|old| old.name() == policy.name()) {
                policy.freshness = Freshness::Stored;
            }
            eks.add_association(policy);
        }
    }

    /// Whether `stored` holds this entry just as it is stated.
    pub fn is_held_by(&self, stored: &Eks) -> bool {
        let Some(old) = self.updatable_in(stored) else {
            return false;
        };
        let described = |policies: &[Association]| -> BTreeSet<Option<String>> {
            policies.iter().map(Association::described).collect()
        };
        self.update_of(old).freshness == Freshness::Stored
            && described(&self.policies(Freshness::Stored))
                == described(stored.associations_of(Some(&self.arn().key())))
    }

    /// An entry of another type cannot be updated, and has to be made again.
    fn updatable_in<'a>(&self, stored: &'a Eks) -> Option<&'a AccessEntry> {
        let old = stored.entry(&self.arn())?;
        let has_same_type = old
            .entry_type
            .as_ref()
            .is_none_or(|it| *it == self.entry_type());
        has_same_type.then_some(old)
    }

    fn update_of(&self, old: &AccessEntry) -> AccessEntry {
        let mut entry = self.entry(Freshness::Stored);
        // EKS fills in a node's groups, and a username that is left out.
        if entry.has_node_type() && self.kubernetes_groups.is_none() {
            entry.groups = old.groups.clone();
        }
        if self.username.is_none() {
            entry.username = old.username.clone();
        }
        let group_set = |entry: &AccessEntry| entry.groups.clone().map(BTreeSet::from_iter);
        if group_set(&entry) != group_set(old) || entry.username != old.username {
            entry.freshness = Freshness::Updated;
        }
        entry
    }

    fn entry(&self, freshness: Freshness) -> AccessEntry {
        AccessEntry {
            origin: self.origin.clone(),
            groups: Some(self.kubernetes_groups.clone().unwrap_or_default()),
            username: Some(self.username.clone().unwrap_or_default()),
            freshness,
            ..AccessEntry::new(self.arn(), self.entry_type())
        }
    }

    fn policies(&self, freshness: Freshness) -> Vec<Association> {
        let association = |policy: &StatedPolicy| {
            let scope = policy.access_scope.clone().unwrap_or_default();
            Association {
                origin: self.origin.clone(),
                principal: Some(self.arn()),
                policy_arn: Some(policy.policy_arn.clone()),
                is_cluster_wide: Some(scope.kind.as_deref() == Some("cluster")),
                namespaces: scope.namespaces.unwrap_or_default(),
                freshness,
            }
        };
        self.access_policies
            .iter()
            .flatten()
            .map(association)
            .collect()
    }
}
