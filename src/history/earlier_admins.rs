//! The `AwsAuthState` named `admins`, in which an earlier release kept the admins by binding and
//! their losses. A new ledger starts from it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::facts::RbacFact;
use super::harm::EarlierGrant;
use super::incident::{Incident, Loss, Position, Source};
use super::ledger::{Ledger, Step};
use super::let_through::{AdmittedWrite, Grounds};
use crate::access::RbacObject;
use crate::aws_auth::PrincipalKey;
use crate::aws_auth::edit::NewEntry;
use crate::rules::Policy;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EarlierAdmins {
    format: u32,
    admins: Vec<Admin>,
    /// The bindings and roles that make them admins, by kind and name.
    objects: BTreeMap<String, Value>,
    /// Oldest first.
    losses: Vec<BindingLoss>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Admin {
    entry: NewEntry,
    since: Timestamp,
    objects: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct BindingLoss {
    noticed_at: Timestamp,
    admins: Vec<Admin>,
    /// As they were.
    objects: BTreeMap<String, Value>,
    /// A record may yet approve it.
    is_pending: bool,
}

impl EarlierAdmins {
    pub const NAME: &str = "admins";

    /// For a guard of that release, which may still be running.
    pub fn accept(&mut self, keys: &[PrincipalKey]) {
        self.losses.iter_mut().for_each(|loss| {
            loss.admins
                .retain(|admin| !keys.contains(&admin.entry.key()))
        });
        self.losses.retain(|loss| !loss.admins.is_empty());
    }
}

impl Ledger {
    /// `unsettled` is the first version that has an open loss, or may have.
    pub fn starting(unsettled: Option<u64>, highest: u64) -> Self {
        let mut ledger = Self::default();
        (ledger.assessed.version, ledger.adopted_through) = (
            unsettled.map_or(highest, |number| number.saturating_sub(1)),
            highest,
        );
        ledger.rbac_seen_with = highest;
        ledger
    }

    pub fn adopt(&mut self, earlier: &EarlierAdmins, records: &[AdmittedWrite], policy: &Policy) {
        for loss in &earlier.losses {
            let position = Position {
                version: self.adopted_through,
                step: self.suppose(&loss.objects, loss.noticed_at),
            };
            let is_approved = |admin: &Admin| {
                let since = records
                    .iter()
                    .filter(|record| loss.is_pending && record.last_seen >= admin.since);
                since
                    .filter_map(|record| record.grounds_for(&admin.entry.key()))
                    .max()
                    > Some(Grounds::WarnMode)
            };
            let facts = self.facts_at(position.step);
            let losses = loss.admins.iter().filter(|admin| !is_approved(admin));
            let losses = losses.map(|admin| {
                Loss::new(
                    EarlierGrant::Entry(admin.entry.as_entry()),
                    true,
                    [policy.on(&facts); 2],
                )
            });
            let (at, losses) = (loss.noticed_at, losses.collect());
            self.incidents.push(Incident {
                source: Source::Rbac,
                at,
                before: position,
                after: position,
                losses,
                strangers: Vec::new(),
                records: Vec::new(),
            });
        }
        let since = earlier
            .admins
            .iter()
            .map(|admin| admin.since)
            .chain(earlier.losses.iter().map(|loss| loss.noticed_at));
        if let Some(since) = since.max() {
            self.assessed.step = self.suppose(&earlier.objects, since);
            self.kept_from = self.assessed.step;
            self.revisions = earlier
                .objects
                .keys()
                .cloned()
                .chain([String::new()])
                .map(|name| (name, 0))
                .collect();
        }
    }

    fn suppose(&mut self, manifests: &BTreeMap<String, Value>, at: Timestamp) -> u64 {
        let objects: Vec<RbacObject> = manifests
            .values()
            .filter_map(|manifest| RbacObject::read(manifest).ok())
            .collect();
        let step = Step {
            is_first: true,
            ..self.next_step(Source::Rbac, at, 0)
        };
        self.rbac.set(
            step.number,
            objects.iter().flat_map(RbacFact::of_object).collect(),
        );
        self.steps.push(step);
        self.steps.len() as u64
    }
}
