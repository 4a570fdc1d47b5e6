//! Saves each distinct stored version of aws-auth. Allowed is not stored, so this comes from a watch.
//!
//! Every replica does the same, in the same order. A version's name is its number, so the API
//! server lets only one of them create it.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use tokio::sync::{Notify, watch};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::recorder::count_dropped;
use super::settlement::Settlement;
use super::version::{LaterOverrides, Outcome};
use super::{Store, Version};
use crate::aws_auth::{Document, NAME};
use crate::cluster::live::{self, Snapshot};
use crate::cluster::watch::{Sighting, one};
use crate::cluster::{CurrentSituation, is_permanent};
use crate::log::Failures;
use crate::metrics::ClusterMetrics;

const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// After a refusal, such as a missing CRD, and in case the history was deleted.
const RESYNC_AFTER_REFUSAL: Duration = Duration::from_secs(5);
const RESYNC_INTERVAL: Duration = Duration::from_secs(300);

pub struct VersionSaver {
    pub store: Store,
    pub situation: CurrentSituation,
    pub metrics: ClusterMetrics,
    /// Tells retention that there is more.
    pub stored: Arc<Notify>,
    pub live: watch::Sender<Option<Document>>,
}

impl VersionSaver {
    pub async fn run(self) {
        let saved = Arc::new(Notify::new());
        tokio::spawn(
            Settlement::new(self.store.clone(), self.situation.clone(), self.metrics.clone()).run(Arc::clone(&saved)),
        );
        let mut changes = pin!(one::<ConfigMap>(live::api(&self.store.client), NAME));
        let mut failures = Failures::default();
        let mut resync = RESYNC_INTERVAL;
        loop {
            let seen = timeout(resync, changes.next()).await.ok().flatten();
            let snapshot = match &seen {
                Some(Sighting::Present(map)) => Some(Snapshot::of(map)),
                Some(Sighting::Deleted(map)) => Some(Snapshot::deleted(map)),
                Some(Sighting::Absent) | None => None,
            };
            let is_a_change = seen.is_some();
            drop(seen);
            let result = loop {
                let result = self.save(snapshot.clone()).await;
                failures.note("cannot save a version of aws-auth", &result);
                match result.as_ref().err().and_then(|error| error.downcast_ref()) {
                    Some(error) if !is_permanent(error) => sleep(RETRY_INTERVAL).await,
                    _ => break result,
                }
            };
            if let (Err(error), true) = (&result, is_a_change) {
                count_dropped(&self.metrics, "version", 1, &error.to_string());
            }
            resync = if result.is_ok() { RESYNC_INTERVAL } else { RESYNC_AFTER_REFUSAL };
            saved.notify_one();
            self.stored.notify_one();
        }
    }

    /// With no snapshot, takes one.
    async fn save(&self, snapshot: Option<Snapshot>) -> Result<()> {
        let snapshot = match snapshot {
            Some(snapshot) => snapshot,
            None => Snapshot::take(&self.store.client).await?,
        };
        self.live.send_replace(snapshot.document.clone());
        while !self.try_to_save(&snapshot).await? {}
        Ok(())
    }

    /// False if another replica wrote first.
    async fn try_to_save(&self, snapshot: &Snapshot) -> Result<bool> {
        let Some(mut latest) = self.store.latest_version().await? else {
            if snapshot.document.is_none() {
                return Ok(true);
            }
            return Ok(self.store.create_version(Version::after(None, snapshot, Timestamp::now())?).await?);
        };
        if self.is_behind(snapshot, &latest.spec).await? {
            return Ok(true);
        }
        match (latest.spec.final_document()?, &snapshot.document) {
            (None, None) => return Ok(true),
            (Some(old), Some(new)) if old.data == new.data && old.immutable == new.immutable => {
                if old.annotations == new.annotations {
                    return Ok(true);
                }
                // The next write may rest on an override that it strips, so the override is kept.
                latest.spec.later =
                    Some(LaterOverrides { revision: snapshot.revision, overrides: new.annotations.clone() });
                return Ok(self.store.update_version(latest).await?);
            }
            _ => {}
        }
        let (situation, snapshot) = (self.situation.get().await, snapshot.clone());
        let version = spawn_blocking(move || {
            let mut version = Version::after(Some(&latest.spec), &snapshot, Timestamp::now())?;
            if version.rejudge(&latest.spec, &situation, |_, decision| {
                decision.violations.iter().any(|finding| finding.arn.is_some())
            })? {
                version.outcome = Outcome::Pending;
            }
            anyhow::Ok(version)
        });
        Ok(self.store.create_version(version.await??).await?)
    }

    /// Whether another replica has already saved this state or a later one.
    async fn is_behind(&self, snapshot: &Snapshot, latest: &Version) -> kube::Result<bool> {
        if snapshot.revision >= latest.last_revision() {
            return Ok(snapshot.revision == latest.last_revision());
        }
        // A history restored from another cluster's backup is ahead of the live map for good.
        Ok(Snapshot::take(&self.store.client).await?.revision >= latest.last_revision())
    }
}
