//! Reads and writes the ledger of access, which any replica, watcher or command may change at once.

use anyhow::Result;
use jiff::Timestamp;
use kube::api::ObjectMeta;

use super::Store;
use super::collection::{Amended, Stored};
use super::record::{Activity, Record};
use crate::access::Facts;
use crate::history::earlier_admins::EarlierAdmins;
use crate::history::{AdmittedWrite, Ledger, StoredLedger, Version, Watching};
use crate::kube_api::is_permanent;
use crate::rules::{Approval, Policy};

/// A guard whose custom resources are older than it is keeps no state.
fn if_kept<T>(read: kube::Result<Option<T>>) -> kube::Result<Option<T>> {
    read.or_else(|error| {
        if is_permanent(&error) {
            Ok(None)
        } else {
            Err(error)
        }
    })
}

impl Store {
    pub async fn stored_ledger(&self) -> kube::Result<Option<StoredLedger>> {
        if_kept(self.ledger.get(StoredLedger::NAME).await)
    }

    /// Where none is stored, it starts from what an earlier release left. `versions` is listed after it was read.
    pub async fn open_ledger(
        &self,
        stored: Option<&StoredLedger>,
        versions: &[ObjectMeta],
        policy: &Policy,
    ) -> Result<Ledger> {
        if let Some(stored) = stored {
            return stored.open();
        }
        let unsettled = versions
            .iter()
            .filter(|own| Version::may_need_attention(own))
            .filter_map(Version::number_in)
            .min();
        let mut ledger = Ledger::starting(
            unsettled,
            versions
                .iter()
                .filter_map(Version::number_in)
                .max()
                .unwrap_or_default(),
        );
        if let Some(earlier) = if_kept(self.earlier_admins.get(EarlierAdmins::NAME).await)? {
            ledger.adopt(&earlier, &AdmittedWrite::all_in(self, false).await?, policy);
        }
        Ok(ledger)
    }

    /// Each that was armed at any time since the last whole pass: by `allow`, in a write that the webhook saw, or on the live map.
    pub async fn approvals_since(
        &self,
        watching: &Watching,
        live: &Facts,
    ) -> kube::Result<Vec<Approval>> {
        let armed = |Stored { spec, .. }: Stored<Record>| {
            let is_recent = spec.activity.contains(&Activity::Armed)
                && Some(spec.last_seen) >= watching.last_read;
            is_recent.then(|| Approval::on_map(&spec.overrides, live.mapped(), spec.last_seen))
        };
        let recorded = if_kept(
            self.changes
                .list("", armed)
                .await
                .map(|listing| Some(listing.items)),
        )?;
        let on_map = live
            .document()
            .map(|map| Approval::on_map(&map.annotations, live.mapped(), Timestamp::now()));
        Ok(watching
            .armed_since_last_read()
            .into_iter()
            .chain(recorded.unwrap_or_default())
            .chain(on_map)
            .collect())
    }

    /// False if someone else has changed it since `old` was read.
    pub async fn replace_ledger(
        &self,
        old: Option<&StoredLedger>,
        new: &StoredLedger,
    ) -> kube::Result<bool> {
        let Some(old) = old else {
            return self.ledger.create(StoredLedger::NAME, new).await;
        };
        let replace = |current: &mut StoredLedger| {
            if current == old {
                current.clone_from(new);
            }
        };
        Ok(old == new
            || matches!(
                self.ledger.amend(StoredLedger::NAME, replace).await?,
                Amended::Written(_)
            ))
    }
}
