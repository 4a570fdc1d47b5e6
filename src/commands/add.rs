use anyhow::Result;

use crate::access::{AuthMode, IamArn};
use crate::aws_auth::Preset;
use crate::commands::Exit;
use crate::commands::cluster::watched::Watched;
use crate::commands::flags::aws::OptionalAws;
use crate::commands::restore::planning::{MAP_IS_IDLE, Request};
use crate::commands::restore::report::{Ending, Report};
use crate::commands::restore::{RepairFlags, announced};
use crate::rules::Settings;

#[derive(clap::Args)]
pub struct Add {
    /// The role or user, with or without its path
    #[arg(value_parser = Settings::principal)]
    arn: IamArn,
    /// What it is to be. An entry that it has already keeps its groups
    #[arg(long = "as", value_enum, value_name = "KIND")]
    standing: Preset,
    #[command(flatten)]
    repair: RepairFlags,
    #[command(flatten)]
    aws: OptionalAws,
}

impl Add {
    pub async fn run(self) -> Result<Exit> {
        let (flags, sources) = (&self.repair, self.aws.open(&self.repair.cluster).await?);
        let connection = announced(sources.connect().await?);
        let watched = Watched::read(&connection).await;
        if sources.mode().or_else(|| watched.ledger.as_ref()?.mode()) == Some(AuthMode::Api) {
            let aws = sources
                .entry_commands(
                    &watched.watching.unwrap_or_default().cluster,
                    &self.arn,
                    self.standing,
                )
                .await?;
            let message = format!(
                "Refused: {MAP_IS_IDLE}. Make that access entry instead, with the role's path in its ARN."
            );
            return flags.finish(
                &Report {
                    aws,
                    ..Report::new(Ending::Refused, message)
                },
                false,
            );
        }
        let request = Request::Add(vec![self.standing.entry(self.arn.as_mapped().as_str())]);
        let (report, was_previewed) = flags
            .repair(
                &connection,
                connection.state(flags.rules.settings()).await,
                &request,
            )
            .await?;
        flags.finish(&report, was_previewed)
    }
}
