//! What the guard stores in its own namespace, and for how long.

mod activity;
mod collection;
mod labels;
mod ledger;
mod let_through;
pub mod nodes;
mod occurrence;
#[cfg(test)]
mod properties;
mod record;
#[cfg(test)]
mod replay;
mod retention;
#[cfg(test)]
mod sequences;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod stored_formats;
#[cfg(test)]
pub mod tests;
mod unreviewed;

pub use activity::RESTORE_FIELD_MANAGER;
pub use collection::{Amended, Collection, Spec, Stored};
pub use occurrence::Occurrence;
pub use record::{Activity, Record, RecordVerdict};
pub use retention::{Needed, Retention};
pub use unreviewed::IN_AWS;

use kube::Client;

use crate::history::earlier_admins::EarlierAdmins;
use crate::history::{StoredLedger, Version, Watching};

/// What the guard knows of the cluster and could not learn again.
pub const STATE_KIND: &str = "AwsAuthState";

pub const STATE_LABEL: &str = "aws-auth-guard.io/state";

#[derive(Clone)]
pub struct Store {
    pub client: Client,
    pub records: Collection<Record>,
    /// Records of allowed writes. An earlier release's `audit` would fail on them among the others.
    pub changes: Collection<Record>,
    pub versions: Collection<Version>,
    pub ledger: Collection<StoredLedger>,
    pub watching: Collection<Watching>,
    pub earlier_admins: Collection<EarlierAdmins>,
}

impl Store {
    pub fn new(client: &Client, namespace: Option<&str>) -> Self {
        Self {
            client: client.clone(),
            records: Collection::new(client, namespace, "AwsAuthRecord"),
            changes: Collection::new(client, namespace, "AwsAuthChange"),
            versions: Collection::new(client, namespace, "AwsAuthVersion"),
            ledger: Collection::new(client, namespace, STATE_KIND),
            watching: Collection::new(client, namespace, STATE_KIND),
            earlier_admins: Collection::new(client, namespace, STATE_KIND),
        }
    }

    /// Creates the record or folds into it. Gives the record as it now stands.
    pub async fn add(&self, Occurrence { name, record, .. }: &Occurrence) -> kube::Result<Record> {
        let collection = if record.verdict == RecordVerdict::Allowed {
            &self.changes
        } else {
            &self.records
        };
        let mut name = name.clone();
        loop {
            match collection
                .amend(&name, |stored| stored.absorb(record))
                .await?
            {
                Amended::Written(stored) | Amended::AsItWas(stored) => return Ok(stored),
                Amended::Missing if collection.create(&name, record).await? => {
                    return Ok(record.clone());
                }
                Amended::Missing => {}
                Amended::Unreadable => name += "-1",
            }
        }
    }

    /// The newest that this release can read, and the highest number in use.
    pub async fn latest_version(&self) -> kube::Result<(Option<Version>, u64)> {
        let mut numbers: Vec<u64> = self
            .versions
            .list_metadata()
            .await?
            .iter()
            .filter_map(Version::number_in)
            .collect();
        numbers.sort_unstable();
        let highest = numbers.last().copied().unwrap_or_default();
        while let Some(number) = numbers.pop() {
            if let Some(version) = self
                .versions
                .get(&Version::name(number))
                .await?
                .filter(|version| version.document().is_ok())
            {
                return Ok((Some(version), highest));
            }
        }
        Ok((None, highest))
    }
}
