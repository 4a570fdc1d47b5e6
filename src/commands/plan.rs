//! `plan` judges a Terraform or OpenTofu plan before it is applied.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::Timestamp;

use crate::access::{Facts, IamArn};
use crate::commands::Exit;
use crate::commands::flags::aws::OptionalAws;
use crate::commands::flags::cluster::ClusterFlags;
use crate::commands::flags::input;
use crate::commands::flags::rules::RuleFlags;
use crate::commands::gate::{GateFlags, LiveFlags, Proposed, Proposer};
use crate::render::output::ReviewOutputFlag;
use crate::sources::manifest::Placeholders;
use crate::sources::terraform::{self, ClusterPlace, Live};

#[derive(clap::Args)]
pub struct Plan {
    /// The output of `terraform show -json plan.out` or `tofu show -json plan.out`; - is standard input
    file: PathBuf,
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
}

impl Plan {
    pub async fn run(self) -> Result<Exit> {
        input::ensure_one_stdin([
            Some(&self.file),
            self.live.aws_auth.as_ref(),
            self.approvals.as_ref(),
        ])?;
        let approvals = input::approvals(self.approvals.as_deref(), &Placeholders::default())?;
        let plan = PlanFile::read(&self.file)?;
        let sources = self.aws.open(&self.cluster).await?;
        let settings = self.rules.settings();
        let live = self.live.read(&sources, &self.cluster, settings).await?;
        let report = self
            .gate
            .judge(&plan, live, &sources, approvals.as_ref())
            .await?;
        self.output
            .report(&report, || report.text(), || report.markdown("plan"))?;
        Ok(Exit::passed_if(report.passed))
    }
}

pub struct PlanFile {
    /// The file's name, for errors.
    name: String,
    plan: terraform::Plan,
}

impl PlanFile {
    pub fn read(path: &Path) -> Result<Self> {
        Ok(Self {
            name: input::name(path),
            plan: input::with_file(path, |file| terraform::read(file))?,
        })
    }
}

impl Proposer for &PlanFile {
    fn named_principals(&self, _: &Facts) -> Vec<IamArn> {
        self.plan.named_principals()
    }

    fn propose(
        self,
        facts: &Facts,
        place: Option<ClusterPlace>,
        now: Timestamp,
    ) -> Result<Proposed> {
        let proposals = self.plan.proposals(&Live { facts, place }, now);
        Ok(Proposed {
            proposals: proposals.with_context(|| self.name.clone())?,
            ..Proposed::default()
        })
    }
}
