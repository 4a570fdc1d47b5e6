//! Keeps the ledger current, and shows what it has open in the gauges and to retention.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use kube::api::ObjectMeta;
use serde_json::json;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use super::books::{Findings, LoadedHistory, listed_versions};
use super::event;
use super::recorder::{Recorder, count_dropped};
use crate::history::{Ledger, Outcome, Position, Source, StoredLedger};
use crate::kube_api::is_permanent;
use crate::log;
use crate::retry::Retry;
use crate::rules::ClusterState;
use crate::server::metrics::ClusterMetrics;
use crate::server::watched::WatchedState;
use crate::store::{IN_AWS, Needed, Occurrence, RecordVerdict, Store};

/// Counted only while the API server answers, since the other replica cannot write otherwise.
const GRACE: Duration = Duration::from_secs(15);
const WHILE_PENDING: Duration = Duration::from_secs(1);
/// `restore --accept` closes a loss with no write to the map.
const WHILE_OPEN: Duration = Duration::from_secs(5);
const WHILE_QUIET: Duration = Duration::from_secs(300);
/// Lets a burst of changes to RBAC become one, and their records arrive.
const RBAC_PAUSE: Duration = Duration::from_millis(300);
/// A slower answer means a stall, which holds up the other replica's record too.
const MAX_HEALTHY_LATENCY: Duration = Duration::from_secs(5);

pub struct LossReconciler {
    pub store: Store,
    pub state: WatchedState,
    pub metrics: ClusterMetrics,
    pub recorder: Recorder,
    pub needed: watch::Sender<Option<Needed>>,
}

#[derive(Default)]
struct Memory {
    /// As the last round left it. It stands in while it cannot be stored.
    ledger: Option<Ledger>,
    stored: Option<StoredLedger>,
    /// The list that the last round found nothing more to do about.
    done_with: Option<Vec<ObjectMeta>>,
    /// How far the history went at each moment since it last had nothing to wait for.
    sightings: VecDeque<(Instant, Position)>,
    /// The last round that had anything to do. `None` after a start or a failure, when a change may have gone unseen.
    last_worked: Option<Instant>,
}

impl Memory {
    /// Fixed before the records are read, so that a stall cannot age a stale list into a verdict.
    fn overdue(&mut self, end: Position) -> Position {
        if self.sightings.back().is_none_or(|(_, last)| *last != end) {
            self.sightings.push_back((Instant::now(), end));
        }
        let overdue = self
            .sightings
            .iter()
            .rposition(|(seen, _)| seen.elapsed() >= GRACE);
        self.sightings.drain(..overdue.unwrap_or_default());
        overdue
            .and(self.sightings.front())
            .map(|(_, position)| *position)
            .unwrap_or_default()
    }

    fn pause(&self) -> Duration {
        let is_open = self
            .ledger
            .as_ref()
            .is_some_and(|ledger| !ledger.incidents.is_empty());
        // The replica that reviewed a write may yet find a loss in it which this one could not see.
        let may_open = self.last_worked.is_some_and(|time| time.elapsed() < GRACE);
        if is_open || may_open {
            WHILE_OPEN
        } else {
            WHILE_QUIET
        }
    }
}

impl LossReconciler {
    pub async fn run(mut self, saved: Arc<Notify>) {
        let (mut retry, mut memory) = (
            Retry::new("cannot check stored losses against the records"),
            Memory::default(),
        );
        loop {
            let state = self.state.latest().await;
            let result = self.round(&state, &mut memory).await;
            retry.note(&result);
            let pause = result.unwrap_or_else(|_| {
                (memory.sightings, memory.done_with, memory.last_worked) = Default::default();
                retry.pause()
            });
            // Nodes come and go all day, and do not matter here.
            let rbac_changed = async {
                while self.state.latest().await.facts.has_same_rbac(&state.facts) {
                    self.state.changed().await;
                }
                sleep(RBAC_PAUSE).await;
            };
            tokio::select! {
                _ = timeout(pause, saved.notified()) => {}
                () = rbac_changed => {}
            }
        }
    }

    /// Gives the longest time until the next.
    async fn round(&self, state: &ClusterState, memory: &mut Memory) -> Result<Duration> {
        let store = &self.store;
        let stored = timeout(MAX_HEALTHY_LATENCY, store.stored_ledger()).await??;
        let listed = timeout(MAX_HEALTHY_LATENCY, listed_versions(store)).await??;
        let has_seen = |ledger: &Ledger| {
            state
                .facts
                .rbac
                .seen()
                .is_some_and(|rbac| ledger.has_seen(rbac))
        };
        let ledger = match memory.ledger.as_ref().filter(|_| stored == memory.stored) {
            Some(own)
                if stored.is_some()
                    && memory.done_with.as_ref() == Some(&listed)
                    && has_seen(own) =>
            {
                return Ok(memory.pause());
            }
            Some(own) => own.clone(),
            None => {
                store
                    .open_ledger(stored.as_ref(), &listed, &state.policy)
                    .await?
            }
        };
        let recent = self.recorder.recently_let_through();
        let mut books = LoadedHistory::open(
            store,
            stored,
            ledger,
            listed,
            recent.iter().any(|own| own.creator.is_some()),
        )
        .await?;
        books
            .observe_rbac(store, state, memory.last_worked.is_none())
            .await?;
        memory.last_worked = Some(Instant::now());
        let overdue = memory.overdue(books.end());
        let (mut books, findings) = books.assess(store, state, recent, overdue).await?;

        // A crash from here on only repeats these, and each counts once.
        for occurrence in &findings.unreviewed {
            self.record(occurrence).await?;
        }
        for (number, outcome) in books.conclude(store, &findings.assessment).await? {
            let is_unreviewed = findings
                .unreviewed
                .iter()
                .any(|own| own.record.batches == [format!("version-{number}")]);
            match outcome {
                Outcome::Approved if is_unreviewed => {
                    self.count(RecordVerdict::Overridden, json!({"version": number}))
                }
                Outcome::Unguarded if is_unreviewed || !books.has_version_before(number) => {
                    self.count(RecordVerdict::Unguarded, json!({"version": number}))
                }
                _ => {}
            }
        }
        let Some(stored) = self.save(&mut books).await? else {
            return Ok(Duration::ZERO);
        };
        self.publish(&books.ledger, stored.as_ref(), &findings);
        let (is_waiting, has_more) = (findings.assessment.is_waiting, books.has_more());
        (memory.ledger, memory.stored, memory.done_with) = (
            Some(books.ledger),
            stored,
            (!is_waiting && !has_more).then_some(books.listed),
        );
        if !is_waiting {
            memory.sightings.clear();
        }
        Ok(if is_waiting {
            WHILE_PENDING
        } else if has_more {
            Duration::ZERO
        } else {
            memory.pause()
        })
    }

    /// Gives what is stored now, or `None` if someone else got there first.
    async fn save(&self, books: &mut LoadedHistory) -> Result<Option<Option<StoredLedger>>> {
        let refusal = match books.ledger.stored() {
            Ok(new) => match self.store.replace_ledger(books.stored.as_ref(), &new).await {
                Err(error) if is_permanent(&error) => error.to_string(),
                // A ledger of a later release cannot be read here, and is left as it is.
                Ok(false)
                    if books.stored.is_none() && self.store.stored_ledger().await?.is_none() =>
                {
                    "it cannot be read".to_owned()
                }
                is_written => return Ok(is_written?.then_some(Some(new))),
            },
            Err(error) => error.to_string(),
        };
        log::warn("cannot store the ledger of access", refusal);
        Ok(Some(books.stored.clone()))
    }

    fn publish(
        &self,
        ledger: &Ledger,
        stored: Option<&StoredLedger>,
        Findings {
            assessment,
            unreviewed,
        }: &Findings,
    ) {
        let of_rbac = unreviewed
            .iter()
            .map(|own| &own.record)
            .filter(|own| own.object.as_ref().is_some_and(|object| object != IN_AWS));
        of_rbac
            .filter(|own| own.verdict == RecordVerdict::Unguarded)
            .for_each(|own| self.count(own.verdict, json!({"object": own.object})));
        self.metrics
            .admin_grants
            .inc_by(assessment.new_admins as u64);
        self.metrics
            .open_losses
            .set(ledger.open_principals(&[Source::Map]).len() as i64);
        self.metrics
            .open_binding_losses
            .set(ledger.open_principals(&[Source::Rbac]).len() as i64);
        // A command starts from the stored one, which may be behind.
        let behind = stored
            .and_then(|own| own.open().ok())
            .map_or(u64::MAX, |own| own.assessed.version);
        let needed = Needed::of(ledger);
        self.needed.send_replace(Some(Needed {
            versions_from: needed.versions_from.min(behind),
            ..needed
        }));
    }

    fn count(&self, verdict: RecordVerdict, mut fields: serde_json::Value) {
        self.metrics
            .unreviewed_changes
            .with_label_values(&[verdict.name()])
            .inc();
        fields
            .as_object_mut()
            .map(|own| own.insert("verdict".to_owned(), json!(verdict)));
        log::info(
            "a stored change lost protected access without a review",
            fields,
        );
    }

    /// A refusal is counted and not retried, so that it cannot hold back the alert.
    async fn record(&self, occurrence: &Occurrence) -> kube::Result<()> {
        let record = self.store.add(occurrence).await.map(drop);
        let event = event::publish(&self.store.client, occurrence, &occurrence.record).await;
        for (kind, written) in [("record", record), ("event", event)] {
            match written {
                Err(error) if is_permanent(&error) => {
                    count_dropped(&self.metrics, kind, 1, &error.to_string())
                }
                written => written?,
            }
        }
        Ok(())
    }
}
