//! The `AwsAuthState` named `access`: the states of RBAC and AWS, and the losses that are open.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::FORMAT;
use super::facts::{AwsFact, RbacFact};
use super::incident::{Incident, Position, Source};
use super::packing::{packed, unpacked};
use super::timeline::Timeline;
use super::version::Damage;
use crate::access::{AuthMode, Fact, Facts, Rbac};
use crate::aws_auth::{Annotations, PrincipalKey};

const KEPT_STEPS: u64 = 500;
/// etcd takes 1.5 MiB.
const MAX_PACKED_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ledger {
    /// How far `incidents` is up to date.
    pub assessed: Position,
    /// Up to this version, what an earlier release concluded stands.
    pub(super) adopted_through: u64,
    /// The last version that was judged with its writer as the cluster's creator.
    pub(super) creators_through: u64,
    /// Oldest first.
    pub incidents: Vec<Incident>,
    pub steps: Vec<Step>,
    /// Of earlier steps, only what open losses need is kept.
    pub(super) kept_from: u64,
    pub rbac: Timeline<RbacFact>,
    /// The resourceVersion of each object in `rbac`, as last seen.
    pub(super) revisions: BTreeMap<String, u64>,
    /// The last version of the map beside which `rbac` was seen as it stands.
    pub rbac_seen_with: u64,
    pub(super) aws: Timeline<AwsFact>,
    #[serde(flatten)]
    of_later_releases: Map<String, Value>,
}

/// One change to RBAC or in AWS.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    pub number: u64,
    pub source: Source,
    /// When it was seen.
    pub at: Timestamp,
    /// The pass before, for a change in AWS.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    pub after_version: u64,
    /// What held before it is not known, so it gives and takes nothing.
    pub is_first: bool,
    /// It may be the sum of several changes, made at any time since the step before.
    pub follows_outage: bool,
    /// Those that were armed as it was seen.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) approvals: Vec<Annotations>,
    /// Of the objects that it changed, before it did.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) revisions: BTreeMap<String, u64>,
    /// Those who got the name that was bound only since the binding was last seen, so perhaps after it went.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) latecomers: BTreeSet<String>,
    /// The principals whose loss in it was meant.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) approved: BTreeSet<String>,
    /// Those that `restore --accept` has closed.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) accepted: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredLedger {
    format: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    ledger: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    packed: Option<String>,
}

impl Step {
    /// Once it is assessed.
    pub(super) fn forget_grounds(&mut self) {
        (
            self.approvals,
            self.revisions,
            self.latecomers,
            self.approved,
        ) = Default::default();
    }
}

impl StoredLedger {
    pub const NAME: &str = "access";

    pub fn open(&self) -> Result<Ledger> {
        let plain = || {
            Ok(Ledger::deserialize(
                self.ledger.as_ref().unwrap_or(&Value::Null),
            )?)
        };
        self.packed
            .as_deref()
            .map_or_else(plain, unpacked)
            .context("the ledger of access is damaged")
    }
}

impl Ledger {
    /// Old steps go first. Open losses never do.
    pub fn stored(&mut self) -> Result<StoredLedger> {
        let fits = |packed: &Option<String>| {
            packed
                .as_ref()
                .is_none_or(|own| own.len() <= MAX_PACKED_BYTES)
        };
        self.forget_before(self.assessed.step.saturating_sub(KEPT_STEPS));
        while !packed(self).is_ok_and(|own| fits(&own)) && self.kept_from < self.assessed.step {
            self.forget_before((self.kept_from + self.assessed.step).div_ceil(2));
        }
        let packed = packed(self)?;
        ensure!(
            fits(&packed),
            "the open losses are too many to store; restore or accept some"
        );
        let ledger = packed
            .is_none()
            .then(|| serde_json::to_value(&self))
            .transpose()?;
        Ok(StoredLedger {
            format: FORMAT,
            ledger,
            packed,
        })
    }

    fn forget_before(&mut self, first: u64) {
        let needed: BTreeSet<u64> = self
            .incidents
            .iter()
            .flat_map(|own| [own.before.step, own.after.step])
            .collect();
        let baselines = [Source::Rbac, Source::Aws]
            .map(|source| self.last_step(source, first).map(|step| step.number));
        self.kept_from = self.kept_from.max(first);
        self.steps.retain(|own| {
            own.number >= first
                || needed.contains(&own.number)
                || baselines.contains(&Some(own.number))
        });
        self.rbac.forget_before(first, &needed, |fact| {
            matches!(fact, RbacFact::Object { .. })
        });
        self.aws.forget_before(first, &needed, |_| false);
    }

    pub(super) fn next_step(&self, source: Source, at: Timestamp, after_version: u64) -> Step {
        let last = self.steps.last();
        Step {
            number: last.map_or(1, |last| last.number + 1),
            source,
            at,
            after_version: after_version.max(last.map_or(0, |last| last.after_version)),
            is_first: self.last_step(source, u64::MAX).is_none(),
            since: None,
            follows_outage: false,
            approvals: Vec::new(),
            revisions: BTreeMap::new(),
            latecomers: BTreeSet::new(),
            approved: BTreeSet::new(),
            accepted: BTreeSet::new(),
        }
    }

    pub fn last_step(&self, source: Source, through: u64) -> Option<&Step> {
        self.steps
            .iter()
            .rfind(|step| step.source == source && step.number <= through)
    }

    /// Those of which both sides are kept.
    pub fn known_steps(&self) -> impl Iterator<Item = &Step> {
        self.steps
            .iter()
            .filter(|step| step.number > self.kept_from && !step.is_first)
    }

    pub fn unassessed(&self) -> impl Iterator<Item = &Step> {
        self.steps
            .iter()
            .filter(|step| step.number > self.assessed.step)
    }

    pub fn rbac_at(&self, step: u64) -> Fact<Rbac> {
        self.last_step(Source::Rbac, step)
            .map(|_| RbacFact::read(self.rbac.at(step)))
            .unwrap_or_default()
    }

    /// Everything but the map and the nodes.
    pub fn facts_at(&self, step: u64) -> Facts {
        let (eks, iam) = AwsFact::read(self.aws.at(step));
        Facts {
            rbac: self.rbac_at(step),
            eks,
            iam,
            ..Facts::default()
        }
    }

    /// As `watch` last stored it.
    pub fn mode(&self) -> Option<AuthMode> {
        self.aws.at(u64::MAX).find_map(|fact| {
            if let AwsFact::Mode(name) = fact {
                AuthMode::parse(name)
            } else {
                None
            }
        })
    }

    /// The saved versions were deleted, and count from 1 again.
    pub fn follow_versions_up_to(&mut self, highest: u64) {
        if highest < self.assessed.version {
            (
                self.assessed.version,
                self.adopted_through,
                self.creators_through,
                self.rbac_seen_with,
            ) = (0, 0, 0, 0);
            self.steps
                .iter_mut()
                .for_each(|step| step.after_version = 0);
            self.incidents
                .iter_mut()
                .for_each(|own| (own.before.version, own.after.version) = (0, 0));
        }
    }

    /// Those with an open loss from one of these sources.
    pub fn open_principals(&self, sources: &[Source]) -> HashSet<PrincipalKey> {
        let incidents = self
            .incidents
            .iter()
            .filter(|incident| sources.contains(&incident.source));
        incidents
            .flat_map(Incident::open)
            .map(|loss| loss.key())
            .collect()
    }

    /// What a version is to say of its own open losses.
    pub fn damage_of(&self, version: u64) -> Damage {
        let own = self
            .incidents
            .iter()
            .filter(|own| own.source == Source::Map && own.after.version == version);
        own.fold(Damage::default(), |mut damage, incident| {
            for loss in &incident.losses {
                if loss.is_protected {
                    &mut damage.protected
                } else {
                    &mut damage.others
                }
                .insert(Damage::id(&loss.key()));
            }
            Damage {
                checked_through: self.assessed.version,
                records: incident.records.clone(),
                ..damage
            }
        })
    }

    /// For an incident that it holds, or will once it is assessed. One of a version that is kept is accepted there.
    pub fn accept(&mut self, incident: &Incident, keys: &[PrincipalKey]) {
        for own in self
            .steps
            .iter_mut()
            .filter(|own| incident.source != Source::Map && own.number == incident.after.step)
        {
            own.accepted
                .extend(keys.iter().map(|key| key.as_str().to_owned()));
        }
        for own in self
            .incidents
            .iter_mut()
            .filter(|own| (own.source, own.after) == (incident.source, incident.after))
        {
            own.losses.retain(|loss| !keys.contains(&loss.key()));
        }
        self.incidents.retain(Incident::is_open);
    }
}
