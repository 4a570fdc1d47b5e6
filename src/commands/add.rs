//! `add` writes one new entry to the map and removes nobody, so it is safe with the guard down.

use anyhow::Result;

use crate::access::{AuthMode, IamArn};
use crate::aws_auth::Preset;
use crate::commands::Exit;
use crate::commands::cluster::Connection;
use crate::commands::cluster::watched::Watched;
use crate::commands::flags::aws::{OptionalAws, Sources};
use crate::commands::restore::planning::MAP_IS_IDLE;
use crate::commands::restore::report::{Ending, Report, refusal};
use crate::commands::restore::request::Request;
use crate::commands::restore::{RepairFlags, announce};
use crate::rules::{ClusterState, Settings};
use crate::typed_text::{Text, text};

#[derive(clap::Args)]
pub struct Add {
    /// The role or user, with or without its path
    #[arg(value_parser = Settings::principal)]
    arn: IamArn,
    /// What it is to be. An entry that it has already keeps its groups
    #[arg(long = "as", value_enum, value_name = "KIND")]
    preset: Preset,
    #[command(flatten)]
    repair: RepairFlags,
    #[command(flatten)]
    aws: OptionalAws,
}

impl Add {
    pub async fn run(self) -> Result<Exit> {
        let sources = self.aws.open(&self.repair.cluster).await?;
        let connection = sources.connect().await?;
        announce(&connection);
        let report = self.add(&sources, &connection).await?;
        self.repair.finish(&report)
    }

    async fn add(&self, sources: &Sources<'_>, connection: &Connection) -> Result<Report> {
        let key = self.arn.key();
        let watched = Watched::read(connection).await;
        let state = self.read_state(sources, connection, &watched).await?;
        if self.preset == Preset::Admin
            && let Some(nodes) = state.protection().nodes_that_use(&key)
        {
            let message = format!(
                "{} is the role of {nodes}. Anything that runs on those and can reach \
                 their credentials would be a cluster admin. Use another role.",
                self.arn
            );
            return Ok(Report::new(Ending::Refused, refusal(message)));
        }

        if sources.mode().or(state.facts.mode()) == Some(AuthMode::Api) {
            let cluster = watched.watching.unwrap_or_default().cluster;
            let commands = sources.entry_commands(&cluster, &self.arn, self.preset);
            let message = format!(
                "{MAP_IS_IDLE}. Make that access entry instead, with the role's path in \
                 its ARN."
            );
            return Ok(Report {
                aws: commands.await?,
                ..Report::new(Ending::Refused, refusal(message))
            });
        }

        let has_access_entry = state.protection().resolve(&key).entry().is_some();
        let request = Request::Add(vec![self.preset.entry(self.arn.as_mapped().as_str())]);
        let mut report = self.repair.repair(connection, state, &request).await?;
        if has_access_entry {
            report.note(text![
                self.arn.to_string(),
                " has an access entry, which decides in place of the map. To see what it gets: ",
                Text::command("aws-auth-guard doctor")
            ]);
        }
        Ok(report)
    }

    /// Only a new admin needs the nodes. Adding a node role is urgent, and must not wait for them.
    async fn read_state(
        &self,
        sources: &Sources<'_>,
        connection: &Connection,
        watched: &Watched,
    ) -> Result<ClusterState> {
        let settings = self.repair.rules.settings_for_a_repair()?;
        let is_admin = self.preset == Preset::Admin;
        let mut state = if is_admin {
            let map = connection.map().await?;
            connection.whole_state(settings, map).await
        } else {
            connection.state(settings).await
        };
        if let Some(ledger) = &watched.ledger {
            state.facts.eks = ledger.latest_aws().eks;
        }
        if is_admin {
            sources.inform(&mut state.facts, Vec::new).await?;
        }
        Ok(state)
    }
}
