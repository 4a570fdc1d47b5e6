//! What `watch` adds to `doctor`: its share of the history, and its metrics.

mod metrics;

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};

pub use metrics::WatchMetrics;

use super::reconcilers::books::{LoadedHistory, listed_versions};
use super::reconcilers::{retention, versions};
use crate::access::Facts;
use crate::aws_auth::Snapshot;
use crate::history::{AwsObservation, Ledger, Position, Source, Watching};
use crate::rules::{ClusterState, Policy};
use crate::store::{Needed, Retention, Store};

/// The webhook's defaults. Where it is installed, its own bounds count.
const WITHOUT_A_WEBHOOK: Retention = Retention {
    records: 500,
    record_age: SignedDuration::from_hours(90 * 24),
    versions: 100,
};

/// One pass's work on the store.
pub struct Pass {
    store: Store,
    began: Timestamp,
    /// From before AWS was read.
    earlier: Ledger,
}

pub struct Reading<'a> {
    pub state: &'a ClusterState,
    pub cluster: &'a str,
    pub interval: SignedDuration,
    /// Then a change in the cluster may have a record on its way, and is the webhook's to settle.
    pub has_webhook: bool,
}

fn last_in_aws(ledger: &Ledger) -> Option<u64> {
    ledger
        .last_step(Source::Aws, u64::MAX)
        .map(|step| step.number)
}

impl Pass {
    pub async fn begin(store: Store) -> Result<Self> {
        let (began, stored) = (Timestamp::now(), store.stored_ledger().await?);
        Ok(Self {
            earlier: store
                .open_ledger(stored.as_ref(), &[], &Policy::default())
                .await?,
            store,
            began,
        })
    }

    /// Whether something seems to have gone, which a second reading must confirm.
    pub fn doubts(&self, facts: &Facts) -> bool {
        self.earlier.is_contradicted_by(facts)
    }

    /// Gives the ledger assessed to its end. `None` if another watcher has stored what may be a later reading.
    pub async fn store(
        &self,
        &Reading {
            state,
            cluster,
            interval,
            has_webhook,
        }: &Reading<'_>,
    ) -> Result<Option<Ledger>> {
        let (store, facts) = (&self.store, &state.facts);
        let watching = store
            .watching
            .get(Watching::NAME)
            .await?
            .unwrap_or_default();
        anyhow::ensure!(
            watching.cluster.is_empty() || watching.cluster == cluster,
            "this history is of {}, and not of {cluster}",
            watching.cluster
        );
        if facts.map_may_count() {
            versions::save(
                store,
                &Snapshot::take(&store.client).await?,
                state,
                &mut true,
            )
            .await
            .context("cannot save aws-auth")?;
        }
        let (approvals, mut is_observed) = (&store.approvals_since(&watching, facts).await?, false);
        let books = loop {
            let (stored, listed) = (store.stored_ledger().await?, listed_versions(store).await?);
            let ledger = store
                .open_ledger(stored.as_ref(), &listed, &state.policy)
                .await?;
            let mut books = LoadedHistory::open(store, stored, ledger, listed, false).await?;
            if !is_observed {
                if last_in_aws(&books.ledger) != last_in_aws(&self.earlier) {
                    return Ok(None);
                }
                books.observe_rbac(store, state, true).await?;
                let (now, version, since) =
                    (state.protection(), books.end().version, watching.last_read);
                books.ledger.observe_aws(&AwsObservation {
                    now,
                    approvals,
                    version,
                    at: Timestamp::now(),
                    since,
                });
            }
            let overdue = if has_webhook {
                Position::default()
            } else {
                Position::END
            };
            let (mut books, findings) = books.assess(store, state, Vec::new(), overdue).await?;
            let new = books.ledger.stored()?;
            if !store
                .replace_ledger(books.stored.as_ref(), &new)
                .await
                .context("cannot store the history; are the chart's CustomResourceDefinitions installed?")?
            {
                anyhow::ensure!(
                    store.stored_ledger().await? != books.stored,
                    "a later release wrote the ledger of access"
                );
                continue;
            }
            // After the ledger, since another watcher's step would have another time, and so another record.
            for occurrence in &findings.unreviewed {
                store.add(occurrence).await?;
            }
            books.conclude(store, &findings.assessment).await?;
            is_observed = true;
            if findings.assessment.is_waiting || !books.has_more() {
                break books;
            }
        };
        if !has_webhook {
            retention::prune_all(&WITHOUT_A_WEBHOOK, store, &Needed::of(&books.ledger)).await?;
        }
        let note = |own: &mut Watching| {
            (own.cluster, own.interval_seconds) = (cluster.to_owned(), interval.as_secs());
            own.note_pass(self.began, facts.document().map(|map| &map.annotations));
        };
        store.watching.amend_or_create(Watching::NAME, note).await?;
        Ok(Some(
            books
                .assess(store, state, Vec::new(), Position::END)
                .await?
                .0
                .ledger,
        ))
    }
}
