//! What `watch` adds to `doctor`: its share of the history, and its metrics.

mod metrics;

use anyhow::{Context, Result, bail};
use jiff::{SignedDuration, Timestamp};

pub use metrics::WatchMetrics;

use super::history::{Commit, LoadedHistory, RoundOptions};
use super::reconcilers::retention;
use crate::access::Facts;
use crate::aws_auth::Snapshot;
use crate::history::{AwsObservation, Ledger, Position, Source, Watching};
use crate::rules::{ClusterState, Policy};
use crate::store::{Retention, Store};

/// These are the webhook's defaults. Where it is installed, its own bounds count.
const WITHOUT_A_WEBHOOK: Retention = Retention {
    records: 500,
    record_age: SignedDuration::from_hours(400 * 24),
    versions: 100,
};

/// One pass's work on the store.
pub struct Pass {
    store: Store,
    began: Timestamp,
    /// The ledger from before AWS was read.
    earlier: Ledger,
}

pub struct Reading<'a> {
    pub state: &'a ClusterState,
    /// The ARN of the EKS cluster, which the caller has proved to be this Kubernetes cluster.
    pub cluster: &'a str,
    pub interval: SignedDuration,
    /// A change in the cluster may then have a record on its way, and the webhook waits for that.
    pub has_webhook: bool,
}

fn last_step_in_aws(ledger: &Ledger) -> Option<u64> {
    ledger.last_step(Source::Aws).map(|step| step.number)
}

impl Pass {
    pub async fn begin(store: Store) -> Result<Self> {
        let began = Timestamp::now();
        let stored = store.find_ledger().await?.readable();
        let earlier = store
            .open_ledger(stored.as_ref(), &Policy::default())
            .await?;
        Ok(Self {
            store,
            began,
            earlier,
        })
    }

    /// Whether something seems to have gone, which a second reading must confirm.
    pub fn doubts(&self, facts: &Facts) -> bool {
        self.earlier.is_contradicted_by(facts)
    }

    /// Stores the reading, and gives the ledger folded to its end. It gives `None` if another
    /// watcher has stored what may be a later reading.
    pub async fn store(&self, reading: &Reading<'_>) -> Result<Option<Ledger>> {
        let mut history = LoadedHistory::load(self.store.clone(), &reading.state.policy).await?;
        let mut options = RoundOptions {
            state: reading.state,
            recent_writes: Vec::new(),
            follows_outage: true,
            overdue: if reading.has_webhook {
                Position::default()
            } else {
                Position::END
            },
            has_read_aws: true,
        };
        if reading.state.facts.map_may_count() {
            let snapshot = Snapshot::take(&self.store.client).await?;
            history
                .save_version(&snapshot, reading.state)
                .await
                .context("cannot save aws-auth")?;
        }
        loop {
            if last_step_in_aws(&history.ledger) != last_step_in_aws(&self.earlier) {
                return Ok(None);
            }
            let ledger = self.with_reading(&history, reading).await?;
            if self.store_round(&mut history, ledger, &options).await? {
                break;
            }
        }
        self.note_pass(reading, &history.ledger).await?;
        while history.ledger.state.assessed.version < history.latest_number() {
            let ledger = history.ledger.clone();
            self.store_round(&mut history, ledger, &options).await?;
        }
        if !reading.has_webhook {
            retention::prune_all(&WITHOUT_A_WEBHOOK, &self.store, &history.ledger.needed()).await?;
        }
        // The report does not wait for records. This result is not stored.
        options.overdue = Position::END;
        Ok(Some(
            history
                .fold_round(history.ledger.clone(), &options)
                .await?
                .ledger,
        ))
    }

    /// A copy of the ledger with the reading added as a step.
    async fn with_reading(&self, history: &LoadedHistory, reading: &Reading<'_>) -> Result<Ledger> {
        let mut ledger = history.ledger.clone();
        let watching = self.store.watching_of(reading.cluster, &mut ledger).await?;
        let approvals = self
            .store
            .approvals_since(&watching, &ledger, &reading.state.facts)
            .await?;
        ledger.eks_cluster = Some(reading.cluster.to_owned());
        ledger.observe_aws(&AwsObservation {
            now: reading.state.protection(),
            approvals: &approvals,
            version: history.latest_number(),
            at: Timestamp::now(),
            since: watching.last_read,
        });
        Ok(ledger)
    }

    /// Folds and stores one round. Says whether it was stored, and loads the other writer's ledger if not.
    async fn store_round(
        &self,
        history: &mut LoadedHistory,
        ledger: Ledger,
        options: &RoundOptions<'_>,
    ) -> Result<bool> {
        let round = history.fold_round(ledger, options).await?;
        match history.commit(round.ledger).await? {
            Commit::Stored => {}
            Commit::Outrun => {
                history.refresh_ledger(&options.state.policy).await?;
                return Ok(false);
            }
            Commit::OnlyInMemory(why) => bail!(
                "cannot store the history; are the chart's CustomResourceDefinitions installed? {why}"
            ),
        }
        // These follow the ledger, since another watcher's step would have another time and so another record.
        for occurrence in &round.unreviewed {
            self.store.add(occurrence).await?;
        }
        history.store_outcomes(&round.concluded).await?;
        Ok(true)
    }

    async fn note_pass(&self, reading: &Reading<'_>, ledger: &Ledger) -> Result<()> {
        let note = |watching: &mut Watching| {
            if !watching.is_of(reading.cluster, ledger) {
                *watching = Watching::default();
            }
            watching.cluster = reading.cluster.to_owned();
            watching.cluster_uid = Some(ledger.cluster_uid.clone());
            watching.interval_seconds = reading.interval.as_secs();
            watching.note_pass(
                self.began,
                reading.state.facts.document().map(|map| &map.annotations),
            );
        };
        Ok(self
            .store
            .watching
            .amend_or_create(Watching::NAME, note)
            .await?)
    }
}
