//! Saves each distinct stored version of aws-auth. Allowed is not stored, so this comes from a watch.
//!
//! Every replica does the same, in the same order. A version's name is its number, so the API
//! server lets only one of them create it.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;
use tokio::sync::Notify;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::recorder::count_dropped;
use crate::aws_auth::{NAME, Snapshot};
use crate::history::Version;
use crate::kube_api::is_permanent;
use crate::kube_api::watch::{Observation, one};
use crate::log;
use crate::retry::Retry;
use crate::rules::{ClusterState, Write};
use crate::server::metrics::ClusterMetrics;
use crate::server::watched::WatchedState;
use crate::sources::kube::live;
use crate::store::{Store, Stored};

/// After a refusal, such as a missing CRD, and in case the history was deleted.
const RESYNC_AFTER_REFUSAL: Duration = Duration::from_secs(5);
const RESYNC_INTERVAL: Duration = Duration::from_secs(300);

/// The watch reports a write while the API server is still answering it. Saving at once would compete with that answer.
const OUT_OF_THE_WAY: Duration = Duration::from_millis(50);

pub struct VersionSaver {
    pub store: Store,
    pub state: WatchedState,
    pub metrics: ClusterMetrics,
    /// Tells the reconciler of losses that there is more.
    pub saved: Arc<Notify>,
}

impl VersionSaver {
    pub async fn run(self) {
        let mut changes = pin!(one::<ConfigMap>(live::api(&self.store.client), NAME));
        let mut retry = Retry::new("cannot save a version of aws-auth");
        let mut resync = RESYNC_INTERVAL;
        // Until this replica has saved a version, the latest may be an earlier release's, which lists no reasons.
        let mut knows_reasons = false;
        loop {
            let idle_since = Instant::now();
            let seen = timeout(resync, changes.next()).await.ok().flatten();
            // A backlog is not held up.
            sleep(OUT_OF_THE_WAY.min(idle_since.elapsed())).await;
            let snapshot = match &seen {
                Some(Observation::Present(map, is_watched)) => Some(Snapshot {
                    is_watched: *is_watched,
                    ..Snapshot::of(map)
                }),
                Some(Observation::Deleted(map)) => Some(Snapshot {
                    is_watched: true,
                    ..Snapshot::deleted(map)
                }),
                Some(Observation::Absent) | None => None,
            };
            let is_a_change = seen.is_some();
            drop(seen);
            let result = loop {
                let result = self.save(snapshot.clone(), &mut knows_reasons).await;
                retry.note(&result);
                match result.as_ref().err().and_then(|error| error.downcast_ref()) {
                    Some(error) if !is_permanent(error) => sleep(retry.pause()).await,
                    _ => break result,
                }
            };
            if let (Err(error), true) = (&result, is_a_change) {
                count_dropped(&self.metrics, "version", 1, &error.to_string());
            }
            resync = if result.is_ok() {
                RESYNC_INTERVAL
            } else {
                RESYNC_AFTER_REFUSAL
            };
            self.saved.notify_one();
        }
    }

    /// With no snapshot, takes one.
    async fn save(&self, snapshot: Option<Snapshot>, knows_reasons: &mut bool) -> Result<()> {
        let snapshot = match snapshot {
            Some(snapshot) => snapshot,
            None => Snapshot::take(&self.store.client).await?,
        };
        let Some(Saved {
            number,
            is_mass_removal,
            new_admins,
        }) = save(
            &self.store,
            &snapshot,
            &self.state.get().await,
            knows_reasons,
        )
        .await?
        else {
            return Ok(());
        };
        self.metrics.admin_grants.inc_by(new_admins as u64);
        if is_mass_removal {
            self.metrics.mass_removals.inc();
            log::info(
                "a stored change removed five or more principals without approval",
                json!({"version": number}),
            );
        }
        Ok(())
    }
}

pub struct Saved {
    number: u64,
    is_mass_removal: bool,
    new_admins: usize,
}

/// `None` if it is no new version, or someone else has saved it.
pub async fn save(
    store: &Store,
    snapshot: &Snapshot,
    state: &ClusterState,
    knows_reasons: &mut bool,
) -> Result<Option<Saved>> {
    loop {
        let (latest, highest) = store.latest_version().await?;
        match (&latest, &snapshot.document) {
            (None, None) => return Ok(None),
            (Some(latest), _) if is_behind(store, snapshot, latest).await? => return Ok(None),
            (Some(latest), map) if latest.holds(map.as_ref())? => {
                if let Some(map) = map
                    .as_ref()
                    .filter(|map| map.annotations != *latest.final_overrides())
                {
                    let note = |stored: &mut Version| {
                        stored.note_overrides(
                            snapshot.revision,
                            &map.annotations,
                            latest.last_revision(),
                        )
                    };
                    store
                        .versions
                        .amend(&Version::name(latest.number), note)
                        .await?;
                }
                return Ok(None);
            }
            _ => {}
        }
        let (state, snapshot) = (state.clone(), snapshot.clone());
        let judged = spawn_blocking(move || {
            let version = Version::after(
                latest.as_ref(),
                highest,
                &snapshot,
                &state,
                Timestamp::now(),
            )?;
            let measure = |write: &Write, _| {
                let shifts = state
                    .policy
                    .on(write.before)
                    .difference(*state.policy.on(write.after));
                (
                    state.policy.is_mass_removal(write),
                    shifts.iter().filter(|shift| shift.makes_an_admin()).count(),
                )
            };
            let (is_mass_removal, new_admins) = latest
                .map(|latest| version.rejudge(&latest, &state, measure))
                .transpose()?
                .unwrap_or_default();
            anyhow::Ok((
                Saved {
                    number: version.number,
                    is_mass_removal,
                    new_admins,
                },
                version.packed()?,
            ))
        });
        let (saved, mut version) = judged.await??;
        if !*knows_reasons {
            let remember = |earlier: Stored<Version>| {
                version.remember_reasons_of(&earlier.spec);
                None::<()>
            };
            store.versions.list("", remember).await?;
        }
        let is_created = store
            .versions
            .create(&Version::name(version.number), &version)
            .await?;
        *knows_reasons = true;
        if is_created {
            return Ok(Some(saved));
        }
    }
}

/// Whether another replica has already saved this state or a later one.
async fn is_behind(store: &Store, snapshot: &Snapshot, latest: &Version) -> kube::Result<bool> {
    if snapshot.revision >= latest.last_revision() {
        return Ok(snapshot.revision == latest.last_revision());
    }
    // A history restored from another cluster's backup is ahead of the live map for good.
    Ok(Snapshot::take(&store.client).await?.revision >= latest.last_revision())
}
