//! `check` judges the change from one file to another, or from the live cluster to a file.

pub mod manifests;
pub mod report;

use std::path::PathBuf;

use anyhow::{Result, ensure};

use self::manifests::ManifestChange;
use self::report::ManifestReport;
use crate::commands::Exit;
use crate::commands::flags::aws::OptionalAws;
use crate::commands::flags::cluster::ClusterFlags;
use crate::commands::flags::input::{self, Input};
use crate::commands::flags::rules::RuleFlags;
use crate::commands::gate::{GateFlags, LiveCluster, LiveFlags};
use crate::commands::stacks::{self, StackFlags};
use crate::render::output::ReviewOutputFlag;
use crate::sources::cloudformation::StackChange;

#[derive(clap::Args)]
#[command(allow_missing_positional = true)]
pub struct Check {
    /// The manifest, template or cdk.out folder before the change [default: the live map, with the installed guard's settings]
    old: Option<PathBuf>,
    /// The manifest, template or cdk.out folder after the change, an eksctl ClusterConfig, ACK AccessEntry objects, or the bare text of a key; - is standard input
    new: PathBuf,
    /// NEW is a merge patch: keys that it leaves out stay, and null removes one
    #[arg(long)]
    patch: bool,
    #[command(flatten)]
    live: LiveFlags,
    /// ARNs whose loss is approved, one a line, with # comments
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
    #[command(flatten)]
    stacks: StackFlags,
}

impl Check {
    pub async fn run(self) -> Result<Exit> {
        input::ensure_one_stdin([
            self.old.as_ref(),
            Some(&self.new),
            self.live.aws_auth.as_ref(),
            self.approvals.as_ref(),
        ])?;
        ensure!(
            self.old.is_some() || self.live.aws_auth.is_none(),
            "--aws-auth adds to OLD. To judge NEW against a saved map, pass that map as OLD"
        );
        let old = self.old.as_deref().map(Input::read).transpose()?;
        let new = Input::read(&self.new)?;
        match self.stacks.read(old.as_ref(), &new, &self.rules)? {
            Some(change) => self.check_stacks(change).await,
            None => self.check_manifests(old.as_ref(), &new).await,
        }
    }

    async fn check_stacks(&self, change: StackChange) -> Result<Exit> {
        ensure!(!self.patch, "--patch is for manifests, and not for stacks");
        let approvals = stacks::approvals(self.approvals.as_deref())?;
        let sources = self.aws.open(&self.cluster).await?;
        let settings = self.rules.settings();
        let live = self.live.read(&sources, &self.cluster, settings).await?;
        let report = self
            .gate
            .judge(change, live, &sources, approvals.as_ref())
            .await?;
        self.output
            .report(&report, || report.text(), || report.markdown("check"))?;
        Ok(Exit::passed_if(report.passed))
    }

    async fn check_manifests(&self, old: Option<&Input>, new: &Input) -> Result<Exit> {
        let change = ManifestChange::read(old, new, self.patch)?;
        let approvals = input::approvals(self.approvals.as_deref(), &change.placeholders())?;
        let sources = self.aws.open(&self.cluster).await?;
        let settings = self.rules.settings();
        let live = if old.is_some() {
            self.live.read(&sources, &self.cluster, settings).await?
        } else {
            let connection = sources.connect().await?;
            LiveCluster::read_as_writer(&connection, &self.cluster, settings).await?
        };

        let policy = live.state.policy.clone();
        let form = change.form();
        let report = self
            .gate
            .judge(change, live, &sources, approvals.as_ref())
            .await?;
        let report = ManifestReport::new(report, &policy, &form);
        self.output
            .report(&report.json(), || report.text(), || report.markdown())?;
        Ok(Exit::passed_if(report.passed()))
    }
}
