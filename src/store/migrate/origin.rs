//! Decides which cluster an object was stored in, where it does not say.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::or_default_if_refused;
use super::versions::EarlierVersion;
use crate::aws_auth::revision;
use crate::history::{Ledger, Version};
use crate::sources::kube::live;
use crate::store::{Store, Stored};

/// The replicas of the earlier release go on storing until the upgrade has rolled out.
const LONGEST_ROLLOUT: SignedDuration = SignedDuration::from_hours(1);

/// Whether an object that names this cluster, or none, and was last written at this time, is the ledger's.
pub fn is_of_cluster(cluster_uid: Option<&str>, written_at: Timestamp, ledger: &Ledger) -> bool {
    match cluster_uid {
        Some(uid) => uid == ledger.cluster_uid || ledger.cluster_uid.is_empty(),
        None => ledger
            .conversion
            .is_some_and(|conversion| written_at.duration_since(conversion.at) <= LONGEST_ROLLOUT),
    }
}

pub fn with_cluster(mut version: Version, ledger: &Ledger) -> Version {
    if version.cluster_uid.is_none() {
        // Nothing says since when its approval has stood, so it is taken to have stood all along.
        version.note_approved(0);
    }
    if is_of_cluster(version.cluster_uid.as_deref(), version.changed_at, ledger) {
        version.cluster_uid = Some(ledger.cluster_uid.clone());
    }
    version
}

/// Looks for proof that a history was restored from another cluster's backup. Without any, it is
/// taken for this cluster's, so that no open loss is dropped.
pub async fn is_from_another_cluster(
    store: &Store,
    newest: Option<&Stored<EarlierVersion>>,
    ledger: &Ledger,
) -> Result<bool> {
    let Some(kube_system) = or_default_if_refused(store.kube_system().await.map(Some))? else {
        return Ok(false);
    };
    let predates_the_cluster = |time: Timestamp| {
        kube_system
            .creation_timestamp
            .as_ref()
            .is_some_and(|created| time < created.0)
    };
    let Some(Stored {
        metadata,
        spec: EarlierVersion { version, .. },
    }) = newest
    else {
        return Ok(ledger
            .steps
            .first()
            .is_some_and(|step| predates_the_cluster(step.at)));
    };
    if let Some(uid) = &version.cluster_uid {
        return Ok(*uid != ledger.cluster_uid);
    }
    let map = live::get(&store.client).await?.map(|map| map.metadata);
    if map
        .as_ref()
        .is_some_and(|map| map.uid == version.object_uid)
    {
        return Ok(false);
    }
    // In its own cluster, a version is stored after the write that it holds.
    let is_from_the_future = version.revision > revision(metadata.resource_version.as_deref());
    // A guard saves a version of one map only until that map is deleted, and so before the next is made.
    let map_created = map.and_then(|map| map.creation_timestamp);
    let was_stored_beside_another_map =
        !version.deleted && map_created.is_some() && metadata.creation_timestamp > map_created;
    Ok(is_from_the_future
        || was_stored_beside_another_map
        || predates_the_cluster(version.changed_at))
}
