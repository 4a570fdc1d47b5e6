//! Reads an eksctl `ClusterConfig`.

use anyhow::{Context, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::entry::{StatedEntry, Upkeep};
use super::node_group::{Management, NodeGroup, Role};
use super::objects::{api_group, kind, metadata};
use super::stated::{AutoModeConfig, Stated, StatedCluster, parse_mode};
use crate::access::{AutoMode, IamArn, NodeKind};

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct AccessConfig {
    authentication_mode: Option<String>,
    access_entries: Option<Vec<StatedEntry>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Group {
    /// YAML reads a name such as `1` as a number, and eksctl accepts that.
    name: Option<Value>,
    ami_family: Option<String>,
    iam: Option<GroupIam>,
}

#[derive(Default, Deserialize)]
struct GroupIam {
    #[serde(rename = "instanceRoleARN")]
    role_arn: Option<String>,
    #[serde(rename = "instanceRoleName")]
    role_name: Option<String>,
}

#[derive(Deserialize)]
struct FargateProfile {
    name: Option<String>,
    #[serde(rename = "podExecutionRoleARN")]
    role_arn: Option<String>,
}

pub fn is_cluster_config(object: &Value) -> bool {
    kind(object) == Some("ClusterConfig") && matches!(api_group(object), "" | "eksctl.io")
}

pub fn read(config: &Value) -> Result<Stated> {
    let config = Config {
        root: config,
        cluster: metadata(config, "name").unwrap_or_default(),
    };
    let access: AccessConfig = config.section("/accessConfig")?;
    let auto_mode: AutoModeConfig = config.section("/autoModeConfig")?;

    let mut groups = config.node_groups("/managedNodeGroups", Management::ByEks)?;
    groups.extend(config.node_groups("/nodeGroups", Management::SelfManaged)?);
    groups.extend(config.fargate_profiles()?);
    groups.extend(config.hybrid_nodes()?);
    if auto_mode.state() == AutoMode::WithPools {
        groups.push(NodeGroup {
            origin: "autoModeConfig".to_owned(),
            kind: NodeKind::AutoMode,
            management: Management::ByEks,
            role: config.cluster_role(auto_mode.node_role.clone(), "AutoModeNodeRole"),
        });
    }
    let mut entries = access.access_entries.unwrap_or_default();
    for (index, entry) in entries.iter_mut().enumerate() {
        entry.origin = format!("accessEntries[{index}]");
        entry.upkeep = Upkeep::OnlyCreates;
    }
    Ok(Stated {
        cluster_name: metadata(config.root, "name").map(str::to_owned),
        cluster: Some(StatedCluster {
            origin: format!("ClusterConfig {}", config.cluster)
                .trim_end()
                .to_owned(),
            mode: parse_mode(access.authentication_mode.as_deref())?,
            auto_mode: auto_mode.state(),
            upkeep: Upkeep::OnlyUpdates,
        }),
        entries,
        groups,
        mappings: config.section("/iamIdentityMappings")?,
        has_cluster_config: true,
    })
}

struct Config<'a> {
    root: &'a Value,
    cluster: &'a str,
}

impl Config<'_> {
    fn section<T: DeserializeOwned + Default>(&self, pointer: &str) -> Result<T> {
        let section = self.root.pointer(pointer).unwrap_or(&Value::Null);
        let name = pointer.trim_start_matches('/').replace('/', ".");
        Option::<T>::deserialize(section)
            .map(Option::unwrap_or_default)
            .with_context(|| format!("{name} is not as eksctl expects it"))
    }

    /// Without an ARN, eksctl makes the role in the cluster's own stack.
    fn cluster_role(&self, arn: Option<String>, resource: &'static str) -> Role {
        match arn.filter(|arn| !arn.is_empty()) {
            Some(arn) => Role::Arn(IamArn::new(arn)),
            None => Role::InStack {
                stack: format!("eksctl-{}-cluster", self.cluster),
                resource,
            },
        }
    }

    fn node_groups(&self, pointer: &str, management: Management) -> Result<Vec<NodeGroup>> {
        let mut groups = Vec::new();
        for group in self.section::<Vec<Group>>(pointer)? {
            let name = match group.name {
                Some(Value::String(name)) => name,
                other => other.map(|name| name.to_string()).unwrap_or_default(),
            };
            let iam = group.iam.unwrap_or_default();
            let role = match (iam.role_arn, iam.role_name) {
                (Some(arn), _) if !arn.is_empty() => Role::Arn(IamArn::new(arn)),
                (_, Some(name)) if !name.is_empty() => Role::Named(name),
                _ => Role::InStack {
                    stack: format!("eksctl-{}-nodegroup-{name}", self.cluster),
                    resource: "NodeInstanceRole",
                },
            };
            let kind = match group.ami_family {
                Some(family) if family.starts_with("Windows") => NodeKind::Windows,
                _ => NodeKind::Linux,
            };
            groups.push(NodeGroup {
                origin: format!("node group {name}"),
                kind,
                management,
                role,
            });
        }
        Ok(groups)
    }

    fn fargate_profiles(&self) -> Result<Vec<NodeGroup>> {
        let shared_role: Option<String> = self.section("/iam/fargatePodExecutionRoleARN")?;
        let profiles: Vec<FargateProfile> = self.section("/fargateProfiles")?;
        let group = |profile: FargateProfile| NodeGroup {
            origin: format!("Fargate profile {}", profile.name.unwrap_or_default()),
            kind: NodeKind::Fargate,
            management: Management::ByEks,
            role: self.cluster_role(
                profile.role_arn.or(shared_role.clone()),
                "FargatePodExecutionRole",
            ),
        };
        Ok(profiles.into_iter().map(group).collect())
    }

    fn hybrid_nodes(&self) -> Result<Option<NodeGroup>> {
        let network: Option<serde_json::Map<String, Value>> =
            self.section("/remoteNetworkConfig")?;
        if network.is_none() {
            return Ok(None);
        }
        let provider: String = self.section("/remoteNetworkConfig/iam/provider")?;
        let resource = if provider.eq_ignore_ascii_case("IRA") {
            "HybridNodesIRARole"
        } else {
            "HybridNodesSSMRole"
        };
        Ok(Some(NodeGroup {
            origin: "remoteNetworkConfig".to_owned(),
            kind: NodeKind::Hybrid,
            management: Management::SelfManaged,
            role: self.cluster_role(self.section("/remoteNetworkConfig/iam/roleARN")?, resource),
        }))
    }
}
