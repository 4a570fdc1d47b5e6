//! What the EKS API holds: the authentication mode, access entries and managed compute.

use std::collections::BTreeMap;
use std::fmt;

use super::{Facts, IamArn};
use crate::aws_auth::node::{FARGATE_PROXY, INSTANCE_TEMPLATE, WINDOWS_PROXY};
use crate::aws_auth::{Entry, PrincipalKey};
use crate::text::shown;

const ADMIN_POLICY: &str = "/AmazonEKSClusterAdminPolicy";

#[derive(Default)]
pub struct Eks {
    /// `None` where only some of what belongs to it was seen, or once it is destroyed.
    pub cluster: Option<Cluster>,
    /// Under `None` while the principal is not known.
    entries: BTreeMap<Option<PrincipalKey>, Vec<AccessEntry>>,
    associations: BTreeMap<Option<PrincipalKey>, Vec<Association>>,
    pub compute: Vec<Compute>,
}

pub struct Cluster {
    pub origin: String,
    pub mode: Option<AuthMode>,
    pub account: Option<String>,
    pub creator_is_admin: Option<bool>,
    pub is_new: bool,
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
        [Self::ConfigMap, Self::Both, Self::Api].into_iter().find(|mode| mode.name() == name)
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
}

/// `None` in a field means that it is not known.
pub struct AccessEntry {
    pub origin: String,
    pub principal: Option<IamArn>,
    pub entry_type: Option<EntryType>,
    pub groups: Option<Vec<String>>,
    /// Empty where EKS is left to choose.
    pub username: Option<String>,
    pub freshness: Freshness,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EntryType {
    Standard,
    Linux,
    Windows,
    Fargate,
    Hybrid,
    HyperPod,
    AutoMode,
    Other(String),
}

impl EntryType {
    pub fn parse(name: &str) -> Self {
        let known =
            [Self::Standard, Self::Linux, Self::Windows, Self::Fargate, Self::Hybrid, Self::HyperPod, Self::AutoMode];
        known.into_iter().find(|known| known.name() == name).unwrap_or_else(|| Self::Other(name.to_owned()))
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Standard => "STANDARD",
            Self::Linux => "EC2_LINUX",
            Self::Windows => "EC2_WINDOWS",
            Self::Fargate => "FARGATE_LINUX",
            Self::Hybrid => "HYBRID_LINUX",
            Self::HyperPod => "HYPERPOD_LINUX",
            Self::AutoMode => "EC2",
            Self::Other(name) => name,
        }
    }

    pub fn is_node(&self) -> bool {
        !matches!(self, Self::Standard | Self::Other(_))
    }

    /// Whether the nodes that got in by an entry of type `other` get in by this one.
    pub fn serves_nodes_of(&self, other: &Self) -> bool {
        self == other || (self, other) == (&Self::Windows, &Self::Linux)
    }

    /// The types that can stand in for a node's entry in the map, the usual one first.
    pub fn for_node(mapped: &Entry) -> &'static [Self] {
        if mapped.is_in(WINDOWS_PROXY) {
            &[Self::Windows]
        } else if mapped.is_in(FARGATE_PROXY) {
            &[Self::Fargate]
        } else if mapped.has_working_node_username() && !mapped.username.contains(INSTANCE_TEMPLATE) {
            &[Self::Hybrid, Self::AutoMode, Self::Fargate, Self::HyperPod]
        } else if mapped.groups.iter().any(|group| group.starts_with("sagemaker:hyperpod")) {
            &[Self::HyperPod]
        } else {
            &[Self::Linux, Self::Windows]
        }
    }
}

impl fmt::Display for EntryType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&shown(self.name()))
    }
}

/// An access policy on an entry. `None` in a field means that it is not known.
pub struct Association {
    pub origin: String,
    pub principal: Option<IamArn>,
    pub policy_arn: Option<String>,
    pub is_cluster_wide: Option<bool>,
    pub freshness: Freshness,
}

impl Association {
    fn may_make_admin(&self) -> bool {
        self.policy_arn.as_ref().is_none_or(|arn| arn.ends_with(ADMIN_POLICY)) && self.is_cluster_wide != Some(false)
    }

    fn makes_admin(&self) -> bool {
        self.may_make_admin() && self.policy_arn.is_some() && self.is_cluster_wide.is_some()
    }
}

/// EKS itself lets the role of each of these in, and takes that back with the last one.
pub struct Compute {
    pub origin: String,
    pub kind: ComputeKind,
    pub role: Option<IamArn>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ComputeKind {
    NodeGroup,
    FargateProfile,
}

impl Eks {
    pub fn add_entry(&mut self, entry: AccessEntry) {
        self.entries.entry(entry.principal.as_ref().map(IamArn::key)).or_default().push(entry);
    }

    pub fn add_association(&mut self, association: Association) {
        self.associations.entry(association.principal.as_ref().map(IamArn::key)).or_default().push(association);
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
        self.associations.get(&key.cloned()).map_or(&[], Vec::as_slice)
    }

    pub fn has_admin_policy(&self, key: &PrincipalKey) -> bool {
        self.associations_of(Some(key)).iter().any(Association::makes_admin)
    }

    pub fn may_have_admin_policy(&self, key: Option<&PrincipalKey>) -> bool {
        self.associations_of(key).iter().chain(self.associations_of(None)).any(Association::may_make_admin)
    }

    pub fn compute_with(&self, key: &PrincipalKey) -> Option<&Compute> {
        self.compute.iter().find(|compute| compute.role.as_ref().is_some_and(|role| role.key() == *key))
    }
}

impl Facts {
    /// The principal's access entry, unless EKS refuses it.
    pub fn access_entry(&self, key: &PrincipalKey) -> Option<&AccessEntry> {
        self.eks.seen()?.entries_of(Some(key)).iter().find(|entry| self.entry_refusal(entry).is_none())
    }

    pub fn access_entries(&self) -> impl Iterator<Item = (&PrincipalKey, &AccessEntry)> {
        let keys = self.eks.seen().into_iter().flat_map(|eks| eks.entries.keys().flatten());
        keys.filter_map(|key| Some((key, self.access_entry(key)?)))
    }

    /// Those that EKS may accept and whose principal is not known.
    pub fn nameless_access_entries(&self) -> impl Iterator<Item = &AccessEntry> {
        let entries = self.eks.seen().into_iter().flat_map(|eks| eks.entries_of(None));
        entries.filter(|entry| self.entry_refusal(entry).is_none())
    }
}
