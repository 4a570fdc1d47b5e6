//! `rescue` gets someone who is locked out back in with nothing but AWS credentials, and restores.
//!
//! `procedure` plans the steps in AWS, `grant` carries them out and proves the access, and `repair`
//! then offers what `restore` would.

mod grant;
mod probe;
mod procedure;
mod repair;
mod report;
mod survey;

use anyhow::Result;
use jiff::SignedDuration;

use self::procedure::Procedure;
use self::report::Ending;
use crate::access::IamArn;
use crate::commands::Exit;
use crate::commands::flags::aws::AwsFlags;
use crate::commands::restore::RepairFlags;
use crate::commands::restore::request::Request;
use crate::duration;
use crate::render::output::{confirmed, error_text, remark};
use crate::rules::Settings;
use crate::text::shown;
use crate::typed_text::{Text, Tone, text};

#[derive(clap::Args)]
pub struct Rescue {
    /// The role or user to make an admin [default: you]
    #[arg(long, value_name = "ARN", value_parser = principal)]
    principal: Option<IamArn>,
    /// Restore every open loss, not only the latest
    #[arg(long)]
    all: bool,
    /// How long to wait for each step in AWS
    #[arg(long, value_name = "TIME", default_value = "30m", value_parser = duration::parse)]
    wait: SignedDuration,
    #[command(flatten)]
    repair: RepairFlags,
    #[command(flatten)]
    aws: AwsFlags,
}

/// Also takes a session's ARN, which is what `aws sts get-caller-identity` prints.
fn principal(text: &str) -> Result<IamArn, &'static str> {
    Settings::principal(IamArn::new(text.trim()).behind_session().as_str())
}

impl Rescue {
    pub async fn run(self) -> Result<Exit> {
        let site = self.aws.open(&self.repair.cluster).await?;
        let mut procedure = Procedure::plan(&site, &self).await?;
        remark(&format!(
            "Cluster: {}\nPrincipal: {}",
            shown(&procedure.report.cluster),
            shown(&procedure.report.principal)
        ));
        if procedure.report.result != Ending::Refused
            && let Err(error) = self.carry_out(&mut procedure).await
        {
            // The report still says what was done, and how to take it back.
            let failed = Text::label(Tone::Bad, "Failed");
            let message = text![failed, ": ", error_text(&error), "."];
            procedure.report.end(Ending::Failed, message);
        }
        procedure.note_what_terraform_needs();
        let rules = &self.repair.rules;
        procedure
            .note_if_unlisted(rules.settings_for_a_repair()?)
            .await;
        let report = &procedure.report;
        self.repair
            .output
            .report(&rules.in_json(report), || rules.in_text(report.text()))?;
        Ok(report.exit())
    }

    async fn carry_out(&self, procedure: &mut Procedure<'_>) -> Result<()> {
        if procedure.is_in_already {
            remark("You have the rights that a repair needs already, so nothing changes in AWS.");
        } else if self.repair.dry_run {
            procedure.end_as_dry_run();
            return Ok(());
        } else if self.may_grant(procedure)? {
            procedure.grant().await?;
            if !procedure.is_for_caller() {
                procedure.end_for_another_principal();
                return Ok(());
            }
            procedure.wait_until_let_in().await?;
            remark("You are in: the cluster accepted a dry run that needs those rights.");
        } else {
            let report = &mut procedure.report;
            report.end(Ending::Declined, "Nothing was changed.");
            return Ok(());
        }

        let request = if self.all {
            Request::All
        } else {
            Request::Latest
        };
        procedure.repair(&self.repair, &request).await?;
        if !self.repair.dry_run {
            let doctor = Text::command("aws-auth-guard doctor");
            let message = text!["You are in. To see who else is: ", doctor];
            procedure.report.end(Ending::Rescued, message);
        }
        Ok(())
    }

    /// Shows the steps, how to undo them and what they may cost others, and asks.
    fn may_grant(&self, procedure: &mut Procedure<'_>) -> Result<bool> {
        let report = &mut procedure.report;
        if report.steps.is_empty() {
            return Ok(true);
        }
        let numbered = (1..).zip(&report.steps);
        let steps = numbered.map(|(number, step)| format!("{number}. {}.", step.description));
        remark(&text![
            Text::section("In AWS, this will", steps),
            Text::section("Notes", report.notes.drain(..))
        ]);
        if let Some(command) = procedure.withdrawal() {
            let mut lead = "To withdraw what this gives, even if it is cut off".to_owned();
            if procedure.is_withdrawal_a_guess() {
                lead += ". What the principal has now could not be read, so check that first";
            }
            remark(&text![lead, ":\n", Text::command(command)]);
        }

        if self.repair.yes {
            for caution in &procedure.cautions {
                remark(&format!("note: {caution}."));
            }
            return Ok(true);
        }
        let cautions = procedure.cautions.iter();
        let cautions: String = cautions.map(|caution| format!("{caution}.\n")).collect();
        let cluster = shown(&procedure.report.cluster);
        confirmed(&format!("{cautions}Do this to {cluster}?"))
    }
}
