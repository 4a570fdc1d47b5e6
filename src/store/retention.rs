//! Keeps the records and versions within their bounds, by what each is worth.

use std::cmp::Reverse;

use jiff::{SignedDuration, Timestamp};
use kube::api::ObjectMeta;

use super::record::{LAST_SEEN_ANNOTATION, ROUTINE_LABEL, VERDICT_LABEL};
use crate::history::{Needed, Version};

pub struct Retention {
    pub records: usize,
    pub record_age: SignedDuration,
    pub versions: usize,
}

/// When there are too many records, the last of these go first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Worth {
    /// Without a few of the newest, a full audit would have no room for the denial that an alert points to.
    AmongTheNewest,
    Notable,
    Routine,
    Warning,
    /// Anyone can cause a storm of denials.
    Denial,
}

impl Worth {
    fn of(record: &ObjectMeta) -> Self {
        let label = |name| record.labels.as_ref()?.get(name).map(String::as_str);
        match label(VERDICT_LABEL) {
            Some("denied") => Self::Denial,
            Some("warned") => Self::Warning,
            _ if label(ROUTINE_LABEL).is_some() => Self::Routine,
            _ => Self::Notable,
        }
    }
}

fn last_seen(record: &ObjectMeta) -> Option<Timestamp> {
    let annotated = record
        .annotations
        .as_ref()
        .and_then(|all| all.get(LAST_SEEN_ANNOTATION)?.parse().ok());
    annotated.or(record.creation_timestamp.as_ref().map(|time| time.0))
}

impl Retention {
    pub fn surplus_records(
        &self,
        mut records: Vec<ObjectMeta>,
        needed: &Needed,
        now: Timestamp,
    ) -> Vec<ObjectMeta> {
        records.retain(|record| {
            !record
                .name
                .as_ref()
                .is_some_and(|name| needed.records.contains(name))
        });
        records.sort_by_cached_key(|record| Reverse(last_seen(record).unwrap_or(now)));
        let is_young = |record: &&ObjectMeta| {
            last_seen(record).is_none_or(|time| time.duration_until(now) <= self.record_age)
        };
        let young = records.iter().take_while(is_young).count();
        let expired = records.split_off(young);

        let mut places_for_the_newest = self.records / 10;
        let mut ranked = Vec::new();
        for record in records {
            let mut worth = Worth::of(&record);
            if worth > Worth::Notable && places_for_the_newest > 0 {
                places_for_the_newest -= 1;
                worth = Worth::AmongTheNewest;
            }
            ranked.push((worth, record));
        }
        // The sort is stable, so within each worth the oldest go first.
        ranked.sort_by_key(|(worth, _)| *worth);
        ranked
            .into_iter()
            .skip(self.records)
            .map(|(_, record)| record)
            .chain(expired)
            .collect()
    }

    pub fn surplus_versions(
        &self,
        mut versions: Vec<ObjectMeta>,
        needed: &Needed,
    ) -> Vec<ObjectMeta> {
        versions.sort_by_key(|version| Reverse(Version::number_in(version)));
        let is_needed =
            |number| number >= needed.versions_from || needed.versions.contains(&number);
        let older = versions.into_iter().skip(self.versions);
        older
            .filter(|version| !Version::number_in(version).is_some_and(is_needed))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn names(objects: Vec<ObjectMeta>) -> Vec<String> {
        objects
            .into_iter()
            .filter_map(|object| object.name)
            .collect()
    }

    /// Each record is an hour newer than the one before, and is named by its verdict and its place.
    fn surplus(kept: usize, verdicts: &[&str], needed: &[&str], hours_later: i64) -> Vec<String> {
        let hours = |count: i64| Timestamp::UNIX_EPOCH + SignedDuration::from_hours(count);
        let records = (0..).zip(verdicts).map(|(n, verdict)| {
            json!({"name": format!("{verdict}{n}"), "labels": {VERDICT_LABEL: verdict}, "annotations": {LAST_SEEN_ANNOTATION: hours(n)}})
        });
        let retention = Retention {
            records: kept,
            record_age: SignedDuration::from_hours(1000),
            versions: 2,
        };
        let needed = Needed {
            records: needed.iter().map(ToString::to_string).collect(),
            ..Needed::default()
        };
        names(retention.surplus_records(
            serde_json::from_value(records.collect()).unwrap(),
            &needed,
            hours(hours_later),
        ))
    }

    #[test]
    fn records_go_by_count_and_by_age_unless_an_open_loss_needs_them() {
        assert_eq!(surplus(2, &["denied"; 3], &[], 3), ["denied0"]);
        assert_eq!(
            surplus(2, &["denied"; 3], &[], 1002),
            ["denied1", "denied0"]
        );
        assert_eq!(
            surplus(1, &["warned"; 3], &["warned0"], 5000),
            ["warned2", "warned1"]
        );
    }

    #[test]
    fn rare_records_outlive_a_storm_and_leave_room_for_the_newest_denials() {
        let storm = [
            &["overridden", "unguarded", "excused", "warned"][..],
            &["denied"; 520],
        ]
        .concat();
        let gone = surplus(500, &storm, &[], 600);
        assert!(
            gone.len() == 24
                && gone.iter().all(|name| name.starts_with("denied"))
                && gone.contains(&"denied4".into())
        );
        assert_eq!(
            surplus(
                10,
                &[&["overridden"; 10][..], &["denied"; 2]].concat(),
                &[],
                12
            ),
            ["overridden0", "denied10"]
        );
    }

    #[test]
    fn versions_stay_while_a_loss_needs_them() {
        let versions =
            serde_json::from_value((1..=9).map(|n| json!({"name": Version::name(n)})).collect())
                .unwrap();
        let retention = Retention {
            records: 0,
            record_age: SignedDuration::ZERO,
            versions: 2,
        };
        let needed = Needed {
            versions: [2, 3].into(),
            versions_from: 6,
            ..Needed::default()
        };
        assert_eq!(
            names(retention.surplus_versions(versions, &needed)),
            [5, 4, 1].map(Version::name)
        );
    }
}
