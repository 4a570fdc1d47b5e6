//! Deletes the records and versions that retention gives up.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use kube::api::ObjectMeta;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use crate::history::Needed;
use crate::kube_api::status_code;
use crate::kube_api::watch::first_value;
use crate::retry::Retry;
use crate::store::{Collection, Retention, Spec, Store};

const SHORTEST_INTERVAL: Duration = Duration::from_secs(5);
const LONGEST_INTERVAL: Duration = Duration::from_secs(3600);
/// One at a time would fall behind a storm of records, and each listing would be longer than the last.
const DELETIONS_AT_ONCE: usize = 4;

pub async fn run(
    retention: Retention,
    store: Store,
    recorded: Arc<Notify>,
    mut needed: watch::Receiver<Option<Needed>>,
) {
    let mut retry = Retry::new("cannot remove old records and versions");
    loop {
        let result = prune_all(&retention, &store, &first_value(&mut needed).await).await;
        retry.note(&result);
        sleep(SHORTEST_INTERVAL.max(retry.pause())).await;
        if result.is_ok() {
            tokio::select! {
                _ = timeout(LONGEST_INTERVAL, recorded.notified()) => {}
                _ = needed.changed() => {}
            }
        }
    }
}

pub async fn prune_all(retention: &Retention, store: &Store, kept: &Needed) -> kube::Result<()> {
    let now = Timestamp::now();
    let results = [
        prune(&store.records, |all| {
            retention.surplus_records(all, kept, now)
        })
        .await,
        prune(&store.changes, |all| {
            retention.surplus_records(all, kept, now)
        })
        .await,
        prune(&store.versions, |all| retention.surplus_versions(all, kept)).await,
    ];
    results.into_iter().collect()
}

async fn prune<T: Spec>(
    collection: &Collection<T>,
    surplus: impl FnOnce(Vec<ObjectMeta>) -> Vec<ObjectMeta>,
) -> kube::Result<()> {
    let all = match collection.list_metadata().await {
        Err(error) if status_code(&error) == Some(404) => return Ok(()),
        all => all?,
    };
    stream::iter(surplus(all))
        .map(|object| collection.delete(object))
        .buffer_unordered(DELETIONS_AT_ONCE)
        .try_collect()
        .await
}
