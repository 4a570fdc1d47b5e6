pub mod report;

use std::path::PathBuf;

use anyhow::{Context, Result};

use self::report::{Baseline, Options, Report};
use crate::access::Caller;
use crate::commands::Exit;
use crate::commands::flags::aws::OptionalAws;
use crate::commands::flags::cluster::ClusterFlags;
use crate::commands::flags::input;
use crate::commands::flags::rules::RuleFlags;
use crate::render::findings::findings_text;
use crate::render::markdown::Markdown;
use crate::render::output::{ReviewOutputFlag, section};
use crate::rules::Severity;
use crate::sources::manifest::Manifest;

#[derive(clap::Args)]
#[command(allow_missing_positional = true)]
pub struct Check {
    /// The manifest before the change [default: the live map, with the installed guard's settings]
    old: Option<PathBuf>,
    /// The manifest after the change, an eksctl ClusterConfig, ACK AccessEntry objects, or the bare text of a key; - is standard input
    new: PathBuf,
    /// NEW is a merge patch: keys that it leaves out stay, and null removes one
    #[arg(long)]
    patch: bool,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    /// ARNs whose loss is approved, one a line, with # comments
    #[arg(long, value_name = "FILE")]
    approvals: Option<PathBuf>,
    #[command(flatten)]
    output: ReviewOutputFlag,
    #[command(flatten)]
    rules: RuleFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    aws: OptionalAws,
}

impl Check {
    pub async fn run(self) -> Result<Exit> {
        input::ensure_one_stdin([self.old.as_ref(), Some(&self.new), self.approvals.as_ref()])?;
        let old = self
            .old
            .as_deref()
            .map(|old| input::manifest(old, Manifest::into_base))
            .transpose()?;
        let mut new = input::manifest(&self.new, Ok)?;
        let sources = self.aws.open(&self.cluster).await?;
        new.is_of(sources.place().and_then(|place| place.name))
            .with_context(|| input::name(&self.new))?;
        let mut baseline = match old {
            Some(base) => Baseline {
                base,
                policy: self.rules.settings().into_policy(),
                caller: Caller::default(),
            },
            None => Baseline::live(&sources.connect().await?, self.rules.settings()).await?,
        };
        let mut facts = baseline.base.facts.clone();
        sources
            .inform(&mut facts, || baseline.named_by(&new, self.patch))
            .await?;
        baseline.base.facts = facts;
        let approvals = input::approvals(self.approvals.as_deref(), &baseline.base.placeholders)?;
        let options = Options {
            is_patch: self.patch,
            is_strict: self.strict,
            approvals: approvals.as_ref(),
        };
        let report = baseline
            .judge(&new, &options)
            .with_context(|| input::name(&self.new))?;
        self.output
            .report(&report, || text(&report), || markdown(&report))?;
        Ok(Exit::passed_if(report.passed))
    }
}

const STRICT_FAILURE: &str = "Failed: --strict allows no warnings.";

const BLOCKED: &str = "Blocked: do not apply this change as it is.";

fn is_blocked(report: &Report) -> bool {
    report
        .access_findings
        .iter()
        .any(|finding| finding.severity == Severity::Error)
}

fn text(report: &Report) -> String {
    let findings = findings_text(&report.access_findings, "blocked");
    let findings = if findings.is_empty() {
        findings
    } else {
        format!("\n{}\n", findings.trim_end())
    };
    if let Some(message) = report.message.as_ref().filter(|_| !report.allowed) {
        return format!(
            "denied: {message}\n{findings}{}",
            section("Warnings", &report.warnings)
        );
    }
    let closing = report
        .not_checked
        .sentence()
        .into_iter()
        .chain((!report.passed).then(|| {
            if is_blocked(report) {
                BLOCKED
            } else {
                STRICT_FAILURE
            }
            .to_owned()
        }));
    format!(
        "{}\n{}{findings}{}{}\n{}",
        if is_blocked(report) {
            "blocked"
        } else {
            report.verdict.name()
        },
        section("Access", &report.changes),
        section("Warnings", &report.warnings),
        section("Notes", &report.notes),
        closing.collect::<Vec<_>>().join("\n")
    )
}

fn markdown(report: &Report) -> String {
    let verdict = match (report.allowed, report.passed) {
        (false, _) => "Denied: the webhook would refuse this change.",
        (true, false) if is_blocked(report) => BLOCKED,
        (true, false) => STRICT_FAILURE,
        (true, true)
            if !report.warnings.is_empty()
                || report
                    .access_findings
                    .iter()
                    .any(|own| own.severity == Severity::Warning) =>
        {
            "Passed with warnings."
        }
        (true, true) if !report.findings.is_empty() || !report.access_findings.is_empty() => {
            "Passed: each loss that was seen is approved."
        }
        (true, true) => "Passed: no loss of node or admin access was seen.",
    };
    Markdown::new("aws-auth-guard check", verdict)
        .block("Access", "diff", &report.changes)
        .block(
            "Denied",
            "text",
            report.message.iter().filter(|_| !report.allowed),
        )
        .findings(&report.access_findings)
        .block("Warnings", "text", &report.warnings)
        .block("Notes", "text", &report.notes)
        .finish(report.not_checked.sentence())
}
