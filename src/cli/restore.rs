use anyhow::Result;

use super::cluster_flags::{ClusterFlags, connect};
use super::output::{OutputFlag, confirmed, remark, section};
use super::rule_flags::RuleFlags;
use super::{Exit, history};
use crate::ops::Connection;
use crate::ops::accept::accept;
use crate::ops::restore::{self, Ending, Plan, Report, Request};
use crate::text::shown;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("what").args(["version", "all", "arn", "accept"])))]
pub struct Restore {
    /// Put this whole version back [default: add back whoever the latest open loss removed or weakened]
    #[arg(value_parser = history::version_number)]
    version: Option<u64>,
    /// Add back whoever any open loss removed or weakened
    #[arg(long)]
    all: bool,
    /// Add back this principal as it last was (repeatable)
    #[arg(long, value_name = "ARN")]
    arn: Vec<String>,
    /// Close this principal's open loss for good, and leave the map as it is (repeatable)
    #[arg(long, value_name = "ARN")]
    accept: Vec<String>,
    /// Put a whole version back even if that drops protected access that was added since
    #[arg(long, alias = "force")]
    allow_loss: bool,
    #[command(flatten)]
    repair: RepairFlags,
}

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

impl Restore {
    pub async fn run(self) -> Result<Exit> {
        let flags = &self.repair;
        if !self.accept.is_empty() {
            let report = accept(&flags.connect().await?, flags.rules.settings(), &self.accept, flags.dry_run).await?;
            return flags.finish(&report, false);
        }
        let request = match self.version {
            Some(number) => Request::Version { number, allows_loss: self.allow_loss },
            None if self.all => Request::All,
            None if !self.arn.is_empty() => Request::Principals(self.arn),
            None => Request::Latest,
        };
        flags.repair(&request).await
    }
}

impl RepairFlags {
    async fn connect(&self) -> Result<Connection> {
        connect(&self.cluster).await.inspect(|connection| remark(&format!("Cluster: {}", connection.name)))
    }

    pub async fn repair(&self, request: &Request) -> Result<Exit> {
        let connection = self.connect().await?;
        let plan = restore::plan(&connection, self.rules.settings(), request).await?;
        let was_previewed = self.will_ask(&plan);
        self.finish(&self.carry_out(&connection, plan).await?, was_previewed)
    }

    fn will_ask(&self, plan: &Plan) -> bool {
        plan.write.is_some() && !self.dry_run && !self.yes
    }

    pub async fn carry_out(&self, connection: &Connection, plan: Plan) -> Result<Report> {
        if self.will_ask(&plan) {
            remark(&preview(&plan.report));
            if !confirmed(&format!("Write this to {}?", connection.name))? {
                return Ok(plan.report.ending(Ending::Declined, "Nothing was written."));
            }
        }
        match plan.write.filter(|_| !self.dry_run) {
            Some(write) => write.write(connection, plan.report).await,
            None => Ok(plan.report),
        }
    }

    fn finish(&self, report: &Report, was_previewed: bool) -> Result<Exit> {
        self.output.report(report, || text(report, was_previewed))?;
        Ok(Exit::passed_if(report.passed()))
    }
}

pub fn text(report: &Report, was_previewed: bool) -> String {
    let lead = if was_previewed { section("Notes", &report.notes) } else { preview(report) };
    format!("{lead}\n{}", report.message).trim_start().to_owned()
}

fn preview(report: &Report) -> String {
    let left_alone = report.left_alone.iter().map(|loss| {
        let place = loss.version.map_or("with its binding".to_owned(), |number| format!("in version {number}"));
        format!("{}, lost {place}: {}", shown(&loss.arn), loss.command)
    });
    [
        report.version.map(|number| format!("Restoring from version {number}.\n")).unwrap_or_default(),
        section("Access", &report.changes),
        section("RBAC, as it will be", &report.rbac),
        section("It would drop protected access or break the map", &report.findings),
        section("Open losses that this leaves alone (if one was intended, use --accept in place of --arn)", left_alone),
        section("Notes", &report.notes),
    ]
    .concat()
}
