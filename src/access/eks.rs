//! What the EKS API holds: the authentication mode, access entries and managed compute.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::arn::IamArn;
use super::node_kind::{EntryType, NodeKind};
use crate::aws_auth::PrincipalKey;
use crate::text::listed;

pub const ADMIN_POLICY: &str = "AmazonEKSClusterAdminPolicy";
pub const BOOTSTRAP_FLAG: &str = "bootstrap_cluster_creator_admin_permissions";
pub const AUTO_NODE_POLICY: &str = "AmazonEKSAutoNodePolicy";
/// The origin of what was read from EKS, or what EKS makes itself.
pub const IN_EKS: &str = "the access entry in EKS";
/// Marks an entry as `rescue`'s own. A tag would take one more IAM right.
pub const RESCUE_USERNAME_PREFIX: &str = "guard-rescue:";

#[derive(Clone, Default)]
pub struct Eks {
    /// `None` where only some of what belongs to it was seen, or once it is destroyed.
    pub cluster: Option<Cluster>,
    /// Under `None` while the principal is not known.
    entries: BTreeMap<Option<PrincipalKey>, Vec<AccessEntry>>,
    associations: BTreeMap<Option<PrincipalKey>, Vec<Association>>,
    pub compute: Vec<Compute>,
    /// A change takes these policies away with their entry, and does not know it.
    pub dropped: Vec<Association>,
    /// Nobody else has an entry, though what each of these grants may be unknown.
    pub has_every_entry: bool,
    /// EKS was asked for its node groups and Fargate profiles, and did not give them all.
    pub lacks_compute: bool,
}

#[derive(Clone, Default)]
pub struct Cluster {
    pub origin: String,
    pub mode: Option<AuthMode>,
    pub account: Option<String>,
    pub creator_is_admin: Option<bool>,
    pub is_new: bool,
    pub auto_mode: AutoMode,
    /// Whence its public endpoint takes calls, which is nowhere if it is off. `None` if that is not known.
    pub public_ranges: Option<Vec<String>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum AutoMode {
    /// Or not known.
    #[default]
    Off,
    WithPools,
    WithoutPools,
}

/// In the only order that a cluster can go through them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AuthMode {
    ConfigMap,
    Both,
    Api,
}

impl AuthMode {
    pub fn parse(name: &str) -> Option<Self> {
        [Self::ConfigMap, Self::Both, Self::Api]
            .into_iter()
            .find(|mode| mode.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::ConfigMap => "CONFIG_MAP",
            Self::Both => "API_AND_CONFIG_MAP",
            Self::Api => "API",
        }
    }
}

/// Whether EKS has accepted something already, or is yet to be asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    Stored,
    Updated,
    New,
    /// EKS will make it unasked.
    ByEks,
}

/// `None` in a field means that it is not known.
#[derive(Clone)]
pub struct AccessEntry {
    pub origin: String,
    pub principal: Option<IamArn>,
    pub entry_type: Option<EntryType>,
    pub groups: Option<Vec<String>>,
    /// Empty where EKS is left to choose.
    pub username: Option<String>,
    pub freshness: Freshness,
    pub created: Option<Timestamp>,
}

impl AccessEntry {
    /// One that is yet to be made, with its groups and username left to EKS.
    pub fn new(principal: IamArn, entry_type: EntryType) -> Self {
        Self {
            origin: String::new(),
            principal: Some(principal),
            entry_type: Some(entry_type),
            groups: Some(Vec::new()),
            username: Some(String::new()),
            freshness: Freshness::New,
            created: None,
        }
    }

    pub fn is_for(&self, principal: Option<&IamArn>) -> bool {
        self.principal
            .as_ref()
            .zip(principal)
            .is_some_and(|(own, other)| own.is(other))
    }

    pub fn is_being_made(&self) -> bool {
        matches!(self.freshness, Freshness::New | Freshness::ByEks)
    }

    pub fn has_node_type(&self) -> bool {
        self.entry_type.as_ref().is_some_and(EntryType::is_node)
    }

    pub fn is_rescues(&self) -> bool {
        self.username
            .as_ref()
            .is_some_and(|name| name.starts_with(RESCUE_USERNAME_PREFIX))
    }
}

/// An access policy on an entry. `None` in a field means that it is not known.
#[derive(Clone)]
pub struct Association {
    pub origin: String,
    pub principal: Option<IamArn>,
    pub policy_arn: Option<String>,
    pub is_cluster_wide: Option<bool>,
    pub namespaces: Vec<String>,
    pub freshness: Freshness,
}

/// It takes its partition from the cluster's.
pub fn policy_arn(partition: &str, name: &str) -> String {
    format!("arn:{partition}:eks::aws:cluster-access-policy/{name}")
}

impl Association {
    /// One that is yet to be made, at cluster scope.
    pub fn new(principal: &IamArn, name: &str) -> Self {
        Self {
            origin: String::new(),
            principal: Some(principal.clone()),
            policy_arn: Some(policy_arn(
                principal.as_str().split(':').nth(1).unwrap_or_default(),
                name,
            )),
            is_cluster_wide: Some(true),
            namespaces: Vec::new(),
            freshness: Freshness::New,
        }
    }

    pub fn name(&self) -> Option<&str> {
        self.policy_arn.as_deref()?.rsplit('/').next()
    }

    /// Whether it is that policy at cluster scope. `None` where that is not known.
    pub fn gives(&self, policy: &str) -> Option<bool> {
        match (self.name().map(|name| name == policy), self.is_cluster_wide) {
            (Some(false), _) | (_, Some(false)) => Some(false),
            (is_named, is_wide) => is_named.and(is_wide),
        }
    }

    /// Its name, and its namespaces if it has any.
    pub fn described(&self) -> Option<String> {
        let name = self.name()?;
        Some(if self.is_cluster_wide == Some(false) {
            format!("{name} in {}", listed(&self.namespaces, 5))
        } else {
            name.to_owned()
        })
    }
}

/// A node group, a Fargate profile or Auto Mode's own node pools. EKS itself lets the role of each in,
/// and takes that back with the last one.
#[derive(Clone)]
pub struct Compute {
    pub origin: String,
    pub kind: NodeKind,
    pub role: Option<IamArn>,
}

impl Compute {
    pub fn runs_as(&self, key: &PrincipalKey) -> bool {
        self.role
            .as_ref()
            .is_some_and(|role| role.name().eq_ignore_ascii_case(key.name()) && role.key() == *key)
    }

    pub fn is_node_group(&self) -> bool {
        self.kind.has_private_dns_name()
    }
}

impl Eks {
    pub fn mode(&self) -> Option<AuthMode> {
        self.cluster.as_ref()?.mode
    }

    pub fn add_entry(&mut self, entry: AccessEntry) {
        self.entries
            .entry(entry.principal.as_ref().map(IamArn::key))
            .or_default()
            .push(entry);
    }

    pub fn add_association(&mut self, association: Association) {
        self.associations
            .entry(association.principal.as_ref().map(IamArn::key))
            .or_default()
            .push(association);
    }

    pub fn entry(&self, principal: &IamArn) -> Option<&AccessEntry> {
        self.entries_of(Some(&principal.key()))
            .iter()
            .find(|entry| entry.is_for(Some(principal)))
    }

    /// With its policies, unless this has one already.
    pub fn copy_entry(&mut self, from: &Self, principal: &IamArn) {
        if let Some(entry) = from
            .entry(principal)
            .filter(|_| self.entry(principal).is_none())
        {
            let policies = from
                .associations_of(Some(&principal.key()))
                .iter()
                .filter(|policy| entry.is_for(policy.principal.as_ref()));
            policies.for_each(|policy| self.add_association(policy.clone()));
            self.add_entry(entry.clone());
        }
    }

    pub fn entry_mut(&mut self, principal: &IamArn) -> Option<&mut AccessEntry> {
        self.entries
            .get_mut(&Some(principal.key()))?
            .iter_mut()
            .find(|entry| entry.is_for(Some(principal)))
    }

    /// With its policies.
    pub fn remove_entry(&mut self, principal: &IamArn) {
        self.entries
            .entry(Some(principal.key()))
            .or_default()
            .retain(|entry| !entry.is_for(Some(principal)));
        self.remove_associations(principal, |_| true);
    }

    pub fn remove_associations(&mut self, principal: &IamArn, goes: impl Fn(&Association) -> bool) {
        let is_own = |policy: &Association| {
            policy
                .principal
                .as_ref()
                .is_some_and(|own| own.is(principal))
        };
        self.associations
            .entry(Some(principal.key()))
            .or_default()
            .retain(|policy| !(is_own(policy) && goes(policy)));
    }

    pub fn keys(&self) -> impl Iterator<Item = &PrincipalKey> {
        self.entries
            .iter()
            .filter(|(_, entries)| !entries.is_empty())
            .filter_map(|(key, _)| key.as_ref())
    }

    pub fn entries(&self) -> impl Iterator<Item = &AccessEntry> {
        self.entries.values().flatten()
    }

    pub fn associations(&self) -> impl Iterator<Item = &Association> {
        self.associations.values().flatten()
    }

    /// With `None`, those whose principal is not known.
    pub fn entries_of(&self, key: Option<&PrincipalKey>) -> &[AccessEntry] {
        self.entries.get(&key.cloned()).map_or(&[], Vec::as_slice)
    }

    pub fn associations_of(&self, key: Option<&PrincipalKey>) -> &[Association] {
        self.associations
            .get(&key.cloned())
            .map_or(&[], Vec::as_slice)
    }
}
