//! `allow` approves a loss of access, either for a while or for as long as one command runs.

mod annotations;
mod arming;
mod child;
mod holders;
mod lease;
mod report;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use futures_util::FutureExt;
use jiff::SignedDuration;

use self::arming::Approver;
use self::lease::Lease;
use self::report::Report;
use crate::access::IamArn;
use crate::aws_auth::PrincipalKey;
use crate::commands::cluster::Connection;
use crate::commands::cluster::watched::Watched;
use crate::commands::flags::aws::{OptionalAws, Sources};
use crate::commands::flags::cluster::ClusterFlags;
use crate::commands::flags::input;
use crate::commands::flags::rules::RuleFlags;
use crate::commands::plan::GateFlags;
use crate::commands::{Exit, plan};
use crate::duration;
use crate::render::output::{OutputFlag, error_text, remark};
use crate::rules::ApprovalList;
use crate::signals::StopSignals;
use crate::sources::manifest::Placeholders;
use crate::text::{listed, shown};
use crate::typed_text::{Text, Tone, text};

#[derive(clap::Args)]
#[cfg_attr(feature = "aws", command(mut_arg("aws", |aws| aws.requires("plan"))))]
pub struct Allow {
    /// The principals that may lose access, or * patterns. With no command, they replace any earlier approval
    #[arg(value_name = "ARN", required_unless_present_any = ["clear", "plan", "approvals"])]
    arns: Vec<String>,
    /// More of them, one a line, with # comments
    #[arg(long, value_name = "FILE")]
    approvals: Option<PathBuf>,
    /// Judge this plan live, stop if it fails, and approve only the losses in it; - is standard input
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    /// How long the approval lasts; at most 24h with a * pattern. It is renewed while a command runs
    #[arg(long = "for", value_name = "TIME", default_value = "1h", value_parser = duration::parse)]
    lifetime: SignedDuration,
    /// Remove every approval
    #[arg(long, conflicts_with_all = ["arns", "lifetime", "approvals", "plan", "command"])]
    clear: bool,
    /// Run this with the approval armed, withdraw it however that ends, and pass on its exit status
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    #[command(flatten)]
    gate: GateFlags,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    rules: RuleFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    aws: OptionalAws,
}

impl Allow {
    pub async fn run(self) -> Result<Exit> {
        input::ensure_one_stdin([self.plan.as_ref(), self.approvals.as_ref()])?;
        let mut approvals = input::approvals(self.approvals.as_deref(), &Placeholders::default())?;
        let sources = self.aws.open(&self.cluster).await?;
        let connection = sources.connect().await?;
        remark(&format!("Cluster: {}", connection.name));
        let watched = Watched::read(&connection).await;

        let mut arns = Vec::new();
        if let Some(file) = &self.plan {
            for arn in &self.arns {
                approvals.get_or_insert_default().add(arn);
            }
            let report = self
                .judge_plan(file, &sources, &connection, approvals.as_ref())
                .await?;
            if !report.passed {
                self.output.report(&report, || {
                    text![
                        plan::text(&report),
                        "\nNothing was approved, and nothing was run."
                    ]
                })?;
                return Ok(Exit::Blocked);
            }
            // Standard output is left to the user's command.
            remark(&plan::text(&report));
            if let Some(approvals) = &approvals {
                let is_changed = |key: &PrincipalKey| {
                    report
                        .changes
                        .iter()
                        .any(|change| IamArn::new(&change.arn).key() == *key)
                };
                arns.extend(watched.entries(|key| approvals.names(key) && is_changed(key)));
            }
            arns.extend(report.to_arm);
        } else {
            arns.extend(self.arns.clone());
            if let Some(approvals) = &approvals {
                arns.extend(still_present(approvals, &connection, &watched).await?);
            }
        }

        let approver = Approver::new(&connection, &watched);
        match self.command.split_first() {
            Some((program, arguments)) => {
                self.run_approved(&approver, &arns, program, arguments)
                    .await
            }
            None => self.change_standing_approval(&approver, &arns).await,
        }
    }

    async fn judge_plan(
        &self,
        file: &Path,
        sources: &Sources<'_>,
        connection: &Connection,
        approvals: Option<&ApprovalList>,
    ) -> Result<plan::report::Report> {
        let planned = plan::read(file)?;
        let mut state = plan::report::live_state(connection, self.rules.settings()).await?;
        let creators = state.policy.declared.creators.clone();
        let principals = || [planned.named_principals(), creators].concat();
        sources.inform(&mut state.facts, principals).await?;
        plan::judge(
            file,
            &planned,
            &self.gate,
            &state,
            sources.place(),
            approvals,
        )
    }

    async fn change_standing_approval(
        &self,
        approver: &Approver<'_>,
        arns: &[String],
    ) -> Result<Exit> {
        if arns.is_empty() && !self.clear {
            self.output.report(
                &Report::default(),
                || "Nothing needs an approval, so none was changed.",
            )?;
            return Ok(Exit::Passed);
        }
        let report = if self.clear {
            approver.clear().await?
        } else {
            approver.approve(arns, self.lifetime).await?
        };
        self.output.report(&report, || report.text())?;
        Ok(Exit::Passed)
    }

    /// Runs the user's command with the approval in force, and withdraws it afterwards.
    async fn run_approved(
        &self,
        approver: &Approver<'_>,
        arns: &[String],
        program: &OsString,
        arguments: &[OsString],
    ) -> Result<Exit> {
        let lease = Lease::new(approver, arns, self.lifetime)?;
        let mut signals = StopSignals::catch()?;
        let status = async {
            let approved = lease.take().await?;
            if !approved.is_empty() {
                remark(&format!(
                    "While the command runs, these may lose access: {}",
                    listed(&approved, 50)
                ));
            }
            if let Some(stop) = signals.next().now_or_never() {
                return Ok(128 + stop as u8);
            }
            tokio::select! {
                status = child::run(program, arguments, &mut signals) => {
                    status.with_context(|| format!("cannot run {}", shown(&program.to_string_lossy())))
                }
                never = lease.renew_forever() => match never {},
            }
        }
        .await;
        // Even a failed attempt to approve is withdrawn, since only its reply may have been lost.
        if let Err(error) = lease.release().await {
            remark(&text![
                Text::label(Tone::Bad, "aws-auth-guard:"),
                format!(
                    " the approval may still be armed, for up to {:#}. ",
                    self.lifetime
                ),
                "To withdraw it: ",
                Text::command("aws-auth-guard allow --clear"),
                "\n",
                error_text(&error),
            ]);
        }
        status.map(Exit::Status)
    }
}

/// The principals in `approvals` that have an entry in the map or a stored access entry.
///
/// A file in Git keeps its old lines. Approving those would cover a role that comes back later.
async fn still_present(
    approvals: &ApprovalList,
    connection: &Connection,
    watched: &Watched,
) -> Result<Vec<String>> {
    let mut arns = Vec::new();
    if let Some(map) = connection.map().await?.seen() {
        for (key, entry) in map.grants.principals() {
            if approvals.names(key) {
                arns.push(entry.arn.clone());
            }
        }
    }
    arns.extend(watched.entries(|key| approvals.names(key)));
    Ok(arns)
}
