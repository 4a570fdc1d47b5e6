//! Converts what earlier releases stored. Nothing outside the store knows that those formats exist.
//!
//! | Stored by an earlier release | Converted in |
//! |---|---|
//! | Versions that list their own open and accepted losses | `versions.rs` |
//! | The state `admins`, with the admins by binding and their losses | `admins.rs` |
//! | The state `access` in format 1 | `ledger.rs` |
//! | Versions, records and the state `watch` that name no cluster | `origin.rs` |
//! | Access entries that a watcher read from the wrong cluster | `wrong_cluster.rs` |
//!
//! The result is a ledger of today's format. The old objects stay as they are.

mod admins;
mod ledger;
mod origin;
#[cfg(test)]
pub mod tests;
mod versions;
mod wrong_cluster;

use anyhow::Result;
use jiff::Timestamp;

pub use origin::{is_of_cluster, with_cluster};
pub use versions::carry_break_glass_reasons_forward;
pub use wrong_cluster::{forget_wrong_cluster, was_filled_from_wrong_cluster};

use self::admins::EarlierAdmins;
use self::versions::EarlierVersions;
use super::{Record, Store};
use crate::access::Fact;
use crate::history::{Conversion, Ledger, StoredLedger};
use crate::kube_api::is_permanent;
use crate::rules::Policy;
use crate::sources::kube::rbac;

/// Builds this cluster's ledger where none of today's format is stored. That includes a first
/// install, where there is nothing to convert, and a ledger that someone has deleted.
pub async fn convert(
    store: &Store,
    stored: Option<&StoredLedger>,
    policy: &Policy,
) -> Result<Ledger> {
    let cluster_uid = or_default_if_refused(store.cluster_uid().await)?;
    let versions = EarlierVersions::read(store).await?;
    let mut ledger = match stored {
        Some(stored) => ledger::convert(stored)?,
        None => Ledger::default(),
    };
    ledger.cluster_uid = cluster_uid.to_owned();
    if stored.is_none() && versions.highest == 0 {
        return Ok(ledger);
    }
    if origin::is_from_another_cluster(store, versions.newest.as_ref(), &ledger).await? {
        ledger.state.assessed.version = versions.highest;
        ledger.start_over(cluster_uid);
        return Ok(ledger);
    }
    ledger.conversion = Some(Conversion {
        at: Timestamp::now(),
        through_version: versions.highest,
    });

    if stored.is_none() {
        let admins = store
            .ledger
            .of_type::<EarlierAdmins>()
            .get(EarlierAdmins::NAME)
            .await;
        let admins = or_default_if_refused(admins)?;
        let live_rbac: Fact<_> = or_default_if_refused(rbac::read_once(&store.client).await)?;
        let records = store.admitted_writes(&ledger).await?;
        let lost_bindings = admins::start_ledger(
            &mut ledger,
            admins.as_ref(),
            &live_rbac,
            &records,
            policy,
            versions.highest,
        );
        versions.replay(&mut ledger, &records, policy);
        ledger.state.incidents.extend(lost_bindings);
    }
    versions.apply_acceptances(&mut ledger);
    Ok(ledger)
}

/// An earlier chart may lack a custom resource, and an operator's role a right. Neither may stop a repair.
fn or_default_if_refused<T: Default>(read: kube::Result<T>) -> kube::Result<T> {
    match read {
        Err(error) if is_permanent(&error) => Ok(T::default()),
        read => read,
    }
}

/// The ranges that hold the map's resourceVersions that a record's write was judged against. The
/// first release kept only the first and the last of them.
pub fn reviewed_revisions(record: &Record) -> Vec<(u64, u64)> {
    let mut ranges: Vec<_> = record
        .revisions
        .iter()
        .map(|&revision| (revision, revision))
        .collect();
    if record.revisions.last() != Some(&record.last_revision) {
        ranges.push((record.first_revision, record.last_revision));
    }
    ranges
}
