//! Converts the state `admins`, which held the admins by binding and their losses.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::access::{BeforeAfter, Fact, Rbac, RbacObject};
use crate::aws_auth::edit::NewEntry;
use crate::history::{
    AdmittedWrite, EarlierGrant, Grounds, Incident, Ledger, Loss, LossState, Outcome, Position,
    RbacFact, Source, Step,
};
use crate::rules::Policy;
use crate::store::Spec;

/// Manifests by their kind and name.
type Objects = BTreeMap<String, Value>;

#[derive(Serialize, Deserialize)]
pub struct EarlierAdmins {
    format: u32,
    admins: Vec<Admin>,
    /// The bindings and roles that made them admins.
    objects: Objects,
    /// Oldest first.
    losses: Vec<BindingLoss>,
}

#[derive(Serialize, Deserialize)]
struct Admin {
    entry: NewEntry,
    since: Timestamp,
    objects: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct BindingLoss {
    noticed_at: Timestamp,
    admins: Vec<Admin>,
    /// The bindings and roles as they were before the loss.
    objects: Objects,
    /// A record may yet approve it.
    is_pending: bool,
}

impl EarlierAdmins {
    pub const NAME: &str = "admins";
}

impl Spec for EarlierAdmins {
    /// It is never written.
    fn describe(&self, _: &mut ObjectMeta) {}
}

/// Gives an empty ledger the RBAC that the old versions are judged with, and returns the losses
/// of bindings that are open. `version` is the latest one.
pub fn start_ledger(
    ledger: &mut Ledger,
    earlier: Option<&EarlierAdmins>,
    live: &Fact<Rbac>,
    records: &[AdmittedWrite],
    policy: &Policy,
    version: u64,
) -> Vec<Incident> {
    let mut incidents = Vec::new();
    for loss in earlier.iter().flat_map(|earlier| &earlier.losses) {
        let step = add_first_step(ledger, facts_of(&loss.objects), loss.noticed_at);
        incidents.push(loss.as_incident(ledger, Position { version, step }, records, policy));
    }

    // Only the bindings of principals in the map were kept, so the live ones stand in for the rest.
    let no_objects = Objects::new();
    let kept = earlier.map_or(&no_objects, |earlier| &earlier.objects);
    let mut facts = facts_of(kept);
    if let Some(rbac) = live.seen() {
        let objects = rbac
            .admin_bindings()
            .flat_map(|binding| rbac.chain_of(&binding.metadata.name));
        for object in objects.filter(|object| !kept.contains_key(&object.to_string())) {
            facts.extend(RbacFact::of_object(object));
        }
    }
    if !facts.is_empty() {
        let times = earlier
            .iter()
            .flat_map(|earlier| &earlier.admins)
            .map(|admin| admin.since);
        add_first_step(ledger, facts, times.max().unwrap_or_else(Timestamp::now));
    }
    ledger.kept_from = ledger.state.assessed.step;
    ledger.rbac_seen_with = version;
    incidents
}

impl BindingLoss {
    fn as_incident(
        &self,
        ledger: &Ledger,
        position: Position,
        records: &[AdmittedWrite],
        policy: &Policy,
    ) -> Incident {
        let facts = ledger.facts_at(position.step);
        let cluster = BeforeAfter::new(policy.on(&facts), policy.on(&facts));
        let mut incident = Incident::new(Source::Rbac, self.noticed_at, position, position);
        incident.outcome = Outcome::Unguarded;
        for admin in &self.admins {
            if !(self.is_pending && admin.was_approved_by(records)) {
                let mut loss =
                    Loss::new(EarlierGrant::Entry(admin.entry.as_entry()), true, cluster);
                loss.state = LossState::Open;
                incident.losses.push(loss);
            }
        }
        incident
    }
}

impl Admin {
    fn was_approved_by(&self, records: &[AdmittedWrite]) -> bool {
        let mut later = records
            .iter()
            .filter(|record| record.last_seen >= self.since);
        later.any(|record| {
            record.grounds_by_principal.get(&self.entry.key()) > Some(&Grounds::WarnMode)
        })
    }
}

fn facts_of(objects: &Objects) -> BTreeSet<RbacFact> {
    let readable: Vec<RbacObject> = objects
        .values()
        .filter_map(|manifest| RbacObject::read(manifest).ok())
        .collect();
    readable.iter().flat_map(RbacFact::of_object).collect()
}

/// Adds a state of RBAC that is compared with no earlier one, and gives the number of its step.
fn add_first_step(ledger: &mut Ledger, facts: BTreeSet<RbacFact>, at: Timestamp) -> u64 {
    let step = Step {
        is_first: true,
        ..ledger.next_step(Source::Rbac, at, 0)
    };
    let number = step.number;
    ledger.rbac.set(number, facts);
    ledger.steps.push(step);
    ledger.state.assessed.step = number;
    number
}
