//! The kinds of node, and the types of access entry.

use std::fmt;

use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};

use crate::aws_auth::Preset;
use crate::text::shown;

/// The type of an access entry.
#[derive(Clone, Debug, PartialEq, Eq, EnumString, IntoStaticStr)]
pub enum EntryType {
    #[strum(serialize = "STANDARD")]
    Standard,
    #[strum(serialize = "EC2_LINUX")]
    Linux,
    #[strum(serialize = "EC2_WINDOWS")]
    Windows,
    #[strum(serialize = "FARGATE_LINUX")]
    Fargate,
    #[strum(serialize = "HYBRID_LINUX")]
    Hybrid,
    #[strum(serialize = "HYPERPOD_LINUX")]
    HyperPod,
    #[strum(serialize = "EC2")]
    Ec2,
    /// A type that this program does not know.
    #[strum(disabled)]
    Other(String),
}

impl EntryType {
    pub fn parse(name: &str) -> Self {
        name.parse()
            .unwrap_or_else(|_| Self::Other(name.to_owned()))
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Other(name) => name,
            known => known.into(),
        }
    }

    pub(super) fn is_node(&self) -> bool {
        !matches!(self, Self::Standard | Self::Other(_))
    }

    /// Whether EKS gives it the username `system:node:{{EC2PrivateDNSName}}`.
    pub(super) fn uses_private_dns_name(&self) -> bool {
        matches!(self, Self::Linux | Self::Windows)
    }
}

impl fmt::Display for EntryType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&shown(self.name()))
    }
}

/// The kinds of node. Each is named in its own way, and so needs its own kind of entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum NodeKind {
    /// This sorts first, so that a role with both Windows and Linux nodes is advised the Windows
    /// entry. In the map, that one serves both.
    Windows,
    Linux,
    Fargate,
    AutoMode,
    /// An EC2 instance whose node is named by its instance ID.
    InstanceId,
    Hybrid,
    HyperPod,
    /// Some kind that is named by its IAM session. An entry of the map often does not show which.
    SessionNamed,
}

impl NodeKind {
    /// The type of access entry that it needs.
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

    /// The entry that it needs in the map, if `add` can write one. Auto Mode needs an access policy,
    /// which the map cannot give.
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

/// A kind of node is shown as the access entry that it needs.
impl fmt::Display for NodeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.entry_type())?;
        if *self == Self::AutoMode {
            f.write_str(" with AmazonEKSAutoNodePolicy at cluster scope")?;
        }
        Ok(())
    }
}
