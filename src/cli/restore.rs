use anyhow::{Result, bail};

use super::cluster_flags::{ClusterFlags, connect};
use super::output::{OutputFlag, remark, section};
use super::rule_flags::RuleFlags;
use super::{Exit, history};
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
    yes: bool,
    /// Show what would change, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    rules: RuleFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
}

impl Restore {
    pub async fn run(self) -> Result<Exit> {
        let flags = &self.repair;
        if !self.accept.is_empty() {
            let report =
                accept(&connect(&flags.cluster).await?, flags.rules.settings(), &self.accept, flags.dry_run).await?;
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
    pub async fn repair(&self, request: &Request) -> Result<Exit> {
        let connection = connect(&self.cluster).await?;
        let Plan { report, write } = restore::plan(&connection, self.rules.settings(), request).await?;
        let Some(write) = write.filter(|_| !self.dry_run) else { return self.finish(&report, false) };
        if !self.yes {
            remark(&preview(&report));
            if !confirmed("Write this to the cluster?")? {
                return self.finish(&report.ending(Ending::Declined, "Nothing was written."), true);
            }
        }
        self.finish(&write.write(&connection, report).await?, !self.yes)
    }

    fn finish(&self, report: &Report, was_previewed: bool) -> Result<Exit> {
        self.output.report(report, || {
            let lead = if was_previewed { section("Notes", &report.notes) } else { preview(report) };
            format!("{lead}\n{}", report.message).trim_start().to_owned()
        })?;
        Ok(Exit::passed_if(!matches!(report.result, Ending::Declined | Ending::Refused | Ending::Conflict)))
    }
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

fn confirmed(question: &str) -> Result<bool> {
    remark(&format!("\n{question} [y/N]"));
    let mut answer = String::new();
    if std::io::stdin().read_line(&mut answer)? == 0 {
        bail!("nobody answered, so nothing was written; pass --yes to go ahead without asking");
    }
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
