//! Reads the EKS objects of AWS Controllers for Kubernetes (ACK).

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::entry::{StatedEntry, Upkeep};
use super::node_group::{Management, NodeGroup, Role};
use super::objects::{api_group, kind, metadata};
use super::stated::{AutoModeConfig, Stated, StatedCluster, parse_mode};
use crate::access::{AutoMode, IamArn, NodeKind};
use crate::text::shown;

const DELETION_POLICY: &str = "/metadata/annotations/services.k8s.aws~1deletion-policy";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClusterSpec {
    name: Option<String>,
    access_config: Option<AccessConfig>,
    compute_config: Option<AutoModeConfig>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AccessConfig {
    authentication_mode: Option<String>,
}

/// The spec of a `Nodegroup` or a `FargateProfile`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ComputeSpec {
    #[serde(alias = "podExecutionRoleARN")]
    node_role: Option<String>,
    ami_type: Option<String>,
}

pub fn is_read(object: &Value) -> bool {
    api_group(object) == "eks.services.k8s.aws"
        && matches!(
            kind(object),
            Some("AccessEntry" | "Cluster" | "Nodegroup" | "FargateProfile")
        )
}

/// Adds what the objects state. They must all be for one cluster.
pub fn read_into(stated: &mut Stated, objects: &[Value]) -> Result<()> {
    for object in objects {
        stated.ensure_is_for(cluster_of(object, objects))?;
        match kind(object) {
            Some("AccessEntry") => {
                let mut entry: StatedEntry = spec(object)?;
                entry.origin = origin(object);
                entry.upkeep = upkeep(object);
                stated.entries.push(entry);
            }
            Some("Cluster") => add_cluster(stated, object)?,
            _ => stated.groups.push(node_group(object)?),
        }
    }
    Ok(())
}

/// A `clusterRef` names a `Cluster` object, which usually has the name of its cluster.
fn cluster_of<'a>(object: &'a Value, all: &'a [Value]) -> Option<&'a str> {
    let text = |object: &'a Value, pointer| object.pointer(pointer)?.as_str();
    if kind(object) == Some("Cluster") {
        return text(object, "/spec/name");
    }
    let Some(reference) = text(object, "/spec/clusterRef/from/name") else {
        return text(object, "/spec/clusterName");
    };
    all.iter()
        .find(|other| kind(other) == Some("Cluster") && metadata(other, "name") == Some(reference))
        .and_then(|cluster| text(cluster, "/spec/name"))
        .or(Some(reference))
}

fn add_cluster(stated: &mut Stated, object: &Value) -> Result<()> {
    let spec: ClusterSpec = spec(object)?;
    ensure!(
        stated.cluster.is_none(),
        "it describes the cluster {} twice; keep one",
        shown(&spec.name.unwrap_or_default())
    );
    let mode = spec
        .access_config
        .and_then(|access| access.authentication_mode);
    let auto_mode = spec.compute_config.unwrap_or_default();
    // Unlike eksctl, ACK has no default node pools, and it names a role only for those.
    let state = match auto_mode.state() {
        AutoMode::WithPools if auto_mode.node_pools.is_none() => AutoMode::WithoutPools,
        state => state,
    };
    if state == AutoMode::WithPools {
        stated.groups.push(NodeGroup {
            origin: format!("Auto Mode in {}", origin(object)),
            kind: NodeKind::AutoMode,
            management: Management::ByEks,
            role: role(auto_mode.node_role),
        });
    }
    stated.cluster = Some(StatedCluster {
        origin: origin(object),
        mode: parse_mode(mode.as_deref())?,
        auto_mode: state,
        upkeep: upkeep(object),
    });
    Ok(())
}

fn node_group(object: &Value) -> Result<NodeGroup> {
    let spec: ComputeSpec = spec(object)?;
    let kind = match spec.ami_type {
        _ if kind(object) == Some("FargateProfile") => NodeKind::Fargate,
        Some(ami) if ami.starts_with("WINDOWS") => NodeKind::Windows,
        _ => NodeKind::Linux,
    };
    Ok(NodeGroup {
        origin: origin(object),
        kind,
        management: Management::ByEks,
        role: role(spec.node_role),
    })
}

fn role(arn: Option<String>) -> Role {
    arn.map_or(Role::Unknown, |arn| Role::Arn(IamArn::new(arn)))
}

fn spec<T: DeserializeOwned>(object: &Value) -> Result<T> {
    T::deserialize(object.get("spec").unwrap_or(&Value::Null)).with_context(|| {
        format!(
            "the spec of {} is not as ACK expects it",
            shown(&origin(object))
        )
    })
}

fn origin(object: &Value) -> String {
    let name = metadata(object, "name").unwrap_or_default();
    format!("{} {name}", kind(object).unwrap_or_default())
}

fn upkeep(object: &Value) -> Upkeep {
    match object.pointer(DELETION_POLICY) {
        Some(policy) if policy == "retain" => Upkeep::OnlyUpdates,
        _ => Upkeep::UpdatesAndDeletes,
    }
}
