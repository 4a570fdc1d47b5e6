use anyhow::Result;

use super::Exit;
use super::aws_flags::AwsFlags;
use super::cluster_flags::ClusterFlags;
use super::fleet::{FleetFlags, Summary};
use super::output::{OutputFlag, section, table};
use super::rule_flags::RuleFlags;
use crate::access::Topic;
use crate::ops::doctor::{Report, doctor};
use crate::rules::diagnosis::{By, Severity, WayIn};
use crate::text::listed;

#[derive(clap::Args)]
#[command(mut_group("fleet", super::aws_flags::without_one_cluster))]
pub struct Doctor {
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    rules: RuleFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    fleet: FleetFlags,
    #[command(flatten)]
    aws: AwsFlags,
}

impl Doctor {
    pub async fn run(self) -> Result<Exit> {
        if let Some(fleet) = self.fleet.read(&self.cluster).await? {
            let columns = ["PASSED", "MODE", "ERRORS", "WARNINGS"];
            return fleet.report(&self.output, fleet.overview(&columns, "passed"));
        }
        let report = doctor(&self.aws.open(&self.cluster).await?, self.rules.settings(), self.strict).await?;
        summary(&report)?.deliver(&report, &self.output)
    }
}

fn summary(report: &Report) -> Result<Summary> {
    let of = |severity| report.findings.iter().filter(move |finding| finding.severity == severity);
    let cells = vec![
        if report.passed { "yes" } else { "NO" }.to_owned(),
        report.mode.unwrap_or("unknown").to_owned(),
        of(Severity::Error).count().to_string(),
        of(Severity::Warning).count().to_string(),
    ];
    let advice = of(Severity::Error).chain(of(Severity::Warning)).map(|finding| finding.message.replace('\n', " "));
    let advice = advice.chain(Topic::sentence(&report.not_checked)).collect();
    Ok(Summary { text: text(report), cells, advice, ..Summary::of(report, report.passed)? })
}

fn text(report: &Report) -> String {
    let findings = report.findings.iter().map(|finding| {
        let label = match finding.severity {
            Severity::Error => "ERROR",
            Severity::Warning => "WARNING",
            Severity::Note => "NOTE",
        };
        format!("{label} ({})\n{}\n", finding.kind, finding.message)
    });
    let overview = format!(
        "{}, authentication mode {}\n\n{}{}",
        report.cluster,
        report.mode.unwrap_or("unknown"),
        table(["PRINCIPAL", "BY", "AS", "GETS IN", "GROUPS AND POLICIES"], report.principals.iter().map(row)),
        section("Accounts, whose principals get in with no groups", &report.accounts)
    );
    let closing = Topic::sentence(&report.not_checked).into_iter().chain([verdict(report).to_owned()]);
    [overview].into_iter().chain(findings).chain(closing).collect::<Vec<_>>().join("\n")
}

fn verdict(report: &Report) -> &'static str {
    match report.findings.first().map(|finding| finding.severity) {
        Some(Severity::Error) => "Failed: a node or an admin has no working way in.",
        _ if !report.passed => "Failed: --strict allows no warnings.",
        Some(Severity::Warning) => "Passed with warnings.",
        _ => "Passed: no node or admin was seen to lack a way in.",
    }
}

fn row(way: &WayIn) -> [String; 5] {
    let by = match (way.by, &way.entry_type) {
        (By::Map, _) => "aws-auth".to_owned(),
        (By::Creator, _) => "being the creator".to_owned(),
        (By::AccessEntry, Some(entry_type)) => format!("access entry ({entry_type})"),
        (By::AccessEntry, None) => "access entry".to_owned(),
    };
    let standing = [("node", way.node), ("admin", way.admin)].into_iter().filter_map(|(name, is)| is.then_some(name));
    let works = way.works.map_or("not checked", |works| if works { "yes" } else { "NO" });
    [way.arn.clone(), by, listed(standing, 2), works.to_owned(), listed(way.groups.iter().chain(&way.policies), 10)]
}
