//! The flags of the commands that judge a change.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use serde::Serialize;

use super::live::{LiveCluster, LiveFlags};
use super::proposer::Proposer;
use super::terms::Terms;
use crate::access::IamArn;
use crate::commands::Exit;
use crate::commands::flags::aws::{OptionalAws, Sources};
use crate::commands::flags::cluster::ClusterFlags;
use crate::commands::flags::input;
use crate::commands::flags::rules::RuleFlags;
use crate::render::output::ReviewOutputFlag;
use crate::rules::{ApprovalList, Exceptions, Ignore, Rule};
use crate::typed_text::Text;

/// The flags for which the settings file has its section `gate`.
#[derive(clap::Args)]
pub struct GateFlags {
    /// ARNs whose loss is approved, one a line, with # comments
    #[arg(long, value_name = "FILE")]
    pub approvals: Option<PathBuf>,
    /// Let the change replace or destroy a cluster
    #[arg(long)]
    allow_cluster_delete: bool,
    /// Fail on warnings too; --strict=false overrides the settings file
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true", hide_possible_values = true)]
    strict: Option<bool>,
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

impl GateFlags {
    /// Puts the flags on top of the settings file. `vouch` accepts the names in an approval that are
    /// not ARNs, such as logical IDs, and gives each as the input spells it.
    pub fn terms(
        &self,
        rules: &RuleFlags,
        vouch: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Terms> {
        let file = rules.file()?;
        let read = |path: &Path| read_approvals(path, vouch);
        let mut terms = Terms {
            approvals: self.approvals.as_deref().map(read).transpose()?,
            exceptions: Exceptions {
                allows_cluster_delete: self.allow_cluster_delete,
                ignore: self.ignore.iter().copied().map(Ignore::from_flag).collect(),
                fail_on: self.fail_on.clone(),
            },
            is_strict: self
                .strict
                .unwrap_or(file.is_some_and(|file| file.gate.strict)),
        };
        let Some(file) = file else {
            return Ok(terms);
        };
        terms
            .exceptions
            .ignore
            .extend(file.gate.ignores(&file.name));
        terms.exceptions.fail_on.extend(file.gate.fail_on());
        if let Some(mut dated) = file.gate.approvals() {
            for approval in &mut dated {
                if let Some(spelling) = vouch(approval.principal.as_str()) {
                    approval.principal = IamArn::new(spelling);
                }
            }
            let approvals = terms.approvals.get_or_insert_default();
            approvals.add_dated(&file.name, dated);
        }
        Ok(terms)
    }
}

fn read_approvals(path: &Path, vouch: &dyn Fn(&str) -> Option<String>) -> Result<ApprovalList> {
    input::with_text(path, |text| {
        ApprovalList::parse(&input::name(path), text, vouch).map_err(|why| anyhow!(why))
    })
}

/// Every flag that `plan` and `check` share.
#[derive(clap::Args)]
pub struct ReviewFlags {
    #[command(flatten)]
    pub live: LiveFlags,
    #[command(flatten)]
    pub gate: GateFlags,
    #[command(flatten)]
    output: ReviewOutputFlag,
    #[command(flatten)]
    pub rules: RuleFlags,
    #[command(flatten)]
    pub cluster: ClusterFlags,
    #[command(flatten)]
    aws: OptionalAws,
}

impl ReviewFlags {
    /// `new` and `old` are the command's own files.
    pub fn ensure_one_stdin(&self, new: &PathBuf, old: Option<&PathBuf>) -> Result<()> {
        let aws_auth = self.live.aws_auth.as_ref();
        input::ensure_one_stdin([Some(new), old, aws_auth, self.gate.approvals.as_ref()])
    }

    pub async fn open(&self) -> Result<Sources<'_>> {
        self.aws.open(&self.cluster).await
    }

    pub async fn read_live(&self, sources: &Sources<'_>) -> Result<LiveCluster> {
        let settings = self.rules.settings_for_the_gate()?;
        self.live.read(sources, &self.cluster, settings).await
    }

    /// Judges a plan or a pair of templates, and prints the report under the command's name.
    pub async fn review(
        &self,
        command: &str,
        change: impl Proposer,
        terms: &Terms,
    ) -> Result<Exit> {
        let sources = self.open().await?;
        let live = self.read_live(&sources).await?;
        let report = terms.judge(change, live, &sources).await?;
        self.print(
            &report,
            || report.text(),
            |file| report.markdown(command, file),
        )?;
        Ok(Exit::passed_if(report.passed))
    }

    /// Each form of the report names the settings file, which `markdown` is given.
    pub fn print(
        &self,
        json: &impl Serialize,
        text: impl FnOnce() -> Text,
        markdown: impl FnOnce(Option<&str>) -> String,
    ) -> Result<()> {
        let rules = &self.rules;
        self.output.report(
            &rules.in_json(json),
            || rules.in_text(text()),
            || markdown(rules.file_name()),
        )
    }
}
