//! The `AwsAuthState` named `access`: the past states of RBAC and AWS, and the fold's checkpoint.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::acceptance::Acceptance;
use super::facts::{AwsFact, RbacFact};
use super::fold::State;
use super::packing::unpacked;
use super::position::{Position, Source};
use super::step::{Step, StepContext};
use super::timeline::Timeline;
use crate::access::{AuthMode, Facts};
use crate::aws_auth::PrincipalKey;
use crate::rules::Policy;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ledger {
    /// The uid of the namespace kube-system in the cluster whose history this is.
    pub cluster_uid: String,
    /// It only ever grows, so an earlier time shows that a backup has replaced the ledger.
    pub written_at: Timestamp,
    #[serde(flatten)]
    pub state: State,
    /// Oldest first.
    pub steps: Vec<Step>,
    /// Of the steps before this one, only what open losses need is kept.
    pub kept_from: u64,
    /// The steps before this one were taken in another cluster.
    #[serde(default)]
    pub own_from: u64,
    pub rbac: Timeline<RbacFact>,
    /// The resourceVersion that each object in `rbac` was last seen at, by its kind and name.
    pub revisions: BTreeMap<String, u64>,
    /// The latest version of the map during which RBAC was seen to be as it is stored.
    pub rbac_seen_with: u64,
    pub aws: Timeline<AwsFact>,
    /// The ARN of the EKS cluster that `aws` was read from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub eks_cluster: Option<String>,
    /// Those that the checkpoint may not hold yet.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) acceptances: Vec<Acceptance>,
    /// Only `store/migrate` reads this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversion: Option<Conversion>,
    #[serde(flatten)]
    fields_of_later_releases: Map<String, Value>,
}

/// When, and how far, this cluster's history was taken over from a release that named no cluster.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Conversion {
    pub at: Timestamp,
    pub through_version: u64,
}

/// The ledger as it stands in the custom resource: readable if it is small, and packed otherwise.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredLedger {
    pub format: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) ledger: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) packed: Option<String>,
}

impl StoredLedger {
    pub const NAME: &str = "access";
    pub const FORMAT: u32 = 2;

    /// Reads the content as the type that its format has.
    pub fn content<T: serde::de::DeserializeOwned>(&self) -> Result<T> {
        let content = match &self.packed {
            Some(packed) => unpacked(packed),
            None => {
                T::deserialize(self.ledger.as_ref().unwrap_or(&Value::Null)).map_err(Into::into)
            }
        };
        content.context("the ledger of access is damaged")
    }
}

impl Ledger {
    /// Goes on in another cluster. The old steps stay readable, and approve and open nothing there.
    pub fn start_over(&mut self, cluster_uid: &str) {
        let last_step = self.last_step_number();
        self.cluster_uid = cluster_uid.to_owned();
        self.state = State {
            assessed: Position {
                step: last_step,
                ..self.state.assessed
            },
            ..State::default()
        };
        self.own_from = last_step + 1;
        self.rbac.set(self.own_from, BTreeSet::new());
        self.aws.set(self.own_from, BTreeSet::new());
        self.revisions.clear();
        self.acceptances.clear();
        self.conversion = None;
    }

    pub fn accept(&mut self, principals: &[PrincipalKey], through: Position) {
        let principals = principals
            .iter()
            .map(|key| key.as_str().to_owned())
            .collect();
        self.acceptances.push(Acceptance {
            principals,
            through,
        });
    }

    /// A step that is yet to be added. It never goes before an earlier step's version.
    pub fn next_step(&self, source: Source, at: Timestamp, after_version: u64) -> Step {
        let last = self.steps.last();
        Step {
            number: self.last_step_number() + 1,
            source,
            at,
            since: None,
            after_version: after_version.max(last.map_or(0, |last| last.after_version)),
            is_first: self.last_step(source).is_none(),
            follows_outage: false,
            context: StepContext::default(),
        }
    }

    /// No step ever gets the number of an earlier one, even if that was forgotten.
    pub fn last_step_number(&self) -> u64 {
        self.steps
            .last()
            .map_or(0, |step| step.number)
            .max(self.state.assessed.step)
    }

    /// This cluster's latest step of one source.
    pub fn last_step(&self, source: Source) -> Option<&Step> {
        self.last_step_through(source, u64::MAX)
            .filter(|step| step.number >= self.own_from)
    }

    pub fn last_step_through(&self, source: Source, number: u64) -> Option<&Step> {
        self.steps
            .iter()
            .rfind(|step| step.source == source && step.number <= number)
    }

    /// The steps for which both the state before and the state after are kept.
    pub fn known_steps(&self) -> impl Iterator<Item = &Step> {
        self.steps
            .iter()
            .filter(|step| step.number > self.kept_from && !step.is_first)
    }

    pub fn is_known_step(&self, number: u64) -> bool {
        self.known_steps().any(|step| step.number == number)
    }

    pub fn unassessed_steps(&self) -> impl Iterator<Item = &Step> {
        self.steps
            .iter()
            .filter(|step| step.number > self.state.assessed.step)
    }

    /// RBAC and AWS as they were after a step.
    pub fn facts_at(&self, step: u64) -> Facts {
        let mut facts = self.aws_at(step);
        if self.last_step_through(Source::Rbac, step).is_some() {
            facts.rbac = RbacFact::read(self.rbac.at(step));
        }
        facts
    }

    fn aws_at(&self, step: u64) -> Facts {
        let (eks, iam) = AwsFact::read(self.aws.at(step));
        Facts {
            eks,
            iam,
            ..Facts::default()
        }
    }

    /// AWS alone, as it was last seen.
    pub fn latest_aws(&self) -> Facts {
        self.aws_at(u64::MAX)
    }

    /// RBAC and AWS as they were last seen.
    pub fn latest_facts(&self) -> Facts {
        self.facts_at(u64::MAX)
    }

    /// The authentication mode as the watcher last stored it.
    pub fn mode(&self) -> Option<AuthMode> {
        self.aws.at(u64::MAX).find_map(|fact| match fact {
            AwsFact::Mode(name) => AuthMode::parse(name),
            _ => None,
        })
    }

    /// The principals that have an open loss from one source.
    pub fn open_principals(&self, source: Source) -> HashSet<PrincipalKey> {
        let incidents = self
            .state
            .incidents
            .iter()
            .filter(|incident| incident.source == source);
        incidents
            .flat_map(|incident| incident.open())
            .map(|loss| loss.key())
            .collect()
    }

    /// The admins whose loss is open, or will be unless a record says that it was meant.
    pub fn lost_admins(&self, policy: &Policy) -> BTreeSet<PrincipalKey> {
        let incidents = self.state.incidents.iter();
        incidents
            .flat_map(|incident| &incident.losses)
            .filter(|loss| !loss.is_closed() && loss.justification().is_none())
            .filter(|loss| loss.is_of_an_admin(policy))
            .map(|loss| loss.key())
            .collect()
    }
}
