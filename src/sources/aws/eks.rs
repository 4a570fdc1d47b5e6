//! Reads the mode, the access entries with their policies, and managed compute.

use aws_sdk_eks::Client;
use aws_sdk_eks::types::{AccessScopeType, AssociatedAccessPolicy};

use super::failure::{Failure, if_found};
use super::{Aws, Place, timestamp};
use crate::access::{
    AccessEntry, Association, AuthMode, Cluster, Compute, ComputeKind, Eks, EntryType, Fact, Freshness, IamArn,
};

const PAGE: i32 = 100;
const ORIGIN: &str = "the access entry in EKS";

/// One principal's entry. What could not be read of it is unknown.
struct Reading {
    entry: Option<AccessEntry>,
    associations: Vec<Association>,
    failure: Option<Failure>,
}

pub async fn describe(client: &Client, name: &str) -> Result<(Cluster, Place), Failure> {
    const ACTION: &str = "eks:DescribeCluster";
    let answer = client.describe_cluster().name(name).send().await.map_err(Failure::of(ACTION))?;
    let described = answer.cluster.ok_or_else(|| Failure::incomplete(ACTION))?;
    let access = described.access_config.as_ref();
    let place = Place {
        arn: described.arn.ok_or_else(|| Failure::incomplete(ACTION))?,
        endpoint: described.endpoint,
        certificate_authority: described.certificate_authority.and_then(|authority| authority.data),
        ..Place::default()
    };
    let cluster = Cluster {
        origin: format!("cluster {name}"),
        // A cluster from before access entries has no such setting.
        mode: access
            .and_then(|access| access.authentication_mode())
            .map_or(Some(AuthMode::ConfigMap), |mode| AuthMode::parse(mode.as_str())),
        account: Some(place.account().to_owned()),
        creator_is_admin: access.and_then(|access| access.bootstrap_cluster_creator_admin_permissions),
        is_new: false,
    };
    Ok((cluster, place))
}

impl Aws {
    pub async fn cluster_now(&self) -> Result<Cluster, Failure> {
        Ok(describe(&self.eks, &self.place.name).await?.0)
    }

    pub(super) async fn eks_facts(&self, cluster: Cluster) -> Fact<Eks> {
        let listed = self.principals_with_entries(&cluster).await;
        let listed = listed.inspect_err(|failure| self.not_checked("access entries are", failure));
        let mut eks = self.with_compute(cluster).await;
        eks.has_every_entry = listed.is_ok();
        let is_read = self.add_entries(&mut eks, &listed.unwrap_or_default()).await;
        let is_whole = is_read && eks.has_every_entry;
        Fact::new(eks, is_whole)
    }

    /// Managed compute, and the entries of only these principals. A rescue cannot wait for thousands.
    pub async fn eks_facts_of(&self, cluster: Cluster, principal: Option<&IamArn>) -> Fact<Eks> {
        let has_entries = cluster.mode != Some(AuthMode::ConfigMap);
        let mut eks = self.with_compute(cluster).await;
        let mut principals: Vec<IamArn> = match principal {
            Some(principal) => vec![principal.clone()],
            None => eks.compute.iter().filter_map(|compute| compute.role.clone()).collect(),
        };
        principals.sort_by_key(IamArn::key);
        principals.dedup();
        principals.retain(|_| has_entries);
        self.add_entries(&mut eks, &principals).await;
        Fact::partial(eks)
    }

    pub async fn principals_with_entries(&self, cluster: &Cluster) -> Result<Vec<IamArn>, Failure> {
        if cluster.mode == Some(AuthMode::ConfigMap) {
            return Ok(Vec::new());
        }
        let pages = self.eks.list_access_entries().cluster_name(&self.place.name).max_results(PAGE).into_paginator();
        let arns: Result<Vec<String>, _> = pages.items().send().collect().await;
        Ok(arns.map_err(Failure::of("eks:ListAccessEntries"))?.into_iter().map(IamArn::new).collect())
    }

    /// Whether all of each was read.
    async fn add_entries(&self, eks: &mut Eks, principals: &[IamArn]) -> bool {
        let mut first_failure = None;
        for reading in self.each("access entries", principals, |principal| self.read_entry(principal)).await {
            reading.entry.into_iter().for_each(|entry| eks.add_entry(entry));
            reading.associations.into_iter().for_each(|association| eks.add_association(association));
            first_failure = first_failure.or(reading.failure);
        }
        first_failure.inspect(|failure| self.not_checked("what some access entries grant is", failure)).is_none()
    }

    async fn read_entry(&self, principal: &IamArn) -> Reading {
        let described = self
            .eks
            .describe_access_entry()
            .cluster_name(&self.place.name)
            .principal_arn(principal.as_str())
            .send()
            .await;
        let (described, failure) = match if_found(described.map_err(Failure::of("eks:DescribeAccessEntry"))) {
            Ok(None) => return Reading { entry: None, associations: Vec::new(), failure: None },
            Ok(Some(answer)) => (answer.access_entry, None),
            Err(failure) => (None, Some(failure)),
        };
        let described = described.as_ref();
        let entry = AccessEntry {
            origin: ORIGIN.to_owned(),
            principal: Some(principal.clone()),
            entry_type: described.map(|entry| entry.r#type().map_or(EntryType::Standard, EntryType::parse)),
            groups: described.map(|entry| entry.kubernetes_groups().to_vec()),
            username: described.map(|entry| entry.username().unwrap_or_default().to_owned()),
            freshness: Freshness::Stored,
            created: described.and_then(|entry| timestamp(entry.created_at()?)),
        };
        let (associations, failure) = match self.policies(principal).await {
            Ok(associations) => (associations, failure),
            Err(other) => (vec![association(principal, None)], failure.or(Some(other))),
        };
        Reading { entry: Some(entry), associations, failure }
    }

    pub async fn policies(&self, principal: &IamArn) -> Result<Vec<Association>, Failure> {
        let request =
            self.eks.list_associated_access_policies().cluster_name(&self.place.name).principal_arn(principal.as_str());
        let policies: Result<Vec<_>, _> = request.max_results(PAGE).into_paginator().items().send().collect().await;
        let policies = if_found(policies.map_err(Failure::of("eks:ListAssociatedAccessPolicies")))?;
        Ok(policies.iter().flatten().map(|policy| association(principal, Some(policy))).collect())
    }

    async fn with_compute(&self, cluster: Cluster) -> Eks {
        let mut eks = Eks::default();
        eks.cluster = Some(cluster);
        for (what, read) in
            [("node groups are", self.node_groups().await), ("Fargate profiles are", self.fargate_profiles().await)]
        {
            eks.lacks_compute |= read.is_err();
            eks.compute
                .extend(read.inspect_err(|failure| self.not_checked(what, failure)).into_iter().flatten().flatten());
        }
        eks
    }

    async fn node_groups(&self) -> Result<Vec<Option<Compute>>, Failure> {
        let pages = self.eks.list_nodegroups().cluster_name(&self.place.name).max_results(PAGE).into_paginator();
        let names: Result<Vec<String>, _> = pages.items().send().collect().await;
        let names = names.map_err(Failure::of("eks:ListNodegroups"))?;
        let groups = self.each("node groups", &names, async |name| {
            let described =
                self.eks.describe_nodegroup().cluster_name(&self.place.name).nodegroup_name(name).send().await;
            let group =
                if_found(described.map_err(Failure::of("eks:DescribeNodegroup")))?.and_then(|answer| answer.nodegroup);
            Ok(group.filter(|group| group.status().is_none_or(|status| status.as_str() != "DELETING")).map(|group| {
                Compute {
                    origin: format!("node group {name}"),
                    kind: ComputeKind::NodeGroup,
                    is_windows: group.ami_type().is_some_and(|ami| ami.as_str().starts_with("WINDOWS")),
                    role: group.node_role.map(IamArn::new),
                }
            }))
        });
        groups.await.into_iter().collect()
    }

    async fn fargate_profiles(&self) -> Result<Vec<Option<Compute>>, Failure> {
        let pages = self.eks.list_fargate_profiles().cluster_name(&self.place.name).max_results(PAGE).into_paginator();
        let names: Result<Vec<String>, _> = pages.items().send().collect().await;
        let names = names.map_err(Failure::of("eks:ListFargateProfiles"))?;
        let profiles = self.each("Fargate profiles", &names, async |name| {
            let described = self
                .eks
                .describe_fargate_profile()
                .cluster_name(&self.place.name)
                .fargate_profile_name(name)
                .send()
                .await;
            let profile = if_found(described.map_err(Failure::of("eks:DescribeFargateProfile")))?
                .and_then(|answer| answer.fargate_profile);
            Ok(profile.filter(|profile| profile.status().is_none_or(|status| status.as_str() != "DELETING")).map(
                |profile| Compute {
                    origin: format!("Fargate profile {name}"),
                    kind: ComputeKind::FargateProfile,
                    is_windows: false,
                    role: profile.pod_execution_role_arn.map(IamArn::new),
                },
            ))
        });
        profiles.await.into_iter().collect()
    }
}

/// With `None`, one that stands for whatever could not be read.
fn association(principal: &IamArn, policy: Option<&AssociatedAccessPolicy>) -> Association {
    let scope = policy.and_then(AssociatedAccessPolicy::access_scope);
    Association {
        origin: ORIGIN.to_owned(),
        principal: Some(principal.clone()),
        policy_arn: policy.and_then(|policy| policy.policy_arn.clone()),
        is_cluster_wide: scope.and_then(|scope| scope.r#type()).map(|kind| *kind == AccessScopeType::Cluster),
        namespaces: scope.map(|scope| scope.namespaces().to_vec()).unwrap_or_default(),
        freshness: Freshness::Stored,
    }
}
