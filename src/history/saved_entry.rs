//! An access entry with its policies, as the history stores it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::access::{AccessEntry, Association, Eks, EntryType, Freshness, IN_EKS, IamArn};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SavedEntry {
    pub principal: String,
    #[serde(rename = "type")]
    pub entry_type: String,
    pub username: String,
    pub groups: BTreeSet<String>,
    /// Each policy's ARN with its namespaces, which are none at cluster scope.
    pub policies: BTreeMap<String, BTreeSet<String>>,
    pub created: Option<Timestamp>,
}

impl SavedEntry {
    /// Gives `None` unless every field of the entry is known.
    pub fn of(entry: &AccessEntry, eks: &Eks) -> Option<Self> {
        let arn = entry.principal.as_ref()?;
        let mut policies = BTreeMap::new();
        for policy in eks.associations_of(Some(&arn.key())) {
            if entry.is_for(policy.principal.as_ref()) {
                let namespaces = if policy.is_cluster_wide? {
                    BTreeSet::new()
                } else {
                    policy.namespaces.iter().cloned().collect()
                };
                policies.insert(policy.policy_arn.clone()?, namespaces);
            }
        }
        Some(Self {
            principal: arn.as_str().to_owned(),
            entry_type: entry.entry_type.as_ref()?.name().to_owned(),
            username: entry.username.clone()?,
            groups: entry.groups.clone()?.into_iter().collect(),
            policies,
            created: entry.created,
        })
    }

    pub fn arn(&self) -> IamArn {
        IamArn::new(&self.principal)
    }

    pub fn add_to(&self, eks: &mut Eks) {
        eks.add_entry(AccessEntry {
            origin: IN_EKS.to_owned(),
            groups: Some(self.groups.iter().cloned().collect()),
            username: Some(self.username.clone()),
            freshness: Freshness::Stored,
            created: self.created,
            ..AccessEntry::new(self.arn(), EntryType::parse(&self.entry_type))
        });
        for (policy, namespaces) in &self.policies {
            eks.add_association(Association {
                origin: IN_EKS.to_owned(),
                principal: Some(self.arn()),
                policy_arn: Some(policy.clone()),
                is_cluster_wide: Some(namespaces.is_empty()),
                namespaces: namespaces.iter().cloned().collect(),
                freshness: Freshness::Stored,
            });
        }
    }
}
