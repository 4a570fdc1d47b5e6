pub mod records;

mod spreadsheet;
mod text;

use anyhow::Result;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::Deserialize;

use self::records::{Filter, Named, Report};
use crate::commands::Exit;
use crate::commands::flags::cluster::{ClusterFlags, connect};
use crate::commands::fleet;
use crate::commands::fleet::membership::member_context;
use crate::commands::fleet::{Fleet, FleetFlags, Item, Summary};
use crate::duration;
use crate::pattern::Pattern;
use crate::render::output::{ListOutputFlag, print, remark};
use crate::render::table::table_of;
use crate::store::RecordVerdict;
use crate::text::{inert_json, shown};

#[derive(clap::Args)]
pub struct Audit {
    /// One record, shown in full
    #[arg(conflicts_with = "fleet")]
    record: Option<String>,
    /// Also list who armed an approval, gave access or made an admin binding, removed anyone, or restored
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

pub fn moment(text: &str) -> Result<Timestamp, &'static str> {
    let ago = || {
        Timestamp::now()
            .checked_sub(duration::parse(text).ok()?)
            .ok()
    };
    // A time of day with no offset is ambiguous, and parsing it as a date would drop it.
    let midnight = || {
        Some(
            text.parse::<Date>()
                .ok()
                .filter(|_| !text.contains(':'))?
                .to_zoned(TimeZone::UTC)
                .ok()?
                .timestamp(),
        )
    };
    text.parse()
        .ok()
        .or_else(ago)
        .or_else(midnight)
        .ok_or("expected 7d, 2026-01-31 (UTC) or 2026-01-31T09:00:00Z")
}

fn containing(text: &str) -> Result<Pattern, std::convert::Infallible> {
    Ok(Pattern::new(&format!("*{text}*")))
}

impl Audit {
    pub async fn run(self) -> Result<Exit> {
        if let Some(fleet) = self.fleet.read(&self.cluster).await? {
            return self.report_timeline(&fleet);
        }
        let connection = connect(&self.cluster).await?;
        let context = self.cluster.target().context_name().unwrap_or_default();
        let csv = |records: &[Named]| {
            spreadsheet::of(records.iter().map(|named| (context.as_str(), Ok(named))))
        };
        if let Some(name) = &self.record {
            let named = records::one(&connection, name).await?;
            self.output.report(
                &named,
                || named.in_full(),
                || csv(std::slice::from_ref(&named)),
            )?;
            let is_text = self
                .output
                .unless_csv()
                .is_some_and(|output| output.is_text());
            named
                .record
                .manifest
                .iter()
                .filter(|_| is_text)
                .try_for_each(|own| print(&inert_json(&format!("{own:#}"))))?;
            return Ok(Exit::Passed);
        }
        let Report {
            records,
            mut caveat,
        } = records::list(&connection, &self.filter()).await?;
        if member_context().is_some() {
            return fleet::answer(Ok(Summary {
                advice: Vec::from_iter(caveat),
                ..Summary::of(&records, true)?
            }));
        }
        let text = || {
            let rows = records.iter().map(|named| named.row().into());
            let lookup = records
                .iter()
                .rev()
                .find_map(Named::lookup)
                .map(|command| format!("To see who made the last change in AWS:\n{command}\n"));
            table_or_none(&text::COLUMNS, rows.collect())
                + &lookup.unwrap_or_default()
                + &caveat.take().unwrap_or_default()
        };
        self.output.report(&records, text, || csv(&records))?;
        // A bare list has no place for it.
        caveat.inspect(|caveat| remark(&format!("note: {caveat}")));
        Ok(Exit::Passed)
    }

    fn filter(&self) -> Filter {
        Filter {
            since: self.since,
            until: self.until,
            verdicts: self.verdict.clone(),
            user: self.user.clone(),
            arn: self.arn.clone(),
            has_allowed: self.all || self.verdict.contains(&RecordVerdict::Allowed),
        }
    }

    fn report_timeline(&self, fleet: &Fleet) -> Result<Exit> {
        let mut timeline = Vec::new();
        for (context, summary) in fleet.summaries() {
            timeline.extend(
                Vec::<Named>::deserialize(&summary.json)?
                    .into_iter()
                    .map(|named| (context, named)),
            );
            summary
                .advice
                .iter()
                .for_each(|caveat| remark(&format!("{}: note: {caveat}", shown(context))));
        }
        timeline.sort_by_key(|(_, named)| named.record.last_seen);
        let unread = fleet.0.iter().filter_map(|member| {
            Some((
                member.context.as_str(),
                Err(member.outcome.as_ref().err()?.as_str()),
            ))
        });
        let lines = timeline
            .iter()
            .map(|(context, named)| (*context, Ok(named)))
            .chain(unread);
        let items = lines.clone().map(|(context, line)| Item {
            context,
            error: line.err(),
            report: line.ok(),
        });
        let text = || {
            let rows = timeline
                .iter()
                .map(|(context, named)| [&[(*context).to_owned()], &named.row()[..]].concat());
            table_or_none(&[&["CONTEXT"], &text::COLUMNS[..]].concat(), rows.collect())
                + &fleet.unread()
        };
        self.output
            .report(&items.collect::<Vec<_>>(), text, || spreadsheet::of(lines))?;
        Ok(fleet.worst_exit())
    }
}

fn table_or_none(header: &[&str], rows: Vec<Vec<String>>) -> String {
    if rows.is_empty() {
        "No records.\n".to_owned()
    } else {
        table_of(header, rows.into_iter())
    }
}
