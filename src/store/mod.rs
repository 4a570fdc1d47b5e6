//! What the guard stores in its own namespace, and for how long.

mod activity;
mod admitted_writes;
mod collection;
#[cfg(test)]
mod crds;
mod ledger;
mod migrate;
pub mod nodes;
mod occurrence;
pub mod pending_writes;
mod record;
mod retention;
#[cfg(test)]
mod stored_formats;
#[cfg(test)]
pub mod tests;
mod unreviewed;
mod versions;

use std::sync::Arc;

use k8s_openapi::api::core::v1::Namespace;
use kube::api::ObjectMeta;
use kube::{Api, Client};
use tokio::sync::OnceCell;

pub use activity::{ADD_FIELD_MANAGER, RESTORE_FIELD_MANAGER};
pub use collection::{Amended, Collection, Found, Spec, Stored};
pub use occurrence::Occurrence;
pub use record::{Activity, Record, RecordVerdict};
pub use retention::Retention;
pub use unreviewed::{IN_AWS, step_change};

use crate::aws_auth::NAMESPACE;
use crate::history::{StoredLedger, Version, Watching};
use crate::kube_api::is_permanent;

/// Objects of this kind hold what the guard knows of the cluster and could not learn again.
pub const STATE_KIND: &str = "AwsAuthState";
/// It says which of those an object is.
pub const STATE_LABEL: &str = "aws-auth-guard.io/state";
/// It lets a reader pick out the versions that lost access without loading them all.
const OUTCOME_LABEL: &str = "aws-auth-guard.io/outcome";

fn label_state(metadata: &mut ObjectMeta, state: &str) {
    metadata
        .labels
        .get_or_insert_default()
        .insert(STATE_LABEL.to_owned(), state.to_owned());
}

#[derive(Clone)]
pub struct Store {
    pub client: Client,
    pub records: Collection<Record>,
    /// The records of allowed writes have their own kind, and their own limit.
    pub changes: Collection<Record>,
    pub versions: Collection<Version>,
    pub ledger: Collection<StoredLedger>,
    pub watching: Collection<Watching>,
    kube_system: Arc<OnceCell<ObjectMeta>>,
}

impl Store {
    /// With no namespace it can only list, across all of them.
    pub fn new(client: &Client, namespace: Option<&str>) -> Self {
        Self {
            client: client.clone(),
            records: Collection::new(client, namespace, "AwsAuthRecord"),
            changes: Collection::new(client, namespace, "AwsAuthChange"),
            versions: Collection::new(client, namespace, "AwsAuthVersion"),
            ledger: Collection::new(client, namespace, STATE_KIND),
            watching: Collection::new(client, namespace, STATE_KIND),
            kube_system: Arc::default(),
        }
    }

    /// Identifies the cluster. The namespace kube-system lives as long as the cluster does, and no
    /// backup can carry its uid into another.
    pub async fn cluster_uid(&self) -> kube::Result<&str> {
        Ok(self.kube_system().await?.uid.as_deref().unwrap_or_default())
    }

    async fn kube_system(&self) -> kube::Result<&ObjectMeta> {
        let read = async || {
            Ok(Api::<Namespace>::all(self.client.clone())
                .get(NAMESPACE)
                .await?
                .metadata)
        };
        self.kube_system.get_or_try_init(read).await
    }

    /// Creates the record, or counts it into the one of the same name. Gives the result as it is stored.
    pub async fn add(&self, occurrence: &Occurrence) -> kube::Result<Occurrence> {
        let mut added = match self.cluster_uid().await {
            Ok(uid) => occurrence.clone().in_cluster(uid),
            // A record that names no cluster is still worth having in the audit.
            Err(error) if is_permanent(&error) => occurrence.clone(),
            Err(error) => return Err(error),
        };
        let collection = if added.record.verdict == RecordVerdict::Allowed {
            &self.changes
        } else {
            &self.records
        };
        loop {
            match collection
                .amend(&added.name, |stored| stored.absorb(&added.record))
                .await?
            {
                Amended::Written(record) | Amended::AsItWas(record) => {
                    return Ok(Occurrence { record, ..added });
                }
                Amended::Missing if collection.create(&added.name, &added.record).await? => {
                    return Ok(added);
                }
                // Another replica has just created it.
                Amended::Missing => {}
                Amended::Unreadable => added.name += "-1",
            }
        }
    }
}
