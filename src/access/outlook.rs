//! The facts that would follow a change to EKS.

use super::arn::IamArn;
use super::eks::{
    ADMIN_POLICY, AUTO_NODE_POLICY, AccessEntry, Association, AuthMode, Compute, Eks, Freshness,
    IN_EKS,
};
use super::fact::Fact;
use super::facts::Facts;
use super::node_kind::{EntryType, NodeKind};
use super::resolve::Access;

impl Fact<Eks> {
    /// What EKS holds, before and after a change that knows only its own share of that.
    pub fn around(&self, [before, after]: [Self; 2]) -> [Self; 2] {
        let Some((owned, planned)) = before.seen().zip(after.seen()) else {
            return [self.clone(), self.clone()];
        };
        let is_another_cluster = planned
            .cluster
            .as_ref()
            .map_or(owned.cluster.is_some(), |cluster| cluster.is_new);
        let nothing = Eks::default();
        let live = self.seen().filter(|_| !is_another_cluster);
        let (is_whole, live) = (live.is_some() && self.is_whole(), live.unwrap_or(&nothing));
        [owned, planned].map(|share| Self::new(live.with_share(owned, share), is_whole))
    }
}

impl Eks {
    /// With `share` in place of `owned`.
    fn with_share(&self, owned: &Self, share: &Self) -> Self {
        let mut eks = self.clone();

        // Policies go with their entry, whoever made them.
        let is_deleted = |arn: &IamArn| {
            owned.entry(arn).is_some() && share.entry(arn).is_none_or(AccessEntry::is_being_made)
        };
        for arn in owned.entries().filter_map(|entry| entry.principal.as_ref()) {
            eks.remove_entry(arn);
            let kept = self
                .associations_of(Some(&arn.key()))
                .iter()
                .filter(|policy| {
                    !is_deleted(arn) && policy.principal.as_ref().is_some_and(|own| own.is(arn))
                });
            kept.for_each(|policy| eks.add_association(policy.clone()));
        }
        for policy in owned.associations().chain(share.associations()) {
            policy
                .principal
                .iter()
                .for_each(|arn| eks.remove_associations(arn, |live| live.name() == policy.name()));
        }
        for own in &owned.compute {
            let role = |compute: &Compute| (compute.kind, compute.role.as_ref().map(IamArn::key));
            let same = eks.compute.iter().position(|live| role(live) == role(own));
            same.map(|index| eks.compute.remove(index));
        }
        for entry in share.entries() {
            let stored = entry
                .principal
                .as_ref()
                .filter(|_| !entry.is_being_made())
                .and_then(|arn| self.entry(arn));
            eks.add_entry(AccessEntry {
                created: stored.and_then(|stored| stored.created),
                ..entry.clone()
            });
        }
        for policy in share.associations() {
            match policy.freshness == Freshness::Stored
                && policy.principal.as_ref().is_some_and(is_deleted)
            {
                true => eks.dropped.push(policy.clone()),
                false => eks.add_association(policy.clone()),
            }
        }
        eks.compute.extend(share.compute.iter().cloned());
        let stated = share
            .cluster
            .clone()
            .filter(|cluster| cluster.mode.is_some() || eks.cluster.is_none());
        eks.cluster = stated.or(eks.cluster);
        eks
    }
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
            eks.cluster
                .iter_mut()
                .for_each(|cluster| cluster.mode = Some(mode))
        })
    }
}

impl Access<'_> {
    /// With access entries on, and with those that EKS then makes.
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

    /// EKS makes an entry for the creator as entries come on, and for each role that its compute gains.
    pub fn once_eks_has_acted(self, before: &Facts) -> Facts {
        let facts = self.facts;
        let Some(cluster) = facts
            .cluster()
            .filter(|cluster| cluster.mode > Some(AuthMode::ConfigMap))
        else {
            return facts.clone();
        };
        let come_on = cluster.is_new || before.mode() == Some(AuthMode::ConfigMap);
        let mut compute: Vec<&Compute> = facts.compute().collect();
        compute.sort_by_key(|compute| compute.kind);
        let roles = compute.into_iter().filter_map(|compute| {
            let role = compute
                .role
                .as_ref()
                .filter(|role| come_on || before.compute_with(&role.key()).is_none())?;
            Some((
                role,
                compute.kind.entry_type(),
                (compute.kind == NodeKind::AutoMode).then_some(AUTO_NODE_POLICY),
            ))
        });
        let creators = self
            .creators()
            .filter(|_| come_on)
            .map(|creator| (creator, EntryType::Standard, Some(ADMIN_POLICY)));
        facts.with_eks(|eks| {
            for (arn, entry_type, policy) in roles.chain(creators) {
                let (key, origin, freshness) = (arn.key(), IN_EKS.to_owned(), Freshness::ByEks);
                let arn = facts.identity(&key).map_or(arn, |identity| &identity.arn);
                if eks.entries_of(Some(&key)).is_empty() && facts.iam.has(&key) != Some(false) {
                    eks.add_entry(AccessEntry {
                        origin,
                        freshness,
                        ..AccessEntry::new(arn.clone(), entry_type)
                    });
                    policy.into_iter().for_each(|name| {
                        eks.add_association(Association {
                            freshness,
                            ..Association::new(arn, name)
                        })
                    });
                }
            }
        })
    }
}
