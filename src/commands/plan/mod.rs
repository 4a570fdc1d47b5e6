pub mod report;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::Timestamp;

use self::report::{GateOutcome, Report, Threshold};
use crate::commands::Exit;
use crate::commands::flags::aws::OptionalAws;
use crate::commands::flags::cluster::ClusterFlags;
use crate::commands::flags::input;
use crate::commands::flags::rules::RuleFlags;
use crate::render::findings::findings_text;
use crate::render::markdown::Markdown;
use crate::render::output::{ReviewOutputFlag, section};
use crate::rules::gate::Gate;
use crate::rules::{ApprovalList, ClusterState, Rule};
use crate::sources::manifest::Placeholders;
use crate::sources::terraform;
use crate::sources::terraform::{ClusterPlace, Live};

#[derive(clap::Args)]
pub struct Plan {
    /// The output of `terraform show -json plan.out` or `tofu show -json plan.out`; - is standard input
    file: PathBuf,
    /// Read the map, RBAC and the installed guard's settings from the cluster
    #[arg(long)]
    live: bool,
    /// The live map, from `kubectl get configmap aws-auth -n kube-system -o yaml`
    #[arg(long, value_name = "FILE", conflicts_with = "live")]
    aws_auth: Option<PathBuf>,
    /// ARNs whose loss is approved, one a line, with # comments. A role that the plan destroys needs no line
    #[arg(long, value_name = "FILE")]
    approvals: Option<PathBuf>,
    #[command(flatten)]
    gate: GateFlags,
    #[command(flatten)]
    output: ReviewOutputFlag,
    #[command(flatten)]
    rules: RuleFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    aws: OptionalAws,
}

#[derive(clap::Args)]
pub struct GateFlags {
    /// Let the plan replace or destroy a cluster
    #[arg(long)]
    allow_cluster_delete: bool,
    /// Fail on the plan's warnings too
    #[arg(long)]
    strict: bool,
    /// Fail on a finding of this kind, however severe (repeatable)
    #[arg(
        long,
        value_enum,
        value_name = "KIND",
        value_delimiter = ',',
        hide_possible_values = true
    )]
    fail_on: Vec<Rule>,
    /// Make a finding of this kind a note (repeatable)
    #[arg(
        long,
        value_enum,
        value_name = "KIND",
        value_delimiter = ',',
        hide_possible_values = true
    )]
    ignore: Vec<Rule>,
}

impl Plan {
    pub async fn run(self) -> Result<Exit> {
        input::ensure_one_stdin([
            Some(&self.file),
            self.aws_auth.as_ref(),
            self.approvals.as_ref(),
        ])?;
        let approvals = input::approvals(self.approvals.as_deref(), &Placeholders::default())?;
        let (planned, sources) = (read(&self.file)?, self.aws.open(&self.cluster).await?);
        let mut state = if self.live {
            report::live_state(&sources.connect().await?, self.rules.settings()).await?
        } else {
            let facts = self
                .aws_auth
                .as_deref()
                .map(|file| input::manifest(file, |live| live.as_stored()))
                .transpose()?;
            ClusterState {
                policy: self.rules.settings().into_policy().into(),
                facts: facts.unwrap_or_default(),
            }
        };
        sources
            .inform(&mut state.facts, || {
                [
                    planned.named_principals(),
                    state.policy.declared.creators.clone(),
                ]
                .concat()
            })
            .await?;
        let report = judge(
            &self.file,
            &planned,
            &self.gate,
            &state,
            sources.place(),
            approvals.as_ref(),
        )?;
        self.output
            .report(&report, || text(&report), || markdown(&report))?;
        Ok(Exit::passed_if(report.passed))
    }
}

pub fn read(file: &Path) -> Result<terraform::Plan> {
    input::with_file(file, |file| terraform::read(file))
}

pub fn judge(
    file: &Path,
    planned: &terraform::Plan,
    flags: &GateFlags,
    state: &ClusterState,
    place: Option<ClusterPlace>,
    approvals: Option<&ApprovalList>,
) -> Result<Report> {
    let gate = Gate {
        policy: &state.policy,
        approvals,
        allows_cluster_delete: flags.allow_cluster_delete,
        now: Timestamp::now(),
    };
    let threshold = Threshold {
        is_strict: flags.strict,
        fail_on: &flags.fail_on,
        ignore: &flags.ignore,
    };
    report::judge(
        planned,
        &Live {
            facts: &state.facts,
            place,
        },
        &gate,
        &threshold,
    )
    .with_context(|| input::name(file))
}

fn verdict(outcome: GateOutcome) -> String {
    match outcome {
        GateOutcome::Clean => "Passed: no loss of node or admin access was seen.".to_owned(),
        GateOutcome::Tolerated => {
            "Passed: each loss that was seen is approved or ignored.".to_owned()
        }
        GateOutcome::Warned => "Passed with warnings.".to_owned(),
        GateOutcome::FailedStrict => "Failed: --strict allows no warnings.".to_owned(),
        GateOutcome::FailedOn(kind) => format!("Failed: --fail-on names {kind}."),
        GateOutcome::Blocked => "Blocked: do not apply this plan as it is.".to_owned(),
    }
}

pub fn text(report: &Report) -> String {
    let changes = Some(section("Access", &report.changes).trim_start().to_owned())
        .filter(|list| !list.is_empty());
    let closing = report
        .not_checked
        .sentence()
        .into_iter()
        .chain([verdict(report.outcome)]);
    let lead = changes.map(|list| list + "\n").unwrap_or_default();
    lead + &findings_text(&report.findings, "blocked") + &closing.collect::<Vec<_>>().join("\n")
}

fn markdown(report: &Report) -> String {
    let start = Markdown::new("aws-auth-guard plan", &verdict(report.outcome));
    start
        .block("Access", "diff", &report.changes)
        .findings(&report.findings)
        .finish(report.not_checked.sentence())
}
