//! `restore` gives back lost access: entries of the map, bindings, and with `--aws` access entries.
//!
//! A repair is planned (`planning`, `entries`), shown and confirmed (`confirm`), and then written
//! (`write`). `add` and `rescue` go through the same steps.

pub mod accept;
mod break_glass;
mod confirm;
#[cfg(feature = "aws")]
pub mod entries;
pub mod planning;
mod rebind;
pub mod report;
pub mod request;
mod short_arns;
mod write;

use anyhow::Result;

pub use self::confirm::{RepairFlags, announce};
use self::report::Report;
use self::request::Request;
use crate::commands::cluster::Connection;
use crate::commands::flags::aws::OptionalAws;
use crate::commands::{Exit, history};
use crate::rules::ClusterState;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("what").args(["version", "all", "arn", "accept"])))]
pub struct Restore {
    /// Put this whole version back [default: add back whoever the latest open loss removed or weakened]
    #[arg(value_parser = history::version_number)]
    version: Option<u64>,
    /// Add back whoever any open loss removed or weakened
    #[arg(long)]
    all: bool,
    /// Add back this principal as it last was; role/NAME will do (repeatable)
    #[arg(long, value_name = "ARN")]
    arn: Vec<String>,
    /// Close this principal's open loss for good, and leave access as it is; role/NAME will do (repeatable)
    #[arg(long, value_name = "ARN")]
    accept: Vec<String>,
    /// Put a whole version back even if that drops protected access that was added since
    #[arg(long)]
    allow_loss: bool,
    #[command(flatten)]
    repair: RepairFlags,
    #[command(flatten)]
    aws: OptionalAws,
}

impl Restore {
    pub async fn run(self) -> Result<Exit> {
        let sources = self.aws.open(&self.repair.cluster).await?;
        #[cfg(feature = "aws")]
        if let Some(site) = sources.site() {
            return self.repair.finish(&self.restore_with_aws(site).await?);
        }
        let connection = sources.connect().await?;
        announce(&connection);
        let state = connection
            .state(self.repair.rules.settings_for_a_repair()?)
            .await;
        let report = self.restore_in_cluster(&connection, state).await?;
        self.repair.finish(&report)
    }

    async fn request(&self, connection: &Connection, state: &ClusterState) -> Result<Request> {
        Ok(if let Some(number) = self.version {
            Request::Version {
                number,
                allows_loss: self.allow_loss,
            }
        } else if self.all {
            Request::All
        } else if self.arn.is_empty() {
            Request::Latest
        } else {
            Request::Principals(short_arns::expand(connection, state, &self.arn).await?)
        })
    }

    async fn restore_in_cluster(
        &self,
        connection: &Connection,
        state: ClusterState,
    ) -> Result<Report> {
        if !self.accept.is_empty() {
            let arns = short_arns::expand(connection, &state, &self.accept).await?;
            return accept::accept(connection, &state, &arns, self.repair.dry_run).await;
        }
        let request = self.request(connection, &state).await?;
        self.repair.repair(connection, state, &request).await
    }

    /// The access entries come first. The map and the bindings follow if they were asked for too,
    /// or if no entry needs a repair.
    #[cfg(feature = "aws")]
    async fn restore_with_aws(&self, site: &super::cluster::site::Site) -> Result<Report> {
        let flags = &self.repair;
        let connection = site.connect_proved().await?;
        announce(&connection);
        let mut state =
            entries::read_state(&connection, &site.aws, flags.rules.settings_for_a_repair()?)
                .await?;
        if !self.accept.is_empty() || self.version.is_some() {
            return self.restore_in_cluster(&connection, state).await;
        }

        let request = self.request(&connection, &state).await?;
        let plan = entries::plan(&connection, &site.aws.place, &state, &request).await?;
        if plan.repairs.is_empty() {
            let report = flags.repair(&connection, state, &request).await?;
            return Ok(report.with_reasons_from_aws(plan.report.notes));
        }

        state.facts = state.protection().with_entries_repaired(&plan.repairs);
        let in_aws = flags.carry_out_in_aws(&site.aws, plan).await?;
        let is_more_open = in_aws.left_alone.iter().any(|loss| !loss.needs_aws());
        if !in_aws.passed() || !is_more_open || matches!(request, Request::Latest) {
            return Ok(in_aws);
        }
        let in_cluster = flags.repair(&connection, state, &request).await?;
        Ok(in_aws.followed_by(in_cluster))
    }
}
