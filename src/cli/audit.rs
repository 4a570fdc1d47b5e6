use anyhow::{Context, Result};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use kube::ResourceExt;
use serde::Serialize;

use super::cluster_flags::{ClusterFlags, connect};
use super::output::{OutputFlag, section, table};
use super::{Exit, input};
use crate::audit::{Record, RecordVerdict};
use crate::policy::Pattern;
use crate::text::{listed, shown};

#[derive(clap::Args)]
pub struct Audit {
    /// One record, shown in full
    record: Option<String>,
    /// Last seen since this time: 7d, 2026-01-31 or an RFC 3339 time
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<Timestamp>,
    /// First seen before this time
    #[arg(long, value_name = "TIME", value_parser = moment)]
    until: Option<Timestamp>,
    /// Only this verdict (repeatable)
    #[arg(long, value_enum, value_delimiter = ',')]
    verdict: Vec<RecordVerdict>,
    /// The writer's username or IAM ARN holds this text; * is a wildcard
    #[arg(long, value_name = "TEXT", value_parser = containing)]
    user: Option<Pattern>,
    /// An ARN whose access the write changed, or the writer's own, holds this text; * is a wildcard
    #[arg(long, value_name = "TEXT", value_parser = containing)]
    arn: Option<Pattern>,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    cluster: ClusterFlags,
}

fn moment(text: &str) -> Result<Timestamp, &'static str> {
    let ago = || Timestamp::now().checked_sub(input::duration(text).ok()?).ok();
    // A time of day with no offset is ambiguous, and parsing it as a date would drop it.
    let midnight =
        || Some(text.parse::<Date>().ok().filter(|_| !text.contains(':'))?.to_zoned(TimeZone::UTC).ok()?.timestamp());
    text.parse().ok().or_else(ago).or_else(midnight).ok_or("expected 7d, 2026-01-31 (UTC) or 2026-01-31T09:00:00Z")
}

fn containing(text: &str) -> Result<Pattern, std::convert::Infallible> {
    Ok(Pattern::new(&format!("*{text}*")))
}

#[derive(Serialize)]
struct Named {
    name: String,
    #[serde(flatten)]
    record: Record,
}

impl Audit {
    pub async fn run(self) -> Result<Exit> {
        let stored = crate::ops::Connection::list_stored(&connect(&self.cluster).await?.store().await.records).await?;
        let mut records: Vec<Named> =
            stored.into_iter().map(|stored| Named { name: stored.name_any(), record: stored.spec }).collect();
        if let Some(name) = &self.record {
            let found = records.iter().find(|named| named.name == *name);
            let named = found
                .with_context(|| format!("there is no record {}; aws-auth-guard audit lists them", shown(name)))?;
            self.output.report(named, || named.in_full())?;
            return Ok(Exit::Passed);
        }
        records.retain(|named| self.selects(&named.record));
        records.sort_by_key(|named| named.record.last_seen);
        self.output.report(&records, || match records.as_slice() {
            [] => "No records.".to_owned(),
            records => table(
                ["RECORD", "LAST SEEN", "COUNT", "VERDICT", "USER", "FIELD MANAGER", "AFFECTS"],
                records.iter().map(Named::row),
            ),
        })?;
        Ok(Exit::Passed)
    }

    fn selects(&self, record: &Record) -> bool {
        fn any_matches<'a>(pattern: Option<&Pattern>, mut texts: impl Iterator<Item = &'a String>) -> bool {
            pattern.is_none_or(|pattern| texts.any(|text| pattern.matches(&text.to_lowercase())))
        }
        let arns = record
            .changes
            .iter()
            .map(|change| &change.arn)
            .chain(record.findings.iter().filter_map(|finding| finding.arn.as_ref()));
        self.since.is_none_or(|since| record.last_seen >= since)
            && self.until.is_none_or(|until| record.first_seen <= until)
            && (self.verdict.is_empty() || self.verdict.contains(&record.verdict))
            && any_matches(self.user.as_ref(), record.user.iter().chain(&record.iam_arn))
            && any_matches(self.arn.as_ref(), arns.chain(&record.iam_arn))
    }
}

impl Named {
    fn row(&self) -> [String; 7] {
        let Self { name, record } = self;
        [
            name.clone(),
            format!("{:.0}", record.last_seen),
            record.count.to_string(),
            record.verdict.name().to_owned(),
            record.user.clone().unwrap_or_default(),
            record.field_manager.clone().unwrap_or_default(),
            record.summary.clone(),
        ]
    }

    fn in_full(&self) -> String {
        let Self { name, record } = self;
        let fields = [
            ("Verdict", Some(record.verdict.name().to_owned())),
            ("Rules", Some(listed(record.reasons.iter().map(|reason| reason.name()), usize::MAX))),
            ("Operation", Some(record.operation.clone())),
            ("First seen", Some(format!("{:.0}", record.first_seen))),
            ("Last seen", Some(format!("{:.0}", record.last_seen))),
            ("Count", Some(record.count.to_string())),
            ("User", record.user.clone()),
            ("IAM ARN", record.iam_arn.clone()),
            ("Field manager", record.field_manager.clone()),
            ("allow-removal", record.overrides.allow_removal.clone()),
            ("allow-until", record.overrides.allow_until.clone()),
            ("break-glass", record.overrides.break_glass.clone()),
        ];
        let fields =
            table(["Record", name], fields.into_iter().filter_map(|(label, value)| Some([label.to_owned(), value?])));
        let omitted = |count: usize| (count > 0).then(|| format!("and {count} more"));
        let findings = section(
            "Findings",
            record.findings.iter().map(ToString::to_string).chain(omitted(record.omitted_findings)),
        );
        let changes =
            section("Access", record.changes.iter().map(ToString::to_string).chain(omitted(record.omitted_changes)));
        format!("{fields}{findings}{changes}")
    }
}
