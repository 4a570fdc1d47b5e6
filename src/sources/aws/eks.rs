//! Reads the mode, the access entries with their policies, and managed compute.

use aws_sdk_eks::Client;
use aws_sdk_eks::types::{
    self, AccessScopeType, AssociatedAccessPolicy, FargateProfileStatus, NodegroupStatus,
};

use super::failure::{Failure, MissingRight, if_found};
use super::{Aws, Place, timestamp};
use crate::access::{
    AccessEntry, Association, AuthMode, AutoMode, Cluster, Compute, Eks, EntryType, Fact,
    Freshness, IN_EKS, IamArn, NodeKind,
};

const PAGE: i32 = 100;

/// One principal's entry, in which whatever may not be read is unknown.
struct EntryReading {
    entry: AccessEntry,
    associations: Vec<Association>,
    missing_right: Option<Failure>,
}

/// Reads the cluster itself, which includes the node role of Auto Mode.
pub async fn describe(client: &Client, name: &str) -> Result<(Eks, Place), Failure> {
    const ACTION: &str = "eks:DescribeCluster";
    let answer = client.describe_cluster().name(name).send().await;
    let answer = answer.map_err(Failure::of(ACTION))?;
    let described = answer.cluster.ok_or_else(|| Failure::incomplete(ACTION))?;
    let place = Place {
        arn: described.arn.ok_or_else(|| Failure::incomplete(ACTION))?,
        endpoint: described.endpoint,
        local_id: described.outpost_config.and(described.id),
        certificate_authority: described
            .certificate_authority
            .and_then(|authority| authority.data),
        oidc_issuer: described
            .identity
            .and_then(|identity| identity.oidc?.issuer),
        ..Place::default()
    };

    let access = described.access_config.as_ref();
    let mode = match access.and_then(|access| access.authentication_mode()) {
        Some(mode) => AuthMode::parse(mode.as_str()),
        // A cluster from before access entries has no such setting.
        None => Some(AuthMode::ConfigMap),
    };
    let auto = described
        .compute_config
        .filter(|compute| compute.enabled == Some(true));
    let mut eks = Eks::default();
    eks.cluster = Some(Cluster {
        origin: format!("cluster {name}"),
        mode,
        account: Some(place.account().to_owned()),
        creator_is_admin: access
            .and_then(|access| access.bootstrap_cluster_creator_admin_permissions),
        auto_mode: match &auto {
            None => AutoMode::Off,
            Some(auto) if auto.node_pools().is_empty() => AutoMode::WithoutPools,
            Some(_) => AutoMode::WithPools,
        },
        ..Cluster::default()
    });
    if let Some(role) = auto.and_then(|auto| auto.node_role_arn)
        && !role.is_empty()
    {
        eks.compute.push(Compute {
            origin: "Auto Mode".to_owned(),
            kind: NodeKind::AutoMode,
            role: Some(IamArn::new(role)),
        });
    }
    Ok((eks, place))
}

impl Aws {
    /// Describes the cluster again, without its entries, node groups or Fargate profiles.
    pub async fn cluster_now(&self) -> Result<Eks, Failure> {
        let described = self.patiently(async || describe(&self.eks, &self.place.name).await);
        let (eks, _) = described.await?;
        Ok(eks)
    }

    /// Adds managed compute and every access entry to a described cluster.
    pub(super) async fn eks_facts(&self, mut eks: Eks) -> Result<Fact<Eks>, Failure> {
        let principals = self.principals_with_entries(&eks).await;
        let principals = self.if_permitted("access entries are", principals)?;
        self.add_compute(&mut eks).await?;
        eks.has_every_entry = principals.is_some();
        let principals = principals.unwrap_or_default();
        let MissingRight(missing) = self.add_entries(&mut eks, &principals).await?;
        let is_whole = eks.has_every_entry && missing.is_none();
        Ok(Fact::new(eks, is_whole))
    }

    /// Adds managed compute, and only the entry of this principal, or else those of the node roles.
    /// A rescue cannot wait for thousands of entries.
    pub async fn eks_facts_of(
        &self,
        mut eks: Eks,
        principal: Option<&IamArn>,
    ) -> Result<Fact<Eks>, Failure> {
        self.add_compute(&mut eks).await?;
        if eks.mode() == Some(AuthMode::ConfigMap) {
            return Ok(Fact::partial(eks));
        }
        let mut principals = match principal {
            Some(principal) => vec![principal.clone()],
            None => Vec::from_iter(
                eks.compute
                    .iter()
                    .filter_map(|compute| compute.role.clone()),
            ),
        };
        principals.sort_by_key(IamArn::key);
        principals.dedup();
        self.add_entries(&mut eks, &principals).await?;
        Ok(Fact::partial(eks))
    }

    pub async fn principals_with_entries(&self, eks: &Eks) -> Result<Vec<IamArn>, Failure> {
        if eks.mode() == Some(AuthMode::ConfigMap) {
            return Ok(Vec::new());
        }
        let arns = self.patiently(async || {
            let pages = self
                .eks
                .list_access_entries()
                .cluster_name(&self.place.name)
                .max_results(PAGE)
                .into_paginator();
            pages
                .items()
                .send()
                .try_collect()
                .await
                .map_err(Failure::of("eks:ListAccessEntries"))
        });
        Ok(arns.await?.into_iter().map(IamArn::new).collect())
    }

    /// Remarks on a right that was missing, and gives it.
    async fn add_entries(
        &self,
        eks: &mut Eks,
        principals: &[IamArn],
    ) -> Result<MissingRight, Failure> {
        let readings = self.each("access entries", principals, |arn| self.read_entry(arn));
        let mut missing_right = None;
        for reading in readings.await?.into_iter().flatten() {
            eks.add_entry(reading.entry);
            for association in reading.associations {
                eks.add_association(association);
            }
            missing_right = missing_right.or(reading.missing_right);
        }
        if let Some(failure) = &missing_right {
            self.not_checked("what some access entries grant is", failure);
        }
        Ok(MissingRight(missing_right))
    }

    /// Gives `None` if the entry does not exist, as when it was deleted after the listing.
    async fn read_entry(&self, principal: &IamArn) -> Result<Option<EntryReading>, Failure> {
        let mut missing_right = MissingRight::default();
        let described = match missing_right.tolerate(self.describe_entry(principal).await)? {
            Some(None) => return Ok(None),
            described => described.flatten(),
        };
        let associations = match missing_right.tolerate(self.policies(principal).await)? {
            Some(None) => return Ok(None),
            Some(Some(associations)) => associations,
            None => vec![association(principal, None)],
        };
        let described = described.as_ref();
        let entry = AccessEntry {
            origin: IN_EKS.to_owned(),
            principal: Some(principal.clone()),
            entry_type: described
                .map(|entry| entry.r#type().map_or(EntryType::Standard, EntryType::parse)),
            groups: described.map(|entry| entry.kubernetes_groups().to_vec()),
            username: described.map(|entry| entry.username().unwrap_or_default().to_owned()),
            freshness: Freshness::Stored,
            created: described.and_then(|entry| timestamp(entry.created_at()?)),
        };
        Ok(Some(EntryReading {
            entry,
            associations,
            missing_right: missing_right.0,
        }))
    }

    async fn describe_entry(
        &self,
        principal: &IamArn,
    ) -> Result<Option<types::AccessEntry>, Failure> {
        const ACTION: &str = "eks:DescribeAccessEntry";
        let described = self.patiently(async || {
            let request = self
                .eks
                .describe_access_entry()
                .cluster_name(&self.place.name)
                .principal_arn(principal.as_str());
            let answer = request.send().await.map_err(Failure::of(ACTION))?;
            answer
                .access_entry
                .ok_or_else(|| Failure::incomplete(ACTION))
        });
        if_found(described.await)
    }

    /// Gives `None` if the principal has no entry.
    pub async fn policies(&self, principal: &IamArn) -> Result<Option<Vec<Association>>, Failure> {
        let policies = self.patiently(async || {
            let request = self
                .eks
                .list_associated_access_policies()
                .cluster_name(&self.place.name)
                .principal_arn(principal.as_str());
            let policies = request
                .max_results(PAGE)
                .into_paginator()
                .items()
                .send()
                .try_collect()
                .await;
            if_found(policies.map_err(Failure::of("eks:ListAssociatedAccessPolicies")))
        });
        Ok(policies.await?.map(|all| {
            all.iter()
                .map(|policy| association(principal, Some(policy)))
                .collect()
        }))
    }

    async fn add_compute(&self, eks: &mut Eks) -> Result<(), Failure> {
        let groups = self.if_permitted("node groups are", self.node_groups().await)?;
        let profiles = self.if_permitted("Fargate profiles are", self.fargate_profiles().await)?;
        eks.lacks_compute |= groups.is_none() || profiles.is_none();
        eks.compute.extend(groups.unwrap_or_default());
        eks.compute.extend(profiles.unwrap_or_default());
        Ok(())
    }

    async fn node_groups(&self) -> Result<Vec<Compute>, Failure> {
        let names = self.patiently(async || {
            let pages = self
                .eks
                .list_nodegroups()
                .cluster_name(&self.place.name)
                .max_results(PAGE)
                .into_paginator();
            pages
                .items()
                .send()
                .try_collect()
                .await
                .map_err(Failure::of("eks:ListNodegroups"))
        });
        let names = names.await?;
        let groups = self.each("node groups", &names, async |name| {
            self.patiently(async || self.node_group(name).await).await
        });
        Ok(groups.await?.into_iter().flatten().collect())
    }

    /// Gives `None` for a group that has gone or is being deleted.
    async fn node_group(&self, name: &str) -> Result<Option<Compute>, Failure> {
        let request = self
            .eks
            .describe_nodegroup()
            .cluster_name(&self.place.name)
            .nodegroup_name(name);
        let answer = request.send().await;
        let answer = if_found(answer.map_err(Failure::of("eks:DescribeNodegroup")))?;
        let Some(group) = answer.and_then(|answer| answer.nodegroup) else {
            return Ok(None);
        };
        if group.status() == Some(&NodegroupStatus::Deleting) {
            return Ok(None);
        }
        let kind = match group.ami_type() {
            Some(ami) if ami.as_str().starts_with("WINDOWS") => NodeKind::Windows,
            _ => NodeKind::Linux,
        };
        Ok(Some(Compute {
            origin: format!("node group {name}"),
            kind,
            role: group.node_role.map(IamArn::new),
        }))
    }

    async fn fargate_profiles(&self) -> Result<Vec<Compute>, Failure> {
        let names = self.patiently(async || {
            let pages = self
                .eks
                .list_fargate_profiles()
                .cluster_name(&self.place.name)
                .max_results(PAGE)
                .into_paginator();
            pages
                .items()
                .send()
                .try_collect()
                .await
                .map_err(Failure::of("eks:ListFargateProfiles"))
        });
        let names = names.await?;
        let profiles = self.each("Fargate profiles", &names, async |name| {
            self.patiently(async || self.fargate_profile(name).await)
                .await
        });
        Ok(profiles.await?.into_iter().flatten().collect())
    }

    /// Gives `None` for a profile that has gone or is being deleted.
    async fn fargate_profile(&self, name: &str) -> Result<Option<Compute>, Failure> {
        let request = self
            .eks
            .describe_fargate_profile()
            .cluster_name(&self.place.name)
            .fargate_profile_name(name);
        let answer = request.send().await;
        let answer = if_found(answer.map_err(Failure::of("eks:DescribeFargateProfile")))?;
        let Some(profile) = answer.and_then(|answer| answer.fargate_profile) else {
            return Ok(None);
        };
        if profile.status() == Some(&FargateProfileStatus::Deleting) {
            return Ok(None);
        }
        Ok(Some(Compute {
            origin: format!("Fargate profile {name}"),
            kind: NodeKind::Fargate,
            role: profile.pod_execution_role_arn.map(IamArn::new),
        }))
    }
}

/// Without a policy, the association stands for whatever could not be read.
fn association(principal: &IamArn, policy: Option<&AssociatedAccessPolicy>) -> Association {
    let scope = policy.and_then(AssociatedAccessPolicy::access_scope);
    Association {
        origin: IN_EKS.to_owned(),
        principal: Some(principal.clone()),
        policy_arn: policy.and_then(|policy| policy.policy_arn.clone()),
        is_cluster_wide: scope
            .and_then(|scope| scope.r#type())
            .map(|kind| *kind == AccessScopeType::Cluster),
        namespaces: scope
            .map(|scope| scope.namespaces().to_vec())
            .unwrap_or_default(),
        freshness: Freshness::Stored,
    }
}
