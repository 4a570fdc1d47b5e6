pub mod report;

use std::path::PathBuf;

use anyhow::Result;

use self::report::{MapRow, ProtectedAs, Report, show, show_past};
use crate::aws_auth::{NAME, NAMESPACE};
use crate::commands::Exit;
use crate::commands::flags::aws::OptionalAws;
use crate::commands::flags::cluster::{ClusterFlags, connect};
use crate::commands::flags::input;
use crate::commands::flags::rules::RuleFlags;
use crate::commands::fleet::{FleetFlags, Summary};
use crate::commands::history::rows;
use crate::history::Moment;
use crate::render::access_sheet;
use crate::render::findings::{findings_text, table_of_ways};
use crate::render::output::{ListOutputFlag, section};
use crate::render::table::table;
use crate::rules::ClusterState;
use crate::sources::manifest::{Base, Manifest};
use crate::text::listed;

#[derive(clap::Args)]
#[cfg_attr(
    feature = "aws",
    command(mut_group("fleet", crate::commands::flags::aws::without_one_cluster))
)]
pub struct Show {
    /// A manifest, or the bare text of a key; - is standard input [default: the live map, with the installed guard's settings]
    #[arg(conflicts_with = "fleet")]
    file: Option<PathBuf>,
    /// Show the saved history as of a version, or of a time: 7d, 2026-01-31 or an RFC 3339 time
    #[arg(long, value_name = "TIME|VERSION", conflicts_with = "file", value_parser = time_or_version)]
    #[cfg_attr(feature = "aws", arg(conflicts_with = "aws"))]
    at: Option<Moment>,
    #[command(flatten)]
    output: ListOutputFlag,
    #[command(flatten)]
    rules: RuleFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    fleet: FleetFlags,
    #[command(flatten)]
    aws: OptionalAws,
}

impl Show {
    pub async fn run(self) -> Result<Exit> {
        if let Some(fleet) = self.fleet.read(&self.cluster).await? {
            return fleet.report_list(&self.output, fleet.one_by_one());
        }
        if let Some(moment) = self.at {
            let (policy, past) = rows::past(
                &connect(&self.cluster).await?,
                self.rules.settings(),
                moment,
            )
            .await?;
            return self.deliver(&show_past(&policy, past), true);
        }
        let file = self
            .file
            .as_deref()
            .map(|file| input::manifest(file, Manifest::into_base))
            .transpose()?;
        let sources = self.aws.open(&self.cluster).await?;
        let (policy, mut base) = match file {
            Some(base) => (self.rules.settings().into_policy().into(), base),
            None => {
                let connection = sources.connect().await?;
                let ClusterState { policy, facts } = connection
                    .whole_state(self.rules.settings(), connection.map().await?)
                    .await;
                (policy, Base::live(facts))
            }
        };
        let named = [base.named_principals(), policy.declared.creators.clone()].concat();
        sources.inform(&mut base.facts, || named).await?;
        let report = show(policy.on(&base.as_stated()), &base.placeholders);
        self.deliver(
            &report,
            (report.exists || report.needs_no_map) && report.is_readable,
        )
    }

    fn deliver(&self, report: &Report, passed: bool) -> Result<Exit> {
        let rows = access_sheet::rows(
            &report.ways_in,
            &report.every_finding(),
            &report.not_checked,
        );
        let context = self
            .cluster
            .target()
            .context_name()
            .filter(|_| self.file.is_none())
            .unwrap_or_default();
        Summary {
            text: text(report),
            rows,
            ..Summary::of(report, passed)?
        }
        .deliver_list(report, &self.output, &context)
    }
}

fn time_or_version(text: &str) -> Result<Moment, &'static str> {
    let version = super::history::version_number(text).map(Moment::Version);
    version
        .or_else(|_| super::audit::moment(text).map(Moment::Time))
        .map_err(|_| "expected a version's number, 7d, 2026-01-31 (UTC) or 2026-01-31T09:00:00Z")
}

fn text(report: &Report) -> String {
    if !report.exists && !report.needs_no_map {
        return format!(
            "{NAMESPACE}/{NAME} does not exist. To put a saved version back: aws-auth-guard restore"
        );
    }
    let defects = report.defects.iter().map(|defect| match &defect.arn {
        Some(arn) => format!("{arn}: {}", defect.problem),
        None => defect.problem.clone(),
    });
    [
        if report.principals.is_empty() && !report.access.is_empty() {
            String::new()
        } else {
            principals(report)
        },
        if report.access.is_empty() {
            String::new()
        } else {
            format!("\nWho gets in:\n{}", table_of_ways(&report.access))
        },
        section(
            "Accounts, whose principals get in with no groups",
            &report.accounts,
        ),
        section("Defects", defects),
        report
            .findings
            .first()
            .map(|_| {
                format!(
                    "\n{}\n",
                    findings_text(&report.findings, "error").trim_end()
                )
            })
            .unwrap_or_default(),
        section("Override not counted", &report.idle_overrides),
        section("Notes", &report.notes),
        report
            .not_checked
            .sentence()
            .map(|line| format!("\n{line}"))
            .unwrap_or_default(),
    ]
    .concat()
}

fn principals(report: &Report) -> String {
    let Some(unknown) = report.nodes_with_unknown_role else {
        return table(
            ["PRINCIPAL", "USERNAME", "GROUPS", "PROTECTED AS", "LINE"],
            report.principals.iter().map(row),
        );
    };
    let with_nodes = |principal: &MapRow| {
        let [arn, username, groups, protection, line] = row(principal);
        let is_node = principal
            .protected_as
            .iter()
            .any(|grounds| grounds.kind == "node");
        let ready = principal
            .ready_nodes
            .filter(|&ready| is_node || ready > 0)
            .map(|ready| ready.to_string());
        [
            arn,
            username,
            groups,
            protection,
            line,
            ready.unwrap_or_default(),
        ]
    };
    let header = [
        "PRINCIPAL",
        "USERNAME",
        "GROUPS",
        "PROTECTED AS",
        "LINE",
        "READY NODES",
    ];
    format!(
        "{}\nNodes whose role is unknown: {unknown}\n",
        table(header, report.principals.iter().map(with_nodes))
    )
}

fn row(principal: &MapRow) -> [String; 5] {
    let MapRow {
        arn,
        username,
        groups,
        key,
        line,
        ..
    } = principal;
    // The groups column already says why, unless it takes a binding or a flag.
    let described = |ProtectedAs { kind, by }: &ProtectedAs| {
        if groups.contains(by) {
            (*kind).to_owned()
        } else {
            format!("{kind} ({by})")
        }
    };
    let mut protection: Vec<String> = principal.protected_as.iter().map(described).collect();
    if principal.removal_approved && !protection.is_empty() {
        protection.push("removal approved".to_owned());
    }
    [
        arn.clone(),
        username.clone(),
        listed(groups, 10),
        protection.join(", "),
        format!("{key}:{line}"),
    ]
}
