//! A bounded queue between verdicts and the API server, so that recording never delays one.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde_json::json;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::{Occurrence, Store, digest, event};
use crate::cluster::is_permanent;
use crate::log::{self, Failures};
use crate::metrics::ClusterMetrics;

/// Room for about 3,800 ordinary records, or 120 of the largest.
const MAX_QUEUED_BYTES: usize = 16 << 20;
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// Lets a tight retry loop fold in memory instead of writing each attempt.
const FOLDING_PAUSE: Duration = Duration::from_millis(200);
/// A starting API server answers 403 and 404 until it has loaded RBAC and the CRDs.
const ATTEMPTS_AT_A_REFUSAL: u32 = 5;

#[derive(Clone)]
pub struct Recorder {
    queue: Arc<Mutex<VecDeque<Occurrence>>>,
    arrived: Arc<Notify>,
    store: Store,
    metrics: ClusterMetrics,
    /// Tells retention that there is more.
    stored: Arc<Notify>,
}

impl Recorder {
    pub fn start(store: Store, metrics: ClusterMetrics, stored: Arc<Notify>) -> Self {
        let recorder = Self { queue: Arc::default(), arrived: Arc::default(), store, metrics, stored };
        tokio::spawn(recorder.clone().run());
        recorder
    }

    fn queue(&self) -> MutexGuard<'_, VecDeque<Occurrence>> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn submit(&self, occurrence: Occurrence) {
        let mut queue = self.queue();
        if enqueue(&mut queue, occurrence) {
            self.metrics.audit_queued.inc();
            self.arrived.notify_one();
        } else {
            drop(queue);
            count_dropped(&self.metrics, "record", 1, "the queue is full");
        }
    }

    /// Waits for the queue to empty, and counts what is left when time runs out.
    pub async fn flush(&self, limit: Duration) {
        let emptied = async {
            while self.metrics.audit_queued.get() > 0 {
                sleep(Duration::from_millis(20)).await;
            }
        };
        if timeout(limit, emptied).await.is_err() {
            count_dropped(&self.metrics, "record", self.metrics.audit_queued.get().unsigned_abs(), "shutting down");
        }
    }

    async fn run(self) {
        let process = RandomState::new().hash_one(()).to_be_bytes();
        let mut is_refused = false;
        for batch in 0_u64.. {
            let mut occurrence = loop {
                if let Some(next) = self.queue().pop_front() {
                    break next;
                }
                self.arrived.notified().await;
                sleep(FOLDING_PAUSE).await;
            };
            occurrence.record.batches = vec![digest([process.as_slice(), &batch.to_be_bytes()])];
            let count = occurrence.record.count;
            // Once a refusal has proved lasting, later records do not each wait it out.
            let attempts = if is_refused { 1 } else { ATTEMPTS_AT_A_REFUSAL };
            let record = persist(attempts, || self.store.add(&occurrence)).await;
            self.stored.notify_one();
            let event = persist(attempts, || {
                event::publish(&self.store.client, &occurrence, record.as_ref().unwrap_or(&occurrence.record))
            })
            .await;
            is_refused = record.is_err() || event.is_err();
            for (kind, error) in [("record", record.err()), ("event", event.err())] {
                if let Some(error) = error {
                    count_dropped(&self.metrics, kind, count, &error.to_string());
                }
            }
            self.metrics.audit_queued.sub(count as i64);
        }
    }
}

pub fn count_dropped(metrics: &ClusterMetrics, kind: &str, count: u64, why: &str) {
    metrics.audit_dropped.with_label_values(&[kind]).inc_by(count);
    log::info("dropped from the audit", json!({"kind": kind, "count": count, "why": why}));
}

/// False if there is no room. A retry of a queued write needs none.
fn enqueue(queue: &mut VecDeque<Occurrence>, occurrence: Occurrence) -> bool {
    if let Some(queued) = queue.iter_mut().find(|queued| queued.name == occurrence.name) {
        queued.record.absorb(&occurrence.record);
    } else if queue.iter().map(|queued| queued.bytes).sum::<usize>() + occurrence.bytes <= MAX_QUEUED_BYTES {
        queue.push_back(occurrence);
    } else {
        return false;
    }
    true
}

/// Tries for as long as an outage lasts, and `attempts` times if the API server refuses.
async fn persist<T, Attempt: Future<Output = kube::Result<T>>>(
    mut attempts: u32,
    attempt: impl Fn() -> Attempt,
) -> kube::Result<T> {
    let mut failures = Failures::default();
    loop {
        let result = attempt().await;
        failures.note("cannot record a write yet", &result);
        match &result {
            Err(error) if !is_permanent(error) => attempts = ATTEMPTS_AT_A_REFUSAL,
            Err(_) if attempts > 1 => attempts -= 1,
            _ => return result,
        }
        sleep(RETRY_INTERVAL).await;
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::denial_by;
    use super::*;

    #[test]
    fn a_full_queue_refuses_new_writes_and_still_counts_retries() {
        let mut queue = VecDeque::new();
        let large = |user: &str| Occurrence { bytes: MAX_QUEUED_BYTES / 2, ..denial_by(user, 1) };
        let accepted = ["a", "b", "c", "a"].map(|user| enqueue(&mut queue, large(user)));
        assert_eq!(accepted, [true, true, false, true]);
        assert_eq!(queue.iter().map(|queued| queued.record.count).collect::<Vec<_>>(), [2, 1]);
    }
}
