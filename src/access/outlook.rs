//! Works out the facts that would follow a change to EKS.
//!
//! A plan or a file knows only its own share of a cluster. This lays that share over what was read
//! from EKS, and adds the access entries that EKS makes unasked.

use super::arn::IamArn;
use super::before_after::BeforeAfter;
use super::eks::{
    ADMIN_POLICY, AUTO_NODE_POLICY, AccessEntry, Association, AuthMode, Compute, Eks, Freshness,
    IN_EKS,
};
use super::fact::Fact;
use super::facts::Facts;
use super::node_kind::{EntryType, NodeKind};
use super::resolve::Access;
use crate::aws_auth::PrincipalKey;

impl Fact<Eks> {
    /// Gives all that EKS holds before and after a change, from these live facts and the share of
    /// the cluster that the change manages.
    pub fn around(&self, share: &BeforeAfter<Eks>) -> BeforeAfter<Self> {
        let is_another_cluster = match &share.after.cluster {
            Some(cluster) => cluster.is_new,
            None => share.before.cluster.is_some(),
        };
        let nothing = Eks::default();
        let live = match self.seen() {
            Some(live) if !is_another_cluster => live,
            _ => &nothing,
        };
        let is_whole = self.is_whole() && !is_another_cluster;
        share
            .as_ref()
            .map(|side| Self::new(live.with_share(&share.before, side), is_whole))
    }
}

impl Eks {
    /// Takes out what a change `owned`, and puts `share` in its place.
    fn with_share(&self, owned: &Self, share: &Self) -> Self {
        let is_deleted = |arn: &IamArn| {
            owned.entry(arn).is_some() && share.entry(arn).is_none_or(AccessEntry::is_being_made)
        };
        let mut eks = self.clone();

        for arn in owned.entries().filter_map(|entry| entry.principal.as_ref()) {
            eks.remove_entry(arn);
            // Policies go with their entry, whoever made them.
            if is_deleted(arn) {
                continue;
            }
            for policy in self.associations_of(Some(&arn.key())) {
                if policy
                    .principal
                    .as_ref()
                    .is_some_and(|holder| holder.is(arn))
                {
                    eks.add_association(policy.clone());
                }
            }
        }
        for policy in owned.associations().chain(share.associations()) {
            if let Some(arn) = &policy.principal {
                eks.remove_associations(arn, |live| live.name() == policy.name());
            }
        }
        for compute in &owned.compute {
            if let Some(index) = eks.compute.iter().position(|live| is_alike(live, compute)) {
                eks.compute.remove(index);
            }
        }

        for entry in share.entries() {
            let created = match &entry.principal {
                Some(arn) if !entry.is_being_made() => {
                    self.entry(arn).and_then(|live| live.created)
                }
                _ => None,
            };
            eks.add_entry(AccessEntry {
                created,
                ..entry.clone()
            });
        }
        for policy in share.associations() {
            if policy.freshness == Freshness::Stored
                && policy.principal.as_ref().is_some_and(is_deleted)
            {
                eks.dropped.push(policy.clone());
            } else {
                eks.add_association(policy.clone());
            }
        }
        eks.compute.extend(share.compute.iter().cloned());
        if let Some(cluster) = &share.cluster
            && (cluster.mode.is_some() || eks.cluster.is_none())
        {
            eks.cluster = Some(cluster.clone());
        }
        eks
    }
}

/// Two node groups of one kind and role need the same access, so either can stand for the other.
fn is_alike(first: &Compute, second: &Compute) -> bool {
    first.kind == second.kind
        && first.role.as_ref().map(IamArn::key) == second.role.as_ref().map(IamArn::key)
}

impl Facts {
    pub fn with_eks(&self, change: impl FnOnce(&mut Eks)) -> Self {
        let mut eks = self.eks.seen().cloned().unwrap_or_default();
        change(&mut eks);
        Self {
            eks: Fact::new(eks, self.eks.is_whole()),
            ..self.clone()
        }
    }

    pub fn in_mode(&self, mode: AuthMode) -> Self {
        self.with_eks(|eks| {
            if let Some(cluster) = &mut eks.cluster {
                cluster.mode = Some(mode);
            }
        })
    }

    /// Whether the change from `before` removes every managed node group and Fargate profile of
    /// this role, and shows nothing else that starts nodes with it.
    pub fn has_retired_compute_of(&self, role: &PrincipalKey, before: &Self) -> bool {
        let has_other_use = self.iam.seen().is_some_and(|iam| {
            iam.role_uses
                .iter()
                .any(|used| used.role_name.eq_ignore_ascii_case(role.name()))
        });
        before.compute_with(role).is_some() && self.compute_with(role).is_none() && !has_other_use
    }
}

/// An access entry that EKS makes unasked.
struct AutomaticEntry<'a> {
    principal: &'a IamArn,
    entry_type: EntryType,
    policy: Option<&'static str>,
}

impl Access<'_> {
    /// Turns access entries on, and adds those that EKS then makes.
    pub fn with_entries_on(self) -> Facts {
        let mode = self
            .facts
            .mode()
            .map_or(AuthMode::Both, |mode| mode.max(AuthMode::Both));
        Access {
            facts: &self.facts.in_mode(mode),
            ..self
        }
        .once_eks_has_acted(self.facts)
    }

    /// Adds the entries that EKS makes: the creator's as access entries come on, and one for each
    /// role that its managed compute starts to use.
    pub fn once_eks_has_acted(self, before: &Facts) -> Facts {
        let facts = self.facts;
        let Some(cluster) = facts
            .cluster()
            .filter(|cluster| cluster.mode > Some(AuthMode::ConfigMap))
        else {
            return facts.clone();
        };
        let entries_come_on = cluster.is_new || before.mode() == Some(AuthMode::ConfigMap);

        let mut all_compute: Vec<&Compute> = facts.compute().collect();
        all_compute.sort_by_key(|compute| compute.kind);
        let mut automatic = Vec::new();
        for compute in all_compute {
            if let Some(role) = &compute.role
                && (entries_come_on || before.compute_with(&role.key()).is_none())
            {
                automatic.push(AutomaticEntry {
                    principal: role,
                    entry_type: compute.kind.entry_type(),
                    policy: (compute.kind == NodeKind::AutoMode).then_some(AUTO_NODE_POLICY),
                });
            }
        }
        if entries_come_on {
            automatic.extend(self.creators().map(|creator| AutomaticEntry {
                principal: creator,
                entry_type: EntryType::Standard,
                policy: Some(ADMIN_POLICY),
            }));
        }
        facts.with_eks(|eks| {
            for entry in automatic {
                entry.add_unless_present(eks, facts);
            }
        })
    }
}

impl AutomaticEntry<'_> {
    fn add_unless_present(self, eks: &mut Eks, facts: &Facts) {
        let key = self.principal.key();
        if !eks.entries_of(Some(&key)).is_empty() || facts.iam.has(&key) == Some(false) {
            return;
        }
        // IAM's spelling has the role's path, which aws-auth leaves out.
        let arn = facts
            .identity(&key)
            .map_or(self.principal, |identity| &identity.arn);
        eks.add_entry(AccessEntry {
            origin: IN_EKS.to_owned(),
            freshness: Freshness::ByEks,
            ..AccessEntry::new(arn.clone(), self.entry_type)
        });
        if let Some(name) = self.policy {
            eks.add_association(Association {
                freshness: Freshness::ByEks,
                ..Association::new(arn, name)
            });
        }
    }
}
