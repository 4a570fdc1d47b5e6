//! Keeps the records and versions within their bounds.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use kube::Api;
use kube::api::{DeleteParams, ObjectMeta, Preconditions};
use serde::de::DeserializeOwned;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::store::{LAST_SEEN_ANNOTATION, OUTCOME_LABEL, version_number};
use super::version::Outcome;
use super::{Store, Stored};
use crate::cluster::unless_outrun;
use crate::log::Failures;

const SHORTEST_INTERVAL: Duration = Duration::from_secs(5);
const LONGEST_INTERVAL: Duration = Duration::from_secs(3600);

pub struct Retention {
    pub records: usize,
    pub record_age: SignedDuration,
    pub versions: usize,
}

impl Retention {
    pub async fn run(self, store: Store, stored: Arc<Notify>) {
        let mut failures = Failures::default();
        loop {
            let _ = timeout(LONGEST_INTERVAL, stored.notified()).await;
            failures.note("cannot remove old records and versions", &self.prune(&store).await);
            sleep(SHORTEST_INTERVAL).await;
        }
    }

    async fn prune(&self, store: &Store) -> kube::Result<()> {
        let records = Store::list_metadata(&store.records, "").await?;
        delete(&store.records, self.surplus_records(records, Timestamp::now())).await?;
        let versions = Store::list_metadata(&store.versions, "").await?;
        delete(&store.versions, self.surplus_versions(versions)).await
    }

    fn surplus_records(&self, mut records: Vec<ObjectMeta>, now: Timestamp) -> Vec<ObjectMeta> {
        let last_seen = |record: &ObjectMeta| {
            let annotated = record.annotations.as_ref().and_then(|all| all.get(LAST_SEEN_ANNOTATION)?.parse().ok());
            annotated.or(record.creation_timestamp.as_ref().map(|time| time.0)).unwrap_or(now)
        };
        records.sort_by_cached_key(|record| Reverse(last_seen(record)));
        let young =
            records.iter().take_while(|record| last_seen(record).duration_until(now) <= self.record_age).count();
        records.split_off(young.min(self.records))
    }

    /// A pending version is judged against the one before it, so both stay until it is settled.
    fn surplus_versions(&self, mut versions: Vec<ObjectMeta>) -> Vec<ObjectMeta> {
        let is_pending = |version: &ObjectMeta| {
            version
                .labels
                .as_ref()
                .and_then(|labels| labels.get(OUTCOME_LABEL))
                .is_some_and(|outcome| outcome == Outcome::Pending.name())
        };
        versions.sort_by_key(|version| Reverse(version_number(version)));
        let needed = versions.iter().rposition(is_pending).map_or(0, |oldest| oldest + 2);
        versions.split_off(self.versions.max(needed).min(versions.len()))
    }
}

async fn delete<Spec: Clone + DeserializeOwned + std::fmt::Debug>(
    api: &Api<Stored<Spec>>,
    objects: Vec<ObjectMeta>,
) -> kube::Result<()> {
    for ObjectMeta { name, resource_version, .. } in objects {
        // A record that was counted again meanwhile is no longer old.
        let params = DeleteParams::default().preconditions(Preconditions { resource_version, uid: None });
        unless_outrun(api.delete_opt(&name.unwrap_or_default(), &params).await)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const RETENTION: Retention = Retention { records: 2, record_age: SignedDuration::from_hours(48), versions: 2 };

    fn names(objects: Vec<ObjectMeta>) -> Vec<String> {
        objects.into_iter().filter_map(|object| object.name).collect()
    }

    #[test]
    fn records_go_by_count_and_by_age() {
        let record = |day: u32| json!({"name": day.to_string(), "annotations": {LAST_SEEN_ANNOTATION: format!("2026-01-0{day}T00:00:00Z")}});
        let surplus =
            |now: &str| {
                names(RETENTION.surplus_records(
                    serde_json::from_value([1, 3, 2].map(record).into()).unwrap(),
                    now.parse().unwrap(),
                ))
            };
        assert_eq!(surplus("2026-01-03T00:00:00Z"), ["1"]);
        assert_eq!(surplus("2026-01-04T12:00:00Z"), ["2", "1"]);
    }

    #[test]
    fn a_pending_version_keeps_the_one_before_it() {
        let version = |n: u32| json!({"name": format!("v{n}"), "labels": {OUTCOME_LABEL: if n == 9 { "pending" } else { "harmless" }}});
        let versions = serde_json::from_value((7..=12).map(version).collect()).unwrap();
        assert_eq!(names(RETENTION.surplus_versions(versions)), ["v7"]);
    }
}
