//! `audit` lists the records that the guard and the watcher have stored about writes.

pub mod records;

mod coverage;
mod filter;
mod named_record;
mod spreadsheet;
mod text;

use std::convert::Infallible;

use anyhow::Result;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::Deserialize;

use self::filter::Filter;
use self::named_record::NamedRecord;
use self::records::Report;
use crate::commands::cluster::Connection;
use crate::commands::flags::cluster::{ClusterFlags, connect};
use crate::commands::fleet::membership::member_context;
use crate::commands::fleet::{Advice, Fleet, FleetFlags, Item, Summary};
use crate::commands::{Exit, fleet};
use crate::duration;
use crate::pattern::Pattern;
use crate::render::output::{ListOutputFlag, print, remark};
use crate::store::RecordVerdict;
use crate::text::{inert_json, shown};

#[derive(clap::Args)]
pub struct Audit {
    /// One record, shown in full
    #[arg(conflicts_with = "fleet")]
    record: Option<String>,
    /// Also list who armed an approval, gave access or made an admin binding, removed anyone, or
    /// restored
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
    output: ListOutputFlag,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    fleet: FleetFlags,
}

/// Parses an RFC 3339 time, an age such as `7d`, or a date, which means its midnight in UTC.
pub fn moment(text: &str) -> Result<Timestamp, &'static str> {
    const EXPECTED: &str = "expected 7d, 2026-01-31 (UTC) or 2026-01-31T09:00:00Z";
    if let Ok(time) = text.parse() {
        return Ok(time);
    }
    if let Ok(age) = duration::parse(text) {
        return Timestamp::now().checked_sub(age).or(Err(EXPECTED));
    }
    // A time of day with no offset is ambiguous, and parsing it as a date would silently drop it.
    if text.contains(':') {
        return Err(EXPECTED);
    }
    let midnight = text
        .parse::<Date>()
        .and_then(|date| date.to_zoned(TimeZone::UTC));
    midnight.map(|time| time.timestamp()).or(Err(EXPECTED))
}

fn containing(text: &str) -> Result<Pattern, Infallible> {
    Ok(Pattern::new(&format!("*{text}*")))
}

impl Audit {
    pub async fn run(self) -> Result<Exit> {
        if let Some(fleet) = self.fleet.read(&self.cluster).await? {
            return self.report_timeline(&fleet);
        }
        let connection = connect(&self.cluster).await?;
        match &self.record {
            Some(name) => self.report_one(&connection, name).await,
            None => self.report_list(&connection).await,
        }
    }

    async fn report_one(&self, connection: &Connection, name: &str) -> Result<Exit> {
        let named = records::one(connection, name).await?;
        let csv = || self.csv(std::slice::from_ref(&named));
        self.output.report(&named, || text::in_full(&named), csv)?;
        if self.output.is_text()
            && let Some(manifest) = &named.record.manifest
        {
            print(&inert_json(&format!("{manifest:#}")))?;
        }
        Ok(Exit::Passed)
    }

    async fn report_list(&self, connection: &Connection) -> Result<Exit> {
        let Report { records, caveat } = records::list(connection, &self.filter()).await?;
        if member_context().is_some() {
            return fleet::answer(Ok(Summary::of(&records, true)?.with_advice(caveat)));
        }
        let text = || text::list(&records) + caveat.as_deref().unwrap_or_default();
        self.output.report(&records, text, || self.csv(&records))?;
        // JSON and CSV are bare lists, which have no place for the caveat.
        if !self.output.is_text()
            && let Some(caveat) = caveat
        {
            remark(&format!("note: {caveat}"));
        }
        Ok(Exit::Passed)
    }

    /// Reports the records of all clusters as one list, in order of time.
    fn report_timeline(&self, fleet: &Fleet) -> Result<Exit> {
        let mut timeline = Vec::new();
        for (context, summary) in fleet.summaries() {
            for named in Vec::<NamedRecord>::deserialize(&summary.json)? {
                timeline.push((context, named));
            }
            for Advice(caveat) in &summary.to_look_at {
                remark(&format!("{}: note: {caveat}", shown(context)));
            }
        }
        timeline.sort_by_key(|(_, named)| named.record.last_seen);

        let mut items: Vec<_> = timeline
            .iter()
            .map(|(context, named)| item(context, named))
            .collect();
        for member in &fleet.members {
            if member.error().is_some() {
                items.push(Item {
                    context: &member.context,
                    error: member.error(),
                    report: None,
                });
            }
        }
        let text = || text::timeline(&timeline) + fleet.unread();
        self.output
            .report(&items, text, || spreadsheet::of(&items))?;
        Ok(fleet.worst_exit())
    }

    fn csv(&self, records: &[NamedRecord]) -> Result<String> {
        let context = self.cluster.target().context_name().unwrap_or_default();
        let items: Vec<_> = records.iter().map(|named| item(&context, named)).collect();
        spreadsheet::of(&items)
    }

    fn filter(&self) -> Filter {
        Filter {
            since: self.since,
            until: self.until,
            verdicts: self.verdict.clone(),
            user: self.user.clone(),
            arn: self.arn.clone(),
            includes_allowed: self.all || self.verdict.contains(&RecordVerdict::Allowed),
        }
    }
}

fn item<'a>(context: &'a str, named: &'a NamedRecord) -> Item<'a, &'a NamedRecord> {
    Item {
        context,
        error: None,
        report: Some(named),
    }
}
