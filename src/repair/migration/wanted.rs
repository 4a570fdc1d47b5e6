//! An access entry as it should be after the migration, and what it takes to get there.

use serde::Serialize;

use crate::access::{
    ADMIN_POLICY, AccessEntry, Association, Eks, EntryType, Freshness, IamArn, Principal,
};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Wanted {
    /// The ARN with its path, which EKS requires.
    pub principal_arn: String,
    #[serde(rename = "type")]
    pub entry_type: String,
    pub groups: Vec<String>,
    /// With `None`, EKS chooses the username.
    pub username: Option<String>,
    /// Whether it has AmazonEKSClusterAdminPolicy at cluster scope.
    pub admin_policy: bool,
    pub exists: bool,
    /// Whether the groups or the username of the existing entry must change.
    #[serde(skip)]
    pub needs_update: bool,
    #[serde(skip)]
    pub policy_exists: bool,
}

impl Wanted {
    /// The principal's present access entry, unchanged. `None` if its type could not be read.
    pub(super) fn existing(principal: &Principal) -> Option<Self> {
        let entry = principal.entry()?;
        let has_admin_policy = principal.has_policy(ADMIN_POLICY) == Some(true);
        let mut wanted = Self {
            principal_arn: principal.arn().to_owned(),
            entry_type: entry.entry_type.as_ref()?.name().to_owned(),
            groups: Vec::new(),
            username: None,
            admin_policy: has_admin_policy,
            exists: true,
            needs_update: false,
            policy_exists: has_admin_policy,
        };
        // EKS sets the groups and username of a node's entry, and refuses a request that has them.
        if !entry.has_node_type() {
            wanted.groups = entry.groups.clone().unwrap_or_default();
            // A username that is an ARN is taken to be the default that EKS chose.
            wanted.username = entry
                .username
                .clone()
                .filter(|name| !name.starts_with("arn:"));
        }
        Some(wanted)
    }

    /// Adds what `other` has. The entry keeps its groups, its policy and any username that it has.
    pub(super) fn raised_to(mut self, other: Self) -> Self {
        let mut new_groups = other.groups;
        new_groups.retain(|group| !self.groups.contains(group));
        let gains_username = self.username.is_none() && other.username.is_some();
        self.needs_update = gains_username || !new_groups.is_empty();
        self.groups.extend(new_groups);
        self.username = self.username.or(other.username);
        self.admin_policy |= other.admin_policy;
        self
    }

    /// Changes the facts as applying this entry would change EKS.
    pub(super) fn apply_to(&self, eks: &mut Eks) {
        let principal = self.principal();
        if !self.exists {
            let mut entry = AccessEntry::new(principal.clone(), EntryType::parse(&self.entry_type));
            entry.groups = Some(self.groups.clone());
            entry.username = Some(self.username.clone().unwrap_or_default());
            eks.add_entry(entry);
        } else if self.needs_update
            && let Some(entry) = eks.entry_mut(&principal)
        {
            entry.freshness = Freshness::Updated;
            entry.groups = Some(self.groups.clone());
            if self.username.is_some() {
                entry.username = self.username.clone();
            }
        }
        if self.needs_policy() {
            eks.add_association(Association::new(&principal, ADMIN_POLICY));
        }
    }

    pub fn principal(&self) -> IamArn {
        IamArn::new(&self.principal_arn)
    }

    pub(super) fn is_standard(&self) -> bool {
        self.entry_type == EntryType::Standard.name()
    }

    pub fn needs_policy(&self) -> bool {
        self.admin_policy && !self.policy_exists
    }

    pub fn changes_anything(&self) -> bool {
        !self.exists || self.needs_update || self.needs_policy()
    }
}
