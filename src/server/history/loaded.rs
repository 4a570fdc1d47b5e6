//! The part of the stored history that a process holds in memory, and how it notices that the
//! stored objects have been replaced under it.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use serde_json::json;

use crate::history::{Ledger, Needed, Position, StoredLedger, Version, Versions};
use crate::kube_api::is_permanent;
use crate::log;
use crate::rules::Policy;
use crate::store::{Found, Store};

/// One fold takes at most this many versions, since each may be a megabyte.
const VERSIONS_AT_ONCE: usize = 20;

pub struct LoadedHistory {
    pub store: Store,
    /// It is ahead of the stored one for as long as it cannot be written.
    pub ledger: Ledger,
    /// The ledger as it was last read or written.
    pub(super) stored: Found<StoredLedger>,
    /// The version at which the stored ledger stands, while the one in memory is ahead of it.
    pub(super) stored_checkpoint: Option<u64>,
    /// The numbers that versions are known to have, whichever cluster they came from.
    pub(super) numbers: BTreeSet<u64>,
    /// This cluster's newest version.
    pub(super) latest: Option<Version>,
    /// The versions that the next fold needs.
    pub(super) window: Arc<Versions>,
}

impl LoadedHistory {
    pub async fn load(store: Store, policy: &Policy) -> Result<Self> {
        // Nothing may be stored until it can say which cluster it is of.
        store.cluster_uid().await?;
        let stored = find_ledger(&store).await?;
        let ledger = store
            .open_ledger(stored.as_ref().readable(), policy)
            .await?;
        let mut history = Self {
            store,
            ledger,
            stored,
            stored_checkpoint: None,
            numbers: BTreeSet::new(),
            latest: None,
            window: Arc::default(),
        };
        history.list_versions().await?;
        Ok(history)
    }

    /// Takes over what another replica, a watcher or a command has written to the ledger.
    ///
    /// If the ledger was deleted, or a backup was put in its place, the one in memory is the better
    /// one: it knows the live state and its open losses. It is kept, and the next round stores it again.
    pub async fn refresh_ledger(&mut self, policy: &Policy) -> Result<()> {
        let found = find_ledger(&self.store).await?;
        if found == self.stored {
            return Ok(());
        }
        let current = found.as_ref().readable().and_then(StoredLedger::current);
        let own = current.filter(|ledger| ledger.cluster_uid == self.ledger.cluster_uid);
        let was_never_stored = self.ledger.written_at == Ledger::default().written_at;
        match (own, &found) {
            (Some(ledger), _) if ledger.written_at >= self.ledger.written_at => {
                self.ledger = ledger
            }
            (_, Found::Unreadable) => {}
            (_, _) if was_never_stored => {
                self.ledger = self
                    .store
                    .open_ledger(found.as_ref().readable(), policy)
                    .await?
            }
            (own, found) => {
                log::info(
                    "the stored history was replaced, so it goes on from the live state",
                    json!({}),
                );
                if let (None, Found::Readable(of_another_cluster)) = (own, found) {
                    self.store.set_aside(of_another_cluster).await?;
                }
                self.list_versions().await?;
            }
        }
        self.stored = found;
        Ok(())
    }

    /// Finds this cluster's newest version among all that are stored. If the one in memory is no
    /// longer there, it is saved again, so that the next write has something to be compared with.
    pub async fn list_versions(&mut self) -> Result<()> {
        loop {
            self.numbers = match self.store.version_numbers().await {
                // Whoever saves a version reports such a refusal.
                Err(error) if is_permanent(&error) => return Ok(()),
                numbers => numbers?,
            };
            self.window = Arc::default();
            let known_revision = self
                .latest
                .as_ref()
                .map_or(self.ledger.state.map_revision, |latest| latest.revision);
            for &number in self.numbers.iter().rev() {
                let version = self.store.own_version(number, &self.ledger).await?;
                if let Some(version) = version.filter(|version| {
                    version.revision >= known_revision && version.document().is_ok()
                }) {
                    self.latest = Some(version);
                    return Ok(());
                }
            }
            let Some(latest) = &self.latest else {
                return Ok(());
            };
            let again = latest.saved_again(self.next_number());
            if self
                .store
                .versions
                .create(&Version::name(again.number), &again)
                .await?
            {
                self.set_latest(again);
                return Ok(());
            }
        }
    }

    /// A number is never used twice, even if the versions were deleted.
    pub(super) fn next_number(&self) -> u64 {
        let highest = self.numbers.last().copied().unwrap_or_default();
        highest
            .max(self.latest_number())
            .max(self.ledger.state.assessed.version)
            .saturating_add(1)
    }

    pub fn latest_number(&self) -> u64 {
        self.latest.as_ref().map_or(0, |latest| latest.number)
    }

    pub(super) fn set_latest(&mut self, version: Version) {
        self.numbers.insert(version.number);
        if self.window.len() <= VERSIONS_AT_ONCE || self.window.contains_key(&version.number) {
            Arc::make_mut(&mut self.window).insert(version.number, version.clone());
        }
        self.latest = Some(version);
    }

    /// What retention must keep.
    pub fn needed(&self) -> Needed {
        let mut needed = self.ledger.needed();
        // A command folds from the stored checkpoint, which is behind if the ledger could not be written.
        if let Some(version) = self.stored_checkpoint {
            needed.versions_from = needed.versions_from.min(version);
        }
        needed
    }

    /// The last version and the last step that there are.
    pub fn end(&self) -> Position {
        Position {
            version: self.latest_number(),
            step: self.ledger.last_step_number(),
        }
    }

    /// Loads the version at the checkpoint and those that follow. Says whether more are left.
    pub(super) async fn load_window(&mut self, ledger: &Ledger) -> Result<bool> {
        let checkpoint = ledger.state.assessed.version;
        let latest = self.latest_number();
        let mut loaded = Arc::unwrap_or_clone(std::mem::take(&mut self.window));
        let mut window = Versions::new();
        let following = self
            .numbers
            .iter()
            .copied()
            .filter(|&number| number > checkpoint && number <= latest);
        for number in std::iter::once(checkpoint).chain(following) {
            if window.len() > VERSIONS_AT_ONCE {
                self.window = window.into();
                return Ok(true);
            }
            let version = match loaded.remove(&number) {
                None if number > 0 => self.version(number).await?,
                cached => cached,
            };
            // A version that a backup brought back is older than the checkpoint, and is never folded.
            let is_needed = |version: &Version| {
                number == checkpoint
                    || version.starts_over
                    || version.revision > ledger.state.map_revision
            };
            window.extend(version.filter(is_needed).map(|version| (number, version)));
        }
        self.window = window.into();
        Ok(false)
    }

    /// One of this cluster's versions, from memory if it is there.
    pub(super) async fn version(&self, number: u64) -> kube::Result<Option<Version>> {
        if let Some(version) = self.window.get(&number) {
            return Ok(Some(version.clone()));
        }
        match self.store.own_version(number, &self.ledger).await {
            Err(error) if is_permanent(&error) => Ok(None),
            version => version,
        }
    }
}

/// A ledger that may not be read is treated like one that cannot: the history goes on in memory.
async fn find_ledger(store: &Store) -> kube::Result<Found<StoredLedger>> {
    match store.find_ledger().await {
        Err(error) if is_permanent(&error) => Ok(Found::Unreadable),
        found => found,
    }
}
