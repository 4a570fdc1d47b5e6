//! The flags that `restore`, `add` and `rescue` share, and how those commands ask before they write.

use anyhow::Result;

#[cfg(feature = "aws")]
use super::entries::EntryPlan;
use super::planning::{self, Plan};
use super::report::{Ending, Report};
use super::request::Request;
use crate::commands::Exit;
use crate::commands::cluster::Connection;
use crate::commands::flags::cluster::ClusterFlags;
use crate::commands::flags::rules::RuleFlags;
use crate::render::output::{OutputFlag, confirmed, remark};
use crate::rules::ClusterState;
#[cfg(feature = "aws")]
use crate::sources::aws::Aws;

#[derive(clap::Args)]
pub struct RepairFlags {
    /// Do not ask
    #[arg(long, short)]
    pub yes: bool,
    /// Show what would change, and write nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub output: OutputFlag,
    #[command(flatten)]
    pub rules: RuleFlags,
    #[command(flatten)]
    pub cluster: ClusterFlags,
}

/// A command that writes names its cluster first, in case the current context is a surprise.
pub fn announce(connection: &Connection) {
    remark(&format!("Cluster: {}", connection.name));
}

impl RepairFlags {
    /// Plans a repair of the map and the bindings, and carries it out.
    pub async fn repair(
        &self,
        connection: &Connection,
        state: ClusterState,
        request: &Request,
    ) -> Result<Report> {
        let plan = planning::plan(connection, state, request).await?;
        self.carry_out(connection, plan).await
    }

    pub async fn carry_out(&self, connection: &Connection, plan: Plan) -> Result<Report> {
        let Plan { mut report, write } = plan;
        match write {
            Some(write) if self.may_write(&mut report, &connection.name)? => {
                write.write(connection, report).await
            }
            _ => Ok(report),
        }
    }

    #[cfg(feature = "aws")]
    pub async fn carry_out_in_aws(&self, aws: &Aws, mut plan: EntryPlan) -> Result<Report> {
        if self.may_write(&mut plan.report, &crate::text::shown(&aws.place.arn))? {
            plan.write(aws).await
        } else {
            Ok(plan.report)
        }
    }

    /// Shows the plan and asks, unless a flag has answered already. The report records a "no".
    fn may_write(&self, report: &mut Report, cluster: &str) -> Result<bool> {
        if self.dry_run {
            return Ok(false);
        }
        if self.yes {
            return Ok(true);
        }
        remark(&report.preview());
        report.was_previewed = true;
        let agreed = confirmed(&format!("Write this to {cluster}?"))?;
        if !agreed {
            report.end(Ending::Declined, "Nothing was written.");
        }
        Ok(agreed)
    }

    /// Prints the report, and gives the exit status.
    pub fn finish(&self, report: &Report) -> Result<Exit> {
        let rules = &self.rules;
        self.output
            .report(&rules.in_json(report), || rules.in_text(report.text()))?;
        Ok(Exit::passed_if(report.passed()))
    }
}
