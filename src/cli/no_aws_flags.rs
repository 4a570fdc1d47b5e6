//! Stands in for `aws_flags.rs` in a build without AWS, such as the image's.

use anyhow::Result;

use super::cluster_flags::{ClusterFlags, connect};
use crate::access::{Facts, IamArn};
use crate::ops::Connection;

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

    pub fn place(&self) -> Option<crate::sources::terraform::ClusterPlace<'_>> {
        None
    }
}
