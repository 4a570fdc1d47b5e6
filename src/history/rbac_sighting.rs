//! Adds to the ledger what has become of the bindings that make admins.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::facts::{RbacFact, binding_name};
use super::incident::Source;
use super::ledger::{Ledger, Step};
use super::version::Versions;
use crate::access::{BeforeAfter, Fact, Facts, Rbac};
use crate::aws_auth::{Annotations, Document};
use crate::rules::Policy;

pub struct RbacObservation<'a> {
    pub rbac: &'a Rbac,
    /// Read after the bindings.
    pub map: Option<&'a Document>,
    /// The version that holds that map, or soon will.
    pub version: u64,
    pub policy: &'a Policy,
    pub at: Timestamp,
    pub follows_outage: bool,
}

fn revisions(rbac: &Rbac) -> BTreeMap<String, u64> {
    let objects = rbac
        .admin_bindings()
        .flat_map(|binding| rbac.chain_of(&binding.metadata.name));
    objects
        .map(|object| (object.to_string(), object.revision))
        .collect()
}

impl Ledger {
    pub fn has_seen(&self, rbac: &Rbac) -> bool {
        self.last_step(Source::Rbac, u64::MAX).is_some() && self.revisions == revisions(rbac)
    }

    /// A gain goes before the versions that came after it, and a loss after them all. So whatever the
    /// true order was, a move from one binding to another costs nothing, and no loss falls between two.
    pub fn observe_rbac(&mut self, sighting: &RbacObservation, versions: &Versions) {
        let RbacObservation {
            rbac,
            at,
            follows_outage,
            ..
        } = *sighting;
        let (mut held, mut live, mut gains) = (
            self.rbac.latest(),
            BTreeSet::new(),
            BTreeMap::<u64, Vec<RbacFact>>::new(),
        );
        let is_first = self.last_step(Source::Rbac, u64::MAX).is_none();
        gains.extend(is_first.then_some((0, Vec::new())));
        for chain in rbac
            .admin_bindings()
            .map(|binding| rbac.chain_of(&binding.metadata.name))
        {
            let written = chain
                .iter()
                .map(|object| object.revision)
                .max()
                .unwrap_or_default();
            let earlier = versions
                .values()
                .rfind(|version| version.revision < written)
                .map_or(0, |version| version.number);
            // The sum of an outage has no order, and a gain before it would make admins who never were.
            let place = if follows_outage {
                sighting.version
            } else {
                earlier.max(self.assessed.version)
            };
            let place = if is_first { 0 } else { place };
            for fact in chain
                .into_iter()
                .flat_map(|object| RbacFact::of_object(object))
            {
                if !held.contains(&fact) {
                    gains.entry(place).or_default().push(fact.clone());
                }
                live.insert(fact);
            }
        }
        let before = RbacFact::read(held.iter());
        // An earlier release kept only the bindings of those in the map.
        let was_partial = self.revisions.values().any(|revision| *revision == 0);
        for (place, facts) in gains {
            let step = Step {
                follows_outage,
                ..self.next_step(Source::Rbac, at, place)
            };
            held.extend(facts);
            self.rbac.set(step.number, held.clone());
            self.steps.push(Step {
                is_first: step.is_first || was_partial,
                ..step
            });
        }
        let mut earlier = std::mem::replace(&mut self.revisions, revisions(rbac));
        if held != live {
            earlier.retain(|name, revision| self.revisions.get(name) != Some(revision));
            let approvals = approvals(sighting, RbacFact::read(held.iter()).seen());
            let latecomers = self.latecomers(sighting, before, versions);
            let step = Step {
                follows_outage,
                approvals,
                latecomers,
                revisions: earlier,
                ..self.next_step(Source::Rbac, at, sighting.version)
            };
            self.rbac.set(step.number, live);
            self.steps.push(step);
        }
        self.rbac_seen_with = sighting.version;
    }

    fn latecomers(
        &self,
        sighting: &RbacObservation,
        rbac: Fact<Rbac>,
        versions: &Versions,
    ) -> BTreeSet<String> {
        let earlier = versions
            .get(&self.rbac_seen_with)
            .filter(|own| own.number != sighting.version);
        let Some(earlier) = earlier.and_then(|own| own.document().ok()) else {
            return BTreeSet::new();
        };
        let states = Facts {
            rbac,
            ..Facts::default()
        }
        .around_write(earlier, sighting.map.cloned());
        let BeforeAfter {
            before: was,
            after: is,
        } = states.as_ref().map(|facts| sighting.policy.on(facts));
        // For one who is owed admin access, the later version has seemed to give it back.
        let owed = self.open_principals(&[Source::Map, Source::Rbac]);
        let late = was
            .difference(*is)
            .into_iter()
            .filter(|shift| !shift.before.admin.is_granted() && !owed.contains(&shift.before.key));
        late.map(|shift| shift.before.key.as_str().to_owned())
            .collect()
    }

    /// Whether the binding, and not just one of its subjects, stopped making admins in this step.
    pub(super) fn has_ended(&self, binding: &str, step: u64) -> bool {
        let wanted = binding_name(binding);
        !self
            .rbac
            .at(step)
            .any(|fact| matches!(fact, RbacFact::Object { name, .. } if *name == wanted))
    }
}

/// On the map and on the objects that changed. After an outage, one that has gone may have been withdrawn first.
fn approvals(
    RbacObservation {
        rbac,
        map,
        follows_outage,
        ..
    }: &RbacObservation,
    before: Option<&Rbac>,
) -> Vec<Annotations> {
    let objects = before.into_iter().flat_map(|before| {
        before
            .admin_bindings()
            .flat_map(|own| before.chain_of(&own.metadata.name))
    });
    let changed = objects.filter_map(|old| match rbac.get(old) {
        Some(new) => (!RbacFact::of_object(new)
            .collect::<BTreeSet<_>>()
            .is_superset(&RbacFact::of_object(old).collect()))
        .then_some(new),
        None => (!follows_outage).then_some(old),
    });
    let all = changed
        .map(|object| object.overrides())
        .chain(map.map(|map| &map.annotations));
    all.filter(|own| own.allow_removal.is_some())
        .map(|own| Annotations {
            break_glass: None,
            ..own.clone()
        })
        .collect()
}
