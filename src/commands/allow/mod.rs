//! `allow` approves a loss of access, either for a while or for as long as one command runs.

mod annotations;
mod arming;
mod child;
mod holders;
mod lease;
mod report;

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::ArgGroup;
use futures_util::FutureExt;
use jiff::{SignedDuration, Timestamp};

use self::arming::Approver;
use self::lease::Lease;
use self::report::Report;
use crate::access::IamArn;
use crate::aws_auth::PrincipalKey;
use crate::commands::Exit;
use crate::commands::cluster::Connection;
use crate::commands::cluster::watched::Watched;
use crate::commands::flags::aws::{OptionalAws, Sources};
use crate::commands::flags::cluster::ClusterFlags;
use crate::commands::flags::input::{self, Input};
use crate::commands::flags::rules::RuleFlags;
use crate::commands::gate::{
    self, GateFlags, LiveCluster, Terms, names_for_a_scope, names_in_kubeconfig,
};
use crate::commands::plan::PlanFile;
use crate::commands::stacks::StackFlags;
use crate::duration;
use crate::render::output::{OutputFlag, error_text, remark};
use crate::rules::{ApprovalList, Occasion, name_in_a_template};
use crate::signals::StopSignals;
use crate::text::{listed, shown};
use crate::typed_text::{Text, Tone, text};

#[derive(clap::Args)]
#[cfg_attr(feature = "aws", command(mut_arg("aws", |aws| aws.requires("change"))))]
#[command(group(ArgGroup::new("change").args(["plan", "new"])))]
pub struct Allow {
    /// The principals that may lose access, or * patterns, beside those in the settings file and
    /// in --approvals. With no command, they replace any earlier approval
    #[arg(value_name = "ARN")]
    arns: Vec<String>,
    /// Judge this plan live, stop if it fails, and approve only the losses in it; - is standard
    /// input
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    /// The deployed CloudFormation template or cdk.out folder, for --new
    #[arg(long, value_name = "FILE", requires = "new", conflicts_with = "plan")]
    old: Option<PathBuf>,
    /// As --plan, for the change from --old to this template or cdk.out folder
    #[arg(long, value_name = "FILE", requires = "old")]
    new: Option<PathBuf>,
    /// How long the approval lasts; at most 24h with a * pattern. It is renewed while a command
    /// runs
    #[arg(long = "for", value_name = "TIME", default_value = "1h", value_parser = duration::parse)]
    lifetime: SignedDuration,
    /// Remove every approval
    #[arg(
        long,
        conflicts_with_all = ["arns", "lifetime", "approvals", "plan", "old", "new", "command"]
    )]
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
    #[command(flatten)]
    stacks: StackFlags,
}

impl Allow {
    pub async fn run(self) -> Result<Exit> {
        let files = [&self.plan, &self.old, &self.new, &self.gate.approvals];
        input::ensure_one_stdin(files.map(Option::as_ref))?;
        let mut terms = self.terms()?;
        let sources = self.aws.open(&self.cluster).await?;
        let connection = sources.connect().await?;
        remark(&self.rules.in_text(format!("Cluster: {}", connection.name)));
        let watched = Watched::read(&connection).await;
        let mut names = names_for_a_scope(sources.place(), &names_in_kubeconfig(&self.cluster));

        let mut report = None;
        if self.has_a_change() {
            for arn in &self.arns {
                terms.approvals.get_or_insert_default().add(arn);
            }
            let judged = report.insert(self.judge(&terms, &sources, &connection).await?);
            if !judged.passed {
                self.output.report(&self.rules.in_json(judged), || {
                    judged.text() + "\nNothing was approved, and nothing was run."
                })?;
                return Ok(Exit::Blocked);
            }
            // Standard output is left to the user's command.
            remark(&judged.text());
            terms.add_aliases(&judged.aliases);
            if let Some(name) = &judged.cluster_name {
                names = vec![name.clone()];
            }
        }

        let occasion = Occasion {
            cluster_names: &names,
            time: Timestamp::now(),
        };
        let has_a_list = terms.approvals.is_some();
        let approvals = terms.approvals.unwrap_or_default().on(occasion);
        let mut arns = Vec::new();
        if let Some(report) = report {
            arns.extend(approved_entries(&report, &approvals, &watched));
            arns.extend(report.to_arm);
        } else {
            arns.extend(self.arns.clone());
            if has_a_list {
                arns.extend(still_present(&approvals, &connection, &watched).await?);
            }
        }

        let approver = Approver::new(&connection, &watched);
        match self.command.split_first() {
            Some((program, arguments)) => {
                self.run_approved(&approver, &arns, program, arguments)
                    .await
            }
            None => {
                let lifetime = self.lifetime_within(&approvals, &arns, occasion.time);
                self.change_standing_approval(&approver, &arns, lifetime)
                    .await
            }
        }
    }

    fn has_a_change(&self) -> bool {
        self.plan.is_some() || self.new.is_some()
    }

    /// Withdrawing an approval needs no file, so a mistake in one does not stop that.
    fn terms(&self) -> Result<Terms> {
        if self.clear {
            return Ok(Terms::default());
        }
        let terms = match self.new {
            Some(_) => self.gate.terms(&self.rules, &name_in_a_template)?,
            None => self.gate.terms(&self.rules, &|_| None)?,
        };
        ensure!(
            !self.arns.is_empty() || self.has_a_change() || terms.approvals.is_some(),
            "nothing says whom to approve; pass an ARN, --plan, --approvals or --clear, or list \
             gate.approvals in aws-auth-guard.yaml"
        );
        Ok(terms)
    }

    /// An approval from the settings file is not armed past its last day.
    fn lifetime_within(
        &self,
        approvals: &ApprovalList,
        arns: &[String],
        now: Timestamp,
    ) -> SignedDuration {
        let from_files = arns.iter().filter(|arn| !self.arns.contains(arn));
        let ends = from_files.filter_map(|arn| approvals.end_for(&IamArn::new(arn).key()));
        ends.map(|end| now.duration_until(end))
            .fold(self.lifetime, SignedDuration::min)
    }

    /// Judges the Terraform plan or the CloudFormation change against the live cluster.
    async fn judge(
        &self,
        terms: &Terms,
        sources: &Sources<'_>,
        connection: &Connection,
    ) -> Result<gate::Report> {
        let settings = self.rules.settings_for_the_gate()?;
        let live = LiveCluster::read(connection, &self.cluster, settings).await?;
        if let Some(file) = &self.plan {
            return terms.judge(&PlanFile::read(file)?, live, sources).await;
        }
        let old = self.old.as_deref().map(Input::read).transpose()?;
        let new = Input::read(
            self.new
                .as_deref()
                .context("pass --plan, or --old and --new")?,
        )?;
        let change = self
            .stacks
            .read(old.as_ref(), &new, &self.rules)?
            .context("--old and --new take CloudFormation templates or cdk.out folders")?;
        terms.judge(change, live, sources).await
    }

    async fn change_standing_approval(
        &self,
        approver: &Approver<'_>,
        arns: &[String],
        lifetime: SignedDuration,
    ) -> Result<Exit> {
        if arns.is_empty() && !self.clear {
            self.output.report(
                &self.rules.in_json(&Report::default()),
                || "Nothing needs an approval, so none was changed.",
            )?;
            return Ok(Exit::Passed);
        }
        let report = if self.clear {
            approver.clear().await?
        } else {
            approver.approve(arns, lifetime).await?
        };
        self.output
            .report(&self.rules.in_json(&report), || report.text())?;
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
                    let name = shown(&program.to_string_lossy());
                    status.with_context(|| format!("cannot run {name}"))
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

/// The principals with a stored access entry whom the change affects, and whom a person approved.
fn approved_entries(
    report: &gate::Report,
    approvals: &ApprovalList,
    watched: &Watched,
) -> Vec<String> {
    let is_changed = |key: &PrincipalKey| {
        report
            .changes
            .iter()
            .any(|change| IamArn::new(&change.arn).key() == *key)
    };
    watched.entries(|key| approvals.names(key) && is_changed(key))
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
