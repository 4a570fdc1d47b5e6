//! `plan` judges a Terraform or OpenTofu plan before it is applied.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::Timestamp;

use crate::access::{Facts, IamArn};
use crate::commands::Exit;
use crate::commands::flags::input;
use crate::commands::gate::{Proposed, Proposer, ReviewFlags};
use crate::sources::terraform::{self, ClusterPlace, Live};

#[derive(clap::Args)]
pub struct Plan {
    /// The output of `terraform show -json plan.out` or `tofu show -json plan.out`; - is standard input
    file: PathBuf,
    #[command(flatten)]
    flags: ReviewFlags,
}

impl Plan {
    pub async fn run(self) -> Result<Exit> {
        let flags = &self.flags;
        flags.ensure_one_stdin(&self.file, None)?;
        let terms = flags.gate.terms(&flags.rules, &|_| None)?;
        let plan = PlanFile::read(&self.file)?;
        flags.review("plan", &plan, &terms).await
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
