//! Keeps each stored version's outcome and open losses current, and tells retention what they need.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use kube::api::ObjectMeta;
use serde_json::json;
use tokio::sync::{Notify, watch};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::event;
use super::recorder::{Recorder, count_dropped};
use crate::kube_api::is_permanent;
use crate::log;
use crate::repair::history::open_losses::{Assessment, Assessor, Versions};
use crate::repair::history::{LetThrough, Outcome, Version};
use crate::retry::Retry;
use crate::rules::ClusterState;
use crate::server::metrics::ClusterMetrics;
use crate::server::watched::WatchedState;
use crate::store::{Amended, Needed, Occurrence, RecordVerdict, Store};

/// Counted only while the API server answers, since the other replica cannot write otherwise.
pub const GRACE: Duration = Duration::from_secs(15);
pub const WHILE_PENDING: Duration = Duration::from_secs(2);
/// `restore --accept` closes a loss with no write to the map.
pub const WHILE_OPEN: Duration = Duration::from_secs(5);
pub const WHILE_QUIET: Duration = Duration::from_secs(300);
/// A slower answer means a stall, which holds up the other replica's record too.
const MAX_HEALTHY_LATENCY: Duration = Duration::from_secs(5);
const LATER_VERSIONS_AT_ONCE: usize = 20;

pub struct LossReconciler {
    pub store: Store,
    pub state: WatchedState,
    pub metrics: ClusterMetrics,
    pub recorder: Recorder,
    pub needed: watch::Sender<Option<Needed>>,
}

#[derive(Default)]
struct Memory {
    waiting_since: HashMap<u64, Instant>,
    /// The list that the last round found nothing more to do about.
    done_with: Vec<ObjectMeta>,
    open_losses: usize,
}

impl Memory {
    fn pause(&self) -> Duration {
        if self.open_losses > 0 { WHILE_OPEN } else { WHILE_QUIET }
    }
}

impl LossReconciler {
    pub async fn run(self, saved: Arc<Notify>) {
        let (mut retry, mut memory) = (Retry::new("cannot check stored losses against the records"), Memory::default());
        loop {
            let result = self.round(&mut memory).await;
            retry.note(&result);
            let pause = result.unwrap_or_else(|_| {
                memory = Memory::default();
                retry.pause()
            });
            let _ = timeout(pause, saved.notified()).await;
        }
    }

    /// Gives the longest time until the next.
    async fn round(&self, memory: &mut Memory) -> Result<Duration> {
        let listed = match timeout(MAX_HEALTHY_LATENCY, self.store.versions.list_metadata()).await? {
            // The history reports that itself.
            Err(error) if is_permanent(&error) => Vec::new(),
            listed => listed?,
        };
        if listed == memory.done_with && !listed.is_empty() {
            return Ok(memory.pause());
        }
        let numbers: BTreeSet<u64> = listed.iter().filter_map(Version::number_in).collect();
        let mut versions = Versions::new();
        self.load(
            &mut versions,
            listed.iter().filter(|version| Version::may_need_attention(version)).filter_map(Version::number_in),
        )
        .await?;
        let pending: Vec<u64> = versions
            .values()
            .filter(|version| version.outcome == Outcome::Pending)
            .map(|version| version.number)
            .collect();
        // One that cannot be followed, since the version before it is gone, must not hold back the rest.
        versions.retain(|_, version| version.outcome == Outcome::Pending || numbers.contains(&version.follows()));
        let latest = numbers.last().copied().unwrap_or_default();
        let checked = versions.values().map(Version::checked_through).min().unwrap_or(latest);
        let later: Vec<u64> = numbers
            .range(checked..)
            .copied()
            .take(if versions.is_empty() { 0 } else { LATER_VERSIONS_AT_ONCE })
            .collect();
        let complete_through = later.last().copied().unwrap_or(latest);
        let earlier: Vec<u64> = versions.values().map(Version::follows).collect();
        self.load(&mut versions, earlier.into_iter().chain(later)).await?;

        // Fixed before the records are read, so that a stall cannot age a stale list into a verdict.
        let now = Instant::now();
        memory.waiting_since.retain(|number, _| pending.contains(number));
        let has_waited =
            |number: &u64| now.duration_since(*memory.waiting_since.entry(*number).or_insert(now)) >= GRACE;
        let overdue: HashSet<u64> = pending.iter().copied().filter(has_waited).collect();
        let mut records = self.recorder.recently_let_through();
        if versions.values().any(|version| version.needs_attention() && version.damage.is_none()) {
            records.extend(LetThrough::all_in(&self.store).await?);
        }
        let (state, stored) = (self.state.get().await, versions.clone());
        let (assessment, versions, mut unreviewed) = spawn_blocking(move || {
            let is_overdue = &|number| overdue.contains(&number);
            let assessment =
                Assessor { records: &records, state: &state, is_overdue, complete_through }.assess(&mut versions);
            let unreviewed = assessment
                .unreviewed
                .iter()
                .filter_map(|&number| Some((number, unreviewed(number, &mut versions, &state)?)));
            let unreviewed: HashMap<u64, Occurrence> = unreviewed.collect();
            (assessment, versions, unreviewed)
        })
        .await?;

        let mut is_stored = true;
        for (old, new) in stored
            .values()
            .zip(versions.values())
            .filter(|(old, new)| (old.outcome, &old.damage) != (new.outcome, &new.damage))
        {
            is_stored &= self.conclude(old, new, unreviewed.remove(&new.number)).await?;
        }
        let is_waiting = versions.values().any(|version| version.outcome == Outcome::Pending);
        if is_stored {
            memory.open_losses = self.publish(&assessment, &versions, latest);
        }
        Ok(if is_waiting {
            WHILE_PENDING
        } else if !is_stored || (complete_through < latest && versions != stored) {
            Duration::ZERO
        } else {
            memory.done_with = listed;
            memory.pause()
        })
    }

    async fn load(&self, versions: &mut Versions, numbers: impl Iterator<Item = u64>) -> kube::Result<()> {
        for number in numbers.filter(|number| !versions.contains_key(number)).collect::<BTreeSet<u64>>() {
            versions.extend(self.store.versions.get(&Version::name(number)).await?.map(|version| (number, version)));
        }
        Ok(())
    }

    /// Gives the number of open losses.
    fn publish(&self, assessment: &Assessment, versions: &Versions, latest: u64) -> usize {
        let open: HashSet<_> =
            assessment.lossy.iter().flat_map(|lossy_version| lossy_version.open()).map(|loss| loss.had.key()).collect();
        self.metrics.open_losses.set(open.len() as i64);
        self.needed.send_replace(Some(Needed::of(versions, assessment, latest)));
        open.len()
    }

    /// False if another replica got there first. Only the one whose update is stored counts the change.
    async fn conclude(&self, old: &Version, new: &Version, unreviewed: Option<Occurrence>) -> kube::Result<bool> {
        if let Some(occurrence) = &unreviewed {
            record_unreviewed(&self.store, &self.metrics, occurrence).await?;
        }
        let update = |stored: &mut Version| {
            if (stored.outcome, &stored.damage) == (old.outcome, &old.damage) {
                (stored.outcome, stored.damage) = (new.outcome, new.damage.clone());
            }
        };
        let is_written =
            matches!(self.store.versions.amend(&Version::name(new.number), update).await?, Amended::Written(_));
        // With the version before it gone, the loss was seen and nothing can explain it any more.
        let unexplained = (old.outcome == Outcome::Pending && new.damage.is_none()).then_some(RecordVerdict::Unguarded);
        if let Some(verdict) =
            unreviewed.map(|occurrence| occurrence.record.verdict).or(unexplained).filter(|_| is_written)
        {
            self.metrics.unreviewed_changes.with_label_values(&[verdict.name()]).inc();
            log::info(
                "a stored change lost protected access without a review",
                json!({"version": new.number, "verdict": verdict}),
            );
        }
        Ok(is_written)
    }
}

/// A refusal is counted and not retried, so that it cannot hold back the alert.
pub async fn record_unreviewed(store: &Store, metrics: &ClusterMetrics, occurrence: &Occurrence) -> kube::Result<()> {
    let record = store.add(occurrence).await.map(drop);
    let event = event::publish(&store.client, occurrence, &occurrence.record).await;
    for (kind, written) in [("record", record), ("event", event)] {
        match written {
            Err(error) if is_permanent(&error) => count_dropped(metrics, kind, 1, &error.to_string()),
            written => written?,
        }
    }
    Ok(())
}

/// The record of a write that the guard never saw. An open loss keeps it.
fn unreviewed(number: u64, versions: &mut Versions, state: &ClusterState) -> Option<Occurrence> {
    let version = versions.get(&number)?;
    let occurrence = Occurrence::unreviewed(version, versions.get(&version.follows())?, state).ok()?;
    let open = versions.get_mut(&number)?.damage.as_mut().filter(|damage| damage.is_open());
    open.into_iter().for_each(|damage| damage.records.push(occurrence.name.clone()));
    Some(occurrence)
}
