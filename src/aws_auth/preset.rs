//! Ready-made entries: the ones that EKS writes for each kind of node, and one for an admin.

use super::edit::NewEntry;
use super::node::{
    BOOTSTRAPPERS, FARGATE_PROXY, INSTANCE_TEMPLATE, MASTERS, NODE_PREFIX, NODES, SESSION_TEMPLATE,
    WINDOWS_PROXY,
};

#[derive(PartialEq, Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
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
        self.into()
    }

    pub fn entry(self, arn: &str) -> NewEntry {
        NewEntry {
            arn: arn.to_owned(),
            username: self.username(arn),
            groups: self.groups().iter().map(ToString::to_string).collect(),
        }
    }

    fn username(self, arn: &str) -> String {
        match self {
            Self::Node | Self::WindowsNode => format!("{NODE_PREFIX}{INSTANCE_TEMPLATE}"),
            Self::Fargate | Self::SessionNode => format!("{NODE_PREFIX}{SESSION_TEMPLATE}"),
            Self::Admin if arn.contains(":role/") => format!("admin:{SESSION_TEMPLATE}"),
            // A user has no session, so it goes by its name.
            Self::Admin => format!(
                "admin:{}",
                arn.rsplit(['/', ':']).next().unwrap_or_default()
            ),
        }
    }

    fn groups(self) -> &'static [&'static str] {
        match self {
            Self::Node | Self::SessionNode => &[BOOTSTRAPPERS, NODES],
            Self::WindowsNode => &[BOOTSTRAPPERS, NODES, WINDOWS_PROXY],
            Self::Fargate => &[BOOTSTRAPPERS, NODES, FARGATE_PROXY],
            Self::Admin => &[MASTERS],
        }
    }
}
