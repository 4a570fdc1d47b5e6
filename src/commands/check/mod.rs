//! `check` judges the change from one file to another, or from the live cluster to a file.

pub mod manifests;
pub mod report;

use std::path::PathBuf;

use anyhow::{Result, ensure};

use self::manifests::ManifestChange;
use self::report::ManifestReport;
use crate::commands::Exit;
use crate::commands::flags::input::Input;
use crate::commands::gate::{LiveCluster, ReviewFlags};
use crate::commands::stacks::StackFlags;
use crate::rules::name_in_a_template;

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
    flags: ReviewFlags,
    #[command(flatten)]
    stacks: StackFlags,
}

impl Check {
    pub async fn run(self) -> Result<Exit> {
        let flags = &self.flags;
        flags.ensure_one_stdin(&self.new, self.old.as_ref())?;
        ensure!(
            self.old.is_some() || flags.live.aws_auth.is_none(),
            "--aws-auth adds to OLD. To judge NEW against a saved map, pass that map as OLD"
        );
        let old = self.old.as_deref().map(Input::read).transpose()?;
        let new = Input::read(&self.new)?;
        let Some(change) = self.stacks.read(old.as_ref(), &new, &flags.rules)? else {
            return self.check_manifests(old.as_ref(), &new).await;
        };
        ensure!(!self.patch, "--patch is for manifests, and not for stacks");
        let terms = flags.gate.terms(&flags.rules, &name_in_a_template)?;
        flags.review("check", change, &terms).await
    }

    async fn check_manifests(&self, old: Option<&Input>, new: &Input) -> Result<Exit> {
        let flags = &self.flags;
        let change = ManifestChange::read(old, new, self.patch)?;
        let placeholders = change.placeholders();
        let terms = flags
            .gate
            .terms(&flags.rules, &|arn| placeholders.vouch(arn))?;
        let sources = flags.open().await?;
        let live = if old.is_some() {
            flags.read_live(&sources).await?
        } else {
            let settings = flags.rules.settings_for_the_gate()?;
            let connection = sources.connect().await?;
            LiveCluster::read_as_writer(&connection, &flags.cluster, settings).await?
        };

        let policy = live.state.policy.clone();
        let form = change.form();
        let report = terms.judge(change, live, &sources).await?;
        let report = ManifestReport::new(report, &policy, &form);
        flags.print(
            &report.json(),
            || report.text(),
            |file| report.markdown(file),
        )?;
        Ok(Exit::passed_if(report.passed()))
    }
}
