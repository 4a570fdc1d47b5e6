pub mod accept;
#[cfg(feature = "aws")]
pub mod entries;
pub mod planning;
pub mod rebind;
pub mod report;
pub mod write;

use anyhow::Result;

use self::accept::accept;
#[cfg(feature = "aws")]
use self::entries::EntryPlan;
use self::planning::{Plan, Request};
use self::report::{Ending, Report};
use crate::commands::cluster::Connection;
use crate::commands::flags::aws::OptionalAws;
use crate::commands::flags::cluster::ClusterFlags;
use crate::commands::flags::rules::RuleFlags;
use crate::commands::{Exit, history};
use crate::history::Source;
use crate::render::output::{OutputFlag, confirmed, remark, section};
use crate::rules::ClusterState;
#[cfg(feature = "aws")]
use crate::sources::aws::Aws;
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
    #[arg(long)]
    allow_loss: bool,
    #[command(flatten)]
    repair: RepairFlags,
    #[command(flatten)]
    aws: OptionalAws,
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
        let (flags, sources) = (&self.repair, self.aws.open(&self.repair.cluster).await?);
        let connection = announced(sources.connect().await?);
        let request = match self.version {
            Some(number) => Request::Version {
                number,
                allows_loss: self.allow_loss,
            },
            None if self.all => Request::All,
            None if !self.arn.is_empty() => Request::Principals(self.arn),
            None => Request::Latest,
        };
        let mut state = None;
        #[cfg(feature = "aws")]
        if let Some(aws) = sources.aws() {
            let whole =
                state.insert(entries::whole_state(&connection, aws, flags.rules.settings()).await?);
            if self.accept.is_empty() && self.version.is_none() {
                return flags
                    .repair_with_entries(&connection, aws, whole.clone(), &request)
                    .await;
            }
        }
        let state = match state.take() {
            Some(state) => state,
            None => connection.state(flags.rules.settings()).await,
        };
        if !self.accept.is_empty() {
            return flags.finish(
                &accept(&connection, &state, &self.accept, flags.dry_run).await?,
                false,
            );
        }
        let (report, was_previewed) = flags.repair(&connection, state, &request).await?;
        flags.finish(&report, was_previewed)
    }
}

pub fn announced(connection: Connection) -> Connection {
    remark(&format!("Cluster: {}", connection.name));
    connection
}

#[cfg(feature = "aws")]
impl RepairFlags {
    /// The access entries come first. The map and the bindings follow if they are asked for too, or nothing else is open.
    async fn repair_with_entries(
        &self,
        connection: &Connection,
        aws: &Aws,
        state: ClusterState,
        request: &Request,
    ) -> Result<Exit> {
        let plan = entries::plan(connection, &aws.place, &state, request).await?;
        if plan.repairs.is_empty() {
            let (mut report, was_previewed) = self.repair(connection, state, request).await?;
            if report.result == Ending::Refused
                && !plan.report.notes.is_empty()
                && report.findings.is_empty()
            {
                report.message = "Refused: see the notes.".to_owned();
            }
            report.notes.extend(plan.report.notes);
            return self.finish(&report, was_previewed);
        }
        let state = ClusterState {
            facts: state.protection().with_entries_repaired(&plan.repairs),
            ..state
        };
        let (mut report, was_previewed) = (
            self.carry_out_in_aws(aws, plan).await?,
            !self.dry_run && !self.yes,
        );
        let has_more = report
            .left_alone
            .iter()
            .any(|loss| loss.source != Source::Aws);
        if report.passed() && has_more && !matches!(request, Request::Latest) {
            let (rest, _) = self.repair(connection, state, request).await?;
            if !rest.changes.is_empty() || !rest.rbac.is_empty() {
                report = Report {
                    aws: report.aws,
                    changes: [report.changes, rest.changes].concat(),
                    notes: [report.notes, rest.notes].concat(),
                    ..rest
                };
            }
        }
        self.finish(&report, was_previewed)
    }

    pub async fn carry_out_in_aws(&self, aws: &Aws, plan: EntryPlan) -> Result<Report> {
        if self.dry_run {
            return Ok(plan.report);
        }
        if !self.yes {
            remark(&preview(&plan.report));
            if !confirmed(&format!("Write this to {}?", shown(&aws.place.arn)))? {
                return Ok(plan.report.ending(Ending::Declined, "Nothing was written."));
            }
        }
        plan.write(aws).await
    }
}

impl RepairFlags {
    /// With whether the user has seen it already.
    pub async fn repair(
        &self,
        connection: &Connection,
        state: ClusterState,
        request: &Request,
    ) -> Result<(Report, bool)> {
        let plan = planning::plan(connection, state, request).await?;
        let was_previewed = self.will_ask(&plan);
        Ok((self.carry_out(connection, plan).await?, was_previewed))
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

    pub fn finish(&self, report: &Report, was_previewed: bool) -> Result<Exit> {
        self.output.report(report, || text(report, was_previewed))?;
        Ok(Exit::passed_if(report.passed()))
    }
}

pub fn text(report: &Report, was_previewed: bool) -> String {
    let lead = if was_previewed {
        section("Notes", &report.notes)
    } else {
        preview(report)
    };
    format!("{lead}\n{}", report.message)
        .trim_start()
        .to_owned()
}

fn preview(report: &Report) -> String {
    let left_alone = report.left_alone.iter().map(|loss| {
        let elsewhere = if loss.source == Source::Aws {
            "in AWS"
        } else {
            "with its binding"
        };
        let place = loss.version.map_or(elsewhere.to_owned(), |number| {
            format!("in version {number}")
        });
        format!("{}, lost {place}: {}", shown(&loss.arn), loss.command)
    });
    [
        report.version.map(|number| format!("Restoring from version {number}.\n")).unwrap_or_default(),
        section("Access", &report.changes),
        section("RBAC, as it will be", &report.rbac),
        section("In AWS", &report.aws),
        section("It would drop protected access or break the map", &report.findings),
        section("Open losses that this leaves alone (if one was intended, use --accept in place of --arn)", left_alone),
        section("Notes", &report.notes),
    ]
    .concat()
}
