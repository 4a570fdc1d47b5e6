//! `show` says who can get in, what is protected and what is wrong, for a live map, a file or a
//! moment in the saved history.

pub mod report;

mod text;

use std::path::{Path, PathBuf};

use anyhow::Result;

use self::report::{Report, show, show_past};
use crate::access::{AuthMode, Facts};
use crate::commands::Exit;
use crate::commands::cluster::Connection;
use crate::commands::cluster::watched::Watched;
use crate::commands::flags::aws::{OptionalAws, Sources};
use crate::commands::flags::cluster::{ClusterFlags, connect};
use crate::commands::flags::input::Input;
use crate::commands::flags::rules::RuleFlags;
use crate::commands::fleet::{FleetFlags, Summary};
use crate::commands::history::rows;
use crate::commands::stacks::StackFlags;
use crate::history::Moment;
use crate::render::access_sheet;
use crate::render::output::ListOutputFlag;
use crate::rules::{ClusterState, Policy};
use crate::sources::cloudformation::StackChange;
use crate::sources::manifest::{Base, Manifest, Placeholders};
use crate::text::shown;

#[derive(clap::Args)]
#[cfg_attr(
    feature = "aws",
    command(mut_group("fleet", crate::commands::flags::aws::without_one_cluster))
)]
pub struct Show {
    /// A manifest, the bare text of a key, or a CloudFormation template; - is standard input
    /// [default: the live map, with the installed guard's settings]
    #[arg(conflicts_with = "fleet")]
    file: Option<PathBuf>,
    /// Show the saved history as of a version, or of a time: 7d, 2026-01-31 or an RFC 3339 time
    #[arg(long, value_name = "TIME|VERSION", value_parser = time_or_version)]
    #[arg(conflicts_with = "file")]
    #[cfg_attr(feature = "aws", arg(conflicts_with = "aws"))]
    at: Option<Moment>,
    #[command(flatten)]
    output: ListOutputFlag,
    #[command(flatten)]
    rules: RuleFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    fleet: FleetFlags,
    #[command(flatten)]
    aws: OptionalAws,
    #[command(flatten)]
    stacks: StackFlags,
}

impl Show {
    pub async fn run(self) -> Result<Exit> {
        // A mistake in the file is told once, and not by each cluster of a fleet.
        self.rules.file()?;
        self.rules.name_beside(&self.output);
        if let Some(fleet) = self.fleet.read(&self.cluster).await? {
            return fleet.report_list(&self.output, fleet.one_by_one());
        }
        let report = if let Some(moment) = self.at {
            self.read_past(moment).await?
        } else if let Some(file) = &self.file {
            self.read_file(file).await?
        } else {
            self.read_live().await?
        };
        // What was wrong in the past needs nobody's attention now.
        let passed = self.at.is_some() || report.passes();
        let rows = access_sheet::rows(
            &report.ways_in,
            &report.every_finding(),
            &report.not_checked,
        );
        let context = match self.file {
            Some(_) => String::new(),
            None => self.cluster.target().context_name().unwrap_or_default(),
        };
        let json = self.rules.in_json(&report);
        Summary::of(&json, passed)?
            .with_text(self.rules.in_text(text::of(&report)))
            .with_rows(rows)
            .deliver_list(&json, &self.output, &context)
    }

    async fn read_past(&self, moment: Moment) -> Result<Report> {
        let connection = connect(&self.cluster).await?;
        let (policy, past) = rows::past(&connection, self.rules.settings()?, moment).await?;
        Ok(show_past(&policy, past))
    }

    async fn read_file(&self, file: &Path) -> Result<Report> {
        let input = Input::read(file)?;
        let policy = self.rules.settings()?.into_policy();
        if let Some(stack) = self.stacks.read_one(&input, &self.rules)? {
            let sources = self.aws.open(&self.cluster).await?;
            return report_on_stack(&policy, &stack, &sources).await;
        }
        let base = input.parse(|text| Manifest::read(text)?.into_base())?;
        report_on(&policy, base, &self.aws.open(&self.cluster).await?).await
    }

    async fn read_live(&self) -> Result<Report> {
        let sources = self.aws.open(&self.cluster).await?;
        let connection = sources.connect().await?;
        let map = connection.map().await?;
        let ClusterState { policy, facts } =
            connection.whole_state(self.rules.settings()?, map).await;
        let mut report = report_on(&policy, Base::live(facts), &sources).await?;
        // Without --aws, only the watcher can say that this cluster does not need the map.
        if report.lacks_map()
            && sources.mode().is_none()
            && stored_mode(&connection).await == Some(AuthMode::Api)
        {
            report.needs_map = false;
            report.notes.push(
                "The watcher last saw the mode API, which needs no aws-auth. \
                 Add --aws to see who gets in."
                    .to_owned(),
            );
        }
        Ok(report)
    }
}

async fn report_on(policy: &Policy, mut base: Base, sources: &Sources<'_>) -> Result<Report> {
    let principals = [base.named_principals(), policy.declared.creators.clone()].concat();
    sources.inform(&mut base.facts, || principals).await?;
    let mut report = show(policy.on(&base.as_stated()), &base.placeholders);
    for object in base.unread_objects() {
        report.notes.push(format!(
            "{} is not read, so what it grants is not shown.",
            shown(object)
        ));
    }
    Ok(report)
}

/// Who gets in once the stack is deployed.
async fn report_on_stack(
    policy: &Policy,
    stack: &StackChange,
    sources: &Sources<'_>,
) -> Result<Report> {
    let mut live = Facts::default();
    let principals = || {
        [
            stack.principals_with_arns(&Facts::default()),
            policy.declared.creators.clone(),
        ]
        .concat()
    };
    sources.inform(&mut live, principals).await?;
    let (facts, notes) = stack.deployed(&live, sources.place().and_then(|place| place.name))?;
    let mut report = show(policy.on(&facts), &Placeholders::default());
    report.notes.extend(notes);
    Ok(report)
}

async fn stored_mode(connection: &Connection) -> Option<AuthMode> {
    Watched::read(connection).await.ledger?.mode()
}

fn time_or_version(text: &str) -> Result<Moment, &'static str> {
    if let Ok(number) = super::history::version_number(text) {
        return Ok(Moment::Version(number));
    }
    match super::audit::moment(text) {
        Ok(time) => Ok(Moment::Time(time)),
        Err(_) => Err("expected a version's number, 7d, 2026-01-31 (UTC) or 2026-01-31T09:00:00Z"),
    }
}
