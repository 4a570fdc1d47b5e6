use anyhow::Result;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::Exit;
use super::cluster_flags::{ClusterFlags, connect};
use super::output::{OutputFlag, remark, section, table};
use crate::audit::RecordVerdict;
use crate::duration;
use crate::ops::audit::{self, Filter, Named};
use crate::policy::Pattern;
use crate::text::{inert_json, listed};

#[derive(clap::Args)]
pub struct Audit {
    /// One record, shown in full
    record: Option<String>,
    /// Also list who armed an approval, gave node or admin access, removed anyone, or restored
    #[arg(long)]
    all: bool,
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
    let ago = || Timestamp::now().checked_sub(duration::parse(text).ok()?).ok();
    // A time of day with no offset is ambiguous, and parsing it as a date would drop it.
    let midnight =
        || Some(text.parse::<Date>().ok().filter(|_| !text.contains(':'))?.to_zoned(TimeZone::UTC).ok()?.timestamp());
    text.parse().ok().or_else(ago).or_else(midnight).ok_or("expected 7d, 2026-01-31 (UTC) or 2026-01-31T09:00:00Z")
}

fn containing(text: &str) -> Result<Pattern, std::convert::Infallible> {
    Ok(Pattern::new(&format!("*{text}*")))
}

impl Audit {
    pub async fn run(self) -> Result<Exit> {
        let connection = connect(&self.cluster).await?;
        if let Some(name) = &self.record {
            let named = audit::one(&connection, name).await?;
            self.output.report(&named, || named.in_full())?;
            return Ok(Exit::Passed);
        }
        let has_allowed = self.all || self.verdict.contains(&RecordVerdict::Allowed);
        let filter = Filter {
            since: self.since,
            until: self.until,
            verdicts: self.verdict,
            user: self.user,
            arn: self.arn,
            has_allowed,
        };
        let mut report = audit::list(&connection, &filter).await?;
        self.output.report(&report.records, || {
            let header = ["RECORD", "LAST SEEN", "COUNT", "VERDICT", "USER", "FIELD MANAGER", "AFFECTS"];
            let rows = if report.records.is_empty() {
                "No records.\n".to_owned()
            } else {
                table(header, report.records.iter().map(Named::row))
            };
            rows + &report.caveat.take().unwrap_or_default()
        })?;
        // The JSON is a bare list, which has no place for it.
        report.caveat.inspect(|caveat| remark(&format!("note: {caveat}")));
        Ok(Exit::Passed)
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
            (
                "Rules",
                Some(listed(record.reasons.iter().map(|reason| reason.name()), usize::MAX))
                    .filter(|rules| !rules.is_empty()),
            ),
            ("Activity", Some(record.summary.clone()).filter(|_| !record.activity.is_empty())),
            ("Operation", Some(record.operation.clone())),
            ("Object", record.object.clone()),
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
        let manifest = record.manifest.as_ref().map(|manifest| {
            format!(
                "\nThe object as it was. To recreate it, pass this to kubectl apply -f -\n{}",
                inert_json(&format!("{manifest:#}"))
            )
        });
        format!("{fields}{findings}{changes}{}", manifest.unwrap_or_default())
    }
}
