//! Decides whether a stored loss got past the guard. A replica that let it through leaves a
//! record, so a loss is called unguarded only after that record has had time to arrive.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;
use tokio::sync::Notify;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::recorder::count_dropped;
use super::store::{OUTCOME_LABEL, VERDICT_LABEL, version_number};
use super::version::Outcome;
use super::{Occurrence, Record, RecordVerdict, Store, Stored, Version, event};
use crate::aws_auth::PrincipalKey;
use crate::cluster::{CurrentSituation, is_permanent};
use crate::log::{self, Failures};
use crate::metrics::ClusterMetrics;
use crate::policy::Violation;

/// Counted only while the API server answers, since the other replica cannot write otherwise.
const GRACE: Duration = Duration::from_secs(15);
const POLL_INTERVAL: Duration = Duration::from_secs(2);
/// A slower answer means a stall, which holds up the other replica's record too.
const MAX_HEALTHY_LATENCY: Duration = Duration::from_secs(5);

pub struct Settlement {
    store: Store,
    situation: CurrentSituation,
    metrics: ClusterMetrics,
    waiting_since: HashMap<u64, Instant>,
}

/// What a record says that the guard let through.
struct LetThrough {
    verdict: RecordVerdict,
    revisions: (u64, u64),
    /// `None` where the record was too long to name them all.
    principals: Option<HashSet<PrincipalKey>>,
}

impl LetThrough {
    fn of(Stored { spec: record, .. }: Stored<Record>) -> Option<Self> {
        let principals = (record.omitted_findings == 0)
            .then(|| record.findings.iter().filter_map(Violation::principal_key).collect());
        // One without a user is an earlier settlement's own.
        record.user?;
        Some(Self { verdict: record.verdict, revisions: (record.first_revision, record.last_revision), principals })
    }

    fn covers(&self, key: &PrincipalKey) -> bool {
        self.principals.as_ref().is_none_or(|principals| principals.contains(key))
    }
}

impl Settlement {
    pub fn new(store: Store, situation: CurrentSituation, metrics: ClusterMetrics) -> Self {
        Self { store, situation, metrics, waiting_since: HashMap::new() }
    }

    pub async fn run(mut self, saved: Arc<Notify>) {
        let mut failures = Failures::default();
        loop {
            saved.notified().await;
            loop {
                let result = self.settle_pending().await;
                failures.note("cannot check stored losses against the records", &result);
                match result {
                    Ok(()) if self.waiting_since.is_empty() => break,
                    Ok(()) => {}
                    Err(_) => self.waiting_since.clear(),
                }
                sleep(POLL_INTERVAL).await;
            }
        }
    }

    async fn settle_pending(&mut self) -> Result<()> {
        let label = format!("{OUTCOME_LABEL}={}", Outcome::Pending.name());
        let pending = timeout(MAX_HEALTHY_LATENCY, Store::list_metadata(&self.store.versions, &label)).await??;
        let pending: Vec<u64> = pending.iter().filter_map(version_number).collect();
        self.waiting_since.retain(|number, _| pending.contains(number));
        if pending.is_empty() {
            return Ok(());
        }
        // Fixed before the records are read, so that a stall cannot age a stale list into a verdict.
        let now = Instant::now();
        let let_through = format!("{VERDICT_LABEL} in (overridden,excused,warned)");
        let passes = Store::list(&self.store.records, &let_through, LetThrough::of).await?;
        for number in pending {
            let is_overdue = now.duration_since(*self.waiting_since.entry(number).or_insert(now)) >= GRACE;
            self.settle(number, &passes, is_overdue).await?;
        }
        Ok(())
    }

    async fn settle(&self, number: u64, passes: &[LetThrough], is_overdue: bool) -> Result<()> {
        let Some(mut stored) =
            self.store.version(number).await?.filter(|stored| stored.spec.outcome == Outcome::Pending)
        else {
            return Ok(());
        };
        let Some(previous) = self.store.version(number.saturating_sub(1)).await? else {
            // Someone deleted it. The loss was seen, and nothing can explain it any more.
            stored.spec.outcome = Outcome::Unguarded;
            return self.conclude(stored, Some(RecordVerdict::Unguarded)).await;
        };
        let span = previous.spec.revision..stored.spec.revision;
        let passes = passes.iter().filter(|pass| pass.revisions.1 >= span.start && pass.revisions.0 < span.end);
        let (situation, version) = (self.situation.get().await, stored.spec.clone());
        let distinction = stored.metadata.uid.clone().unwrap_or_default();
        let (losses, mut occurrence) = spawn_blocking(move || {
            version.rejudge(&previous.spec, &situation, |write, decision| {
                let losses: Vec<(PrincipalKey, bool)> = decision
                    .violations
                    .iter()
                    .filter_map(|finding| Some((finding.principal_key()?, finding.stands())))
                    .collect();
                let is_approved = losses.iter().all(|(_, stands)| !stands);
                let verdict = if is_approved { RecordVerdict::Overridden } else { RecordVerdict::Unguarded };
                (losses, Occurrence::new(verdict, write, &decision, version.object_uid.clone(), &distinction))
            })
        })
        .await??;

        let passes: Vec<&LetThrough> = passes.collect();
        let is_explained = |key: &PrincipalKey| passes.iter().any(|pass| pass.covers(key));
        let is_approved =
            |key: &PrincipalKey| passes.iter().any(|pass| pass.verdict != RecordVerdict::Warned && pass.covers(key));
        let standing = || losses.iter().filter(|(_, stands)| *stands).map(|(key, _)| key);
        let was_let_through =
            standing().all(is_explained) && (losses.is_empty() || losses.iter().any(|(key, _)| is_explained(key)));
        if was_let_through {
            stored.spec.outcome = if standing().all(is_approved) { Outcome::Approved } else { Outcome::Warned };
            return self.conclude(stored, None).await;
        }
        if !is_overdue {
            return Ok(());
        }
        // Both replicas may write this; the shared batch makes it count once.
        occurrence.record.batches = vec![format!("version-{number}")];
        self.record(&occurrence).await?;
        let verdict = occurrence.record.verdict;
        stored.spec.outcome = if verdict == RecordVerdict::Unguarded { Outcome::Unguarded } else { Outcome::Approved };
        self.conclude(stored, Some(verdict)).await
    }

    /// A refusal is counted and not retried, so that it cannot hold back the alert.
    async fn record(&self, occurrence: &Occurrence) -> kube::Result<()> {
        let record = self.store.add(occurrence).await.map(drop);
        let event = event::publish(&self.store.client, occurrence, &occurrence.record).await;
        for (kind, written) in [("record", record), ("event", event)] {
            match written {
                Err(error) if is_permanent(&error) => count_dropped(&self.metrics, kind, 1, &error.to_string()),
                written => written?,
            }
        }
        Ok(())
    }

    /// Only the replica whose update is stored counts the change.
    async fn conclude(&self, stored: Stored<Version>, unreviewed: Option<RecordVerdict>) -> Result<()> {
        let number = stored.spec.number;
        if let (true, Some(verdict)) = (self.store.update_version(stored).await?, unreviewed) {
            self.metrics.unreviewed_changes.with_label_values(&[verdict.name()]).inc();
            log::info(
                "a stored change lost protected access without a review",
                json!({"version": number, "verdict": verdict}),
            );
        }
        Ok(())
    }
}
