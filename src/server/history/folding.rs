//! One round of bringing the ledger up to date: observe RBAC, fold what is new, and store the result.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use tokio::task::spawn_blocking;

use super::loaded::LoadedHistory;
use crate::access::{BeforeAfter, Facts};
use crate::aws_auth::Snapshot;
use crate::history::{
    AdmittedWrite, Incident, Inputs, Ledger, Outcome, Position, RbacObservation, Source, State,
    Version,
};
use crate::kube_api::is_permanent;
use crate::rules::{ClusterState, Policy};
use crate::sources::kube::rbac;
use crate::store::{Amended, Found, Occurrence, step_change};

pub struct RoundOptions<'a> {
    pub state: &'a ClusterState,
    /// The writes that this replica let pass lately. Their records may not be stored yet.
    pub recent_writes: Vec<AdmittedWrite>,
    /// Nothing has watched the cluster until now, so records and changes to RBAC may have been missed.
    pub follows_outage: bool,
    /// The changes up to here have had their time to get a record.
    pub overdue: Position,
    /// `state` holds AWS's side, and that has just been read.
    pub has_read_aws: bool,
}

/// What a round has worked out. None of it is stored yet.
pub struct Round {
    pub ledger: Ledger,
    /// The incidents that got their outcome in this round.
    pub concluded: Vec<Incident>,
    /// The records of those that no webhook reviewed.
    pub unreviewed: Vec<Occurrence>,
    /// How many principals became admins by a change to RBAC.
    pub new_admins: usize,
    /// More versions are stored than one round takes.
    pub has_more: bool,
}

impl LoadedHistory {
    /// `ledger` is a copy of the loaded one, with whatever the caller has observed added to it.
    pub async fn fold_round(
        &mut self,
        mut ledger: Ledger,
        options: &RoundOptions<'_>,
    ) -> Result<Round> {
        let has_more = self.load_window(&ledger).await?;
        let checkpoint = ledger.state.clone();
        let mut folding = Folding {
            policy: Arc::clone(&options.state.policy),
            records: options.recent_writes.clone(),
            has_more_versions: has_more,
            overdue: Position::default(),
            current_aws: options.has_read_aws.then(|| options.state.facts.clone()),
        };

        let rbac_seems_unchanged = options
            .state
            .facts
            .rbac
            .seen()
            .is_some_and(|rbac| ledger.has_seen(rbac));
        if rbac_seems_unchanged {
            ledger.rbac_seen_with = ledger.rbac_seen_with.max(self.latest_number());
        } else {
            self.observe_rbac(&mut ledger, options).await?;
        }
        let mut state = self.fold(&ledger, &folding).await?;
        // A version that seems to cost an admin may follow a new binding that the watch has not shown yet.
        let is_new_and_pending =
            |incident: &Incident| incident.is_pending() && !incident.is_before(checkpoint.assessed);
        if rbac_seems_unchanged && state.incidents.iter().any(is_new_and_pending) {
            self.observe_rbac(&mut ledger, options).await?;
            state = self.fold(&ledger, &folding).await?;
        }
        ledger.state = state;

        // The replica that reviewed a write explains it from memory. So the stored records are read
        // only as a last look, and the cost of a round does not grow with the audit.
        let needs_records = |incident: &Incident| {
            incident.is_pending() && (options.follows_outage || incident.is_before(options.overdue))
        };
        let has_overdue_step = ledger
            .unassessed_steps()
            .any(|step| step.number <= options.overdue.step);
        if has_overdue_step || ledger.state.incidents.iter().any(needs_records) {
            folding
                .records
                .extend(self.store.admitted_writes(&ledger).await?);
            folding.overdue = options.overdue;
            ledger.state = self.fold(&ledger, &folding).await?;
        }
        ledger.forget_applied_acceptances();

        let mut round = Round {
            concluded: ledger.state.concluded_since(&checkpoint),
            new_admins: self.count_new_admins(&ledger, checkpoint.assessed, &folding.policy),
            ledger,
            unreviewed: Vec::new(),
            has_more,
        };
        self.describe_unreviewed(&mut round, &folding.policy)
            .await?;
        Ok(round)
    }

    /// A watch may be behind the ledger that another replica wrote, so this asks the API server.
    async fn observe_rbac(&self, ledger: &mut Ledger, options: &RoundOptions<'_>) -> Result<()> {
        let at = Timestamp::now();
        let read = rbac::read_once(&self.store.client).await?;
        let Some(rbac) = read.seen().filter(|rbac| !ledger.has_seen(rbac)) else {
            return Ok(());
        };
        let map = Snapshot::take(&self.store.client).await?.document;
        let is_saved = self
            .latest
            .as_ref()
            .is_none_or(|latest| latest.holds(map.as_ref()).unwrap_or(true));
        let observation = RbacObservation {
            rbac,
            map: map.as_ref(),
            version: if is_saved {
                self.latest_number()
            } else {
                self.next_number()
            },
            policy: &options.state.policy,
            at,
            follows_outage: options.follows_outage,
        };
        ledger.observe_rbac(&observation, &self.window);
        Ok(())
    }

    /// Large maps take a while to parse, so this works on another thread.
    async fn fold(&self, ledger: &Ledger, folding: &Folding) -> Result<State> {
        let ledger = ledger.clone();
        let folding = folding.clone();
        let versions = Arc::clone(&self.window);
        let folded = spawn_blocking(move || {
            ledger.folded(Inputs {
                policy: &folding.policy,
                versions: &versions,
                has_more_versions: folding.has_more_versions,
                records: &folding.records,
                overdue: folding.overdue,
                current_aws: folding.current_aws.as_ref(),
            })
        });
        Ok(folded.await?)
    }

    fn count_new_admins(&self, ledger: &Ledger, checkpoint: Position, policy: &Policy) -> usize {
        let mut count = 0;
        for incident in &ledger.state.incidents {
            if incident.source == Source::Rbac
                && !incident.is_before(checkpoint)
                && ledger.is_known_step(incident.after.step)
            {
                let states =
                    step_change(incident, ledger, self.window.get(&incident.before.version));
                let diffs = policy
                    .on(&states.before)
                    .difference(*policy.on(&states.after));
                count += diffs.iter().filter(|diff| diff.makes_an_admin()).count();
            }
        }
        count
    }

    /// Builds the record of each change that the webhook did not see, and names it in its incident.
    async fn describe_unreviewed(&self, round: &mut Round, policy: &Policy) -> Result<()> {
        for incident in round
            .concluded
            .iter()
            .filter(|incident| incident.is_unreviewed)
        {
            let before = self.version(incident.before.version).await?;
            let occurrence = if incident.source == Source::Map {
                let versions = before.zip(self.version(incident.after.version).await?);
                let versions =
                    versions.filter(|(previous, version)| version.comes_directly_after(previous));
                versions.and_then(|(previous, version)| {
                    Occurrence::of_unreviewed_version(
                        incident,
                        BeforeAfter::new(&previous, &version),
                        &round.ledger,
                        policy,
                    )
                })
            } else {
                Occurrence::of_unreviewed_step(incident, &round.ledger, before.as_ref(), policy)
            };
            let Some(occurrence) = occurrence else {
                continue;
            };
            let name = Occurrence::stored_name(&occurrence.name, &round.ledger.cluster_uid);
            let mut incidents = round.ledger.state.incidents.iter_mut();
            if let Some(kept) = incidents
                .find(|kept| kept.source == incident.source && kept.after == incident.after)
            {
                kept.name_record(&name);
            }
            round.unreviewed.push(occurrence);
        }
        Ok(())
    }

    /// Writes each concluded outcome onto its version, and gives the incidents for which this
    /// process was the first to do so.
    pub async fn store_outcomes<'r>(
        &self,
        concluded: &'r [Incident],
    ) -> kube::Result<Vec<&'r Incident>> {
        let mut stored_first = Vec::new();
        for incident in concluded
            .iter()
            .filter(|incident| incident.source == Source::Map)
        {
            let number = incident.after.version;
            if self
                .window
                .get(&number)
                .is_some_and(|version| version.outcome == incident.outcome)
            {
                continue;
            }
            let conclude = |version: &mut Version| {
                if matches!(version.outcome, Outcome::Pending | Outcome::Harmless) {
                    version.outcome = incident.outcome;
                }
            };
            if let Amended::Written(_) = self
                .store
                .versions
                .amend(&Version::name(number), conclude)
                .await?
            {
                stored_first.push(incident);
            }
        }
        Ok(stored_first)
    }

    /// Stores the ledger and goes on with it. Gives `Outrun` if someone else has changed the stored one.
    pub async fn commit(&mut self, mut ledger: Ledger) -> Result<Commit> {
        if let Found::Unreadable = self.stored {
            return Ok(self.keep_in_memory(
                ledger,
                "it cannot be read, so a later release may have written it",
            ));
        }
        let written_at = ledger.written_at;
        match self
            .store
            .replace_ledger(self.stored.as_ref().readable(), &mut ledger)
            .await
        {
            Ok(Some(stored)) => {
                self.stored = Found::Readable(stored);
                self.stored_checkpoint = None;
                self.ledger = ledger;
                Ok(Commit::Stored)
            }
            Ok(None) => Ok(Commit::Outrun),
            Err(error) if error.downcast_ref().is_none_or(is_permanent) => {
                ledger.written_at = written_at;
                Ok(self.keep_in_memory(ledger, &error.to_string()))
            }
            Err(error) => Err(error),
        }
    }

    fn keep_in_memory(&mut self, mut ledger: Ledger, why: &str) -> Commit {
        ledger.forget_the_settled();
        if let Found::Readable(_) = self.stored {
            self.stored_checkpoint
                .get_or_insert(self.ledger.state.assessed.version);
        }
        self.ledger = ledger;
        Commit::OnlyInMemory(why.to_owned())
    }
}

pub enum Commit {
    Stored,
    /// The round must be done again on the ledger that someone else stored.
    Outrun,
    /// Trying again will not help, for the reason given. The gauges are right all the same.
    OnlyInMemory(String),
}

/// The inputs of a fold, in a form that another thread can take.
#[derive(Clone)]
struct Folding {
    policy: Arc<Policy>,
    records: Vec<AdmittedWrite>,
    has_more_versions: bool,
    overdue: Position,
    current_aws: Option<Facts>,
}
