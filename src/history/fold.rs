//! Turns a list of events into a state for each loss of access. This is the only place that does.
//!
//! ```text
//!             a change is     its record arrives, or is overdue,
//!              observed       and nobody approved it
//!                 ──► Pending ───────────────────────────────► Open
//!                        │                                      │
//!                        │ approved, excused,                   │ regained, given up,
//!                        │ regained, given up, accepted         │ accepted
//!                        └──────────────► Closed ◄──────────────┘
//! ```
//!
//! Each observed change is an [`Incident`], which holds the losses that it caused. The incident is
//! pending while its losses are. Concluding it opens or closes them, and gives it an `Outcome` that
//! sums them up. A loss is "excused" if EKS itself removed a node role that it no longer needs, and
//! "given up" if someone later approved removing the same principal.
//!
//! The history has two counters, and a `Position` holds both. A version is one state of the
//! aws-auth ConfigMap, and a step is one change to RBAC or in AWS.
//!
//! The fold is pure: it reads no clock and no cluster. Its result is stored as a checkpoint, and
//! the next fold starts from there with the events that are new. The webhook writes a record of
//! each loss that it lets pass, but that record can arrive after the change itself is seen. So a
//! pending loss stays in the checkpoint, and a late record is just a later event. A record that
//! comes after its change was overdue closes nothing.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::acceptance::Acceptance;
use super::admitted_write::AdmittedWrite;
use super::costs::{self, MapCost, StepChange};
use super::incident::Incident;
use super::loss::CloseReason;
use super::position::{Position, Source};
use super::step::Step;
use super::used_approvals::UsedApprovals;
use super::version::{Outcome, Version};
use crate::access::{BeforeAfter, Fact, Facts, Map};
use crate::aws_auth::{PrincipalKey, RecentReadings};
use crate::rules::{BindingsMode, Policy};

/// Something that happened. `order.rs` puts these in order.
pub enum Event<'a> {
    /// The aws-auth ConfigMap was seen in a new state.
    ObservedVersion(&'a Version),
    /// RBAC or AWS was seen to change. `facts` hold both as they are after the change.
    ObservedStep { step: &'a Step, facts: Facts },
    /// The watcher has just read all of AWS, so these facts are known to be current.
    ReadAws(&'a Facts),
    /// The webhook let a write pass. The same record may come in any number of folds.
    Admitted(&'a AdmittedWrite),
    /// No record will come any more for the changes up to and including this position.
    Overdue(Position),
    /// Someone ran `restore --accept`.
    Accepted(&'a Acceptance),
}

/// The result of a fold, and the checkpoint for the next.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    /// The last version and the last step that have been folded.
    pub assessed: Position,
    /// The resourceVersion of the map in that version.
    pub map_revision: u64,
    /// One for each observed change that still matters, oldest first.
    pub incidents: Vec<Incident>,
    /// The versions that lost access, where the version before is gone and so nobody can say whose.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unknowable: Vec<u64>,
    /// An approval with no end covers one loss. It is used up once that principal has access again.
    #[serde(default, skip_serializing_if = "UsedApprovals::is_empty")]
    pub used_approvals: UsedApprovals,
}

/// The cluster at one position of the history.
pub struct Cluster<'a> {
    /// It is `None` if there has been no map, or if its version is no longer stored.
    pub version: Option<&'a Version>,
    /// RBAC and AWS, without the map.
    pub facts: Facts,
}

/// Applies the events in order. `cluster` is as it was at `checkpoint.assessed`.
pub fn fold<'a>(
    checkpoint: State,
    cluster: Cluster<'a>,
    events: impl IntoIterator<Item = Event<'a>>,
    policy: &Policy,
) -> State {
    let mut fold = Fold {
        state: checkpoint,
        cluster,
        policy,
        parsed_map: None,
        recent_maps: RecentReadings::default(),
    };
    // The map's annotations can change without a new version.
    fold.state
        .used_approvals
        .forget_withdrawn(fold.cluster.version);
    for event in events {
        match event {
            Event::ObservedVersion(version) => fold.observe_version(version),
            Event::ObservedStep { step, facts } => fold.observe_step(step, facts),
            Event::ReadAws(facts) => fold.close_replaced_by_access_entries(facts),
            Event::Admitted(write) => fold.admit(write),
            Event::Overdue(position) => fold.stop_waiting(position),
            Event::Accepted(acceptance) => fold.accept(acceptance),
        }
    }
    if policy.bindings_mode == BindingsMode::Off {
        fold.accept_lost_bindings();
    }
    fold.state
}

struct Fold<'a, 'p> {
    state: State,
    cluster: Cluster<'a>,
    policy: &'p Policy,
    /// The map in `cluster.version`, once something has needed it.
    parsed_map: Option<Fact<Map>>,
    /// It spares parsing each version twice, first as the new map and then as the old one.
    recent_maps: RecentReadings,
}

impl<'a> Fold<'a, '_> {
    fn observe_version(&mut self, version: &'a Version) {
        let before = self.state.assessed;
        let after = Position {
            version: version.number,
            ..before
        };
        let mut incident = Incident::new(Source::Map, version.changed_at, before, after);

        let previous = self
            .cluster
            .version
            .filter(|previous| version.comes_directly_after(previous));
        self.parsed_map = None;
        // In authentication mode API the map decides nothing, so no write to it costs anything.
        if self.cluster.facts.map_may_count() {
            let facts = self.with_used_up_approvals(self.cluster.facts.without_aws());
            let cost = previous.and_then(|previous| {
                MapCost::of(previous, version, &facts, self.policy, &self.recent_maps).ok()
            });
            match cost {
                Some(cost) => {
                    self.parsed_map = Some(cost.map.clone());
                    cost.add_to(&mut incident);
                }
                // A version is saved as pending if it lost access. The version before it is gone or
                // unreadable, so nobody can say whose access that was.
                None if version.outcome == Outcome::Pending => {
                    self.state.unknowable.push(version.number);
                    incident.outcome = Outcome::Unguarded;
                    incident.is_unreviewed = true;
                }
                None => {}
            }
        }
        let approvals = &mut self.state.used_approvals;
        approvals.note_use(&incident, previous.into_iter().chain([version]));

        self.cluster.version = Some(version);
        self.state.assessed = after;
        self.state.map_revision = version.revision;
        self.add(incident);
    }

    fn observe_step(&mut self, step: &Step, facts: Facts) {
        let before = self.state.assessed;
        let after = Position {
            step: step.number,
            ..before
        };
        let mut incident = Incident::new(step.source, step.at, before, after);

        let facts_before = self.current_facts();
        let facts_after = Facts {
            map: facts_before.map.clone(),
            ..facts.clone()
        };
        let change = StepChange::new(
            step,
            BeforeAfter::new(self.policy.on(&facts_before), self.policy.on(&facts_after)),
        );
        change.add_cost_to(&mut incident);
        let approvals = &mut self.state.used_approvals;
        approvals.note_use(&incident, self.cluster.version.into_iter());
        // To approve the removal of the binding that a lost admin would need is to give that admin up.
        for earlier in &mut self.state.incidents {
            earlier.close_where(CloseReason::GivenUp, |loss| change.approves_unbinding(loss));
        }

        self.cluster.facts = facts;
        self.state.assessed = after;
        self.add(incident);
    }

    /// A change may give back what earlier ones took. Its own losses then wait for their record,
    /// unless there is nothing to wait for: no webhook sees a change in AWS, and a change that lost
    /// no protected access has nothing for a record to explain.
    fn add(&mut self, incident: Incident) {
        self.close_regained();
        let index = self.state.incidents.len();
        let has_nothing_to_wait_for =
            incident.is_pending() && (incident.source == Source::Aws || incident.is_explained());
        self.state.incidents.push(incident);
        if has_nothing_to_wait_for {
            self.conclude(index);
        }
    }

    /// Gives the record to each pending incident that its write may have caused. An incident's
    /// `trace` holds what is needed to recognize such a write.
    fn admit(&mut self, write: &AdmittedWrite) {
        let has_demoted_the_creator = self.add_demoted_creator(write);
        let explains_a_step = self
            .state
            .incidents
            .iter()
            .any(|incident| incident.source == Source::Rbac && incident.matches(write));
        let mut explained = Vec::new();
        for (index, incident) in self.state.incidents.iter_mut().enumerate() {
            let is_its_record = incident.matches(write);
            let (Outcome::Pending, Some(trace)) = (incident.outcome, &mut incident.trace) else {
                continue;
            };
            // A step that made an admin also waits for the record of who did that.
            trace.note_grant(write);
            // The removal of a binding is seen late. If the admin's entry left the map just after it,
            // the loss shows in that version, and the binding's record is the one that explains it.
            let binding_went_first = explains_a_step && trace.is_map_change_after(write);
            if is_its_record || binding_went_first {
                incident.explain(write);
            }
            if incident.is_explained() {
                explained.push(index);
            }
        }
        for index in explained {
            self.conclude(index);
        }
        if has_demoted_the_creator {
            self.close_regained();
        }
    }

    /// The cluster's creator is an admin whom the map does not show, and loses that with its first
    /// entry. Only the webhook sees who writes, so only a record shows this loss. That is the one
    /// case in which a concluded incident turns pending again. Returns whether the record names a
    /// creator and belongs to a known incident.
    fn add_demoted_creator(&mut self, write: &AdmittedWrite) -> bool {
        let Some(creator) = &write.demoted_creator else {
            return false;
        };
        let is_new_to = |incident: &&mut Incident| {
            incident.matches(write) && !incident.records.contains(&write.name)
        };
        let Some(incident) = self.state.incidents.iter_mut().find(is_new_to) else {
            return false;
        };
        let loss = costs::demoted_creator(creator, self.policy);
        if incident
            .losses
            .iter()
            .all(|known| known.key() != loss.key())
        {
            incident.losses.push(loss);
            incident.outcome = Outcome::Pending;
        }
        true
    }

    fn stop_waiting(&mut self, position: Position) {
        let mut overdue = Vec::new();
        for (index, incident) in self.state.incidents.iter_mut().enumerate() {
            if incident.is_pending() && incident.is_before(position) {
                incident.is_unreviewed = true;
                overdue.push(index);
            }
        }
        for index in overdue {
            self.conclude(index);
        }
    }

    /// Opens or closes the losses of one incident. Whoever it removed on purpose is meant to be
    /// out, so the earlier losses of those principals close too.
    fn conclude(&mut self, index: usize) {
        let Some((earlier, [incident, ..])) = self.state.incidents.split_at_mut_checked(index)
        else {
            return;
        };
        incident.conclude();
        let meant = incident
            .losses
            .iter()
            .filter(|loss| loss.outcome() == Outcome::Approved);
        let given_up: HashSet<PrincipalKey> = meant.map(|loss| loss.key()).collect();
        if given_up.is_empty() {
            return;
        }
        // A conversion of an earlier release's history folds old versions after newer incidents.
        for other in earlier
            .iter_mut()
            .filter(|other| other.after.version <= incident.after.version)
        {
            other.close_where(CloseReason::GivenUp, |loss| given_up.contains(&loss.key()));
        }
    }

    fn accept(&mut self, acceptance: &Acceptance) {
        for incident in &mut self.state.incidents {
            if incident.is_before(acceptance.through) {
                incident.close_where(CloseReason::Accepted, |loss| acceptance.names(&loss.key()));
            }
        }
    }

    fn accept_lost_bindings(&mut self) {
        for incident in &mut self.state.incidents {
            if incident.source == Source::Rbac {
                incident.close_where(CloseReason::Accepted, |_| true);
            }
        }
    }

    fn close_regained(&mut self) {
        let has_loss = |incident: &Incident| incident.losses.iter().any(|loss| !loss.is_closed());
        // Without a loss to check, the map need not be parsed.
        if !self.state.incidents.iter().any(has_loss) && self.state.used_approvals.is_empty() {
            return;
        }
        let facts = self.current_facts();
        let now = self.policy.on(&facts);
        for incident in &mut self.state.incidents {
            // A conversion folds old versions after newer losses are known, and those stay open.
            if incident.after.version <= self.state.assessed.version {
                incident.close_regained(now);
            }
        }
        self.state.used_approvals.note_regained(now);
        self.state
            .used_approvals
            .forget_withdrawn(self.cluster.version);
    }

    /// An access entry can make up for a loss in the map or in RBAC. Only facts that were just read
    /// may show that, since those of a watcher that has stopped would hide the loss.
    fn close_replaced_by_access_entries(&mut self, facts: &Facts) {
        let now = self.policy.on(facts);
        for incident in &mut self.state.incidents {
            if incident.source != Source::Aws {
                incident.close_where(CloseReason::Regained, |loss| {
                    now.resolve(&loss.key()).entry().is_some() && loss.is_regained_with_aws(now)
                });
            }
        }
    }

    /// The map, RBAC and AWS as they are after the events so far.
    fn current_facts(&mut self) -> Facts {
        let parse = || {
            Fact::whole(Map::of(
                self.cluster
                    .version
                    .and_then(|version| version.document().ok()?),
            ))
        };
        let map = self.parsed_map.get_or_insert_with(parse).clone();
        self.with_used_up_approvals(Facts {
            map,
            ..self.cluster.facts.clone()
        })
    }

    fn with_used_up_approvals(&self, facts: Facts) -> Facts {
        Facts {
            used_up_approvals: self.state.used_approvals.used_up().into(),
            ..facts
        }
    }
}

impl State {
    /// The incidents that have an open loss of protected access, oldest first.
    pub fn open_incidents(&self) -> impl Iterator<Item = &Incident> {
        self.incidents.iter().filter(|incident| incident.is_open())
    }

    /// The incidents that got their outcome in the fold that led from `checkpoint` to this state.
    pub fn concluded_since(&self, checkpoint: &Self) -> Vec<Incident> {
        let known: HashMap<_, _> = checkpoint
            .incidents
            .iter()
            .map(|incident| ((incident.source, incident.after), incident.outcome))
            .collect();
        let is_news = |incident: &&Incident| {
            !incident.is_pending()
                && known.get(&(incident.source, incident.after)) != Some(&incident.outcome)
        };
        self.incidents.iter().filter(is_news).cloned().collect()
    }
}
