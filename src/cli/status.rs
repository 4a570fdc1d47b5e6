use anyhow::Result;

use super::Exit;
use super::cluster_flags::{ClusterFlags, connect};
use super::fleet::{FleetFlags, Summary};
use super::output::{OutputFlag, section};
use crate::ops::status::status;

#[derive(clap::Args)]
pub struct Status {
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    fleet: FleetFlags,
}

impl Status {
    pub async fn run(self) -> Result<Exit> {
        if let Some(fleet) = self.fleet.read(&self.cluster).await? {
            return fleet.report(&self.output, fleet.overview(&["PROTECTED", "CAUSE"], "protected"));
        }
        let report = status(&connect(&self.cluster).await?).await?;
        let summary = Summary::of(&report, report.protected)?;
        let cause = summary.json.get("cause").and_then(|cause| cause.as_str()).unwrap_or_default().to_owned();
        let trouble = Some(&report.message).filter(|_| !report.protected);
        Summary {
            text: format!("{}\n{}", report.message, section("Notes", &report.notes)),
            cells: vec![if report.protected { "yes" } else { "NO" }.to_owned(), cause],
            advice: trouble.into_iter().chain(&report.notes).cloned().collect(),
            ..summary
        }
        .deliver(&report, &self.output)
    }
}
