//! The records, and the period for which they are complete.

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::commands::cluster::Connection;
use crate::duration;
use crate::kube_api::causes;
use crate::pattern::Pattern;
use crate::store::{Activity, Record, RecordVerdict, Stored};
use crate::text::shown;

#[derive(Serialize, Deserialize)]
pub struct Named {
    pub name: String,
    #[serde(flatten)]
    pub record: Record,
}

pub struct Filter {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub verdicts: Vec<RecordVerdict>,
    pub user: Option<Pattern>,
    pub arn: Option<Pattern>,
    pub has_allowed: bool,
}

pub struct Report {
    /// Oldest first.
    pub records: Vec<Named>,
    /// Where the period that was asked for reaches beyond what is kept.
    pub caveat: Option<String>,
}

/// What bounds the audit.
struct Coverage {
    is_installed: bool,
    /// The earliest sign that the guard ran.
    start: Option<Timestamp>,
    most_records: Option<usize>,
    longest_age: Option<SignedDuration>,
}

async fn read(connection: &Connection, has_allowed: bool) -> Result<[Vec<Named>; 2]> {
    let store = connection.store().await;
    let named = |all: Vec<Stored<Record>>| {
        all.into_iter()
            .map(|stored| Named {
                name: stored.metadata.name.unwrap_or_default(),
                record: stored.spec,
            })
            .collect()
    };
    let records = connection.list(&store.records).await?;
    let changes = if has_allowed {
        connection.list(&store.changes).await
    } else {
        Ok(Vec::new())
    };
    let changes = changes.inspect_err(|error| {
        (connection.remark)(&format!(
            "note: allowed writes are left out: {}",
            causes(error)
        ))
    });
    Ok([named(records), named(changes.unwrap_or_default())])
}

pub async fn one(connection: &Connection, name: &str) -> Result<Named> {
    let is_allowed = ["allowed-", "restored-"]
        .iter()
        .any(|prefix| name.starts_with(prefix));
    let found = read(connection, is_allowed)
        .await?
        .into_iter()
        .flatten()
        .find(|named| named.name == name);
    found.with_context(|| {
        format!(
            "there is no record {}; aws-auth-guard audit --all lists them",
            shown(name)
        )
    })
}

pub async fn list(connection: &Connection, filter: &Filter) -> Result<Report> {
    let kinds = read(connection, filter.has_allowed).await?;
    let installation = connection.installation().await.ok().flatten();
    let versions = connection
        .store()
        .await
        .versions
        .list_metadata()
        .await
        .unwrap_or_default();
    let signs = (versions
        .iter()
        .filter_map(|version| Some(version.creation_timestamp.as_ref()?.0)))
    .chain(kinds.iter().flatten().map(|named| named.record.first_seen))
    .chain(
        installation
            .as_ref()
            .and_then(|installation| installation.created),
    );
    let value_of = |flag| installation.as_ref()?.value_of(flag);
    let coverage = Coverage {
        is_installed: installation.is_some(),
        start: signs.min(),
        most_records: value_of("--keep-records").and_then(|count| count.parse().ok()),
        longest_age: value_of("--keep-records-for").and_then(|age| duration::parse(age).ok()),
    };
    let caveat = coverage.caveat(&kinds, filter.since, Timestamp::now());
    let mut records: Vec<Named> = kinds
        .into_iter()
        .flatten()
        .filter(|named| filter.selects(&named.record))
        .collect();
    records.sort_by_key(|named| named.record.last_seen);
    Ok(Report { records, caveat })
}

impl Coverage {
    fn caveat(
        &self,
        kinds: &[Vec<Named>],
        since: Option<Timestamp>,
        now: Timestamp,
    ) -> Option<String> {
        let full = kinds
            .iter()
            .filter(|records| self.most_records.is_some_and(|most| records.len() >= most));
        // Denials go first, so a full audit is complete only from the oldest of them on.
        let cut = full.filter_map(|records| {
            let oldest = |verdict: Option<RecordVerdict>| {
                records
                    .iter()
                    .map(|named| &named.record)
                    .filter(|record| verdict.is_none_or(|own| record.verdict == own))
                    .map(|record| record.last_seen)
                    .min()
            };
            oldest(Some(RecordVerdict::Denied)).or(oldest(None))
        });
        let bounds = [
            (self.start, "there is no sign of the guard before then"),
            (
                self.longest_age.and_then(|age| now.checked_sub(age).ok()),
                "older records have expired",
            ),
            (cut.max(), "it is full, so older records may have gone"),
        ];
        let start = bounds
            .into_iter()
            .filter_map(|(time, why)| Some((time?, why)))
            .max();
        let start = start.filter(|(time, _)| since.is_none_or(|since| since < *time));
        let sentences = [
            start.map(|(time, why)| {
                format!("The audit covers only the time since {time:.0}: {why}.")
            }),
            (!self.is_installed).then(|| {
                "No installed guard was found, so it may not cover the present.".to_owned()
            }),
        ];
        Some(
            sentences
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join(" "),
        )
        .filter(|caveat| !caveat.is_empty())
    }
}

impl Filter {
    fn selects(&self, record: &Record) -> bool {
        fn any_matches<'a>(
            pattern: Option<&Pattern>,
            mut texts: impl Iterator<Item = &'a String>,
        ) -> bool {
            pattern.is_none_or(|pattern| texts.any(|text| pattern.matches(&text.to_lowercase())))
        }
        let armed = record
            .overrides
            .allow_removal
            .iter()
            .filter(|_| record.activity.contains(&Activity::Armed));
        let arns = (record.changes.iter().map(|change| &change.arn))
            .chain(
                record
                    .findings
                    .iter()
                    .filter_map(|finding| finding.arn.as_ref()),
            )
            .chain(armed)
            .chain(Some(&record.summary).filter(|_| record.object.is_some()));
        self.since.is_none_or(|since| record.last_seen >= since)
            && self.until.is_none_or(|until| record.first_seen <= until)
            && (self.verdicts.is_empty() || self.verdicts.contains(&record.verdict))
            && any_matches(
                self.user.as_ref(),
                record
                    .user
                    .iter()
                    .chain(&record.iam_arn)
                    .chain(&record.session_name),
            )
            && any_matches(self.arn.as_ref(), arns.chain(&record.iam_arn))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_that_reaches_beyond_what_is_kept_gets_a_caveat() {
        let now = Timestamp::now();
        let ago = |hours| now - SignedDuration::from_hours(hours);
        let denial = Named {
            name: String::new(),
            record: Record {
                last_seen: ago(5),
                ..crate::store::tests::denial_by("pat", 1).record
            },
        };
        let kinds = [vec![denial]];
        let sound = Coverage {
            is_installed: true,
            start: Some(ago(100)),
            most_records: Some(2),
            longest_age: Some(SignedDuration::from_hours(200)),
        };
        let caveat = |coverage: &Coverage, hours| {
            coverage
                .caveat(&kinds, Some(ago(hours)), now)
                .unwrap_or_default()
        };
        assert_eq!(caveat(&sound, 99), "");
        assert!(caveat(&sound, 101).contains("no sign of the guard"));
        assert!(
            caveat(
                &Coverage {
                    start: Some(ago(900)),
                    ..sound
                },
                201
            )
            .contains("expired")
        );
        assert!(
            caveat(
                &Coverage {
                    most_records: Some(1),
                    ..sound
                },
                6
            )
            .contains("it is full")
        );
        assert!(
            caveat(
                &Coverage {
                    is_installed: false,
                    ..sound
                },
                1
            )
            .contains("No installed guard")
        );
    }
}
