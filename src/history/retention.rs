//! What the history may forget, and what its open losses need kept.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use super::facts::RbacFact;
use super::ledger::{Ledger, StoredLedger};
use super::packing::packed;
use super::position::Source;
use super::step::StepContext;

const KEPT_STEPS: u64 = 500;
/// etcd takes 1.5 MiB for one object.
const MAX_PACKED_BYTES: usize = 1 << 20;
/// A record can still show that one of this many of the latest versions demoted the creator.
const RECENT_VERSIONS: u64 = 8;
const MAX_UNKNOWABLE_VERSIONS: usize = 16;

/// The stored objects that open and pending losses rest on. They are kept beyond every bound.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Needed {
    pub versions: BTreeSet<u64>,
    /// The next fold starts at this version.
    pub versions_from: u64,
    pub records: BTreeSet<String>,
}

impl Ledger {
    pub fn needed(&self) -> Needed {
        let mut needed = Needed {
            versions_from: self.state.assessed.version,
            ..Needed::default()
        };
        for incident in &self.state.incidents {
            if incident.is_pending() || (incident.is_open() && incident.source == Source::Map) {
                needed
                    .versions
                    .extend([incident.before.version, incident.after.version]);
            }
            if incident.is_pending() || incident.is_open() {
                needed.records.extend(incident.records.iter().cloned());
            }
        }
        needed
    }

    /// Forgets what no longer matters, and then old steps until the ledger fits. Open losses never go.
    pub fn trim_for_storing(&mut self) -> Result<StoredLedger> {
        self.forget_the_settled();
        let assessed = self.state.assessed.step;
        self.forget_steps_before(assessed.saturating_sub(KEPT_STEPS));
        let fits = |packed: &Option<String>| {
            packed
                .as_ref()
                .is_none_or(|text| text.len() <= MAX_PACKED_BYTES)
        };
        let mut attempt = packed(self);
        while !attempt.as_ref().is_ok_and(fits) && self.kept_from < assessed {
            self.forget_steps_before((self.kept_from + assessed).div_ceil(2));
            attempt = packed(self);
        }
        let packed = attempt?;
        ensure!(
            fits(&packed),
            "the open losses are too many to store; restore or accept some"
        );
        let ledger = if packed.is_none() {
            Some(serde_json::to_value(&self)?)
        } else {
            None
        };
        Ok(StoredLedger {
            format: StoredLedger::FORMAT,
            ledger,
            packed,
        })
    }

    /// Drops the closed losses, and whatever else only the fold needed.
    pub fn forget_the_settled(&mut self) {
        let assessed = self.state.assessed;
        self.state.incidents.retain_mut(|incident| {
            if incident.is_pending() {
                return true;
            }
            let is_open = incident.is_open();
            let is_recent = incident.source == Source::Map
                && incident.after.version + RECENT_VERSIONS > assessed.version;
            incident.losses.retain(|loss| is_open && !loss.is_closed());
            if !is_recent {
                incident.trace = None;
            }
            is_open || incident.trace.is_some()
        });
        for step in self
            .steps
            .iter_mut()
            .filter(|step| step.number <= assessed.step)
        {
            step.context = StepContext::default();
        }
        let surplus = self
            .state
            .unknowable
            .len()
            .saturating_sub(MAX_UNKNOWABLE_VERSIONS);
        self.state.unknowable.drain(..surplus);
    }

    /// Drops the acceptances that a fold has applied to every change that they cover.
    pub fn forget_applied_acceptances(&mut self) {
        let assessed = self.state.assessed;
        self.acceptances.retain(|acceptance| {
            acceptance.through.version > assessed.version || acceptance.through.step > assessed.step
        });
    }

    fn forget_steps_before(&mut self, first: u64) {
        let incidents = self.state.incidents.iter();
        let needed: BTreeSet<u64> = incidents
            .flat_map(|incident| [incident.before.step, incident.after.step])
            .collect();
        // The last step of each source before the cut says that its facts were known by then.
        let baselines = [Source::Rbac, Source::Aws].map(|source| {
            self.last_step_through(source, first)
                .map(|step| step.number)
        });
        self.kept_from = self.kept_from.max(first);
        self.steps.retain(|step| {
            step.number >= first
                || needed.contains(&step.number)
                || baselines.contains(&Some(step.number))
        });
        // A loss holds its own subject, so it needs only the objects that it was bound by.
        self.rbac.forget_before(first, &needed, |fact| {
            matches!(fact, RbacFact::Object { .. })
        });
        self.aws.forget_before(first, &needed, |_| false);
    }
}
