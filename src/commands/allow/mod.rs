pub mod arming;
pub mod child;
pub mod holders;

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result};
use futures_util::FutureExt;
use jiff::SignedDuration;

use self::arming::{Lease, Report};
use crate::access::IamArn;
use crate::aws_auth::PrincipalKey;
use crate::commands::Exit;
use crate::commands::cluster::Connection;
use crate::commands::cluster::watched::Watched;
use crate::commands::flags::aws::OptionalAws;
use crate::commands::flags::cluster::ClusterFlags;
use crate::commands::flags::input;
use crate::commands::flags::rules::RuleFlags;
use crate::commands::plan;
use crate::commands::plan::GateFlags;
use crate::duration;
use crate::kube_api::causes;
use crate::render::output::{OutputFlag, remark};
use crate::signals::StopSignals;
use crate::sources::manifest::Placeholders;
use crate::text::{listed, shown};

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
    life: SignedDuration,
    /// Remove every approval
    #[arg(long, conflicts_with_all = ["arns", "life", "approvals", "plan", "command"])]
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
        let arns = match &self.plan {
            Some(file) => {
                self.arns
                    .iter()
                    .for_each(|arn| approvals.get_or_insert_default().add(arn));
                let (planned, mut state) = (
                    plan::read(file)?,
                    plan::report::live_state(&connection, self.rules.settings()).await?,
                );
                sources
                    .inform(&mut state.facts, || {
                        [
                            planned.named_principals(),
                            state.policy.declared.creators.clone(),
                        ]
                        .concat()
                    })
                    .await?;
                let report = plan::judge(
                    file,
                    &planned,
                    &self.gate,
                    &state,
                    sources.place(),
                    approvals.as_ref(),
                )?;
                if !report.passed {
                    self.output.report(&report, || {
                        plan::text(&report) + "\nNothing was approved, and nothing was run."
                    })?;
                    return Ok(Exit::Blocked);
                }
                // Standard output is the command's.
                remark(&plan::text(&report));
                let is_meant = |key: &PrincipalKey| {
                    approvals.as_ref().is_some_and(|list| list.names(key))
                        && report
                            .changes
                            .iter()
                            .any(|own| IamArn::new(&own.arn).key() == *key)
                };
                watched
                    .entries(is_meant)
                    .into_iter()
                    .chain(report.to_arm.iter().cloned())
                    .collect()
            }
            None => {
                let by_entry =
                    watched.entries(|key| approvals.as_ref().is_some_and(|list| list.names(key)));
                [
                    self.arns.clone(),
                    arming::still_mapped(&connection, approvals.as_ref()).await?,
                    by_entry,
                ]
                .concat()
            }
        };
        if let Some((program, arguments)) = self.command.split_first() {
            return self
                .run_armed(&connection, &watched, &arns, program, arguments)
                .await;
        }
        if arns.is_empty() && !self.clear {
            self.output.report(&Report::default(), || {
                "Nothing needs an approval, so none was changed.".to_owned()
            })?;
        } else {
            let report = arming::set(
                &connection,
                &watched,
                (!self.clear).then_some((&arns, self.life)),
            )
            .await?;
            self.output.report(&report, || text(&report))?;
        }
        Ok(Exit::Passed)
    }

    async fn run_armed(
        &self,
        connection: &Connection,
        watched: &Watched,
        arns: &[String],
        program: &OsString,
        arguments: &[OsString],
    ) -> Result<Exit> {
        let (lease, mut signals) = (
            Lease::new(connection, watched, self.life)?,
            StopSignals::catch()?,
        );
        let armed_and_run = async {
            if !arns.is_empty() {
                let armed = lease.take(arns).await?;
                armed.first().inspect(|_| {
                    remark(&format!(
                        "While the command runs, these may lose access: {}",
                        listed(&armed, 50)
                    ))
                });
            }
            if let Some(stop) = signals.next().now_or_never() {
                return Ok(128 + stop as u8);
            }
            tokio::select! {
                status = child::run(program, arguments, &mut signals) => {
                    status.with_context(|| format!("cannot run {}", shown(&program.to_string_lossy())))
                }
                never = lease.keep(arns), if !arns.is_empty() => match never {},
            }
        };
        let status = armed_and_run.await;
        // Also after a failure to arm, since a write may be stored and its reply lost.
        if !arns.is_empty()
            && let Err(error) = lease.release().await
        {
            remark(&format!(
                "aws-auth-guard: the approval may still be armed, for up to {:#}. To withdraw it: aws-auth-guard allow --clear\n{}",
                self.life,
                causes(&error)
            ));
        }
        status.map(Exit::Status)
    }
}

fn text(
    Report {
        approval,
        replaced,
        held_by_runs,
    }: &Report,
) -> String {
    let armed = approval
        .allow_removal
        .as_ref()
        .zip(approval.allow_until.as_ref());
    let mut lines = vec![match armed {
        Some((arns, until)) => format!("Until {until}, these may lose access: {arns}"),
        None => "No removal is approved.".to_owned(),
    }];
    if let Some(old) = replaced {
        let end = old
            .allow_until
            .as_deref()
            .map_or("with no end".to_owned(), |end| {
                format!("until {}", shown(end))
            });
        let verb = if armed.is_some() {
            "replaces"
        } else {
            "withdraws"
        };
        lines.push(format!(
            "This {verb} the approval of {} ({end}).",
            shown(old.allow_removal.as_deref().unwrap_or_default())
        ));
    }
    if !held_by_runs.is_empty() {
        let fate = if armed.is_some() {
            "stays"
        } else {
            "is withdrawn too"
        };
        lines.push(format!(
            "What running commands hold {fate}: {}",
            listed(held_by_runs, 10)
        ));
    }
    lines.extend(
        armed.map(|_| "Repeat your write, then run: aws-auth-guard allow --clear".to_owned()),
    );
    lines.join("\n")
}
