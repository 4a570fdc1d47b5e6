//! The saved versions, and the losses that are open as of the live map.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;

use super::connection::Connection;
use crate::aws_auth::Snapshot;
use crate::repair::history::open_losses::{Assessment, Assessor, Versions};
use crate::repair::history::{LetThrough, Outcome, Version};
use crate::rules::ClusterState;
use crate::sources::kube::live;
use crate::store::Store;

/// For a replica to store the record of a write that it has just let through.
const SETTLING_TIME: Duration = Duration::from_millis(1500);

pub struct Saved {
    /// In the namespace that holds them.
    pub store: Store,
    pub versions: Versions,
    /// Counting those that cannot be read.
    highest: u64,
}

pub struct Assessed {
    pub saved: Saved,
    pub live: Option<ConfigMap>,
    pub assessment: Assessment,
    /// The live map as a version, if the guard has not saved it. It is among the others too.
    pub unsaved: Option<Version>,
}

impl Saved {
    pub async fn read(connection: &Connection) -> Result<Self> {
        let store = connection.store().await;
        let stored = connection.list(&store.versions).await?;
        let namespace = stored.first().and_then(|version| version.metadata.namespace.clone());
        ensure!(
            stored.iter().all(|version| version.metadata.namespace == namespace),
            "there are saved versions in several namespaces (kubectl get awsauthversions -A); pass --namespace"
        );
        let store = namespace.map_or(store, |namespace| Store::new(&connection.client, Some(&namespace)));
        let highest =
            store.versions.list_metadata().await?.iter().filter_map(Version::number_in).max().unwrap_or_default();
        Ok(Self {
            store,
            versions: stored.into_iter().map(|stored| (stored.spec.number, stored.spec)).collect(),
            highest,
        })
    }

    pub fn get(&self, number: u64) -> Result<&Version> {
        self.versions
            .get(&number)
            .with_context(|| format!("there is no saved version {number}; aws-auth-guard history lists them"))
    }
}

impl Assessed {
    pub async fn read(connection: &Connection, state: &ClusterState) -> Result<Self> {
        let first = Self::read_once(connection, state).await?;
        if first.assessment.unreviewed.is_empty() || first.assessment.lossy.is_empty() {
            return Ok(first);
        }
        tokio::time::sleep(SETTLING_TIME).await;
        Self::read_once(connection, state).await
    }

    async fn read_once(connection: &Connection, state: &ClusterState) -> Result<Self> {
        let mut saved = Saved::read(connection).await?;
        let live = live::get(&connection.client).await?;
        let snapshot = match &live {
            Some(map) => Snapshot::of(map),
            None => Snapshot { document: None, ..Snapshot::take(&connection.client).await.unwrap_or_default() },
        };
        // With the guard down, the history has not heard of the last change.
        let latest = saved.versions.values().rev().find(|version| version.document().is_ok());
        let latest =
            latest.context("there is no saved version to restore; the guard saves one when it first sees the map")?;
        let unsaved = (!latest.holds(snapshot.document.as_ref())?)
            .then(|| Version::after(Some(latest), saved.highest, &snapshot, state, Timestamp::now()));
        let unsaved = unsaved.transpose()?;
        saved.versions.extend(unsaved.clone().map(|version| (version.number, version)));
        let is_unsettled = |version: &Version| {
            version.outcome == Outcome::Pending || (version.needs_attention() && version.damage.is_none())
        };
        let records = if saved.versions.values().any(is_unsettled) {
            LetThrough::all_in(&saved.store).await?
        } else {
            Vec::new()
        };
        let assessor = Assessor { records: &records, state, is_overdue: &|_| true, complete_through: u64::MAX };
        Ok(Self { assessment: assessor.assess(&mut saved.versions), saved, live, unsaved })
    }
}
