//! Recognizes a review of an outdated map.
//!
//! The API server may review a patch against an object from its cache. Whatever the answer, it then
//! tries again on the current one, and the caller never hears of the first attempt. That attempt
//! must leave no record and raise no alert.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use kube::Client;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::judged::Judged;
use crate::aws_auth::{Annotations, Document, Snapshot, revision};
use crate::rules::Verdict;

/// The answer waits this long at most. After that the review counts as current, so that no record is lost.
const MAX_WAIT: Duration = Duration::from_millis(400);
/// The API server's cache catches up with a write well within this.
const CACHE_LAG: Duration = Duration::from_millis(500);
const MAX_READS_AT_ONCE: usize = 8;

pub struct Staleness {
    client: Client,
    reads: Semaphore,
    /// When this replica last allowed a write to the map.
    last_write: Mutex<Option<Instant>>,
}

impl Staleness {
    pub fn new(client: Client) -> Self {
        Self {
            client,
            reads: Semaphore::new(MAX_READS_AT_ONCE),
            last_write: Mutex::default(),
        }
    }

    pub fn note_answer(&self, judged: &Judged) {
        let changes_the_map = judged.attempt.rbac.is_none()
            && !judged.attempt.dry_run
            && judged.decision.verdict != Verdict::Denied;
        if changes_the_map {
            *self
                .last_write
                .lock()
                .unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
        }
    }

    /// Whether the review was of an outdated map, and will not end in the same way on the current one.
    pub async fn is_stale(&self, judged: &Arc<Judged>) -> bool {
        // The read would be most of what the guard adds to a harmless write, whose record moves no alert.
        let is_worth_a_read = judged.decision.verdict != Verdict::Allowed || self.follows_a_write();
        if judged.attempt.rbac.is_some() || !is_worth_a_read {
            return false;
        }
        let Some(current) = self.newer_map(judged).await else {
            return false;
        };
        if judged.decision.verdict != Verdict::Denied {
            // An allowed write to an outdated object is never stored.
            return true;
        }
        let judged = Arc::clone(judged);
        spawn_blocking(move || !is_denied_again_on(&judged, current))
            .await
            .unwrap_or_default()
    }

    fn follows_a_write(&self) -> bool {
        let last_write = *self
            .last_write
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        last_write.is_some_and(|time| time.elapsed() < CACHE_LAG)
    }

    /// The stored map, if it has moved on from the reviewed one. This must be read before the answer
    /// is sent, since afterwards the caller's own next attempt could have moved it.
    async fn newer_map(&self, judged: &Judged) -> Option<Document> {
        let reviewed = revision(judged.states.before.document()?.resource_version.as_deref());
        let uid = judged.object_uid.as_ref()?;
        let _permit = self.reads.try_acquire().ok()?;
        let stored = timeout(MAX_WAIT, Snapshot::take(&self.client))
            .await
            .ok()?
            .ok()?;
        let is_newer =
            reviewed > 0 && stored.revision > reviewed && stored.uid.as_ref() == Some(uid);
        if is_newer { stored.document } else { None }
    }
}

fn is_denied_again_on(judged: &Judged, current: Document) -> bool {
    let maps = judged
        .states
        .before
        .document()
        .zip(judged.states.after.document());
    let new = maps.map(|(old, new)| rebased(old, new, &current));
    let states = judged.states.before.around_write(Some(current), new);
    judged
        .policy
        .judge(&judged.attempt.write(&states, judged.time))
        .verdict
        == Verdict::Denied
}

/// What the API server will review next: the same changes, made to the current object.
fn rebased(old: &Document, new: &Document, current: &Document) -> Document {
    /// A field that the write leaves alone takes its current value.
    fn merged<T: PartialEq>(old: T, new: T, current: T) -> T {
        if old == new { current } else { new }
    }
    let mut data = BTreeMap::new();
    for key in new.data.keys().chain(current.data.keys()) {
        if let Some(text) = merged(old.data.get(key), new.data.get(key), current.data.get(key)) {
            data.insert(key.clone(), text.clone());
        }
    }
    let annotation = |field: fn(&Annotations) -> &Option<String>| {
        merged(
            field(&old.annotations),
            field(&new.annotations),
            field(&current.annotations),
        )
        .clone()
    };
    Document {
        data,
        immutable: merged(old.immutable, new.immutable, current.immutable),
        annotations: Annotations {
            allow_removal: annotation(|annotations| &annotations.allow_removal),
            allow_until: annotation(|annotations| &annotations.allow_until),
            break_glass: annotation(|annotations| &annotations.break_glass),
        },
        ..current.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::tests::{admin, approving, judge, map};
    use crate::rules::{Policy, Verdict};

    #[test]
    fn a_patch_that_was_denied_only_for_a_stale_object_passes_on_the_current_one() {
        let (both, one) = (map(&(admin("a") + &admin("b"))), map(&admin("a")));
        let verdict = |current: Document| {
            judge(
                &Policy::default(),
                &current,
                &rebased(&both, &one, &current),
            )
            .verdict
        };
        assert_eq!(
            verdict(approving(both.clone(), "@b", None)),
            Verdict::Overridden
        );
        assert_eq!(verdict(one.clone()), Verdict::Allowed);
        assert_eq!(
            verdict(approving(both.clone(), "@other", None)),
            Verdict::Denied
        );
    }
}
