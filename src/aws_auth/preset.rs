//! The entries that EKS itself writes, and an admin's.

use super::edit::NewEntry;
use super::node::{
    BOOTSTRAPPERS, FARGATE_PROXY, INSTANCE_TEMPLATE, MASTERS, NODE_PREFIX, NODES, WINDOWS_PROXY,
};

#[derive(PartialEq, Clone, Copy)]
pub enum Preset {
    Node,
    WindowsNode,
    Fargate,
    /// A hybrid node, or one that is named by its instance ID.
    SessionNode,
    Admin,
}

impl Preset {
    pub const ALL: [Self; 5] = [
        Self::Node,
        Self::WindowsNode,
        Self::Fargate,
        Self::SessionNode,
        Self::Admin,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Node => "node",
            Self::WindowsNode => "windows-node",
            Self::Fargate => "fargate",
            Self::SessionNode => "session-node",
            Self::Admin => "admin",
        }
    }

    pub fn entry(self, arn: &str) -> NewEntry {
        let (username, groups): (String, &[&str]) = match self {
            Self::Node => (
                format!("{NODE_PREFIX}{INSTANCE_TEMPLATE}"),
                &[BOOTSTRAPPERS, NODES],
            ),
            Self::WindowsNode => (
                format!("{NODE_PREFIX}{INSTANCE_TEMPLATE}"),
                &[BOOTSTRAPPERS, NODES, WINDOWS_PROXY],
            ),
            Self::Fargate => (
                format!("{NODE_PREFIX}{{{{SessionName}}}}"),
                &[BOOTSTRAPPERS, NODES, FARGATE_PROXY],
            ),
            Self::SessionNode => (
                format!("{NODE_PREFIX}{{{{SessionName}}}}"),
                &[BOOTSTRAPPERS, NODES],
            ),
            // A user has no session.
            Self::Admin if arn.contains(":role/") => {
                ("admin:{{SessionName}}".to_owned(), &[MASTERS])
            }
            Self::Admin => (
                format!(
                    "admin:{}",
                    arn.rsplit(['/', ':']).next().unwrap_or_default()
                ),
                &[MASTERS],
            ),
        };
        NewEntry {
            arn: arn.to_owned(),
            username,
            groups: groups.iter().map(ToString::to_string).collect(),
        }
    }
}
