//! Judges the few writes for which the watches are not good enough.
//!
//! Those are a write that takes away something that an admin may rest on, and one that relies on an
//! approval with no end. They are judged on RBAC as it is right now, on the history once it has
//! caught up, and together with the writes that any replica has just allowed.

use std::collections::BTreeMap;
use std::time::Duration;

use kube::Client;
use tokio::sync::{Mutex, Semaphore, watch};
use tokio::time::timeout;

use super::judged::Judged;
use crate::access::{BeforeAfter, Facts};
use crate::aws_auth::edit::{self, NewEntry};
use crate::aws_auth::{Document, Key, Snapshot, revision};
use crate::log;
use crate::rules::{BindingsMode, ClusterState, Policy, Verdict};
use crate::server::history::Progress;
use crate::server::{Audit, WatchedState};
use crate::sources::kube::rbac;
use crate::store::Collection;
use crate::store::pending_writes::{LONGEST_WAIT, PendingWrite, PendingWrites};
use crate::text::listed;

/// These two together stay within the two seconds that the webhook for bindings is given.
const MAX_TIME_TO_READ: Duration = Duration::from_millis(900);
const MAX_TIME_TO_ANNOUNCE: Duration = Duration::from_millis(900);

pub struct SecondLook {
    client: Client,
    progress: watch::Receiver<Option<Progress>>,
    /// Only one review reads RBAC at a time, since each reading holds every binding.
    reading: Semaphore,
    stored_writes: Collection<PendingWrites>,
    /// The pending writes as last seen, with this replica's own. They stand in while the store does not answer.
    known_writes: Mutex<PendingWrites>,
}

/// Whether a write needs a second look, after a first one on the watched state.
pub fn is_needed(judged: &Judged) -> bool {
    if let Some(write) = &judged.attempt.rbac {
        return !write.only_adds()
            && judged
                .states
                .before
                .rbac
                .seen()
                .is_some_and(|rbac| rbac.may_rest_on(write.object()));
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
    judged.decision.verdict != Verdict::Denied
        && !admins_left_to_bindings(&judged.states, &judged.policy).is_empty()
}

/// The new entries of the admins that a write to the map changes, and that only bindings keep admins.
/// They are given as the text of each of the map's keys.
fn admins_left_to_bindings(states: &BeforeAfter, policy: &Policy) -> BTreeMap<String, String> {
    let mut entries = BTreeMap::<_, Vec<NewEntry>>::new();
    if policy.bindings_mode != BindingsMode::Off {
        for diff in policy
            .on(&states.before)
            .difference(*policy.on(&states.after))
        {
            if let Some(entry) = diff.after.map_entry()
                && diff.before.admin.is_granted()
                && diff.after.bound().is_some()
            {
                entries.entry(entry.key).or_default().push(entry.into());
            }
        }
    }
    let as_text = |(key, entries): (_, Vec<NewEntry>)| {
        Some((
            Key::name(key).to_owned(),
            edit::appended(key, "", &entries)?,
        ))
    };
    entries.into_iter().filter_map(as_text).collect()
}

impl SecondLook {
    pub fn new(audit: &Audit) -> Self {
        Self {
            client: audit.client.clone(),
            progress: audit.progress.clone(),
            reading: Semaphore::new(1),
            stored_writes: PendingWrites::collection(&audit.client, &audit.namespace),
            known_writes: Mutex::default(),
        }
    }

    /// Judges the write again. `first` is how it was judged on the watched state.
    pub async fn judge(&self, first: Judged, watched: &WatchedState) -> Judged {
        let now = self.current_facts(&first, watched).await;
        let mut judged = first.on(&now.facts, now.is_fresh);
        if judged.attempt.rbac.is_some() {
            judged.object_uid = now.map_uid;
        }
        match pending_write(&judged) {
            Some(write) if judged.decision.verdict != Verdict::Denied => {
                self.beside_other_writes(judged, write, &now.facts).await
            }
            _ => judged,
        }
    }

    async fn current_facts(&self, first: &Judged, watched: &WatchedState) -> CurrentFacts {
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

        let ClusterState { facts, .. } = watched.get().await;
        let mut now = CurrentFacts {
            facts,
            is_fresh: false,
            map_uid: None,
        };
        if let Ok(Some((snapshot, rbac))) = read {
            now.set_map(snapshot.document);
            now.facts.rbac = rbac;
            now.map_uid = snapshot.uid;
            now.is_fresh = true;
        }
        if let Some(Progress { stored_aws, .. }) = self.progress.borrow().as_ref() {
            now.facts.eks = stored_aws.eks.clone();
            now.facts.iam = stored_aws.iam.clone();
        }
        now
    }

    /// Judges the write as if the pending ones were stored, and makes it pending if it still passes.
    /// The API server lets only one replica change the list at a time, so each sees those before it.
    async fn beside_other_writes(&self, alone: Judged, write: PendingWrite, now: &Facts) -> Judged {
        let mut known = self.known_writes.lock().await;
        let mut outcome = None;
        let mut judge_and_add = |pending: &mut PendingWrites| {
            outcome = worse_beside(&alone, pending, &write, now);
            let is_denied = outcome
                .as_ref()
                .is_some_and(|judged| judged.decision.verdict == Verdict::Denied);
            if !is_denied && !alone.attempt.dry_run {
                pending.add(write.clone());
            }
        };
        let mut last_seen = None;
        let announced = self
            .stored_writes
            .amend_or_create(PendingWrites::NAME, |pending| {
                judge_and_add(pending);
                last_seen = Some(pending.clone());
            });
        match (timeout(MAX_TIME_TO_ANNOUNCE, announced).await, last_seen) {
            (Ok(Ok(())), Some(stored)) => *known = stored,
            _ => {
                log::warn(
                    "cannot tell the other replicas of a write to an admin's access",
                    "the store did not take it in time",
                );
                judge_and_add(&mut known);
            }
        }
        outcome.unwrap_or(alone)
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

/// Gives `None` for a write that no other write can turn into a loss.
fn pending_write(judged: &Judged) -> Option<PendingWrite> {
    if let Some(write) = &judged.attempt.rbac {
        return Some(PendingWrite::to_rbac(write, judged.time));
    }
    let admins = admins_left_to_bindings(&judged.states, &judged.policy);
    if admins.is_empty() {
        None
    } else {
        Some(PendingWrite::to_map(
            judged.states.before.document()?,
            admins,
            judged.time,
        ))
    }
}

/// The judgement of the write beside the pending ones, if that finds a loss which it has not alone.
fn worse_beside(
    alone: &Judged,
    pending: &PendingWrites,
    write: &PendingWrite,
    now: &Facts,
) -> Option<Judged> {
    let mut worse = None;
    for outlook in pending.outlooks(write, now) {
        let mut judged = alone.on(&outlook.facts, true);
        if judged.decision.verdict == Verdict::Denied {
            judged.advice.push(format!(
                "A write to {} was allowed a moment ago, and counts as made. If that write failed, try again in {} seconds.",
                listed(&outlook.objects, 3),
                LONGEST_WAIT.as_secs()
            ).into());
            return Some(judged);
        }
        if alone.decision.violations.is_empty() && !judged.decision.violations.is_empty() {
            worse = Some(judged);
        }
    }
    worse
}
