//! A loss of protected access is open until it is repaired, approved by name, excused or accepted.
//!
//! Each version that lost access lists who is still missing, and up to which later version that has
//! been checked. So the versions in between can be pruned, and need not be read again. The guard
//! stores what it works out here, and `restore` works out the rest. No I/O.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::Result;

use super::let_through::LetThrough;
use super::settlement::settle;
use super::version::{Damage, Outcome, Version};
use crate::access::Facts;
use crate::aws_auth::{Document, PrincipalKey};
use crate::repair::harm::EarlierGrant;
use crate::rules::ClusterState;

/// Past this many, searching a text for each costs more than reading it.
const MAX_SEARCHED_NAMES: usize = 16;

pub type Versions = BTreeMap<u64, Version>;

/// A version with an open loss.
pub struct LossyVersion {
    pub version: u64,
    pub last_good: u64,
    pub losses: Vec<Loss>,
    checked_through: u64,
}

pub struct Loss {
    pub had: EarlierGrant,
    pub is_protected: bool,
    was_removed: bool,
}

#[derive(Default)]
pub struct Assessment {
    /// Oldest first.
    pub lossy: Vec<LossyVersion>,
    /// The versions whose write the guard never saw.
    pub unreviewed: BTreeSet<u64>,
    /// Versions that lost access, where the version before is gone or damaged.
    pub unknowable: Vec<u64>,
}

pub struct Assessor<'a> {
    pub records: &'a [LetThrough],
    pub state: &'a ClusterState,
    /// Whether a pending version has waited long enough for its record.
    pub is_overdue: &'a dyn Fn(u64) -> bool,
    /// No version up to this one is left out, unless every open loss has been checked against it.
    pub complete_through: u64,
}

impl Assessor<'_> {
    /// Brings each version's outcome and damage up to date.
    pub fn assess(&self, versions: &mut Versions) -> Assessment {
        let mut assessment = Assessment::default();
        let numbers: Vec<u64> =
            versions.values().filter(|version| version.needs_attention()).map(|version| version.number).collect();
        for number in numbers {
            let Some(mut version) = versions.remove(&number) else { continue };
            let previous = versions.get(&version.follows()).ok_or_else(|| anyhow::anyhow!("it is gone"));
            if previous.and_then(|previous| self.open(&mut version, previous, &mut assessment)).is_err() {
                assessment.unknowable.push(number);
                if version.outcome == Outcome::Pending {
                    version.outcome = Outcome::Unguarded;
                }
            }
            versions.insert(number, version);
        }
        self.follow(&mut assessment.lossy, versions);
        for lossy_version in &assessment.lossy {
            let Some(damage) = versions.get_mut(&lossy_version.version).and_then(|version| version.damage.as_mut())
            else {
                continue;
            };
            let ids = |is_protected| {
                lossy_version
                    .losses
                    .iter()
                    .filter(move |loss| loss.is_protected == is_protected)
                    .map(|loss| Damage::id(&loss.had.key()))
            };
            (damage.protected, damage.others, damage.checked_through) =
                (ids(true).collect(), ids(false).collect(), lossy_version.checked_through);
            damage.tidy();
        }
        assessment.lossy.retain(LossyVersion::is_open);
        assessment
    }

    fn open(&self, version: &mut Version, previous: &Version, assessment: &mut Assessment) -> Result<()> {
        let is_pending = version.outcome == Outcome::Pending;
        if is_pending || version.damage.is_none() {
            let is_overdue = !is_pending || (self.is_overdue)(version.number);
            let Some(settled) = settle(version, previous, self.records, self.state, is_overdue)? else {
                return Ok(());
            };
            version.damage = Some(settled.damage);
            // An earlier release's verdict stands. It only left no list of who is missing.
            if is_pending {
                version.outcome = settled.outcome;
                assessment.unreviewed.extend((!settled.was_seen).then_some(version.number));
            }
        }
        let Some(damage) = version.damage.as_ref().filter(|damage| damage.is_open()) else { return Ok(()) };
        let [before, after] = Facts::default().around_write(previous.document()?, version.document()?);
        let (before, after) = (before.mapped(), after.mapped());
        let everyone = (before.principals().map(|(_, entry)| EarlierGrant::Entry(entry.clone())))
            .chain(before.accounts.iter().cloned().map(EarlierGrant::Account))
            .chain(
                after
                    .principals()
                    .filter(|(key, _)| before.get(key).is_none())
                    .map(|(_, entry)| EarlierGrant::NoEntry(entry.arn.clone())),
            );
        let losses = everyone.filter_map(|had| {
            let (key, id) = (had.key(), Damage::id(&had.key()));
            let is_protected = damage.protected.contains(&id);
            let is_listed = (is_protected || damage.others.contains(&id)) && !version.accepted.contains(&id);
            is_listed.then(|| Loss { had, is_protected, was_removed: after.get(&key).is_none() })
        });
        let checked_through = damage.checked_through;
        assessment.lossy.push(LossyVersion {
            version: version.number,
            last_good: previous.number,
            losses: losses.collect(),
            checked_through,
        });
        Ok(())
    }

    fn follow(&self, lossy: &mut [LossyVersion], versions: &Versions) {
        let mut later = versions.range(..=self.complete_through).map(|(_, version)| version).peekable();
        while let Some(version) = later.next() {
            let mut behind: Vec<&mut LossyVersion> = lossy
                .iter_mut()
                .filter(|lossy_version| lossy_version.is_open() && lossy_version.checked_through < version.number)
                .collect();
            if behind.is_empty() {
                continue;
            }
            if version.outcome == Outcome::Pending {
                return;
            }
            // Protected access that comes back can go again only in a version that is not harmless.
            let is_turning_point = later.peek().is_none_or(|next| next.outcome != Outcome::Harmless)
                || version.outcome != Outcome::Harmless;
            let previous = versions.get(&version.follows());
            let approved = previous.map(|previous| self.approved_in(version, previous)).unwrap_or_default();
            let others: Vec<&Loss> = behind
                .iter()
                .flat_map(|lossy_version| &lossy_version.losses)
                .filter(|loss| !loss.is_protected)
                .collect();
            let document = (is_turning_point || !others.is_empty()).then(|| version.document().ok()).flatten();
            let facts = document
                .filter(|document| is_turning_point || may_mend(document.as_ref(), &others))
                .map(|document| self.state.facts.with_map(document));
            for lossy_version in &mut behind {
                lossy_version.losses.retain(|loss| {
                    let is_mended = |facts| loss.had.is_mended(loss.was_removed, self.state.policy.on(facts));
                    !approved.contains(&loss.had.key()) && !facts.as_ref().is_some_and(is_mended)
                });
                lossy_version.checked_through = version.number;
            }
        }
    }

    /// Those whom a version removed or weakened on purpose, which also ends an earlier loss of theirs.
    fn approved_in(&self, version: &Version, previous: &Version) -> HashSet<PrincipalKey> {
        let is_whole = version.outcome == Outcome::Approved;
        if !is_whole && version.overrides.allow_removal.is_none() && previous.final_overrides().allow_removal.is_none()
        {
            return HashSet::new();
        }
        let harmed =
            version.rejudge(previous, self.state, |write, decision| self.state.policy.harmed(write, &decision));
        harmed
            .into_iter()
            .flatten()
            .filter(|(_, is_approved)| is_whole || *is_approved)
            .map(|(had, _)| had.key())
            .collect()
    }
}

impl LossyVersion {
    fn is_open(&self) -> bool {
        self.open().next().is_some()
    }

    /// The losses of protected access.
    pub fn open(&self) -> impl Iterator<Item = &Loss> {
        self.losses.iter().filter(|loss| loss.is_protected)
    }
}

/// A removed principal can be back only in a text that holds its name.
fn may_mend(document: Option<&Document>, losses: &[&Loss]) -> bool {
    losses.len() > MAX_SEARCHED_NAMES
        || document.is_some_and(|document| {
            let names: Vec<PrincipalKey> = losses.iter().map(|loss| loss.had.key()).collect();
            document.may_name(&names)
        })
}
