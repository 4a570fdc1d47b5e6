//! One round of bringing the stored history up to date. Replicas and watchers all do the same, and a
//! conflict at the API server picks the one whose work counts.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use jiff::Timestamp;
use kube::api::ObjectMeta;
use tokio::task::spawn_blocking;

use crate::aws_auth::Snapshot;
use crate::history::{
    AdmittedWrite, Assessment, Assessor, Ledger, Outcome, Position, RbacObservation, Source,
    StoredLedger, Unreviewed, Version, Versions,
};
use crate::kube_api::is_permanent;
use crate::rules::ClusterState;
use crate::sources::kube::rbac;
use crate::store::{Amended, Occurrence, Store};

/// Each may be a megabyte.
const VERSIONS_AT_ONCE: usize = 20;
/// As far back as another replica may have got ahead of the creator's record.
const RECENT_VERSIONS: usize = 4;

/// The ledger, with the versions that it needs next.
#[derive(Clone)]
pub struct LoadedHistory {
    pub stored: Option<StoredLedger>,
    pub ledger: Ledger,
    pub listed: Vec<ObjectMeta>,
    versions: Versions,
    complete_through: u64,
}

/// What assessing them found, beside the ledger itself.
pub struct Findings {
    pub assessment: Assessment,
    pub unreviewed: Vec<Occurrence>,
}

pub async fn listed_versions(store: &Store) -> kube::Result<Vec<ObjectMeta>> {
    // The saver of versions reports a refusal itself.
    store.versions.list_metadata().await.or_else(|error| {
        if is_permanent(&error) {
            Ok(Vec::new())
        } else {
            Err(error)
        }
    })
}

impl LoadedHistory {
    pub async fn open(
        store: &Store,
        stored: Option<StoredLedger>,
        mut ledger: Ledger,
        listed: Vec<ObjectMeta>,
        looks_back: bool,
    ) -> Result<Self> {
        let numbers: BTreeSet<u64> = listed.iter().filter_map(Version::number_in).collect();
        let highest = numbers.last().copied().unwrap_or_default();
        ledger.follow_versions_up_to(highest);
        let current = numbers
            .range(..=ledger.assessed.version)
            .rev()
            .take(if looks_back { RECENT_VERSIONS } else { 1 });
        let next: Vec<u64> = numbers
            .range(ledger.assessed.version + 1..)
            .take(VERSIONS_AT_ONCE)
            .copied()
            .collect();
        let open = ledger
            .incidents
            .iter()
            .filter(|own| own.source == Source::Map)
            .map(|own| own.after.version);
        let unsettled = listed
            .iter()
            .filter(|own| Version::may_need_attention(own))
            .filter_map(Version::number_in);
        let wanted = current
            .chain(&next)
            .copied()
            .chain(open)
            .chain(unsettled.filter(|own| *own <= ledger.assessed.version))
            .chain([highest]);
        let wanted = &wanted.collect::<BTreeSet<u64>>() & &numbers;
        let mut books = Self {
            stored,
            ledger,
            listed,
            versions: Versions::new(),
            complete_through: next.last().copied().unwrap_or(highest),
        };
        books.load(store, wanted).await?;
        let earlier = books
            .versions
            .values()
            .filter(|own| own.needs_attention() && own.damage.is_none())
            .chain(next.iter().filter_map(|number| books.versions.get(number)))
            .map(Version::follows);
        books
            .load(
                store,
                earlier
                    .filter(|own| numbers.contains(own) && !books.versions.contains_key(own))
                    .collect(),
            )
            .await?;
        Ok(books)
    }

    async fn load(&mut self, store: &Store, numbers: BTreeSet<u64>) -> kube::Result<()> {
        for number in numbers {
            self.versions.extend(
                store
                    .versions
                    .get(&Version::name(number))
                    .await?
                    .map(|version| (number, version)),
            );
        }
        Ok(())
    }

    /// The last version and the last step that there are.
    pub fn end(&self) -> Position {
        let version = self
            .listed
            .iter()
            .filter_map(Version::number_in)
            .max()
            .unwrap_or_default();
        Position {
            version,
            step: self.ledger.steps.last().map_or(0, |step| step.number),
        }
    }

    pub fn has_version_before(&self, number: u64) -> bool {
        self.versions
            .get(&number)
            .is_some_and(|own| self.versions.contains_key(&own.follows()))
    }

    pub fn has_more(&self) -> bool {
        self.complete_through < self.end().version
    }

    /// A watch may be behind the ledger that another replica wrote, so only the API server's word on a change counts.
    pub async fn observe_rbac(
        &mut self,
        store: &Store,
        state: &ClusterState,
        follows_outage: bool,
    ) -> Result<()> {
        if state
            .facts
            .rbac
            .seen()
            .is_some_and(|rbac| self.ledger.has_seen(rbac))
        {
            self.ledger.rbac_seen_with = self.ledger.rbac_seen_with.max(self.end().version);
            return Ok(());
        }
        let (at, read) = (Timestamp::now(), rbac::read_once(&store.client).await?);
        let Some(rbac) = read.seen().filter(|rbac| !self.ledger.has_seen(rbac)) else {
            return Ok(());
        };
        let map = Snapshot::take(&store.client).await?.document;
        let is_saved = self
            .versions
            .values()
            .next_back()
            .is_none_or(|latest| latest.holds(map.as_ref()).unwrap_or(true));
        let version = self.end().version + u64::from(!is_saved);
        self.ledger.observe_rbac(
            &RbacObservation {
                rbac,
                map: map.as_ref(),
                version,
                policy: &state.policy,
                at,
                follows_outage,
            },
            &self.versions,
        );
        Ok(())
    }

    /// It reads the stored records only if those in `recent` leave something unexplained.
    pub async fn assess(
        self,
        store: &Store,
        state: &ClusterState,
        mut recent: Vec<AdmittedWrite>,
        overdue: Position,
    ) -> Result<(Self, Findings)> {
        let has_steps = self.ledger.unassessed().next().is_some();
        let is_unsettled = |version: &Version| {
            version.number > self.ledger.assessed.version && version.outcome != Outcome::Harmless
        };
        if has_steps
            || overdue.version > self.ledger.assessed.version
            || self.versions.values().any(is_unsettled)
        {
            recent.extend(AdmittedWrite::all_in(store, has_steps).await?);
        }
        let (mut books, policy) = (self, state.policy.clone());
        let assessed = spawn_blocking(move || {
            let mut unreviewed = Vec::new();
            let report = &mut |change: Unreviewed| {
                unreviewed.push(Occurrence::unreviewed(change, &policy)?);
                unreviewed.last().map(|own| own.name.clone())
            };
            let (versions, complete_through) = (&books.versions, books.complete_through);
            let assessment = Assessor {
                policy: &policy,
                records: &recent,
                versions,
                complete_through,
                overdue,
                report,
            }
            .assess(&mut books.ledger);
            (
                books,
                Findings {
                    assessment,
                    unreviewed,
                },
            )
        });
        Ok(assessed.await?)
    }

    /// Gives the versions whose outcome it was the first to store.
    pub async fn conclude(
        &self,
        store: &Store,
        assessment: &Assessment,
    ) -> kube::Result<Vec<(u64, Outcome)>> {
        let (outcomes, mut concluded): (HashMap<u64, Outcome>, _) =
            (assessment.outcomes.iter().copied().collect(), Vec::new());
        for old in self
            .versions
            .values()
            .filter(|version| version.number <= self.ledger.assessed.version)
        {
            let (outcome, damage, mut was) = (
                outcomes.get(&old.number).copied(),
                self.ledger.damage_of(old.number),
                old.outcome,
            );
            // One that cannot be followed must go on saying that it may have an open loss.
            let damage = Some(damage).filter(|own| {
                own.is_open() || old.damage.is_some() || self.has_version_before(old.number)
            });
            let mut expected = old.clone();
            expected.conclude(outcome, damage.clone());
            let conclude = |stored: &mut Version| {
                was = stored.outcome;
                stored.conclude(outcome, damage.clone());
            };
            if expected != *old
                && let Amended::Written(new) = store
                    .versions
                    .amend(&Version::name(old.number), conclude)
                    .await?
            {
                concluded.extend((was != new.outcome).then_some((new.number, new.outcome)));
            }
        }
        Ok(concluded)
    }
}
