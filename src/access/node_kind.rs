//! The kinds of node, and the types of access entry.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::aws_auth::Preset;
use crate::text::shown;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EntryType {
    Standard,
    Linux,
    Windows,
    Fargate,
    Hybrid,
    HyperPod,
    Ec2,
    Other(String),
}

impl EntryType {
    pub fn parse(name: &str) -> Self {
        let known = [
            Self::Standard,
            Self::Linux,
            Self::Windows,
            Self::Fargate,
            Self::Hybrid,
            Self::HyperPod,
            Self::Ec2,
        ];
        known
            .into_iter()
            .find(|known| known.name() == name)
            .unwrap_or_else(|| Self::Other(name.to_owned()))
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Standard => "STANDARD",
            Self::Linux => "EC2_LINUX",
            Self::Windows => "EC2_WINDOWS",
            Self::Fargate => "FARGATE_LINUX",
            Self::Hybrid => "HYBRID_LINUX",
            Self::HyperPod => "HYPERPOD_LINUX",
            Self::Ec2 => "EC2",
            Self::Other(name) => name,
        }
    }

    pub(super) fn is_node(&self) -> bool {
        !matches!(self, Self::Standard | Self::Other(_))
    }
}

impl fmt::Display for EntryType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&shown(self.name()))
    }
}

/// A node gets in only under its own name, so each kind needs its own entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum NodeKind {
    /// First, since its entry serves Linux nodes too.
    Windows,
    Linux,
    Fargate,
    AutoMode,
    InstanceId,
    Hybrid,
    HyperPod,
    /// One of those that are named by their session. Only the map speaks of it.
    SessionNamed,
}

impl NodeKind {
    pub fn entry_type(self) -> EntryType {
        match self {
            Self::Windows => EntryType::Windows,
            Self::Linux => EntryType::Linux,
            Self::Fargate => EntryType::Fargate,
            Self::AutoMode | Self::InstanceId => EntryType::Ec2,
            Self::Hybrid | Self::SessionNamed => EntryType::Hybrid,
            Self::HyperPod => EntryType::HyperPod,
        }
    }

    /// Its entry in the map. Auto Mode needs a policy, which the map cannot give.
    pub fn preset(self) -> Option<Preset> {
        match self {
            Self::Windows => Some(Preset::WindowsNode),
            Self::Linux => Some(Preset::Node),
            Self::Fargate => Some(Preset::Fargate),
            Self::InstanceId | Self::Hybrid | Self::SessionNamed => Some(Preset::SessionNode),
            Self::AutoMode | Self::HyperPod => None,
        }
    }

    /// The AWS services that can hand a role to this kind of node. The role must trust one of them.
    pub fn services(self) -> &'static [&'static str] {
        const EC2: &str = "ec2.amazonaws.com";
        const FARGATE: &str = "eks-fargate-pods.amazonaws.com";
        const SSM: &str = "ssm.amazonaws.com";
        const ROLES_ANYWHERE: &str = "rolesanywhere.amazonaws.com";
        const SAGEMAKER: &str = "sagemaker.amazonaws.com";
        match self {
            Self::Windows | Self::Linux | Self::AutoMode | Self::InstanceId => &[EC2],
            Self::Fargate => &[FARGATE],
            Self::Hybrid => &[SSM, ROLES_ANYWHERE],
            Self::HyperPod => &[SAGEMAKER],
            Self::SessionNamed => &[EC2, FARGATE, SSM, ROLES_ANYWHERE, SAGEMAKER],
        }
    }

    pub(super) fn has_private_dns_name(self) -> bool {
        matches!(self, Self::Windows | Self::Linux)
    }

    pub(super) fn is_instance(self) -> bool {
        matches!(
            self,
            Self::Windows | Self::Linux | Self::AutoMode | Self::InstanceId
        )
    }
}

/// The access entry that it needs.
impl fmt::Display for NodeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let policy = if *self == Self::AutoMode {
            " with AmazonEKSAutoNodePolicy at cluster scope"
        } else {
            ""
        };
        write!(f, "{}{policy}", self.entry_type())
    }
}
