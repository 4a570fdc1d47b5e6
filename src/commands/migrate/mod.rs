pub mod emit;
pub mod report;

use anyhow::{Result, bail};

use self::emit::Format;
use self::report::{Report, migrate};
use crate::aws_auth::PrincipalKey;
use crate::aws_auth::arn::is_account;
use crate::commands::Exit;
use crate::commands::flags::aws::AwsFlags;
use crate::commands::flags::cluster::ClusterFlags;
use crate::commands::flags::rules::RuleFlags;
use crate::commands::fleet::membership::member_context;
use crate::commands::fleet::{FleetFlags, Summary};
use crate::render::output::{OutputFlag, print, remark, section};
use crate::render::table::table;
use crate::repair::migration::{MigrateOptions, Row, Status};
use crate::rules::Settings;
use crate::text::shown;

#[derive(clap::Args)]
#[command(mut_group("fleet", crate::commands::flags::aws::without_one_cluster))]
pub struct Migrate {
    /// Print the missing entries in this form, in place of the report
    #[arg(long, value_enum, value_name = "FORM", conflicts_with_all = ["output", "fleet"])]
    emit: Option<Format>,
    /// This principal's difference is intended, and stops holding up the switch (repeatable)
    #[arg(long, value_name = "ARN", value_parser = as_listed)]
    accept: Vec<PrincipalKey>,
    /// Add what the map has to this principal's existing entry (repeatable)
    #[arg(long, value_name = "ARN", value_parser = as_listed, conflicts_with = "fleet")]
    raise: Vec<PrincipalKey>,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    rules: RuleFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    fleet: FleetFlags,
    #[command(flatten)]
    aws: AwsFlags,
}

/// An ARN with or without its path, a matcher as the report prints it, or an account of `mapAccounts`.
fn as_listed(text: &str) -> Result<PrincipalKey, &'static str> {
    match text.trim().trim_start_matches("account ") {
        account if is_account(account) => Ok(PrincipalKey::of(&format!("account {account}"))),
        matcher if PrincipalKey::of(matcher).is_matcher() => Ok(PrincipalKey::of(matcher)),
        arn => Settings::principal(arn).map(|arn| arn.key()),
    }
}

impl Migrate {
    pub async fn run(self) -> Result<Exit> {
        if let Some(fleet) = self.fleet.read(&self.cluster).await? {
            let columns = [
                "READY",
                "MODE",
                "COVERED",
                "MISSING",
                "DIFFERENT",
                "CANNOT MOVE",
                "NOT CHECKED",
            ];
            return fleet.report(&self.output, fleet.overview(&columns, "ready or done"));
        }
        let site = self.aws.open(&self.cluster).await?;
        let wishes = MigrateOptions {
            accepted: self.accept,
            raised: self.raise,
        };
        if let Some(both) = wishes
            .raised
            .iter()
            .find(|key| wishes.accepted.contains(key))
        {
            bail!(
                "--accept and --raise both name {}; choose one",
                shown(both.as_str())
            );
        }
        let report = migrate(&site, self.rules.settings(), &wishes).await?;
        // One cluster of a fleet need not have them all.
        if let Some(stranger) = report
            .strangers(&wishes)
            .next()
            .filter(|_| member_context().is_none())
        {
            bail!(
                "--accept or --raise names {}, which is not in aws-auth",
                shown(stranger)
            );
        }
        if let Some(format) = self.emit {
            emit::caveats(&report).for_each(|caveat| remark(&format!("note: {caveat}")));
            print(emit::entries(format, &report, &site.aws.place).trim_end())?;
            return Ok(Exit::Passed);
        }
        summary(&report)?.deliver(&report, &self.output)
    }
}

fn summary(report: &Report) -> Result<Summary> {
    let state = [
        if report.ready { "yes" } else { "NO" },
        report.mode.unwrap_or("unknown"),
    ]
    .map(str::to_owned);
    let counts = [
        Status::Covered,
        Status::Missing,
        Status::Different,
        Status::CannotMove,
        Status::NotChecked,
    ]
    .map(|status| report.count(status).to_string());
    Ok(Summary {
        text: text(report),
        cells: state.into_iter().chain(counts).collect(),
        advice: [report.message.clone()]
            .into_iter()
            .chain(report.not_checked.sentence())
            .collect(),
        ..Summary::of(report, report.ready)?
    })
}

fn text(report: &Report) -> String {
    let notes = report.principals.iter().flat_map(|row| {
        row.notes
            .iter()
            .map(|note| format!("{}: {note}.", shown(&row.arn)))
    });
    let overview = format!(
        "{}, authentication mode {}\n\n{}{}",
        report.cluster,
        report.mode.unwrap_or("unknown"),
        table(
            ["PRINCIPAL", "STATUS", "ACCESS ENTRY"],
            report.principals.iter().map(row)
        ),
        section("Notes", notes.chain(report.notes.iter().cloned()))
    );
    let closing = report
        .not_checked
        .sentence()
        .into_iter()
        .chain([report.message.clone()])
        .chain(report.command.clone());
    [overview]
        .into_iter()
        .chain(closing)
        .collect::<Vec<_>>()
        .join("\n")
}

fn row(row: &Row) -> [String; 3] {
    let status = match row.status {
        Status::Covered => "covered",
        Status::Missing => "missing",
        Status::Different => "different",
        Status::CannotMove if row.blocks_switch => "cannot move",
        Status::CannotMove => "cannot move, and need not",
        Status::NotChecked => "not checked",
    };
    let entry = row.entry.as_ref().map(|entry| {
        format!(
            "{}{}",
            entry.entry_type,
            if entry.admin_policy {
                ", cluster admin"
            } else {
                ""
            }
        )
    });
    [
        row.arn.clone(),
        if row.accepted {
            format!("{}, accepted", status.trim_end_matches(", and need not"))
        } else {
            status.to_owned()
        },
        entry.unwrap_or_default(),
    ]
}
