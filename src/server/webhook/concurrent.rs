//! Judges a write together with those that any replica has just allowed. Terraform sends its writes
//! in parallel, so the watches show none of the others yet.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, timeout_at};

use super::judged::Judged;
use crate::access::{Facts, PrincipalDiff};
use crate::aws_auth::Key;
use crate::aws_auth::edit::{self, NewEntry};
use crate::log;
use crate::rules::{BindingsMode, Policy, Verdict};
use crate::server::Audit;
use crate::store::Collection;
use crate::store::pending_writes::{LONGEST_WAIT, PendingWrite, PendingWrites, Risk};
use crate::text::listed;

/// With the second look's reading, this stays within the two seconds that the webhook for bindings
/// is given.
const MAX_TIME_TO_ANNOUNCE: Duration = Duration::from_millis(900);

/// One list of pending writes.
pub struct ConcurrentWrites {
    risk: Risk,
    stored: Collection<PendingWrites>,
    /// The list as last seen, with this replica's own writes. It stands in while the store does not answer.
    known: Mutex<PendingWrites>,
}

/// The write as a list would hold it. It is `None` if no other write can make it run this risk.
pub fn pending_write(judged: &Judged, risk: Risk) -> Option<PendingWrite> {
    let policy = &judged.policy;
    let is_guarded_against = match risk {
        Risk::Lockout => policy.bindings_mode != BindingsMode::Off,
        Risk::UnlistedAdmin => policy.allowed_admins.is_set(),
    };
    if !is_guarded_against {
        return None;
    }
    if let Some(write) = &judged.attempt.rbac {
        let rbac = judged.states.before.rbac.seen()?;
        let may_cost_an_admin = !write.only_adds() && rbac.may_rest_on(write.object());
        // The list of grants takes every write to RBAC, so that a deletion cancels a pending creation.
        if risk == Risk::Lockout && !may_cost_an_admin {
            return None;
        }
        return Some(PendingWrite::to_rbac(write, judged.time));
    }
    let entries = entries_at_risk(judged, risk);
    if entries.is_empty() {
        return None;
    }
    let no_map = Default::default();
    let old = judged.states.before.document().unwrap_or(&no_map);
    Some(PendingWrite::to_map(old, entries, judged.time))
}

/// The new entries of a write to the map whose standing a binding could change, as the text of each
/// of the map's keys.
fn entries_at_risk(judged: &Judged, risk: Risk) -> BTreeMap<String, String> {
    let policy = &judged.policy;
    let before = policy.on(&judged.states.before);
    let mut entries = BTreeMap::<Key, Vec<NewEntry>>::new();
    for diff in before.difference(*policy.on(&judged.states.after)) {
        if let Some(entry) = diff.after.map_entry()
            && is_at_risk(&diff, risk, policy)
        {
            entries.entry(entry.key).or_default().push(entry.into());
        }
    }
    let as_text = |(key, entries): (Key, Vec<NewEntry>)| {
        Some((key.name().to_owned(), edit::appended(key, "", &entries)?))
    };
    entries.into_iter().filter_map(as_text).collect()
}

/// Whether a write to RBAC at the same moment could cost this principal its admin access, or make an
/// unlisted admin of it.
fn is_at_risk(
    PrincipalDiff { before, after }: &PrincipalDiff,
    risk: Risk,
    policy: &Policy,
) -> bool {
    match risk {
        Risk::Lockout => before.admin.is_granted() && after.bound().is_some(),
        // Node roles are left out, since new nodes must not wait for the store.
        Risk::UnlistedAdmin => {
            !after.admin.is_granted()
                && !after.node.is_granted()
                && !policy.allowed_admins.allows(after)
        }
    }
}

impl ConcurrentWrites {
    pub fn new(audit: &Audit, risk: Risk) -> Self {
        Self {
            risk,
            stored: PendingWrites::collection(&audit.client, &audit.namespace),
            known: Mutex::default(),
        }
    }

    /// Judges the write as if the pending ones were stored, and makes it pending if it still passes.
    /// It gives that judgement if it is worse than the one of the write alone.
    ///
    /// The API server lets only one replica change the list at a time, so each sees those before it.
    pub async fn judge(&self, alone: &Judged, now: &Facts) -> Option<Judged> {
        let write = pending_write(alone, self.risk)?;
        // The wait for earlier reviews counts, or a slow store would hold each one up for longer.
        let deadline = Instant::now() + MAX_TIME_TO_ANNOUNCE;
        let mut known = self.known.lock().await;
        let mut outcome = None;
        let mut judge_and_add = |pending: &mut PendingWrites| {
            outcome = self.worse_beside(alone, pending, &write, now);
            let is_denied = outcome
                .as_ref()
                .is_some_and(|judged| judged.decision.verdict == Verdict::Denied);
            if !is_denied && !alone.attempt.dry_run {
                pending.add(write.clone());
            }
        };
        let mut last_seen = None;
        let announced = self
            .stored
            .amend_or_create(self.risk.object_name(), |pending| {
                judge_and_add(pending);
                last_seen = Some(pending.clone());
            });
        match (timeout_at(deadline, announced).await, last_seen) {
            (Ok(Ok(())), Some(stored)) => *known = stored,
            _ => {
                log::warn(
                    "cannot tell the other replicas of a write that may change who is an admin",
                    "the store did not take it in time",
                );
                judge_and_add(&mut known);
            }
        }
        outcome
    }

    /// The judgement of the write beside the pending ones, if that finds something which it has not alone.
    fn worse_beside(
        &self,
        alone: &Judged,
        pending: &PendingWrites,
        write: &PendingWrite,
        now: &Facts,
    ) -> Option<Judged> {
        let mut worse = None;
        for outlook in pending.outlooks(write, now, self.risk) {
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
}
