//! One observed change, with the losses that it caused.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::admitted_write::{AdmittedWrite, Trace};
use super::loss::{CloseReason, Loss, LossState};
use super::position::{Position, Source};
use super::version::Outcome;
use crate::access::Bound;
use crate::rules::Protection;

/// Retention keeps the records that an incident names, so it names only a few.
const MAX_NAMED_RECORDS: usize = 7;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Incident {
    pub source: Source,
    pub at: Timestamp,
    pub before: Position,
    pub after: Position,
    /// It is pending for as long as the change waits for a record.
    pub outcome: Outcome,
    /// The audit has no record of the change from the webhook, so the history writes one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_unreviewed: bool,
    pub losses: Vec<Loss>,
    /// The users and groups that went with a whole binding, and that no known principal had.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub strangers: Vec<Bound>,
    /// The names of the records that say who made the change.
    pub records: Vec<String>,
    /// How the change's record is recognized. It is dropped once no record can matter.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) trace: Option<Trace>,
}

impl Incident {
    /// A change that has cost nothing so far, and is not concluded yet.
    pub fn new(source: Source, at: Timestamp, before: Position, after: Position) -> Self {
        Self {
            source,
            at,
            before,
            after,
            outcome: Outcome::Pending,
            is_unreviewed: false,
            losses: Vec::new(),
            strangers: Vec::new(),
            records: Vec::new(),
            trace: None,
        }
    }

    /// The open losses of protected access.
    pub fn open(&self) -> impl Iterator<Item = &Loss> {
        self.restorable().filter(|loss| loss.is_protected)
    }

    /// The open losses, protected or not.
    pub fn restorable(&self) -> impl Iterator<Item = &Loss> {
        self.losses
            .iter()
            .filter(|loss| loss.state == LossState::Open)
    }

    pub fn is_open(&self) -> bool {
        self.open().next().is_some()
    }

    pub fn is_pending(&self) -> bool {
        self.outcome == Outcome::Pending
    }

    pub fn has_protected_loss(&self) -> bool {
        self.protected_losses().next().is_some()
    }

    fn protected_losses(&self) -> impl Iterator<Item = &Loss> {
        self.losses.iter().filter(|loss| loss.is_protected)
    }

    /// Whether the change had been made by the time that the cluster was at `position`.
    pub fn is_before(&self, position: Position) -> bool {
        match self.source {
            Source::Map => self.after.version <= position.version,
            Source::Rbac | Source::Aws => self.after.step <= position.step,
        }
    }

    pub fn name_record(&mut self, name: &str) {
        if self.records.len() < MAX_NAMED_RECORDS && !self.records.iter().any(|known| known == name)
        {
            self.records.push(name.to_owned());
        }
    }

    /// Whether the write may be the one that made this change.
    pub(super) fn matches(&self, write: &AdmittedWrite) -> bool {
        self.trace
            .as_ref()
            .is_some_and(|trace| trace.matches(write))
    }

    /// Takes from a record why the webhook let each loss pass.
    pub(super) fn explain(&mut self, write: &AdmittedWrite) {
        let Some(trace) = &self.trace else { return };
        for loss in self.losses.iter_mut().filter(|loss| loss.is_protected) {
            loss.grounds = loss.grounds.max(trace.grounds(write, &loss.key()));
        }
        self.name_record(&write.name);
    }

    /// Whether the records so far account for the whole change, so that no other is waited for.
    pub(super) fn is_explained(&self) -> bool {
        let is_accounted_for = |loss: &Loss| loss.grounds.is_some() || loss.excuse.is_some();
        let was_reviewed = self.protected_losses().any(|loss| loss.grounds.is_some());
        self.protected_losses().all(is_accounted_for)
            && (was_reviewed || !self.has_protected_loss())
            && !self.trace.as_ref().is_some_and(Trace::awaits_a_grant)
    }

    /// Ends the wait for records. Each pending loss opens, unless it was meant.
    pub(super) fn conclude(&mut self) {
        let worst = self.protected_losses().map(Loss::outcome).max();
        self.outcome = worst.unwrap_or(Outcome::Harmless);
        for loss in &mut self.losses {
            // Whoever approved the protected losses of a write meant its other removals too.
            if self.outcome == Outcome::Approved && !loss.is_protected {
                loss.excuse = Some(CloseReason::Approved);
            }
            if loss.state == LossState::Pending {
                loss.state = loss
                    .justification()
                    .map_or(LossState::Open, LossState::Closed);
            }
        }
    }

    /// Closes each loss whose principal has that access in the cluster as it is `now`.
    pub(super) fn close_regained(&mut self, now: Protection) {
        let source = self.source;
        self.close_where(CloseReason::Regained, |loss| loss.is_regained(source, now));
    }

    pub fn close_where(&mut self, reason: CloseReason, is_chosen: impl Fn(&Loss) -> bool) {
        for loss in &mut self.losses {
            if !loss.is_closed() && is_chosen(loss) {
                loss.close(reason);
            }
        }
    }
}
