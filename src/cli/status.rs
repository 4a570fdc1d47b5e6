use anyhow::Result;

use super::Exit;
use super::cluster_flags::{ClusterFlags, connect};
use super::output::{OutputFlag, section};
use crate::ops::status::status;

#[derive(clap::Args)]
pub struct Status {
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    cluster: ClusterFlags,
}

impl Status {
    pub async fn run(self) -> Result<Exit> {
        let report = status(&connect(&self.cluster).await?).await?;
        self.output.report(&report, || format!("{}\n{}", report.message, section("Notes", &report.notes)))?;
        Ok(Exit::passed_if(report.protected))
    }
}
