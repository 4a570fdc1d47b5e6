//! The entries that EKS itself writes, and an admin's.

use super::edit::NewEntry;
use super::node::{BOOTSTRAPPERS, FARGATE_PROXY, INSTANCE_TEMPLATE, MASTERS, NODE_PREFIX, NODES, WINDOWS_PROXY};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Preset {
    Node,
    WindowsNode,
    Fargate,
    Admin,
}

impl Preset {
    pub fn entry(self, arn: &str) -> NewEntry {
        let (username, groups): (String, &[&str]) = match self {
            Self::Node => (format!("{NODE_PREFIX}{INSTANCE_TEMPLATE}"), &[BOOTSTRAPPERS, NODES]),
            Self::WindowsNode => (format!("{NODE_PREFIX}{INSTANCE_TEMPLATE}"), &[BOOTSTRAPPERS, NODES, WINDOWS_PROXY]),
            Self::Fargate => (format!("{NODE_PREFIX}{{{{SessionName}}}}"), &[BOOTSTRAPPERS, NODES, FARGATE_PROXY]),
            // A user has no session.
            Self::Admin if arn.contains(":role/") => ("admin:{{SessionName}}".to_owned(), &[MASTERS]),
            Self::Admin => (format!("admin:{}", arn.rsplit(['/', ':']).next().unwrap_or_default()), &[MASTERS]),
        };
        NewEntry { arn: arn.to_owned(), username, groups: groups.iter().map(ToString::to_string).collect() }
    }
}
