//! Judges again the few writes for which the watched state, which may lag, is not good enough.
//!
//! Those are a write that takes away something that an admin may rest on, one that relies on an
//! approval with no end, and one that may make an admin who is not on the list. They are judged on
//! RBAC as it is right now, on the history once it has caught up, and together with the writes that
//! any replica has just allowed.

use std::time::Duration;

use kube::Client;
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;

use super::concurrent::{ConcurrentWrites, pending_write};
use super::judged::Judged;
use crate::access::Facts;
use crate::aws_auth::{Document, Snapshot, revision};
use crate::rules::{Comparison, Verdict};
use crate::server::history::Progress;
use crate::server::{Audit, WatchedState};
use crate::sources::kube::rbac;
use crate::store::pending_writes::Risk;

const MAX_TIME_TO_READ: Duration = Duration::from_millis(900);

pub struct SecondLook {
    client: Client,
    progress: watch::Receiver<Option<Progress>>,
    /// Only one review reads RBAC at a time, since each reading holds every binding.
    reading: Semaphore,
    removals: ConcurrentWrites,
    grants: ConcurrentWrites,
}

/// Whether a write needs a second look, after a first one on the watched state.
pub fn is_needed(judged: &Judged) -> bool {
    needs_a_fresh_reading(judged) || pending_write(judged, Risk::UnlistedAdmin).is_some()
}

/// Whether the map and RBAC must be read from the API server. A write that passes and takes nothing
/// away needs no reading: any write that the watches lack is still among the pending ones.
fn needs_a_fresh_reading(judged: &Judged) -> bool {
    if makes_an_unlisted_admin(judged) {
        return true;
    }
    if judged.attempt.rbac.is_some() {
        return pending_write(judged, Risk::Lockout).is_some();
    }
    let has_approval_without_end = |facts: &Facts| {
        facts.document().is_some_and(|map| {
            map.annotations.allow_removal.is_some() && map.annotations.allow_until.is_none()
        })
    };
    if !judged.decision.violations.is_empty() && judged.states.iter().any(has_approval_without_end)
    {
        return true;
    }
    judged.decision.verdict != Verdict::Denied && pending_write(judged, Risk::Lockout).is_some()
}

/// Such a write may be a repair, which only a history that has caught up can tell.
fn makes_an_unlisted_admin(judged: &Judged) -> bool {
    let policy = &judged.policy;
    policy.allowed_admins.is_set()
        && !Comparison::new(policy, &judged.write())
            .new_unlisted_admins()
            .is_empty()
}

impl SecondLook {
    pub fn new(audit: &Audit) -> Self {
        Self {
            client: audit.client.clone(),
            progress: audit.progress.clone(),
            reading: Semaphore::new(1),
            removals: ConcurrentWrites::new(audit, Risk::Lockout),
            grants: ConcurrentWrites::new(audit, Risk::UnlistedAdmin),
        }
    }

    /// Judges the write again. `first` is how it was judged on the watched state.
    pub async fn judge(&self, first: Judged, watched: &WatchedState) -> Judged {
        let now = if needs_a_fresh_reading(&first) {
            self.fresh_facts(&first, watched).await
        } else {
            self.watched_facts(watched).await
        };
        let mut alone = first.on(&now.facts, now.is_fresh);
        if alone.attempt.rbac.is_some() {
            alone.object_uid = now.map_uid;
        }
        if alone.decision.verdict == Verdict::Denied {
            return alone;
        }
        let (beside_removals, beside_grants) = tokio::join!(
            self.removals.judge(&alone, &now.facts),
            self.grants.judge(&alone, &now.facts)
        );
        let worse = beside_removals.into_iter().chain(beside_grants);
        let worst = worse.max_by_key(|judged| judged.decision.verdict == Verdict::Denied);
        worst.unwrap_or(alone)
    }

    async fn watched_facts(&self, watched: &WatchedState) -> CurrentFacts {
        let mut facts = watched.get().await.facts;
        if let Some(Progress { stored_aws, .. }) = self.progress.borrow().as_ref() {
            facts.eks = stored_aws.eks.clone();
            facts.iam = stored_aws.iam.clone();
        }
        CurrentFacts {
            facts,
            is_fresh: false,
            map_uid: None,
        }
    }

    async fn fresh_facts(&self, first: &Judged, watched: &WatchedState) -> CurrentFacts {
        let reviewed_revision = revision(
            first
                .states
                .before
                .document()
                .and_then(|map| map.resource_version.as_deref()),
        );
        let mut progress = self.progress.clone();
        let has_caught_up = |progress: &Option<Progress>| {
            progress
                .as_ref()
                .is_some_and(|progress| progress.map_revision >= reviewed_revision)
        };
        let history = async { progress.wait_for(has_caught_up).await.is_ok() };
        let read = async {
            let _permit = self.reading.acquire().await.ok()?;
            tokio::try_join!(Snapshot::take(&self.client), rbac::read_once(&self.client)).ok()
        };
        // If the reading takes too long, the watches have had that time to catch up.
        let (read, _) = tokio::join!(
            timeout(MAX_TIME_TO_READ, read),
            timeout(MAX_TIME_TO_READ, history)
        );

        let mut now = self.watched_facts(watched).await;
        if let Ok(Some((snapshot, rbac))) = read {
            now.set_map(snapshot.document);
            now.facts.rbac = rbac;
            now.map_uid = snapshot.uid;
            now.is_fresh = true;
        }
        now
    }
}

struct CurrentFacts {
    facts: Facts,
    /// The map and RBAC come from the API server, and not from the watches.
    is_fresh: bool,
    map_uid: Option<String>,
}

impl CurrentFacts {
    fn set_map(&mut self, map: Option<Document>) {
        // The watch has usually parsed this very text already.
        if !self.facts.map.is_whole() || self.facts.document() != map.as_ref() {
            self.facts = self.facts.with_map(map);
        }
    }
}
