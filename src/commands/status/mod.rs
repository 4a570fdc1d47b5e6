//! `status` says whether the cluster needs a person right now.

mod overview;
pub mod probe;

use anyhow::Result;

use self::overview::Overview;
use crate::commands::Exit;
use crate::commands::flags::aws::OptionalAws;
use crate::commands::flags::cluster::ClusterFlags;
use crate::commands::fleet::{FleetFlags, Summary};
use crate::commands::restore::report::open_losses_text;
use crate::render::output::OutputFlag;
use crate::typed_text::{Text, text};

const FLEET_COLUMNS: [&str; 3] = ["HEALTHY", "CAUSE", "WATCHED"];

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
            return fleet.report(&self.output, fleet.overview(&FLEET_COLUMNS, "healthy"));
        }
        let sources = self.aws.open(&self.cluster).await?;
        let overview = Overview::read(&sources).await?;
        summary(&overview)?.deliver(&overview, &self.output)
    }
}

fn summary(overview: &Overview) -> Result<Summary> {
    let text = text![
        &overview.message,
        format!("\nAccess entries watched: {}\n", overview.watch_in_words()),
        open_losses_text("Open losses", overview.open_losses.known()),
        Text::section("Notes", &overview.notes)
    ];
    let cells = vec![
        if overview.healthy { "yes" } else { "NO" }.to_owned(),
        overview.first_problem.unwrap_or_default().to_owned(),
        overview.watch_in_words(),
    ];
    let mut advice = Vec::new();
    if !overview.healthy {
        advice.extend(overview.message.typed_lines());
    }
    advice.extend(overview.notes.iter().cloned());
    let summary = Summary::of(overview, overview.healthy)?;
    Ok(summary
        .with_text(text)
        .with_cells(cells)
        .with_advice(advice))
}
