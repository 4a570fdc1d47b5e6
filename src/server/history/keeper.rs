//! The task in each replica that saves versions, folds the history, and shows the result in the gauges.

use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use futures_util::{Stream, StreamExt, stream};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::runtime::watcher::{Config, Event};
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::deadlines::Deadlines;
use super::folding::{Commit, Round, RoundOptions};
use super::loaded::LoadedHistory;
use crate::access::Facts;
use crate::aws_auth::{NAME, Snapshot};
use crate::history::{Incident, Needed, Outcome, Source, StoredLedger, Version};
use crate::kube_api::is_permanent;
use crate::kube_api::watch::{Observation, one};
use crate::log;
use crate::retry::Retry;
use crate::rules::{ClusterState, Policy};
use crate::server::WatchedState;
use crate::server::metrics::ClusterMetrics;
use crate::server::reconcilers::{Recorder, count_dropped, event};
use crate::sources::kube::live;
use crate::store::{Occurrence, Store};

/// The watch reports a write while the API server is still answering it. Saving at once would
/// compete with that answer.
const OUT_OF_THE_WAY: Duration = Duration::from_millis(50);
/// However fast the writes come, they share a round this often.
const BETWEEN_ROUNDS: Duration = Duration::from_millis(250);
/// Lets a burst of changes to RBAC become one.
const RBAC_PAUSE: Duration = Duration::from_millis(300);
const WHILE_WAITING: Duration = Duration::from_secs(1);
/// After the API server has refused to store something, such as for a missing CRD.
const AFTER_A_REFUSAL: Duration = Duration::from_secs(5);
/// The map and the store are read again this often, in case a watch has missed something.
const RESYNC_INTERVAL: Duration = Duration::from_secs(300);
/// A slower answer means a stall, which holds up the other replica's record too.
const MAX_HEALTHY_LATENCY: Duration = Duration::from_secs(5);
const MAX_VERSIONS_BETWEEN_ROUNDS: usize = 16;

/// How far the history has got, and what it knows that a review needs.
#[derive(Clone)]
pub struct Progress {
    /// Every state of the map up to this resourceVersion has been folded.
    pub map_revision: u64,
    /// The access entries and their principals, as the watcher last stored them.
    pub stored_aws: Facts,
}

pub struct Keeper {
    pub store: Store,
    pub namespace: String,
    pub state: WatchedState,
    pub metrics: ClusterMetrics,
    pub recorder: Recorder,
    pub needed: watch::Sender<Option<Needed>>,
    pub progress: watch::Sender<Option<Progress>>,
}

/// What the task remembers from one round to the next.
struct Running {
    keeper: Keeper,
    history: LoadedHistory,
    deadlines: Deadlines,
    /// The resourceVersion of the last state of the map that was dealt with.
    map_revision: u64,
    /// True at the start and after a failure, when changes may have gone unseen.
    follows_outage: bool,
    next_round: Option<Instant>,
    last_round: Instant,
    next_resync: Instant,
    saving: Retry,
    folding: Retry,
}

enum StoreChange {
    Ledger,
    VersionDeleted(u64),
}

impl Keeper {
    pub async fn run(self) {
        let mut retry = Retry::new("cannot read the stored history");
        let history = loop {
            let loaded =
                LoadedHistory::load(self.store.clone(), &self.state.get().await.policy).await;
            retry.note(&loaded);
            match loaded {
                Ok(history) => break history,
                Err(_) => sleep(retry.pause()).await,
            }
        };
        let running = Running {
            keeper: self,
            history,
            deadlines: Deadlines::default(),
            map_revision: 0,
            follows_outage: true,
            next_round: None,
            last_round: Instant::now(),
            next_resync: Instant::now() + RESYNC_INTERVAL,
            saving: Retry::new("cannot save a version of aws-auth"),
            folding: Retry::new("cannot bring the open losses up to date"),
        };
        running.run().await;
    }

    fn store_changes(&self) -> impl Stream<Item = StoreChange> + use<> {
        let only_the_ledger =
            Config::default().fields(&format!("metadata.name={}", StoredLedger::NAME));
        let ledger = self
            .store
            .ledger
            .watch(&self.namespace, only_the_ledger)
            .filter_map(async |event| match event {
                Event::Apply(_) | Event::Delete(_) | Event::InitDone => Some(StoreChange::Ledger),
                Event::Init | Event::InitApply(_) => None,
            });
        let versions = self
            .store
            .versions
            .watch(&self.namespace, Config::default())
            .filter_map(async |event| match event {
                Event::Delete(version) => {
                    Version::number_in(&version.metadata).map(StoreChange::VersionDeleted)
                }
                _ => None,
            });
        stream::select(ledger, versions)
    }
}

impl Running {
    async fn run(mut self) {
        let maps = one::<ConfigMap>(live::api(&self.keeper.store.client), NAME).map(snapshot_of);
        let mut maps = pin!(maps.ready_chunks(MAX_VERSIONS_BETWEEN_ROUNDS));
        let mut store_changes = pin!(self.keeper.store_changes());
        let mut watched = self.keeper.state.clone();
        let mut last_seen = watched.latest().await;
        // A round before the map's first version would put RBAC in the wrong place in the order.
        self.save_all(maps.next().await.unwrap_or_default()).await;
        loop {
            let idle_since = Instant::now();
            tokio::select! {
                biased;
                () = sleep_until(self.next_round.unwrap_or(idle_since)), if self.next_round.is_some() => self.round().await,
                Some(snapshots) = maps.next() => {
                    // A backlog is not held up.
                    sleep(OUT_OF_THE_WAY.min(idle_since.elapsed())).await;
                    self.save_all(snapshots).await;
                }
                Some(change) = store_changes.next() => self.on_store_change(change),
                () = watched.changed() => {
                    // Nodes come and go all day, and do not matter here.
                    let state = watched.latest().await;
                    if !state.facts.has_same_rbac(&last_seen.facts) {
                        self.schedule_round(RBAC_PAUSE);
                    }
                    last_seen = state;
                }
                () = sleep_until(self.next_resync) => self.resync().await,
            }
        }
    }

    fn on_store_change(&mut self, change: StoreChange) {
        match change {
            StoreChange::Ledger => self.schedule_round(Duration::ZERO),
            StoreChange::VersionDeleted(number) if number == self.history.latest_number() => {
                self.next_resync = Instant::now()
            }
            StoreChange::VersionDeleted(number) => {
                self.history.numbers.remove(&number);
            }
        }
    }

    fn schedule_round(&mut self, delay: Duration) {
        let wanted = (Instant::now() + delay).max(self.last_round + BETWEEN_ROUNDS);
        self.next_round = Some(
            self.next_round
                .map_or(wanted, |planned| planned.min(wanted)),
        );
    }

    async fn resync(&mut self) {
        self.next_resync = Instant::now() + RESYNC_INTERVAL;
        let listed = self.history.list_versions().await;
        self.saving.note(&listed);
        if listed.is_err() {
            self.next_resync = Instant::now() + AFTER_A_REFUSAL;
        }
        self.save_all(vec![None]).await;
    }

    /// In place of a missing snapshot, it takes one.
    async fn save_all(&mut self, snapshots: Vec<Option<Snapshot>>) {
        for snapshot in snapshots {
            while let Err(error) = self.save(snapshot.clone()).await {
                self.deadlines.restart();
                if error.downcast_ref().is_none_or(is_permanent) {
                    if snapshot.is_some() {
                        count_dropped(&self.keeper.metrics, "version", 1, &error.to_string());
                    }
                    self.next_resync = Instant::now() + AFTER_A_REFUSAL;
                    break;
                }
                sleep(self.saving.pause()).await;
            }
        }
        self.schedule_round(Duration::ZERO);
    }

    async fn save(&mut self, snapshot: Option<Snapshot>) -> Result<()> {
        let started = Instant::now();
        let saved = async {
            let snapshot = match snapshot {
                Some(snapshot) => snapshot,
                None => Snapshot::take(&self.keeper.store.client).await?,
            };
            self.map_revision = snapshot.revision;
            self.history
                .save_version(&snapshot, &self.keeper.state.get().await)
                .await
        };
        let saved = saved.await;
        self.saving.note(&saved);
        self.note_latency(started);
        if let Some(version) = saved? {
            self.keeper
                .metrics
                .admin_grants
                .inc_by(version.new_admins as u64);
            if version.is_mass_removal {
                self.keeper.metrics.mass_removals.inc();
                log::info(
                    "a stored change removed five or more principals without approval",
                    json!({"version": version.number}),
                );
            }
        }
        Ok(())
    }

    fn note_latency(&mut self, started: Instant) {
        if started.elapsed() > MAX_HEALTHY_LATENCY {
            self.deadlines.restart();
        }
    }

    async fn round(&mut self) {
        self.next_round = None;
        let state = self.keeper.state.get().await;
        let result = self.try_round(&state).await;
        self.last_round = Instant::now();
        self.folding.note(&result);
        if result.is_err() {
            self.deadlines.restart();
            self.follows_outage = true;
            let pause = self.folding.pause();
            self.schedule_round(pause);
        }
    }

    async fn try_round(&mut self, state: &ClusterState) -> Result<()> {
        let started = Instant::now();
        self.history.refresh_ledger(&state.policy).await?;
        self.note_latency(started);
        let options = RoundOptions {
            state,
            recent_writes: self
                .keeper
                .recorder
                .recently_admitted(&self.history.ledger.cluster_uid),
            follows_outage: self.follows_outage,
            overdue: self.deadlines.overdue(self.history.end()),
            has_read_aws: false,
        };
        let Round {
            ledger,
            concluded,
            unreviewed,
            new_admins,
            has_more,
        } = self
            .history
            .fold_round(self.history.ledger.clone(), &options)
            .await?;

        // These come before the ledger, so that a crash in between only repeats them. Each counts once.
        for occurrence in &unreviewed {
            self.keeper.record(occurrence).await?;
        }
        for incident in self.history.store_outcomes(&concluded).await? {
            self.keeper.count_if_unreviewed(incident);
        }
        match self.history.commit(ledger).await? {
            Commit::Stored => {}
            Commit::Outrun => {
                self.schedule_round(Duration::ZERO);
                return Ok(());
            }
            Commit::OnlyInMemory(why) => log::warn("cannot store the ledger of access", why),
        }
        for incident in concluded
            .iter()
            .filter(|incident| incident.source == Source::Rbac)
        {
            self.keeper.count_if_unreviewed(incident);
        }
        self.keeper.metrics.admin_grants.inc_by(new_admins as u64);
        self.follows_outage = false;
        self.publish(&state.policy, has_more);
        self.plan_next_round(has_more);
        Ok(())
    }

    fn plan_next_round(&mut self, has_more: bool) {
        let ledger = &self.history.ledger;
        let is_waiting = ledger.state.incidents.iter().any(Incident::is_pending)
            || ledger.unassessed_steps().next().is_some();
        if has_more {
            self.next_round = Some(Instant::now());
        } else if is_waiting {
            // A step that this round added starts its wait now.
            self.deadlines.overdue(self.history.end());
            self.schedule_round(WHILE_WAITING);
        } else {
            self.deadlines.restart();
        }
    }

    fn publish(&self, policy: &Policy, has_more: bool) {
        let Keeper {
            metrics,
            state,
            needed,
            progress,
            ..
        } = &self.keeper;
        let ledger = &self.history.ledger;
        metrics
            .open_losses
            .set(ledger.open_principals(Source::Map).len() as i64);
        metrics
            .open_binding_losses
            .set(ledger.open_principals(Source::Rbac).len() as i64);
        state.set_used_up_approvals(ledger.state.used_approvals.used_up());
        state.set_lost_admins(ledger.lost_admins(policy));

        let now_needed = Some(self.history.needed());
        needed
            .send_if_modified(|needed| std::mem::replace(needed, now_needed.clone()) != now_needed);
        if !has_more {
            progress.send_replace(Some(Progress {
                map_revision: self.map_revision,
                stored_aws: ledger.latest_aws(),
            }));
        }
    }
}

impl Keeper {
    fn count_if_unreviewed(&self, incident: &Incident) {
        let verdict = match (incident.is_unreviewed, incident.outcome, incident.source) {
            (true, Outcome::Unguarded, _) => "unguarded",
            (true, Outcome::Approved, Source::Map) => "overridden",
            _ => return,
        };
        self.metrics
            .unreviewed_changes
            .with_label_values(&[verdict])
            .inc();
        let fields = json!({"verdict": verdict, "source": incident.source, "version": incident.after.version, "records": incident.records});
        log::info(
            "a stored change lost protected access without a review",
            fields,
        );
    }

    /// A refusal is counted and not retried, so that it cannot hold back the alert.
    async fn record(&self, occurrence: &Occurrence) -> kube::Result<()> {
        let stored = self.store.add(occurrence).await;
        let event = event::publish(&self.store.client, stored.as_ref().unwrap_or(occurrence)).await;
        for (kind, written) in [("record", stored.map(drop)), ("event", event)] {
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

/// Gives `None` where a fresh list lacks the map, since only another list has a resourceVersion for that.
fn snapshot_of(observation: Observation<ConfigMap>) -> Option<Snapshot> {
    match observation {
        Observation::Present(map, is_watched) => Some(Snapshot {
            is_watched,
            ..Snapshot::of(&map)
        }),
        Observation::Deleted(map) => Some(Snapshot {
            is_watched: true,
            ..Snapshot::deleted(&map)
        }),
        Observation::Absent => None,
    }
}
