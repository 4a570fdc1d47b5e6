use std::path::PathBuf;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde_json::json;

use super::output::OutputFlag;
use super::rule_flags::RuleFlags;
use super::{Exit, input};
use crate::terraform::{self, Options, Severity};

#[derive(clap::Args)]
pub struct Plan {
    /// The output of `terraform show -json plan.out` or `tofu show -json plan.out`; - is standard input
    file: PathBuf,
    /// The live map, from `kubectl get configmap aws-auth -n kube-system -o yaml`
    #[arg(long, value_name = "FILE")]
    aws_auth: Option<PathBuf>,
    /// Let the plan replace or destroy an aws_eks_cluster
    #[arg(long)]
    allow_cluster_delete: bool,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    rules: RuleFlags,
}

impl Plan {
    pub fn run(self) -> Result<Exit> {
        ensure!(
            !(input::is_stdin(&self.file) && self.aws_auth.as_deref().is_some_and(input::is_stdin)),
            "only one of FILE and --aws-auth can be standard input"
        );
        let live_map = self.aws_auth.as_deref().map(input::manifest).transpose()?;
        let options = Options {
            policy: &self.rules.into_policy(),
            live_map: live_map.as_ref(),
            allow_cluster_delete: self.allow_cluster_delete,
            now: Timestamp::now(),
        };
        let findings = input::with_file(&self.file, |file| terraform::judge(&terraform::read(file)?, &options))?;
        let count = |severity| findings.iter().filter(|finding| finding.severity == severity).count();
        let (blocked, warnings) = (count(Severity::Blocked), count(Severity::Warning));
        let passed = blocked == 0 && !(self.strict && warnings > 0);
        self.output.report(&json!({"passed": passed, "findings": findings}), || {
            let verdict = match (blocked, warnings) {
                (0, 0) => "Passed: this plan takes away no node or admin access.",
                (0, _) if passed => "Passed with warnings.",
                (0, _) => "Failed: --strict allows no warnings.",
                _ => "Blocked: do not apply this plan as it is.",
            };
            findings.iter().map(|finding| format!("{finding}\n")).chain([verdict.to_owned()]).collect()
        })?;
        Ok(Exit::passed_if(passed))
    }
}
