//! A bounded queue between verdicts and the API server, so that recording never delays one.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde_json::json;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::event;
use crate::digest::digest;
use crate::history::AdmittedWrite;
use crate::kube_api::is_permanent;
use crate::log;
use crate::retry::Retry;
use crate::server::metrics::ClusterMetrics;
use crate::store::{Occurrence, RecordVerdict, Store};
use crate::supervisor::Supervisor;

/// Room for about 3,800 ordinary records, or 120 of the largest.
const MAX_QUEUED_BYTES: usize = 16 << 20;
/// Enough for the writes between two rounds of the history, in a burst too.
const REMEMBERED_ADMITTED_WRITES: usize = 256;
/// The attempts of a client's tight retry loop are counted in memory for this long, and stored as one.
const FOLDING_PAUSE: Duration = Duration::from_millis(200);
/// A starting API server answers 403 and 404 until it has loaded RBAC and the CRDs.
const ATTEMPTS_AT_A_REFUSAL: u32 = 5;

#[derive(Clone)]
pub struct Recorder {
    queue: Arc<Mutex<VecDeque<Occurrence>>>,
    /// With these, the replica can explain a loss even if its record is late or is never stored.
    admitted: Arc<Mutex<VecDeque<AdmittedWrite>>>,
    arrived: Arc<Notify>,
    /// The attempts that are queued, or on their way.
    unstored: Arc<AtomicI64>,
    store: Store,
    metrics: ClusterMetrics,
    /// Tells retention that there is more.
    stored: Arc<Notify>,
}

impl Recorder {
    pub fn start(
        store: Store,
        metrics: ClusterMetrics,
        stored: Arc<Notify>,
        supervisor: &Supervisor,
    ) -> Self {
        let recorder = Self {
            queue: Arc::default(),
            admitted: Arc::default(),
            arrived: Arc::default(),
            unstored: Arc::default(),
            store,
            metrics,
            stored,
        };
        supervisor.spawn("the recorder", recorder.clone().run());
        recorder
    }

    pub fn submit(&self, occurrence: Occurrence) {
        if let Some(admitted) = occurrence.record.as_admitted(&occurrence.name) {
            let mut recent = locked(&self.admitted);
            recent.push_front(admitted);
            recent.truncate(REMEMBERED_ADMITTED_WRITES);
        }
        self.count_unstored(1);
        let dropped = enqueue(&mut locked(&self.queue), occurrence);
        self.arrived.notify_one();
        for Occurrence { record, .. } in dropped {
            self.count_unstored(-(record.count as i64));
            count_dropped(
                &self.metrics,
                dropped_kind(record.verdict),
                record.count,
                "the queue is full",
            );
        }
    }

    fn count_unstored(&self, more: i64) {
        self.unstored.fetch_add(more, Ordering::Relaxed);
        self.metrics.audit_queued.add(more);
    }

    /// The writes that this replica let pass lately, under the names that their records get.
    pub fn recently_admitted(&self, cluster_uid: &str) -> Vec<AdmittedWrite> {
        let named = |write: &AdmittedWrite| AdmittedWrite {
            name: Occurrence::stored_name(&write.name, cluster_uid),
            ..write.clone()
        };
        locked(&self.admitted).iter().map(named).collect()
    }

    /// Waits for the queue to empty, and counts what is left when time runs out.
    pub async fn flush(&self, limit: Duration) {
        let emptied = async {
            while self.unstored.load(Ordering::Relaxed) > 0 {
                sleep(Duration::from_millis(20)).await;
            }
        };
        if timeout(limit, emptied).await.is_err() {
            count_dropped(
                &self.metrics,
                "record",
                self.unstored.load(Ordering::Relaxed).unsigned_abs(),
                "shutting down",
            );
        }
    }

    async fn run(self) {
        let process = RandomState::new().hash_one(()).to_be_bytes();
        let mut is_refused = false;
        for batch in 0_u64.. {
            let mut occurrence = loop {
                if let Some(next) = locked(&self.queue).pop_front() {
                    break next;
                }
                self.arrived.notified().await;
                sleep(FOLDING_PAUSE).await;
            };
            if occurrence.record.batches.is_empty() {
                occurrence.record.batches =
                    vec![digest([process.as_slice(), &batch.to_be_bytes()])];
            }
            let count = occurrence.record.count;
            // Once a refusal has proved lasting, later records do not each wait it out.
            let attempts = if is_refused { 1 } else { ATTEMPTS_AT_A_REFUSAL };
            let record = persist(attempts, || self.store.add(&occurrence)).await;
            self.stored.notify_one();
            let event = persist(attempts, || {
                event::publish(&self.store.client, record.as_ref().unwrap_or(&occurrence))
            })
            .await;
            is_refused = record.is_err() || event.is_err();
            for (kind, error) in [
                (dropped_kind(occurrence.record.verdict), record.err()),
                ("event", event.err()),
            ] {
                if let Some(error) = error {
                    count_dropped(&self.metrics, kind, count, &error.to_string());
                }
            }
            self.count_unstored(-(count as i64));
        }
    }
}

pub fn count_dropped(metrics: &ClusterMetrics, kind: &str, count: u64, why: &str) {
    metrics
        .audit_dropped
        .with_label_values(&[kind])
        .inc_by(count);
    log::info(
        "dropped from the audit",
        json!({"kind": kind, "count": count, "why": why}),
    );
}

fn locked<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

fn dropped_kind(verdict: RecordVerdict) -> &'static str {
    if verdict == RecordVerdict::Allowed {
        "change"
    } else {
        "record"
    }
}

/// The history waits only so long for the record of a loss that was let through, so those go first.
fn rank(occurrence: &Occurrence) -> u8 {
    match occurrence.record.verdict {
        RecordVerdict::Overridden | RecordVerdict::Excused | RecordVerdict::Unguarded => 0,
        RecordVerdict::Warned => 1,
        RecordVerdict::Allowed => 2,
        RecordVerdict::Denied => 3,
    }
}

/// Queues a record, and gives those that no longer fit: the newest of the lowest priority. A retry
/// of a queued write only raises its count.
fn enqueue(queue: &mut VecDeque<Occurrence>, occurrence: Occurrence) -> Vec<Occurrence> {
    if let Some(queued) = queue
        .iter_mut()
        .find(|queued| queued.name == occurrence.name && queued.record.batches.is_empty())
    {
        queued.record.absorb(&occurrence.record);
        return Vec::new();
    }
    queue.insert(
        queue.partition_point(|queued| rank(queued) <= rank(&occurrence)),
        occurrence,
    );
    let mut bytes: usize = queue.iter().map(|queued| queued.bytes).sum();
    let mut dropped = Vec::new();
    while bytes > MAX_QUEUED_BYTES
        && let Some(last) = queue.pop_back()
    {
        bytes -= last.bytes;
        dropped.push(last);
    }
    dropped
}

/// Tries for as long as an outage lasts, and `attempts` times if the API server refuses.
async fn persist<T, Attempt: Future<Output = kube::Result<T>>>(
    mut attempts: u32,
    attempt: impl Fn() -> Attempt,
) -> kube::Result<T> {
    let mut retry = Retry::new("cannot record a write yet");
    loop {
        let result = attempt().await;
        retry.note(&result);
        match &result {
            Err(error) if !is_permanent(error) => attempts = ATTEMPTS_AT_A_REFUSAL,
            Err(_) if attempts > 1 => attempts -= 1,
            _ => return result,
        }
        sleep(retry.pause()).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::tests::denial_by;

    #[test]
    fn a_full_queue_refuses_new_writes_and_still_counts_retries() {
        let mut queue = VecDeque::new();
        let large = |user: &str| Occurrence {
            bytes: MAX_QUEUED_BYTES / 2,
            ..denial_by(user, 1)
        };
        let accepted = ["a", "b", "c", "a"].map(|user| enqueue(&mut queue, large(user)).is_empty());
        assert_eq!(accepted, [true, true, false, true]);
        assert_eq!(
            queue
                .iter()
                .map(|queued| queued.record.count)
                .collect::<Vec<_>>(),
            [2, 1]
        );

        let mut excused = large("eks");
        excused.record.verdict = RecordVerdict::Excused;
        assert_eq!(
            enqueue(&mut queue, excused)[0].record.user.as_deref(),
            Some("b"),
            "a denial makes room"
        );
        assert_eq!(
            queue[0].record.verdict,
            RecordVerdict::Excused,
            "and it waits behind no backlog"
        );
    }
}
