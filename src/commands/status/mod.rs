pub mod overview;
pub mod probe;

use anyhow::Result;

use self::overview::overview;
use crate::commands::Exit;
use crate::commands::flags::aws::OptionalAws;
use crate::commands::flags::cluster::ClusterFlags;
use crate::commands::fleet::{FleetFlags, Summary};
use crate::render::output::{OutputFlag, section};

#[derive(clap::Args)]
#[cfg_attr(
    feature = "aws",
    command(mut_group("fleet", crate::commands::flags::aws::without_one_cluster))
)]
pub struct Status {
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    fleet: FleetFlags,
    #[command(flatten)]
    aws: OptionalAws,
}

impl Status {
    pub async fn run(self) -> Result<Exit> {
        if let Some(fleet) = self.fleet.read(&self.cluster).await? {
            return fleet.report(
                &self.output,
                fleet.overview(&["PROTECTED", "CAUSE", "WATCHED"], "protected"),
            );
        }
        let sources = self.aws.open(&self.cluster).await?;
        let report = overview(&sources.connect().await?, sources.mode()).await?;
        let (summary, webhook, watched) = (
            Summary::of(&report, report.passed())?,
            &report.webhook,
            report.watch_in_words(),
        );
        let cause = summary
            .json
            .get("cause")
            .and_then(|cause| cause.as_str())
            .unwrap_or_default()
            .to_owned();
        let trouble = Some(&webhook.message).filter(|_| !report.passed());
        Summary {
            text: format!(
                "{}\nAccess entries watched: {watched}\n{}",
                webhook.message,
                section("Notes", &webhook.notes)
            ),
            cells: vec![
                if webhook.protected { "yes" } else { "NO" }.to_owned(),
                cause,
                watched,
            ],
            advice: trouble.into_iter().chain(&webhook.notes).cloned().collect(),
            ..summary
        }
        .deliver(&report, &self.output)
    }
}
