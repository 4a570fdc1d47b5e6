//! Chooses whom `restore` puts back, and whom it leaves alone.

use std::collections::HashSet;

use anyhow::{Context, Result};
use serde_json::Value;

use super::rbac::LostBinding;
use super::restoration::Returning;
use crate::access::{Bound, Fact, Rbac};
use crate::aws_auth::{AuthMap, PrincipalKey, RecentReadings};
use crate::history::{EarlierGrant, Incident, Ledger, Loss, Outcome, RbacFact, Source, Versions};
use crate::rules::{ClusterState, Finding, Protection};

#[derive(Default)]
pub struct Selection {
    /// The oldest loss comes first, since that is what a principal had before any of the damage.
    pub returning: Vec<Returning>,
    /// The version that the earliest entry of the map comes from.
    pub last_good: Option<u64>,
}

impl Selection {
    pub fn keys(&self) -> HashSet<PrincipalKey> {
        self.returning
            .iter()
            .map(|returning| returning.had.key())
            .collect()
    }
}

impl Incident {
    /// Whether a write to the cluster can undo it. Otherwise that takes a write to AWS.
    pub fn is_of_the_cluster(&self) -> bool {
        self.source != Source::Aws
    }

    fn directly_follows(&self, earlier: &Self) -> bool {
        match self.source {
            Source::Map => self.before.version == earlier.after.version,
            Source::Rbac | Source::Aws => self.before.step == earlier.after.step,
        }
    }
}

impl Ledger {
    /// The most recent open incident of one source. If several changes in a row each lost someone, it gives them all.
    pub fn latest_damage(&self, source: Source) -> Vec<&Incident> {
        let mut in_a_row: Vec<&Incident> = Vec::new();
        for incident in self
            .state
            .open_incidents()
            .filter(|incident| incident.source == source)
        {
            if in_a_row
                .last()
                .is_some_and(|earlier| !incident.directly_follows(earlier))
            {
                in_a_row.clear();
            }
            in_a_row.push(incident);
        }
        in_a_row
    }

    /// Selects every open loss, or else the most recent.
    pub fn to_restore(&self, all: bool) -> Selection {
        let mut incidents = if all {
            self.state.open_incidents().collect()
        } else {
            self.latest_damage(Source::Map)
        };
        // The map comes before the bindings, since nodes depend on it.
        if incidents.is_empty() {
            incidents = self.latest_damage(Source::Rbac);
        }
        self.select(incidents, |_| true)
    }

    fn select(
        &self,
        mut incidents: Vec<&Incident>,
        is_chosen: impl Fn(&Loss) -> bool,
    ) -> Selection {
        incidents.retain(|incident| incident.is_of_the_cluster());
        // A principal comes back as it was before its first loss. An earlier loss of access that
        // is not protected must not count as that, or the protected access would stay lost.
        let open = incidents.iter().flat_map(|incident| incident.open());
        let with_protected_loss: HashSet<PrincipalKey> = open.map(Loss::key).collect();
        let is_outranked =
            |loss: &Loss| !loss.is_protected && with_protected_loss.contains(&loss.key());

        let mut selection = Selection::default();
        for incident in incidents {
            let losses: Vec<&Loss> = incident
                .restorable()
                .filter(|loss| is_chosen(loss) && !is_outranked(loss))
                .collect();
            if losses.is_empty() {
                continue;
            }
            let is_of_map = incident.source == Source::Map;
            if is_of_map {
                selection.last_good.get_or_insert(incident.before.version);
            }
            for (loss, binding) in losses.iter().zip(self.lost_bindings(incident, &losses)) {
                selection.returning.push(Returning {
                    had: loss.had.clone(),
                    binding,
                    lost_its_entry: is_of_map,
                });
            }
        }
        selection
    }

    /// For each loss, the binding and the roles that made it an admin, as they were before the incident.
    fn lost_bindings(&self, incident: &Incident, losses: &[&Loss]) -> Vec<Option<LostBinding>> {
        // The ledger may have forgotten the subjects of an old step, but each loss holds its own.
        let subjects: Vec<RbacFact> = losses
            .iter()
            .filter_map(|loss| loss.bound.clone())
            .map(RbacFact::Subject)
            .collect();
        if subjects.is_empty() {
            return vec![None; losses.len()];
        }
        let rbac = self.rbac_with_only(&subjects, incident.before.step);
        let lost_binding = |loss: &&Loss| {
            let bound = loss.bound.clone()?;
            let chain = chain_of(&bound, &rbac)?;
            let strangers = incident
                .strangers
                .iter()
                .filter(|stranger| stranger.binding == bound.binding)
                .cloned()
                .collect();
            Some(LostBinding {
                bound,
                chain,
                strangers,
            })
        };
        losses.iter().map(lost_binding).collect()
    }

    /// The roles and bindings of a step, with these subjects in place of their own.
    fn rbac_with_only(&self, subjects: &[RbacFact], step: u64) -> Fact<Rbac> {
        let objects = self.rbac.at(step).filter(|fact| fact.subject().is_none());
        RbacFact::read(objects.chain(subjects))
    }

    /// Binds only this principal again, since the others of its binding went on purpose too.
    fn with_last_binding(
        &self,
        key: &PrincipalKey,
        versions: &Versions,
        live: Protection,
    ) -> Option<Returning> {
        let last = self.last_binding_of(key, versions, live)?;
        let rbac = self.rbac_with_only(&[RbacFact::Subject(last.bound.clone())], last.step);
        Some(Returning {
            had: last.had,
            binding: Some(LostBinding {
                chain: chain_of(&last.bound, &rbac)?,
                bound: last.bound,
                strangers: Vec::new(),
            }),
            lost_its_entry: false,
        })
    }

    /// Selects one principal as it was before its open loss. If it has none, it selects the last
    /// binding or entry that gave it more than it has now.
    pub fn to_restore_of(
        &self,
        key: &PrincipalKey,
        versions: &Versions,
        live: Protection,
    ) -> Result<Selection> {
        let open = self.select(self.state.open_incidents().collect(), |loss| {
            loss.key() == *key
        });
        if !open.returning.is_empty() {
            return Ok(open);
        }
        if let Some(admin) = self.with_last_binding(key, versions, live) {
            return Ok(Selection {
                returning: vec![admin],
                last_good: None,
            });
        }
        let live_entry = live.facts.mapped().get(key);
        for version in versions.values().rev() {
            // Searching the text spares parsing the versions that cannot hold the principal.
            let document = version
                .document()
                .ok()
                .flatten()
                .filter(|document| document.may_name(std::slice::from_ref(key)));
            let Some(entry) = AuthMap::of(document.as_ref()).get(key).cloned() else {
                continue;
            };
            if live_entry.is_some_and(|live_entry| live_entry.grants_the_same_as(&entry)) {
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
        live_entry.context(
            "no saved version has an entry for it; to write a new one: aws-auth-guard add",
        )?;
        Ok(Selection::default())
    }
}

fn chain_of(bound: &Bound, rbac: &Fact<Rbac>) -> Option<Vec<Value>> {
    let objects = rbac.seen()?.chain_of(&bound.binding);
    Some(objects.into_iter().map(|object| object.head()).collect())
}

/// If break-glass alone approved the latest loss, gives its version, the one before, and who is
/// still missing. Such a loss is not open, but it may well be a slip.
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
    if version.outcome != Outcome::Approved || version.break_glass_after(previous).is_none() {
        return None;
    }
    let states = version
        .change_from(previous, &state.facts, &RecentReadings::default())
        .ok()?;
    let write = version.as_write(&states);
    let decision = state.policy.for_losses().judge(&write);
    let forced: HashSet<PrincipalKey> = decision
        .standing()
        .filter_map(Finding::principal_key)
        .collect();
    let harmed = state
        .policy
        .harmed(&write, &decision)
        .into_iter()
        .map(|harm| harm.had);
    let missing = harmed.filter(|had| forced.contains(&had.key()) && !had.is_mended(false, live));
    Some((version.number, previous.number, missing.collect()))
}
