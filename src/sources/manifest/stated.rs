//! What one file says of an EKS cluster, through eksctl's config or ACK's objects.

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use super::entry::{StatedEntry, Upkeep};
use super::mappings::Mapping;
use super::node_group::{Management, NodeGroup, Role, identify_roles};
use super::placeholders::filled_from;
use crate::access::{AuthMode, AutoMode, Compute, IamArn, RoleUse};
use crate::text::shown;

#[derive(Clone, Default)]
pub struct Stated {
    pub cluster_name: Option<String>,
    pub cluster: Option<StatedCluster>,
    pub entries: Vec<StatedEntry>,
    pub groups: Vec<NodeGroup>,
    pub mappings: Vec<Mapping>,
    /// The file holds an eksctl `ClusterConfig`.
    pub has_cluster_config: bool,
}

#[derive(Clone)]
pub struct StatedCluster {
    pub origin: String,
    pub mode: Option<AuthMode>,
    pub auto_mode: AutoMode,
    pub upkeep: Upkeep,
}

/// eksctl's `autoModeConfig`, or ACK's `computeConfig`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AutoModeConfig {
    enabled: Option<bool>,
    pub node_pools: Option<Vec<String>>,
    #[serde(rename = "nodeRoleARN")]
    pub node_role: Option<String>,
}

impl AutoModeConfig {
    pub fn state(&self) -> AutoMode {
        match &self.node_pools {
            _ if self.enabled != Some(true) => AutoMode::Off,
            Some(pools) if pools.is_empty() => AutoMode::WithoutPools,
            _ => AutoMode::WithPools,
        }
    }
}

pub fn parse_mode(name: Option<&str>) -> Result<Option<AuthMode>> {
    let parse = |name| {
        AuthMode::parse(name).with_context(|| {
            format!(
                "authenticationMode is {}, and not CONFIG_MAP, API_AND_CONFIG_MAP or API",
                shown(name)
            )
        })
    };
    name.map(parse).transpose()
}

impl Stated {
    pub fn is_empty(&self) -> bool {
        self.cluster.is_none() && self.entries.is_empty() && self.groups.is_empty()
    }

    pub fn mode(&self) -> Option<AuthMode> {
        self.cluster.as_ref()?.mode
    }

    pub fn rendered_cluster_name(&self) -> Option<&str> {
        self.cluster_name.as_deref().filter(is_rendered)
    }

    /// Fails if the file is for another cluster. A name that is yet to be rendered may be any.
    pub fn ensure_is_for(&mut self, cluster: Option<&str>) -> Result<()> {
        let Some(expected) = cluster.filter(is_rendered) else {
            return Ok(());
        };
        if let Some(stated) = self.rendered_cluster_name()
            && stated != expected
        {
            bail!(
                "it is for the cluster {}, and the rest is for {}; check one cluster at a time",
                shown(stated),
                shown(expected)
            );
        }
        self.cluster_name = Some(expected.to_owned());
        Ok(())
    }

    /// Lists everyone who has an access entry or a mapping, or whose nodes the file describes.
    pub fn principals(&self) -> Vec<IamArn> {
        let mapped = self
            .mappings
            .iter()
            .filter_map(|mapping| mapping.arn.as_ref());
        let roles = self.groups.iter().filter_map(|group| group.role.arn());
        self.entries
            .iter()
            .map(StatedEntry::arn)
            .chain(mapped.map(IamArn::new))
            .chain(roles.cloned())
            .collect()
    }

    /// Takes each placeholder and each default role name for the known principal that it fits.
    pub fn identify(&mut self, known: &[IamArn]) {
        let fill = |arn: &mut String| {
            if let Some(filled) = filled_from(known, arn) {
                *arn = filled;
            }
        };
        for entry in &mut self.entries {
            fill(&mut entry.principal);
        }
        for arn in self.mappings.iter_mut().filter_map(|it| it.arn.as_mut()) {
            fill(arn);
        }
        for group in &mut self.groups {
            if let Some(filled) = group
                .role
                .arn()
                .and_then(|arn| filled_from(known, arn.as_str()))
            {
                group.role = Role::Arn(IamArn::new(filled));
            }
        }
        let candidates = [known, &self.principals()].concat();
        identify_roles(&mut self.groups, &candidates);
    }

    pub fn compute(&self) -> Vec<Compute> {
        self.groups
            .iter()
            .filter_map(NodeGroup::as_compute)
            .collect()
    }

    pub fn self_managed_groups(&self) -> impl Iterator<Item = &NodeGroup> {
        self.groups
            .iter()
            .filter(|group| group.management == Management::SelfManaged)
    }

    pub fn role_uses(&self) -> impl Iterator<Item = RoleUse> {
        self.self_managed_groups().filter_map(|group| {
            Some(RoleUse {
                origin: group.origin.clone(),
                role_name: group.role.arn()?.name().to_owned(),
            })
        })
    }
}

fn is_rendered(name: &&str) -> bool {
    !name.contains(['$', '{', '<'])
}
