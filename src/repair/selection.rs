//! What `restore` puts back, and what it leaves alone.

use std::collections::HashSet;

use anyhow::{Context, Result};

use super::rbac::LostBinding;
use super::restoration::Returning;
use crate::aws_auth::{AuthMap, PrincipalKey};
use crate::history::EarlierGrant;
use crate::history::Ledger;
use crate::history::RbacFact;
use crate::history::{Incident, Loss, Source};
use crate::history::{Outcome, Versions};
use crate::rules::{ClusterState, Finding, Protection};

/// Oldest loss first, since that is what a principal had before any of the damage.
#[derive(Default)]
pub struct Selection {
    pub returning: Vec<Returning>,
    /// The version that the earliest entry of the map comes from.
    pub last_good: Option<u64>,
}

impl Selection {
    pub fn keys(&self) -> HashSet<PrincipalKey> {
        self.returning.iter().map(|own| own.had.key()).collect()
    }
}

impl Incident {
    /// Otherwise it takes a write to AWS.
    pub fn is_of_the_cluster(&self) -> bool {
        self.source != Source::Aws
    }

    fn follows(&self, earlier: &Self) -> bool {
        match self.source {
            Source::Map => self.before.version == earlier.after.version,
            Source::Rbac | Source::Aws => self.before.step == earlier.after.step,
        }
    }
}

impl Ledger {
    /// The latest incident of one source, and those directly before it.
    pub fn latest_damage(&self, source: Source) -> Vec<&Incident> {
        let mut all: Vec<&Incident> = self
            .incidents
            .iter()
            .filter(|incident| incident.source == source)
            .collect();
        let gap = all
            .windows(2)
            .rposition(|pair| matches!(pair, [earlier, later] if !later.follows(earlier)));
        all.split_off(gap.map_or(0, |index| index + 1))
    }

    /// The map comes before the bindings, since nodes depend on it.
    pub fn to_restore(&self, all: bool) -> Selection {
        let latest = [Source::Map, Source::Rbac]
            .map(|source| self.latest_damage(source))
            .into_iter()
            .find(|own| !own.is_empty());
        self.select(
            if all {
                self.incidents.iter().collect()
            } else {
                latest.unwrap_or_default()
            },
            |_| true,
        )
    }

    fn select(&self, incidents: Vec<&Incident>, is_chosen: impl Fn(&Loss) -> bool) -> Selection {
        let mut selection = Selection::default();
        for incident in incidents
            .into_iter()
            .filter(|incident| incident.is_of_the_cluster())
        {
            let chosen: Vec<&Loss> = incident
                .losses
                .iter()
                .filter(|loss| is_chosen(loss))
                .collect();
            // The subjects of an old step may be forgotten, and its objects are not.
            let subjects: Vec<RbacFact> = chosen
                .iter()
                .filter_map(|loss| loss.bound.clone())
                .map(RbacFact::Subject)
                .collect();
            let objects = self
                .rbac
                .at(incident.before.step)
                .filter(|fact| matches!(fact, RbacFact::Object { .. }));
            let rbac = RbacFact::read(objects.chain(&subjects));
            let binding = |loss: &Loss| {
                let bound = loss.bound.clone()?;
                let chain = rbac
                    .seen()?
                    .chain_of(&bound.binding)
                    .into_iter()
                    .map(|object| object.head())
                    .collect();
                let strangers = incident
                    .strangers
                    .iter()
                    .filter(|own| own.binding == bound.binding)
                    .cloned()
                    .collect();
                Some(LostBinding {
                    bound,
                    chain,
                    strangers,
                })
            };
            let is_of_map = incident.source == Source::Map && !chosen.is_empty();
            selection.last_good = selection
                .last_good
                .or(is_of_map.then_some(incident.before.version));
            let returning = chosen.into_iter().map(|loss| Returning {
                had: loss.had.clone(),
                binding: binding(loss),
                lost_its_entry: is_of_map,
            });
            selection.returning.extend(returning);
        }
        selection
    }

    /// One principal as it was before its open loss, or else as it last was when it had more than now.
    pub fn to_restore_of(
        &self,
        key: &PrincipalKey,
        versions: &Versions,
        live: Protection,
    ) -> Result<Selection> {
        let open = self.select(self.incidents.iter().collect(), |loss| loss.key() == *key);
        if !open.returning.is_empty() {
            return Ok(open);
        }
        let now = live.facts.mapped().get(key);
        for version in versions.values().rev() {
            let document = version
                .document()
                .ok()
                .flatten()
                .filter(|document| document.may_name(std::slice::from_ref(key)));
            let Some(entry) = AuthMap::of(document.as_ref()).get(key).cloned() else {
                continue;
            };
            if now.is_some_and(|now| now.grants_the_same_as(&entry)) {
                continue;
            }
            let had = EarlierGrant::Entry(entry);
            if had.is_mended(false, live) {
                break;
            }
            return Ok(Selection {
                returning: vec![had.into()],
                last_good: Some(version.number),
            });
        }
        now.map(|_| Selection::default())
            .context("no saved version has an entry for it; to write a new one: aws-auth-guard add")
    }
}

/// The latest loss, if break-glass alone approved it: its version, the one before, and who is still
/// missing. Such a loss is not open, but it may well be a slip.
pub fn forced_out(
    versions: &Versions,
    state: &ClusterState,
    live: Protection,
) -> Option<(u64, u64, Vec<EarlierGrant>)> {
    let version = versions
        .values()
        .rev()
        .find(|version| version.outcome != Outcome::Harmless)?;
    let previous = versions.get(&version.follows())?;
    version
        .break_glass_after(previous)
        .filter(|_| version.outcome == Outcome::Approved)?;
    let missing = version.rejudge(previous, state, |write, decision| {
        let standing = decision.violations.iter().filter(|loss| loss.stands());
        let forced: HashSet<PrincipalKey> = standing.filter_map(Finding::principal_key).collect();
        let harmed = state
            .policy
            .harmed(write, &decision)
            .into_iter()
            .map(|(had, _)| had);
        harmed
            .filter(|had| forced.contains(&had.key()) && !had.is_mended(false, live))
            .collect()
    });
    Some((version.number, previous.number, missing.ok()?))
}
