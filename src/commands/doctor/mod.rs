pub mod report;

use anyhow::Result;

use self::report::{Report, doctor};
use crate::commands::Exit;
use crate::commands::flags::aws::AwsFlags;
use crate::commands::flags::cluster::ClusterFlags;
use crate::commands::flags::rules::RuleFlags;
use crate::commands::fleet::{FleetFlags, Summary};
use crate::render::access_sheet;
use crate::render::findings::{findings_text, table_of_ways};
use crate::render::output::{ListOutputFlag, section};
use crate::rules::Severity;

#[derive(clap::Args)]
#[command(mut_group("fleet", crate::commands::flags::aws::without_one_cluster))]
pub struct Doctor {
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    output: ListOutputFlag,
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
            return fleet.report_list(&self.output, fleet.overview(&columns, "passed"));
        }
        let report = doctor(
            &self.aws.open(&self.cluster).await?,
            self.rules.settings(),
            self.strict,
        )
        .await?;

        summary(&report)?.deliver_list(&report, &self.output, &report.cluster)
    }
}

pub fn summary(report: &Report) -> Result<Summary> {
    let of = |severity| {
        report
            .findings
            .iter()
            .filter(move |finding| finding.severity == severity)
    };
    let cells = vec![
        if report.passed {
            "yes"
        } else if report.inconclusive {
            "NOT KNOWN"
        } else {
            "NO"
        }
        .to_owned(),
        report.mode.unwrap_or("unknown").to_owned(),
        of(Severity::Error).count().to_string(),
        of(Severity::Warning).count().to_string(),
    ];
    let advice = of(Severity::Error)
        .chain(of(Severity::Warning))
        .map(|finding| finding.in_words().replace('\n', " "));
    let advice = advice.chain(report.not_checked.sentence()).collect();
    Ok(Summary {
        text: text(report),
        cells,
        advice,
        rows: access_sheet::rows(&report.principals, &report.findings, &report.not_checked),
        is_inconclusive: report.inconclusive,
        ..Summary::of(report, report.passed)?
    })
}

fn text(report: &Report) -> String {
    let overview = format!(
        "{}, authentication mode {}\n\n{}{}",
        report.cluster,
        report.mode.unwrap_or("unknown"),
        table_of_ways(&report.principals),
        section(
            "Accounts, whose principals get in with no groups",
            &report.accounts
        )
    );
    let closing = report
        .not_checked
        .sentence()
        .into_iter()
        .chain([verdict(report).to_owned()]);
    format!(
        "{overview}\n{}{}",
        findings_text(&report.findings, "error"),
        closing.collect::<Vec<_>>().join("\n")
    )
}

fn verdict(report: &Report) -> &'static str {
    match report.findings.first().map(|finding| finding.severity) {
        _ if report.inconclusive => {
            "Not known: the cluster did not show aws-auth, and without it an admin or a node role has no way in. If you are \
             locked out, run aws-auth-guard rescue."
        }
        Some(Severity::Error) => "Failed: a node or an admin has no working way in.",
        _ if !report.passed => "Failed: --strict allows no warnings.",
        Some(Severity::Warning) => "Passed with warnings.",
        _ => "Passed: no node or admin was seen to lack a way in.",
    }
}
