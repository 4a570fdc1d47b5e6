//! Saves each distinct state of the aws-auth ConfigMap as a version.
//!
//! The states come from a watch and not from the webhook, because a write that the webhook allowed
//! may still fail.

use anyhow::Result;
use jiff::Timestamp;
use tokio::task::spawn_blocking;

use super::loaded::LoadedHistory;
use crate::aws_auth::{RecentReadings, Snapshot};
use crate::history::{Outcome, Version, loses_access};
use crate::rules::ClusterState;

/// What the metrics count about a version. Only the process that stored it gets this.
#[derive(Default)]
pub struct NewVersion {
    pub number: u64,
    pub is_mass_removal: bool,
    pub new_admins: usize,
}

impl LoadedHistory {
    /// Gives `None` if the snapshot is no new state, or if someone else has saved it.
    pub async fn save_version(
        &mut self,
        snapshot: &Snapshot,
        state: &ClusterState,
    ) -> Result<Option<NewVersion>> {
        loop {
            self.confirm_latest().await?;
            if self.has_passed(snapshot).await? {
                return Ok(None);
            }
            match &self.latest {
                None if snapshot.document.is_none() => return Ok(None),
                Some(latest) if latest.holds(snapshot.document.as_ref())? => {
                    self.note_annotations(snapshot).await?;
                    return Ok(None);
                }
                _ => {}
            }

            let (version, counted) = self.judged_version(snapshot, state).await?;
            let number = version.number;
            if self
                .store
                .versions
                .create(&Version::name(number), &version)
                .await?
            {
                self.set_latest(version);
                return Ok(Some(counted));
            }
            // Usually another replica has just saved the same state under that number.
            let theirs = self.store.own_version(number, &self.ledger).await?;
            let is_next = |theirs: &Version| {
                self.latest
                    .as_ref()
                    .is_none_or(|latest| theirs.revision > latest.revision)
            };
            match theirs.filter(|theirs| is_next(theirs) && theirs.document().is_ok()) {
                Some(theirs) => {
                    let is_this_state = theirs.revision == snapshot.revision;
                    self.set_latest(theirs);
                    if is_this_state {
                        return Ok(None);
                    }
                }
                None => self.list_versions().await?,
            }
        }
    }

    /// Makes sure that the latest version is still stored, and reads what others have added to it.
    pub(super) async fn confirm_latest(&mut self) -> Result<()> {
        let Some(latest) = &self.latest else {
            return Ok(());
        };
        match self.store.own_version(latest.number, &self.ledger).await? {
            Some(stored)
                if stored.revision == latest.revision
                    && stored.last_revision() >= latest.last_revision() =>
            {
                self.set_latest(stored)
            }
            _ => self.list_versions().await?,
        }
        Ok(())
    }

    /// Whether this state, or a later one, is saved already.
    async fn has_passed(&mut self, snapshot: &Snapshot) -> Result<bool> {
        let Some(saved) = self.latest.as_ref().map(Version::last_revision) else {
            return Ok(false);
        };
        if snapshot.revision >= saved {
            return Ok(snapshot.revision == saved);
        }
        if Snapshot::take(&self.store.client).await?.revision >= saved {
            return Ok(true);
        }
        // The saved version is ahead of the live map, so etcd itself was restored. The history starts over.
        self.latest = None;
        Ok(false)
    }

    async fn note_annotations(&mut self, snapshot: &Snapshot) -> Result<()> {
        let (Some(latest), Some(map)) = (&self.latest, &snapshot.document) else {
            return Ok(());
        };
        if map.annotations != *latest.final_overrides() {
            let note = |stored: &mut Version| {
                *stored = stored.clone().opened_with(&self.ledger);
                stored.note_overrides(snapshot.revision, &map.annotations);
            };
            if let Some(amended) = self
                .store
                .versions
                .amend(&Version::name(latest.number), note)
                .await?
                .spec()
            {
                self.set_latest(amended);
            }
        }
        Ok(())
    }

    /// A large map takes a while to parse, so this works on another thread.
    async fn judged_version(
        &self,
        snapshot: &Snapshot,
        state: &ClusterState,
    ) -> Result<(Version, NewVersion)> {
        let number = self.next_number();
        let cluster_uid = self.ledger.cluster_uid.clone();
        let latest = self.latest.clone();
        let snapshot = snapshot.clone();
        let state = state.clone();
        spawn_blocking(move || {
            let (version, counted) =
                next_version(latest.as_ref(), number, &cluster_uid, &snapshot, &state)?;
            Ok((version.packed()?, counted))
        })
        .await?
    }
}

/// The version is pending if it loses protected access. The fold gives it its final outcome.
fn next_version(
    latest: Option<&Version>,
    number: u64,
    cluster_uid: &str,
    snapshot: &Snapshot,
    state: &ClusterState,
) -> Result<(Version, NewVersion)> {
    let Some(latest) = latest else {
        let mut version = Version::first(number, cluster_uid, snapshot, Timestamp::now());
        version.starts_over = number > 1;
        return Ok((
            version,
            NewVersion {
                number,
                ..NewVersion::default()
            },
        ));
    };
    let mut version = latest.next(number, cluster_uid, snapshot, Timestamp::now())?;
    let policy = state.policy.for_losses();
    let states = version.change_from(latest, &state.facts, &RecentReadings::default())?;
    let write = version.as_write(&states);
    let diffs = policy
        .on(&states.before)
        .difference(*policy.on(&states.after));
    let counted = NewVersion {
        number,
        is_mass_removal: policy.is_mass_removal(&write),
        new_admins: diffs.iter().filter(|diff| diff.makes_an_admin()).count(),
    };
    if loses_access(&write, &policy.judge(&write)) {
        version.outcome = Outcome::Pending;
    }
    Ok((version, counted))
}
