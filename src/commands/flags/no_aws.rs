//! Stands in for `aws.rs` in a build without AWS, such as the image's.

use anyhow::Result;

use super::cluster::{ClusterFlags, connect};
use crate::access::{AuthMode, Facts, IamArn};
use crate::aws_auth::Preset;
use crate::commands::cluster::Connection;
use crate::commands::cluster::open_losses::OpenLosses;

#[derive(clap::Args)]
pub struct OptionalAws {}

pub struct Sources<'a>(&'a ClusterFlags);

impl OptionalAws {
    pub async fn open<'a>(&self, cluster: &'a ClusterFlags) -> Result<Sources<'a>> {
        Ok(Sources(cluster))
    }
}

impl Sources<'_> {
    pub async fn connect(&self) -> Result<Connection> {
        connect(self.0).await
    }

    pub async fn inform(&self, _: &mut Facts, _: impl FnOnce() -> Vec<IamArn>) -> Result<()> {
        Ok(())
    }

    pub async fn open_losses(&self, connection: &Connection) -> Result<OpenLosses> {
        Ok(OpenLosses::read_without_aws(connection).await)
    }

    pub fn mode(&self) -> Option<AuthMode> {
        None
    }

    pub async fn entry_commands(&self, _: &str, _: &IamArn, _: Preset) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    pub fn place(&self) -> Option<crate::sources::terraform::ClusterPlace<'_>> {
        None
    }
}
