//! Adds to the ledger what has become of the bindings that make admins.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::facts::RbacFact;
use super::ledger::Ledger;
use super::position::Source;
use super::step::{Step, StepContext};
use super::version::Versions;
use crate::access::{Facts, Rbac, RbacObject};
use crate::aws_auth::{Annotations, Document};
use crate::rules::Policy;

/// One reading of a cluster's RBAC.
pub struct RbacObservation<'a> {
    pub rbac: &'a Rbac,
    /// The map, read after the bindings.
    pub map: Option<&'a Document>,
    /// The version that holds that map, or soon will.
    pub version: u64,
    pub policy: &'a Policy,
    pub at: Timestamp,
    /// Nobody has watched RBAC since the last step, so it may have changed more than once.
    pub follows_outage: bool,
}

/// Each binding that makes admins, with the roles that give it that power.
fn admin_chains(rbac: &Rbac) -> impl Iterator<Item = Vec<&Arc<RbacObject>>> {
    rbac.admin_bindings()
        .map(|binding| rbac.chain_of(&binding.metadata.name))
}

fn revisions(rbac: &Rbac) -> BTreeMap<String, u64> {
    admin_chains(rbac)
        .flatten()
        .map(|object| (object.to_string(), object.revision))
        .collect()
}

impl Ledger {
    pub fn has_seen(&self, rbac: &Rbac) -> bool {
        self.last_step(Source::Rbac).is_some() && self.revisions == revisions(rbac)
    }

    /// Adds a step for each place in the order where something was gained, and one for all that went.
    pub fn observe_rbac(&mut self, observation: &RbacObservation, versions: &Versions) {
        let earlier_facts = self.rbac.latest();
        let since = self.last_step(Source::Rbac).map(|step| step.at);
        let next_step = |ledger: &Self, after_version| Step {
            since,
            follows_outage: observation.follows_outage,
            ..ledger.next_step(Source::Rbac, observation.at, after_version)
        };

        let mut held = earlier_facts.clone();
        for (after_version, gains) in self.gains(observation, versions) {
            let step = next_step(self, after_version);
            held.extend(gains);
            self.rbac.set(step.number, held.clone());
            self.steps.push(step);
        }

        let live: BTreeSet<RbacFact> = admin_chains(observation.rbac)
            .flatten()
            .flat_map(|object| RbacFact::of_object(object))
            .collect();
        let mut changed = std::mem::replace(&mut self.revisions, revisions(observation.rbac));
        if held != live {
            changed.retain(|object, revision| self.revisions.get(object) != Some(revision));
            let context = StepContext {
                approvals: approvals(observation, &held),
                revisions: changed,
                unbound: held
                    .difference(&live)
                    .filter_map(RbacFact::subject)
                    .cloned()
                    .collect(),
                latecomers: self.latecomers(observation, &earlier_facts, versions),
                ..StepContext::default()
            };
            let step = Step {
                context,
                ..next_step(self, observation.version)
            };
            self.rbac.set(step.number, live);
            self.steps.push(step);
        }
        self.rbac_seen_with = observation.version;
    }

    /// The facts that are new, by the version that they come after.
    fn gains(
        &self,
        observation: &RbacObservation,
        versions: &Versions,
    ) -> BTreeMap<u64, Vec<RbacFact>> {
        let held = self.rbac.latest();
        let mut gains = BTreeMap::<u64, Vec<RbacFact>>::new();
        if self.last_step(Source::Rbac).is_none() {
            // The first look is a step even if it finds no admin.
            gains.insert(0, Vec::new());
        }
        for chain in admin_chains(observation.rbac) {
            let written_at = chain
                .iter()
                .map(|object| object.revision)
                .max()
                .unwrap_or_default();
            let place = self.place_of_gain(
                written_at,
                versions,
                observation.version,
                observation.follows_outage,
            );
            for fact in chain
                .into_iter()
                .flat_map(|object| RbacFact::of_object(object))
            {
                if !held.contains(&fact) {
                    gains.entry(place).or_default().push(fact);
                }
            }
        }
        gains
    }

    /// The principals that the map has made admins since RBAC was last seen. Their binding may have
    /// been gone by then, in which case they never were admins.
    fn latecomers(
        &self,
        observation: &RbacObservation,
        bindings: &BTreeSet<RbacFact>,
        versions: &Versions,
    ) -> BTreeSet<String> {
        if self.rbac_seen_with == observation.version {
            return BTreeSet::new();
        }
        let Some(Ok(earlier_map)) = versions
            .get(&self.rbac_seen_with)
            .map(|version| version.document())
        else {
            return BTreeSet::new();
        };
        let facts = Facts {
            rbac: RbacFact::read(bindings.iter()),
            ..Facts::default()
        };
        let states = facts.around_write(earlier_map, observation.map.cloned());
        let cluster = states.as_ref().map(|facts| observation.policy.on(facts));
        // The later version seemed to close such a principal's open loss, so it must open again.
        let had_lost_access =
            &self.open_principals(Source::Map) | &self.open_principals(Source::Rbac);
        let mut latecomers = BTreeSet::new();
        for diff in cluster.before.difference(*cluster.after) {
            if !diff.before.admin.is_granted() && !had_lost_access.contains(&diff.before.key) {
                latecomers.insert(diff.before.key.as_str().to_owned());
            }
        }
        latecomers
    }
}

/// The approvals on the map, and on each object that lost something.
fn approvals(observation: &RbacObservation, held: &BTreeSet<RbacFact>) -> Vec<Annotations> {
    let before = RbacFact::read(held.iter());
    let mut annotations: Vec<&Annotations> =
        observation.map.iter().map(|map| &map.annotations).collect();
    for old in before.seen().into_iter().flat_map(admin_chains).flatten() {
        match observation.rbac.get(old) {
            Some(new) => {
                let kept: BTreeSet<RbacFact> = RbacFact::of_object(new).collect();
                if !RbacFact::of_object(old).all(|fact| kept.contains(&fact)) {
                    annotations.push(new.overrides());
                }
            }
            // The approval on an object that went unwatched may have been withdrawn first.
            None if observation.follows_outage => {}
            None => annotations.push(old.overrides()),
        }
    }
    annotations.retain(|annotations| annotations.allow_removal.is_some());
    annotations
        .into_iter()
        .map(|annotations| Annotations {
            break_glass: None,
            ..annotations.clone()
        })
        .collect()
}
