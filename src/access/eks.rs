//! What the EKS API holds: the authentication mode, access entries and managed compute.

use std::collections::BTreeMap;

use jiff::Timestamp;
use strum::{EnumString, IntoStaticStr};

use super::arn::IamArn;
use super::node_kind::{EntryType, NodeKind};
use crate::aws_auth::PrincipalKey;
use crate::text::listed;

pub const ADMIN_POLICY: &str = "AmazonEKSClusterAdminPolicy";
/// Terraform's name for the setting that makes the cluster's creator an admin.
pub const BOOTSTRAP_FLAG: &str = "bootstrap_cluster_creator_admin_permissions";
pub const AUTO_NODE_POLICY: &str = "AmazonEKSAutoNodePolicy";
/// The `origin` of whatever was read from EKS, or is made by EKS itself.
pub const IN_EKS: &str = "the access entry in EKS";
/// `rescue` marks its entries by this start of the username, since a tag would need one more IAM right.
pub const RESCUE_USERNAME_PREFIX: &str = "guard-rescue:";

#[derive(Clone, Default)]
pub struct Eks {
    /// This is `None` if the cluster itself was not seen, or if a change destroys it.
    pub cluster: Option<Cluster>,
    /// Entries and associations whose principal is not known are kept under `None`.
    entries: BTreeMap<Option<PrincipalKey>, Vec<AccessEntry>>,
    associations: BTreeMap<Option<PrincipalKey>, Vec<Association>>,
    pub compute: Vec<Compute>,
    /// Policies that EKS will delete along with their entry, although the change means to keep them.
    pub dropped: Vec<Association>,
    /// Whether it is known that nobody else has an entry. What each one grants may still be unknown.
    pub has_every_entry: bool,
    /// EKS was asked for its node groups and Fargate profiles, and did not give them all.
    pub lacks_compute: bool,
}

#[derive(Clone, Default)]
pub struct Cluster {
    /// Where it was read, such as the address of a resource.
    pub origin: String,
    pub mode: Option<AuthMode>,
    pub account: Option<String>,
    pub creator_is_admin: Option<bool>,
    /// Whether a change creates it, or replaces it.
    pub is_new: bool,
    pub auto_mode: AutoMode,
    /// The CIDR ranges that may call the public endpoint. The list is empty if that endpoint is off,
    /// and `None` if it is not known.
    pub public_ranges: Option<Vec<String>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum AutoMode {
    /// Auto Mode is off, or it is not known whether it is on.
    #[default]
    Off,
    /// It is on, with its built-in node pools.
    WithPools,
    WithoutPools,
}

/// The authentication modes, in the only order in which a cluster can go through them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumString, IntoStaticStr)]
pub enum AuthMode {
    #[strum(serialize = "CONFIG_MAP")]
    ConfigMap,
    #[strum(serialize = "API_AND_CONFIG_MAP")]
    Both,
    #[strum(serialize = "API")]
    Api,
}

impl AuthMode {
    pub fn parse(name: &str) -> Option<Self> {
        name.parse().ok()
    }

    pub fn name(self) -> &'static str {
        self.into()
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

/// An EKS access entry. A field that is `None` is not known.
#[derive(Clone)]
pub struct AccessEntry {
    pub origin: String,
    pub principal: Option<IamArn>,
    pub entry_type: Option<EntryType>,
    pub groups: Option<Vec<String>>,
    /// This is empty if EKS is left to choose the username.
    pub username: Option<String>,
    pub freshness: Freshness,
    pub created: Option<Timestamp>,
}

impl AccessEntry {
    /// Describes an entry that is yet to be made, and leaves its groups and username to EKS.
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

    /// Whether both principals are known, and are the same one under the same path.
    pub fn is_for(&self, principal: Option<&IamArn>) -> bool {
        match (&self.principal, principal) {
            (Some(named), Some(other)) => named.is(other),
            _ => false,
        }
    }

    pub fn is_being_made(&self) -> bool {
        matches!(self.freshness, Freshness::New | Freshness::ByEks)
    }

    pub fn has_node_type(&self) -> bool {
        self.entry_type.as_ref().is_some_and(EntryType::is_node)
    }

    /// Whether `rescue` made it.
    pub fn is_made_by_rescue(&self) -> bool {
        self.username
            .as_ref()
            .is_some_and(|name| name.starts_with(RESCUE_USERNAME_PREFIX))
    }
}

/// An access policy on an entry. A field that is `None` is not known.
#[derive(Clone)]
pub struct Association {
    pub origin: String,
    pub principal: Option<IamArn>,
    pub policy_arn: Option<String>,
    pub is_cluster_wide: Option<bool>,
    pub namespaces: Vec<String>,
    pub freshness: Freshness,
}

/// The ARN of an access policy. The partition must be the cluster's.
pub fn policy_arn(partition: &str, name: &str) -> String {
    format!("arn:{partition}:eks::aws:cluster-access-policy/{name}")
}

impl Association {
    /// Describes an association at cluster scope that is yet to be made.
    pub fn new(principal: &IamArn, name: &str) -> Self {
        let partition = principal.as_str().split(':').nth(1).unwrap_or_default();
        Self {
            origin: String::new(),
            principal: Some(principal.clone()),
            policy_arn: Some(policy_arn(partition, name)),
            is_cluster_wide: Some(true),
            namespaces: Vec::new(),
            freshness: Freshness::New,
        }
    }

    pub fn name(&self) -> Option<&str> {
        self.policy_arn.as_deref()?.rsplit('/').next()
    }

    /// Whether it gives this policy at cluster scope, or `None` if that is not known.
    pub fn gives(&self, policy: &str) -> Option<bool> {
        let is_that_policy = self.name().map(|name| name == policy);
        match (is_that_policy, self.is_cluster_wide) {
            (Some(false), _) | (_, Some(false)) => Some(false),
            (Some(true), Some(true)) => Some(true),
            _ => None,
        }
    }

    /// Whether it gives the same policy as `other`, in at least the same namespaces.
    pub(super) fn covers(&self, other: &Self) -> bool {
        if self.name() != other.name() {
            return false;
        }
        if self.is_cluster_wide == Some(true) {
            return true;
        }
        let mut needed = other.namespaces.iter();
        other.is_cluster_wide != Some(true) && needed.all(|name| self.namespaces.contains(name))
    }

    /// The policy's name, followed by its namespaces if it has any.
    pub fn described(&self) -> Option<String> {
        let name = self.name()?;
        if self.is_cluster_wide == Some(false) {
            return Some(format!("{name} in {}", listed(&self.namespaces, 5)));
        }
        Some(name.to_owned())
    }
}

/// A managed node group, a Fargate profile or Auto Mode's built-in node pools. EKS itself gives the
/// role access when the first of these uses it, and takes that away when the last one goes.
#[derive(Clone)]
pub struct Compute {
    pub origin: String,
    pub kind: NodeKind,
    pub role: Option<IamArn>,
}

impl Compute {
    pub fn runs_as(&self, key: &PrincipalKey) -> bool {
        // Comparing the names first spares building a key for every other role.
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

    /// The policies of one of the entries under this key.
    pub(super) fn policies_of<'a>(
        &'a self,
        key: &PrincipalKey,
        entry: &'a AccessEntry,
    ) -> impl Iterator<Item = &'a Association> + use<'a> {
        self.associations_of(Some(key))
            .iter()
            .filter(|policy| entry.is_for(policy.principal.as_ref()))
    }

    /// Copies a principal's entry and its policies, unless the principal has an entry here already.
    pub fn copy_entry(&mut self, from: &Self, principal: &IamArn) {
        if self.entry(principal).is_some() {
            return;
        }
        let Some(entry) = from.entry(principal) else {
            return;
        };
        for policy in from.policies_of(&principal.key(), entry) {
            self.add_association(policy.clone());
        }
        self.add_entry(entry.clone());
    }

    pub fn entry_mut(&mut self, principal: &IamArn) -> Option<&mut AccessEntry> {
        self.entries
            .get_mut(&Some(principal.key()))?
            .iter_mut()
            .find(|entry| entry.is_for(Some(principal)))
    }

    /// Removes a principal's entry and, as EKS does, its policies.
    pub fn remove_entry(&mut self, principal: &IamArn) {
        if let Some(entries) = self.entries.get_mut(&Some(principal.key())) {
            entries.retain(|entry| !entry.is_for(Some(principal)));
        }
        self.remove_associations(principal, |_| true);
    }

    pub fn remove_associations(
        &mut self,
        principal: &IamArn,
        should_remove: impl Fn(&Association) -> bool,
    ) {
        let Some(policies) = self.associations.get_mut(&Some(principal.key())) else {
            return;
        };
        policies.retain(|policy| {
            let is_theirs = policy
                .principal
                .as_ref()
                .is_some_and(|arn| arn.is(principal));
            !(is_theirs && should_remove(policy))
        });
    }

    /// The keys of all who have an entry.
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

    /// The entries for this key. With `None`, it gives those whose principal is not known.
    pub fn entries_of(&self, key: Option<&PrincipalKey>) -> &[AccessEntry] {
        self.entries.get(&key.cloned()).map_or(&[], Vec::as_slice)
    }

    pub fn associations_of(&self, key: Option<&PrincipalKey>) -> &[Association] {
        self.associations
            .get(&key.cloned())
            .map_or(&[], Vec::as_slice)
    }
}
