pub mod procedure;

use anyhow::Result;
use jiff::SignedDuration;

use self::procedure::{Ending, Repairs, Report};
use crate::access::IamArn;
use crate::commands::Exit;
use crate::commands::flags::aws::AwsFlags;
use crate::commands::restore;
use crate::commands::restore::RepairFlags;
use crate::commands::restore::report::Ending as RepairEnding;
use crate::duration;
use crate::kube_api::causes;
use crate::render::output::{confirmed, remark, section};
use crate::rules::Settings;
use crate::text::shown;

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

/// What `aws sts get-caller-identity` prints will do.
fn principal(text: &str) -> Result<IamArn, &'static str> {
    Settings::principal(IamArn::new(text.trim()).behind_session().as_str())
}

impl Rescue {
    pub async fn run(self) -> Result<Exit> {
        let (flags, site) = (&self.repair, self.aws.open(&self.repair.cluster).await?);
        let mut rescue = procedure::Rescue::plan(
            &site,
            self.principal.clone(),
            flags.rules.settings(),
            self.wait.unsigned_abs(),
            flags.dry_run,
        )
        .await?;
        remark(&format!(
            "Cluster: {}\nPrincipal: {}",
            shown(&rescue.report.cluster),
            shown(&rescue.report.principal)
        ));
        if rescue.report.result != Ending::Refused
            && let Err(error) = self.carry_out(&mut rescue).await
        {
            // The report still says what was done, and how to take it back.
            rescue.end(Ending::Failed, format!("Failed: {}.", causes(&error)));
        }
        rescue.note_what_terraform_needs();
        let report = &rescue.report;
        flags.output.report(report, || text(report, !flags.yes))?;
        Ok(match report.result {
            Ending::Failed => Exit::Status(2),
            Ending::Declined | Ending::Refused => Exit::Blocked,
            _ => Exit::passed_if(report.repairs.iter().all(|repair| repair.passed())),
        })
    }

    async fn carry_out(&self, rescue: &mut procedure::Rescue<'_>) -> Result<()> {
        let flags = &self.repair;
        if rescue.is_in_already {
            remark("You have the rights that a repair needs already, so nothing changes in AWS.");
        } else if flags.dry_run {
            rescue.report.withdraw = rescue.withdrawal();
            rescue.report.notes.append(&mut rescue.cautions);
            rescue
                .report
                .notes
                .push("what it would restore can be shown only once you are in".to_owned());
            return Ok(());
        } else {
            if !rescue.report.steps.is_empty() {
                let steps = rescue
                    .report
                    .steps
                    .iter()
                    .enumerate()
                    .map(|(index, step)| format!("{}. {}.", index + 1, step.description));
                remark(
                    &(section("In AWS, this will", steps)
                        + &section("Notes", rescue.report.notes.drain(..))),
                );
                let doubt = if rescue.is_withdrawal_a_guess() {
                    ". What the principal has now could not be read, so check that first"
                } else {
                    ""
                };
                rescue.withdrawal().inspect(|command| {
                    remark(&format!(
                        "To withdraw what this gives, even if it is cut off{doubt}:\n{command}"
                    ))
                });
                let cautions: String = rescue
                    .cautions
                    .iter()
                    .map(|caution| format!("{caution}.\n"))
                    .collect();
                if flags.yes {
                    rescue
                        .cautions
                        .iter()
                        .for_each(|caution| remark(&format!("note: {caution}.")));
                } else if !confirmed(&format!(
                    "{cautions}Do this to {}?",
                    shown(&rescue.report.cluster)
                ))? {
                    rescue.end(Ending::Declined, "Nothing was changed.");
                    return Ok(());
                }
            }
            rescue.grant().await?;
            if !rescue.is_for_caller() {
                let (ending, lead) = match rescue.is_entry_confirmed() {
                    true => (
                        Ending::Granted,
                        "That principal has its admin entry, which only it can try.",
                    ),
                    false => (
                        Ending::Unconfirmed,
                        "The policy is on that principal's entry, which could not be checked and may be an earlier role's.",
                    ),
                };
                rescue.end(ending, format!("{lead} As it, run: aws-auth-guard rescue"));
                return Ok(());
            }
            rescue.prove().await?;
            remark("You are in: the cluster accepted a dry run that needs those rights.");
        }
        if let Some(plan) = rescue
            .plan_entries(self.all, flags.rules.settings())
            .await?
        {
            let report = flags.carry_out_in_aws(rescue.aws(), plan).await?;
            rescue.report.repairs.push(report);
        }
        for repairs in [Repairs::OpenLosses { all: self.all }, Repairs::NodeRoles] {
            let Some(plan) = rescue.plan_repair(repairs, flags.rules.settings()).await? else {
                continue;
            };
            let is_preview = flags.dry_run && plan.write.is_some();
            rescue
                .report
                .repairs
                .push(flags.carry_out(&rescue.connect().await?, plan).await?);
            // The node roles would be judged against a map that is not yet restored.
            if is_preview {
                break;
            }
        }
        if !flags.dry_run {
            rescue.end(
                Ending::Rescued,
                "You are in. To see who else is: aws-auth-guard doctor",
            );
        }
        Ok(())
    }
}

fn text(report: &Report, has_asked: bool) -> String {
    let commands = report
        .steps
        .iter()
        .filter(|_| report.result == Ending::DryRun)
        .map(|step| format!("# {}.\n{}\n", step.description, step.command));
    let repairs = report.repairs.iter().map(|repair| {
        let was_previewed = has_asked
            && matches!(
                repair.result,
                RepairEnding::Restored | RepairEnding::Declined
            );
        restore::text(repair, was_previewed) + "\n"
    });
    let notes = Some(section("Notes", &report.notes)).filter(|notes| !notes.is_empty());
    let terraform = Some(section(
        "If Terraform manages this cluster",
        &report.terraform,
    ))
    .filter(|lines| !lines.is_empty());
    let withdrawal = report.withdraw.iter().map(|command| {
        format!("To withdraw this access, once someone gets in another way:\n{command}")
    });
    let parts = commands
        .chain(repairs)
        .chain(notes)
        .chain([report.message.clone()])
        .chain(terraform)
        .chain(withdrawal);
    parts.collect::<Vec<_>>().join("\n")
}
