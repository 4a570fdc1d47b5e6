//! `doctor` joins the map, RBAC, the nodes, EKS and IAM, and says who can really get in.

pub mod report;

use anyhow::Result;

use self::report::Report;
use crate::commands::Exit;
use crate::commands::cluster::Connection;
use crate::commands::cluster::open_losses::OpenLosses;
use crate::commands::flags::aws::AwsFlags;
use crate::commands::flags::cluster::ClusterFlags;
use crate::commands::flags::rules::RuleFlags;
use crate::commands::fleet::FleetFlags;
use crate::commands::status::probe::{self, StatusCause};
use crate::kube_api::causes;
use crate::render::output::{ListOutputFlag, remark};
use crate::rules::{Finding, Rule, Settings, Severity};
use crate::typed_text::{Text, Tone, text};

#[derive(clap::Args)]
#[command(mut_group("fleet", crate::commands::flags::aws::without_one_cluster))]
pub struct Doctor {
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    output: ListOutputFlag,
    #[command(flatten)]
    rules: RuleFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    fleet: FleetFlags,
    #[command(flatten)]
    aws: AwsFlags,
}

impl Doctor {
    pub async fn run(self) -> Result<Exit> {
        let settings = self.rules.settings()?;
        self.rules.name_beside(&self.output);
        if let Some(fleet) = self.fleet.read(&self.cluster).await? {
            let overview = fleet.overview(&report::FLEET_COLUMNS, "passed");
            return fleet.report_list(&self.output, overview);
        }
        let report = self.examine(settings).await?;
        // A spreadsheet has no place for the open losses, and they decide the exit status.
        if !self.output.is_text()
            && let Some(advice) = report.open_losses.advice()
        {
            remark(&text![Text::label(Tone::Bad, "Failed"), ": ", advice]);
        }
        report.summary(&self.rules)?.deliver_list(
            &self.rules.in_json(&report),
            &self.output,
            &report.cluster,
        )
    }

    async fn examine(&self, settings: Settings) -> Result<Report> {
        let site = self.aws.open(&self.cluster).await?;
        let place = &site.aws.place;
        let (state, connection) = site.survey(settings).await?;

        let mut findings = state.protection().diagnosis();
        if state.facts.map_may_count() {
            findings.extend(finding_about_the_webhook(connection.as_ref()).await);
        }
        let open_losses = match &connection {
            Some(connection) => OpenLosses::read_with_aws(connection, &state, place).await,
            None => OpenLosses::NotRead("the cluster did not let this command in".to_owned()),
        };
        Ok(Report::new(
            place,
            &state,
            findings,
            open_losses,
            self.strict,
        ))
    }
}

async fn finding_about_the_webhook(connection: Option<&Connection>) -> Option<Finding> {
    let Some(connection) = connection else {
        let message = "The cluster did not let this command in, so nothing in it was checked.";
        let finding = Finding::new(Rule::GuardNotChecked, message)
            .remedied(text![
                "If you are locked out, run ",
                Text::command("aws-auth-guard rescue"),
                "."
            ])
            .rated(Severity::Warning);
        return Some(finding);
    };
    let why_not_checked = match probe::status(connection).await {
        Ok(status) => match status.cause? {
            StatusCause::ReadOnly => "a dry run needs the right to write aws-auth".to_owned(),
            _ => return Some(Finding::new(Rule::GuardNotProtecting, status.message)),
        },
        Err(error) => causes(&error),
    };
    let message = format!("The guard was not checked: {why_not_checked}.");
    let finding = Finding::new(Rule::GuardNotChecked, message);
    let status = Text::command("aws-auth-guard status");
    Some(finding.remedied(text!["As an admin, run ", status, "."]))
}
