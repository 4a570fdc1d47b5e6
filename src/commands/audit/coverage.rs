//! Works out the period for which the audit is complete, so that an empty list cannot mislead.

use jiff::{SignedDuration, Timestamp};

use super::named_record::NamedRecord;
use crate::commands::cluster::Connection;
use crate::duration;
use crate::store::RecordVerdict;

/// The limits on how far back the audit reaches.
pub struct Coverage {
    is_installed: bool,
    /// The earliest sign that the guard ran.
    start: Option<Timestamp>,
    /// How many records are kept in each collection.
    max_records: Option<usize>,
    max_age: Option<SignedDuration>,
}

impl Coverage {
    pub async fn read(connection: &Connection, collections: &[Vec<NamedRecord>]) -> Self {
        let installation = connection.installation().await.ok().flatten();
        let store = connection.store().await;
        let versions = store.versions.list_metadata().await.unwrap_or_default();

        let mut times = Vec::new();
        times.extend(
            versions
                .iter()
                .filter_map(|version| Some(version.creation_timestamp.as_ref()?.0)),
        );
        times.extend(
            collections
                .iter()
                .flatten()
                .map(|named| named.record.first_seen),
        );
        times.extend(installation.as_ref().and_then(|guard| guard.created));

        let flag = |name| installation.as_ref()?.value_of(name);
        Self {
            is_installed: installation.is_some(),
            start: times.into_iter().min(),
            max_records: flag("--keep-records").and_then(|count| count.parse().ok()),
            max_age: flag("--keep-records-for").and_then(|age| duration::parse(age).ok()),
        }
    }

    /// A warning, if the period from `since` to `now` is not covered in full.
    pub fn caveat(
        &self,
        collections: &[Vec<NamedRecord>],
        since: Option<Timestamp>,
        now: Timestamp,
    ) -> Option<String> {
        let mut sentences = Vec::new();
        if let Some((start, reason)) = self.complete_since(collections, now)
            && since.is_none_or(|since| since < start)
        {
            sentences.push(format!(
                "The audit covers only the time since {start:.0}: {reason}."
            ));
        }
        if !self.is_installed {
            sentences
                .push("No installed guard was found, so it may not cover the present.".to_owned());
        }
        (!sentences.is_empty()).then(|| sentences.join(" "))
    }

    /// The time from which no record is missing, and why earlier ones may be.
    fn complete_since(
        &self,
        collections: &[Vec<NamedRecord>],
        now: Timestamp,
    ) -> Option<(Timestamp, &'static str)> {
        let mut limits = Vec::new();
        if let Some(start) = self.start {
            limits.push((start, "there is no sign of the guard before then"));
        }
        if let Some(cutoff) = self.max_age.and_then(|age| now.checked_sub(age).ok()) {
            limits.push((cutoff, "older records have expired"));
        }
        for records in collections {
            let is_full = self.max_records.is_some_and(|max| records.len() >= max);
            if is_full && let Some(time) = next_to_be_dropped(records) {
                limits.push((time, "it is full, so older records may have gone"));
            }
        }
        limits.into_iter().max()
    }
}

/// When a full collection's next victim was last seen. Denials are dropped first, oldest first.
fn next_to_be_dropped(records: &[NamedRecord]) -> Option<Timestamp> {
    let all = records.iter().map(|named| &named.record);
    let denials = all
        .clone()
        .filter(|record| record.verdict == RecordVerdict::Denied);
    let oldest_denial = denials.map(|record| record.last_seen).min();
    oldest_denial.or_else(|| all.map(|record| record.last_seen).min())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Record;

    #[test]
    fn a_period_that_reaches_beyond_what_is_kept_gets_a_caveat() {
        let now = Timestamp::now();
        let ago = |hours| now - SignedDuration::from_hours(hours);
        let denial = NamedRecord {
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
            max_records: Some(2),
            max_age: Some(SignedDuration::from_hours(200)),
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
                    max_records: Some(1),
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
