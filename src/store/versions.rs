//! Names, finds and reads the saved versions of the map.

use std::collections::BTreeSet;

use kube::api::ObjectMeta;

use super::collection::Spec;
use super::{OUTCOME_LABEL, Store, migrate};
use crate::history::{Ledger, Version};

impl Spec for Version {
    fn describe(&self, metadata: &mut ObjectMeta) {
        let labels = metadata.labels.get_or_insert_default();
        labels.insert(OUTCOME_LABEL.to_owned(), self.outcome.name().to_owned());
    }
}

impl Version {
    /// The number is padded, so that `kubectl get` lists the versions in order.
    pub fn name(number: u64) -> String {
        format!("v{number:06}")
    }

    pub fn number_in(metadata: &ObjectMeta) -> Option<u64> {
        metadata.name.as_ref()?.strip_prefix('v')?.parse().ok()
    }

    /// Takes a version as it was read from the store, and marks it as this ledger's if it is.
    pub fn opened_with(self, ledger: &Ledger) -> Self {
        migrate::with_cluster(self, ledger)
    }

    pub fn belongs_to(&self, ledger: &Ledger) -> bool {
        self.cluster_uid.as_ref() == Some(&ledger.cluster_uid)
    }
}

impl Store {
    /// The numbers that are in use, whichever cluster or release those versions came from.
    pub async fn version_numbers(&self) -> kube::Result<BTreeSet<u64>> {
        Ok(self
            .versions
            .list_metadata()
            .await?
            .iter()
            .filter_map(Version::number_in)
            .collect())
    }

    /// Gives `None` for a version that is missing or unreadable, or was saved in another cluster.
    pub async fn own_version(&self, number: u64, ledger: &Ledger) -> kube::Result<Option<Version>> {
        let version = self.versions.get(&Version::name(number)).await?;
        Ok(version
            .map(|version| version.opened_with(ledger))
            .filter(|version| version.belongs_to(ledger)))
    }
}
