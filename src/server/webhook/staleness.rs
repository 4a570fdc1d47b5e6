//! What a review or a watch shows may be out of date. For one, the API server may review a patch
//! against an outdated object from its cache. Whatever the answer, it then tries again on the
//! current one, and the caller never hears of the first attempt.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use kube::Client;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::aws_auth::{Document, Snapshot, revision};
use crate::rules::ClusterState;

/// The answer waits for this. Past it, the review counts as current, so that no record is lost.
const MAX_WAIT: Duration = Duration::from_millis(400);
/// Half of the time-out of the webhook for bindings.
const MAX_WAIT_FOR_RBAC: Duration = Duration::from_secs(1);
/// The API server's cache catches up with a write well within this.
const CACHE_LAG: Duration = Duration::from_millis(500);
const MAX_READS_AT_ONCE: usize = 8;

pub struct Staleness {
    client: Client,
    reads: Semaphore,
    /// One at a time, since each holds every binding.
    rbac_read: Semaphore,
    last_write: Mutex<Option<Instant>>,
}

impl Staleness {
    pub fn new(client: Client) -> Self {
        Self {
            client,
            reads: Semaphore::new(MAX_READS_AT_ONCE),
            rbac_read: Semaphore::new(1),
            last_write: Mutex::default(),
        }
    }

    pub fn note_write(&self) {
        *self
            .last_write
            .lock()
            .unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
    }

    pub fn follows_a_write(&self) -> bool {
        self.last_write
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .is_some_and(|time| time.elapsed() < CACHE_LAG)
    }

    /// A watch may not show yet the binding that was made a moment ago to replace this one, or that
    /// its twin has just gone. Also gives the map's uid.
    pub async fn refreshed(&self, state: &ClusterState) -> Option<(ClusterState, Option<String>)> {
        let read = async {
            let _permit = self.rbac_read.acquire().await.ok()?;
            state.refreshed(&self.client).await.ok()
        };
        timeout(MAX_WAIT_FOR_RBAC, read).await.ok()?
    }

    /// The stored map, if it has moved on from `reviewed`. Only before the answer has gone does that
    /// prove that something other than the caller's next attempt moved it.
    pub async fn newer_than(&self, reviewed: &Document, uid: &str) -> Option<Document> {
        let _permit = self.reads.try_acquire().ok()?;
        let stored = timeout(MAX_WAIT, Snapshot::take(&self.client))
            .await
            .ok()?
            .ok()?;
        let is_newer =
            (1..stored.revision).contains(&revision(reviewed.resource_version.as_deref()));
        stored
            .document
            .filter(|_| is_newer && stored.uid.as_deref() == Some(uid))
    }
}

/// What the API server will review next: the same changes, made to the current object.
pub fn rebased(old: &Document, new: &Document, current: &Document) -> Document {
    fn pick<T: PartialEq + Clone>(old: T, new: T, current: T) -> T {
        if old == new { current } else { new }
    }
    let keys = new.data.keys().chain(current.data.keys());
    let data = keys.filter_map(|key| {
        Some((
            key.clone(),
            pick(old.data.get(key), new.data.get(key), current.data.get(key))?.clone(),
        ))
    });
    let [was, will_be, is] = [old, new, current].map(|map| map.annotations.clone());
    Document {
        data: data.collect(),
        immutable: pick(old.immutable, new.immutable, current.immutable),
        annotations: crate::aws_auth::Annotations {
            allow_removal: pick(was.allow_removal, will_be.allow_removal, is.allow_removal),
            allow_until: pick(was.allow_until, will_be.allow_until, is.allow_until),
            break_glass: pick(was.break_glass, will_be.break_glass, is.break_glass),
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
