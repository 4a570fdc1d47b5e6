//! `migrate` says how far a cluster is from using access entries alone, and prints the entries
//! that are missing. It writes nothing to the cluster or to AWS.

mod emit;
mod report;
mod text;

use anyhow::{Result, bail};

use self::emit::Format;
use self::report::migrate;
use crate::aws_auth::PrincipalKey;
use crate::aws_auth::arn::is_account;
use crate::commands::Exit;
use crate::commands::flags::aws::AwsFlags;
use crate::commands::flags::cluster::ClusterFlags;
use crate::commands::flags::rules::RuleFlags;
use crate::commands::fleet::membership::member_context;
use crate::commands::fleet::{FleetFlags, Summary};
use crate::render::output::{OutputFlag, print, remark};
use crate::repair::migration::MigrateOptions;
use crate::rules::Settings;
use crate::text::shown;

#[derive(clap::Args)]
#[command(mut_group("fleet", crate::commands::flags::aws::without_one_cluster))]
pub struct Migrate {
    /// Print the missing entries in this form, in place of the report
    #[arg(long, value_enum, value_name = "FORM", conflicts_with_all = ["output", "fleet"])]
    emit: Option<Format>,
    /// This principal's difference is intended, and stops holding up the switch (repeatable)
    #[arg(long, value_name = "ARN", value_parser = principal_or_account)]
    accept: Vec<PrincipalKey>,
    /// Add what the map has to this principal's existing entry (repeatable)
    #[arg(long, value_name = "ARN", value_parser = principal_or_account, conflicts_with = "fleet")]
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

/// Parses an ARN with or without its path, an SSO matcher as the report prints it, or an account.
fn principal_or_account(text: &str) -> Result<PrincipalKey, &'static str> {
    let text = text.trim().trim_start_matches("account ");
    if is_account(text) {
        return Ok(PrincipalKey::of(&format!("account {text}")));
    }
    let key = PrincipalKey::of(text);
    if key.is_matcher() {
        return Ok(key);
    }
    Ok(Settings::principal(text)?.key())
}

impl Migrate {
    pub async fn run(self) -> Result<Exit> {
        let settings = self.rules.settings()?;
        if let Some(fleet) = self.fleet.read(&self.cluster).await? {
            let overview = fleet.overview(&text::FLEET_COLUMNS, "ready or done");
            return fleet.report(&self.output, overview);
        }
        let site = self.aws.open(&self.cluster).await?;
        if let Some(key) = self.raise.iter().find(|key| self.accept.contains(key)) {
            bail!(
                "--accept and --raise both name {}; choose one",
                shown(key.as_str())
            );
        }
        let options = MigrateOptions {
            accepted: self.accept,
            raised: self.raise,
        };
        let report = migrate(&site, settings, &options).await?;

        // In a fleet, a name may be meant for one of the other clusters.
        let mut named = options.accepted.iter().chain(&options.raised);
        if member_context().is_none()
            && let Some(key) = named.find(|key| !report.lists(key))
        {
            bail!(
                "--accept or --raise names {}, which is not in aws-auth",
                shown(key.as_str())
            );
        }
        if let Some(format) = self.emit {
            for caveat in emit::caveats(&report) {
                remark(&format!("note: {caveat}"));
            }
            print(emit::entries(format, &report, &site.aws.place).trim_end())?;
            return Ok(Exit::Passed);
        }
        let json = self.rules.in_json(&report);
        Summary::of(&json, report.ready)?
            .with_text(self.rules.in_text(text::of(&report)))
            .with_cells(text::fleet_cells(&report))
            .with_advice([&report.message])
            .with_advice(report.not_checked.text())
            .deliver(&json, &self.output)
    }
}
