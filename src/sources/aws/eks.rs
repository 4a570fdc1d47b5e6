//! Reads the mode, the access entries with their policies, and managed compute.

use aws_sdk_eks::Client;
use aws_sdk_eks::types::{AccessScopeType, AssociatedAccessPolicy};

use super::failure::{Failure, if_found, unless_forbidden};
use super::{Aws, Place, timestamp};
use crate::access::{
    AccessEntry, Association, AuthMode, AutoMode, Cluster, Compute, Eks, EntryType, Fact,
    Freshness, IN_EKS, IamArn, NodeKind,
};

const PAGE: i32 = 100;

/// One principal's entry. What may not be read of it is unknown.
#[derive(Default)]
struct Reading {
    entry: Option<AccessEntry>,
    associations: Vec<Association>,
    missing_right: Option<Failure>,
}

/// The cluster, and Auto Mode's own node pools.
pub async fn describe(client: &Client, name: &str) -> Result<(Eks, Place), Failure> {
    const ACTION: &str = "eks:DescribeCluster";
    let answer = client
        .describe_cluster()
        .name(name)
        .send()
        .await
        .map_err(Failure::of(ACTION))?;
    let described = answer.cluster.ok_or_else(|| Failure::incomplete(ACTION))?;
    let access = described.access_config.as_ref();
    let place = Place {
        arn: described.arn.ok_or_else(|| Failure::incomplete(ACTION))?,
        endpoint: described.endpoint,
        local_id: described.outpost_config.and(described.id),
        certificate_authority: described
            .certificate_authority
            .and_then(|authority| authority.data),
        ..Place::default()
    };
    let auto = described
        .compute_config
        .filter(|compute| compute.enabled == Some(true));
    let mut eks = Eks::default();
    eks.cluster = Some(Cluster {
        origin: format!("cluster {name}"),
        // A cluster from before access entries has no such setting.
        mode: access
            .and_then(|access| access.authentication_mode())
            .map_or(Some(AuthMode::ConfigMap), |mode| {
                AuthMode::parse(mode.as_str())
            }),
        account: Some(place.account().to_owned()),
        creator_is_admin: access
            .and_then(|access| access.bootstrap_cluster_creator_admin_permissions),
        auto_mode: auto.as_ref().map_or(AutoMode::Off, |auto| {
            if auto.node_pools().is_empty() {
                AutoMode::WithoutPools
            } else {
                AutoMode::WithPools
            }
        }),
        ..Cluster::default()
    });
    let role = auto
        .and_then(|auto| auto.node_role_arn)
        .filter(|arn| !arn.is_empty())
        .map(IamArn::new);
    eks.compute.extend(role.map(|role| Compute {
        origin: "Auto Mode".to_owned(),
        kind: NodeKind::AutoMode,
        role: Some(role),
    }));
    Ok((eks, place))
}

impl Aws {
    /// With no entries, node groups or Fargate profiles.
    pub async fn cluster_now(&self) -> Result<Eks, Failure> {
        Ok(self
            .patiently(async || describe(&self.eks, &self.place.name).await)
            .await?
            .0)
    }

    pub(super) async fn eks_facts(&self, mut eks: Eks) -> Result<Fact<Eks>, Failure> {
        let listed = self.if_permitted(
            "access entries are",
            self.principals_with_entries(&eks).await,
        )?;
        self.add_compute(&mut eks).await?;
        eks.has_every_entry = listed.is_some();
        let is_whole = self
            .add_entries(&mut eks, &listed.unwrap_or_default())
            .await?
            && eks.has_every_entry;
        Ok(Fact::new(eks, is_whole))
    }

    /// Managed compute, and the entries of only its roles or of this principal. A rescue cannot wait for thousands.
    pub async fn eks_facts_of(
        &self,
        mut eks: Eks,
        principal: Option<&IamArn>,
    ) -> Result<Fact<Eks>, Failure> {
        self.add_compute(&mut eks).await?;
        let mut principals: Vec<IamArn> = match principal {
            _ if eks.mode() == Some(AuthMode::ConfigMap) => Vec::new(),
            Some(principal) => vec![principal.clone()],
            None => eks
                .compute
                .iter()
                .filter_map(|compute| compute.role.clone())
                .collect(),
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

    /// Whether all of each was read.
    async fn add_entries(&self, eks: &mut Eks, principals: &[IamArn]) -> Result<bool, Failure> {
        let mut missing_right = None;
        for reading in self
            .each("access entries", principals, |principal| {
                self.read_entry(principal)
            })
            .await?
        {
            reading
                .entry
                .into_iter()
                .for_each(|entry| eks.add_entry(entry));
            reading
                .associations
                .into_iter()
                .for_each(|association| eks.add_association(association));
            missing_right = missing_right.or(reading.missing_right);
        }
        Ok(missing_right
            .inspect(|failure| self.not_checked("what some access entries grant is", failure))
            .is_none())
    }

    async fn read_entry(&self, principal: &IamArn) -> Result<Reading, Failure> {
        let described = self.patiently(async || {
            let request = self
                .eks
                .describe_access_entry()
                .cluster_name(&self.place.name)
                .principal_arn(principal.as_str());
            if_found(
                request
                    .send()
                    .await
                    .map_err(Failure::of("eks:DescribeAccessEntry")),
            )
        });
        let (described, missing_right) = match unless_forbidden(described.await)? {
            Ok(None) => return Ok(Reading::default()),
            Ok(Some(answer)) => (
                Some(
                    answer
                        .access_entry
                        .ok_or_else(|| Failure::incomplete("eks:DescribeAccessEntry"))?,
                ),
                None,
            ),
            Err(failure) => (None, Some(failure)),
        };
        let (associations, missing_right) = match unless_forbidden(self.policies(principal).await)?
        {
            Ok(None) => return Ok(Reading::default()),
            Ok(Some(associations)) => (associations, missing_right),
            Err(other) => (
                vec![association(principal, None)],
                missing_right.or(Some(other)),
            ),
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
        Ok(Reading {
            entry: Some(entry),
            associations,
            missing_right,
        })
    }

    /// `None` if it has no entry.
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
        for read in [
            groups,
            self.if_permitted("Fargate profiles are", self.fargate_profiles().await)?,
        ] {
            eks.lacks_compute |= read.is_none();
            eks.compute.extend(read.into_iter().flatten().flatten());
        }
        Ok(())
    }

    async fn node_groups(&self) -> Result<Vec<Option<Compute>>, Failure> {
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
        let describe = async |name: &String| {
            let described = self
                .eks
                .describe_nodegroup()
                .cluster_name(&self.place.name)
                .nodegroup_name(name)
                .send()
                .await;
            let group = if_found(described.map_err(Failure::of("eks:DescribeNodegroup")))?
                .and_then(|answer| answer.nodegroup);
            Ok(group
                .filter(|group| {
                    group
                        .status()
                        .is_none_or(|status| status.as_str() != "DELETING")
                })
                .map(|group| {
                    let is_windows = group
                        .ami_type()
                        .is_some_and(|ami| ami.as_str().starts_with("WINDOWS"));
                    let kind = if is_windows {
                        NodeKind::Windows
                    } else {
                        NodeKind::Linux
                    };
                    Compute {
                        origin: format!("node group {name}"),
                        kind,
                        role: group.node_role.map(IamArn::new),
                    }
                }))
        };
        self.each("node groups", &names.await?, async |name| {
            self.patiently(async || describe(name).await).await
        })
        .await
    }

    async fn fargate_profiles(&self) -> Result<Vec<Option<Compute>>, Failure> {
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
        let describe = async |name: &String| {
            let described = self
                .eks
                .describe_fargate_profile()
                .cluster_name(&self.place.name)
                .fargate_profile_name(name)
                .send()
                .await;
            let profile = if_found(described.map_err(Failure::of("eks:DescribeFargateProfile")))?
                .and_then(|answer| answer.fargate_profile);
            Ok(profile
                .filter(|profile| {
                    profile
                        .status()
                        .is_none_or(|status| status.as_str() != "DELETING")
                })
                .map(|profile| Compute {
                    origin: format!("Fargate profile {name}"),
                    kind: NodeKind::Fargate,
                    role: profile.pod_execution_role_arn.map(IamArn::new),
                }))
        };
        self.each("Fargate profiles", &names.await?, async |name| {
            self.patiently(async || describe(name).await).await
        })
        .await
    }
}

/// With `None`, one that stands for whatever could not be read.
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
