//! Keeps the stored list of admins by binding current, and reports a loss that got past the webhook.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::losses::{GRACE, WHILE_OPEN, WHILE_PENDING, WHILE_QUIET, record_unreviewed};
use super::recorder::Recorder;
use crate::kube_api::is_permanent;
use crate::log;
use crate::repair::history::LetThrough;
use crate::repair::history::bound_admins::{AdminLedger, BindingLoss, NAME};
use crate::retry::Retry;
use crate::rules::{ClusterState, RbacWrite, Write};
use crate::server::metrics::ClusterMetrics;
use crate::server::watched::WatchedState;
use crate::store::{Amended, Occurrence, RecordVerdict, Store};

/// Lets a burst of changes become one.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(300);

pub struct BindingReconciler {
    pub store: Store,
    pub state: WatchedState,
    pub metrics: ClusterMetrics,
    pub recorder: Recorder,
}

#[derive(Default)]
struct Memory {
    /// It stands in while the custom resource cannot be stored.
    ledger: AdminLedger,
    waiting_since: HashMap<Timestamp, Instant>,
}

impl BindingReconciler {
    pub async fn run(mut self) {
        let (mut retry, mut memory) = (Retry::new("cannot keep track of admins by binding"), Memory::default());
        loop {
            let state = self.state.latest().await;
            let result = self.round(&state, &mut memory).await;
            retry.note(&result);
            let losses = &memory.ledger.losses;
            let open = losses.iter().filter(|loss| !loss.is_pending).flat_map(BindingLoss::entries);
            self.metrics.open_binding_losses.set(open.count() as i64);
            if result.as_ref().is_err_and(|error| !error.downcast_ref().is_some_and(is_permanent)) {
                memory.waiting_since.clear();
                sleep(retry.pause()).await;
                continue;
            }
            let longest = match losses.iter().any(|loss| loss.is_pending) {
                true => WHILE_PENDING,
                false if losses.is_empty() => WHILE_QUIET,
                false => WHILE_OPEN,
            };
            sleep(SHORTEST_INTERVAL).await;
            // Nodes come and go all day, and do not matter here.
            let map_or_rbac_changed = async {
                while self.state.latest().await.facts.has_same_map_and_rbac(&state.facts) {
                    self.state.changed().await;
                }
            };
            let _ = timeout(longest, map_or_rbac_changed).await;
        }
    }

    async fn round(&self, watched: &ClusterState, memory: &mut Memory) -> Result<()> {
        let stored = self
            .store
            .admins
            .get(NAME)
            .await
            .or_else(|error| if is_permanent(&error) { Ok(None) } else { Err(error) })?;
        let old = stored.clone().unwrap_or_else(|| memory.ledger.clone());
        let (mut ledger, mut state, mut uid) = (old.clone(), watched.clone(), None);
        ledger.observe(watched, Timestamp::now());
        let is_waiting = ledger.losses.iter().any(|loss| loss.is_pending);
        if ledger != old || is_waiting {
            // The other replica's watch may be ahead of this one's, so only the API server's word counts.
            let read_at = Timestamp::now();
            (state, uid) = watched.refreshed(&self.store.client).await?;
            ledger = old.clone();
            ledger.observe(&state, read_at);
        }
        let now = Instant::now();
        let pending = ledger.losses.iter().filter(|loss| loss.is_pending).map(|loss| loss.noticed_at);
        memory.waiting_since =
            pending.map(|noticed| (noticed, memory.waiting_since.get(&noticed).copied().unwrap_or(now))).collect();
        let mut unguarded = Vec::new();
        if !memory.waiting_since.is_empty() {
            let records = [self.recorder.recently_let_through(), LetThrough::all_in(&self.store).await?].concat();
            unguarded = ledger.settle(&records, |noticed| {
                memory.waiting_since.get(&noticed).is_some_and(|since| now - *since >= GRACE)
            });
        }
        for loss in &unguarded {
            record_unreviewed(&self.store, &self.metrics, &occurrence(loss, &state, uid.clone())).await?;
        }

        let replace = |current: &mut AdminLedger| {
            if *current == old {
                *current = ledger.clone();
            }
        };
        let is_written = match &stored {
            _ if ledger == stored.clone().unwrap_or_default() => Ok(true),
            Some(_) => {
                self.store.admins.amend(NAME, replace).await.map(|amended| matches!(amended, Amended::Written(_)))
            }
            None => self.store.admins.create(NAME, &ledger).await,
        };
        if is_written.as_ref().is_ok_and(|is_written| *is_written) || is_written.as_ref().is_err_and(is_permanent) {
            for loss in unguarded {
                self.metrics.unreviewed_changes.with_label_values(&[RecordVerdict::Unguarded.name()]).inc();
                log::info("a change to RBAC lost admin access without a review", json!({"noticedAt": loss.noticed_at}));
            }
        }
        memory.ledger = ledger;
        is_written.map(drop).map_err(Into::into)
    }
}

fn occurrence(loss: &BindingLoss, state: &ClusterState, map_uid: Option<String>) -> Occurrence {
    let (states, changed) = loss.states(&state.facts);
    let object =
        changed.map(|old| RbacWrite { new: state.facts.rbac.seen().and_then(|rbac| rbac.get(&old)).cloned(), old });
    let write = Write { object: object.as_ref(), ..Write::between(&states, loss.noticed_at) };
    let noticed = loss.noticed_at.to_string();
    let mut occurrence =
        Occurrence::new(RecordVerdict::Unguarded, &write, &state.policy.judge(&write), map_uid, &noticed);
    // Both replicas may write this; the shared batch makes it count once.
    occurrence.record.batches = vec![noticed];
    occurrence
}
