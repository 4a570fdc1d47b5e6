//! One principal's loss of access, and the states that it goes through.

use serde::{Deserialize, Serialize};

use super::admitted_write::Grounds;
use super::earlier_grant::EarlierGrant;
use super::position::Source;
use super::version::Outcome;
use crate::access::{BeforeAfter, Bound};
use crate::aws_auth::PrincipalKey;
use crate::rules::{Policy, Protection};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum LossState {
    /// The access is gone, and the webhook's record of the write may still say that it was meant.
    Pending,
    /// Nobody approved it, so it raises the alert and `restore` undoes it.
    Open,
    /// It needs nobody's attention, and never opens again.
    Closed(CloseReason),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum CloseReason {
    /// An approval or break-glass covered the change.
    Approved,
    /// EKS removed the role along with its own node group.
    Excused,
    /// The principal has that access again.
    Regained,
    /// A later removal of the same principal was approved, so it is meant to be out.
    GivenUp,
    /// Someone ran `restore --accept`, or switched the protection of bindings off.
    Accepted,
    /// The principal joined the bound group only after the binding had gone.
    NeverHadAccess,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Loss {
    pub had: EarlierGrant,
    pub state: LossState,
    /// An unprotected loss raises no alert. It is restored only along with a protected one.
    pub is_protected: bool,
    /// The principal left the map altogether, and was not just weakened there.
    pub was_removed: bool,
    /// The subject of the ClusterRoleBinding that made it an admin, if one did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bound: Option<Bound>,
    /// Why the stored change itself shows that the loss is no harm, such as by an annotation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) excuse: Option<CloseReason>,
    /// Why the webhook let the write pass, once its record has arrived.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) grounds: Option<Grounds>,
}

impl Loss {
    /// Every loss starts as pending.
    pub fn new(had: EarlierGrant, is_protected: bool, change: BeforeAfter<Protection>) -> Self {
        let bound = match &had {
            EarlierGrant::Entry(entry) => change.before.supposing(entry).bound(),
            EarlierGrant::AccessEntry(_) => change.before.resolve(&had.key()).bound(),
            EarlierGrant::Account(_) | EarlierGrant::NoEntry(_) => None,
        };
        Self {
            was_removed: change.after.facts.mapped().get(&had.key()).is_none(),
            had,
            state: LossState::Pending,
            is_protected,
            bound,
            excuse: None,
            grounds: None,
        }
    }

    pub fn key(&self) -> PrincipalKey {
        self.had.key()
    }

    /// A loss that is closed already keeps its first reason.
    pub fn close(&mut self, reason: CloseReason) {
        if !self.is_closed() {
            self.state = LossState::Closed(reason);
        }
    }

    /// Whether the principal was an admin before it.
    pub(super) fn is_of_an_admin(&self, policy: &Policy) -> bool {
        self.bound.is_some() || self.had.makes_an_admin(policy)
    }

    pub fn is_closed(&self) -> bool {
        matches!(self.state, LossState::Closed(_))
    }

    /// Why the change was no harm to this principal, if it was none. The webhook's record counts
    /// for more than an annotation, which may have been set only after the write.
    pub fn justification(&self) -> Option<CloseReason> {
        match self.grounds {
            None => self.excuse,
            Some(Grounds::Approved | Grounds::BreakGlass) => Some(CloseReason::Approved),
            Some(Grounds::Excused) => Some(CloseReason::Excused),
            Some(Grounds::WarnMode | Grounds::ReusedBreakGlass) => None,
        }
    }

    /// The outcome that the change would have if this were its only loss.
    pub(super) fn outcome(&self) -> Outcome {
        match self.justification() {
            Some(CloseReason::NeverHadAccess) => Outcome::Harmless,
            Some(_) => Outcome::Approved,
            None if self.grounds == Some(Grounds::WarnMode) => Outcome::Warned,
            None => Outcome::Unguarded,
        }
    }

    /// Whether the principal has the access again that a change to `source` took.
    pub(super) fn is_regained(&self, source: Source, now: Protection) -> bool {
        if source == Source::Aws || matches!(self.had, EarlierGrant::AccessEntry(_)) {
            return self.is_regained_with_aws(now);
        }
        // Stored access entries may be stale, so they never make up for a loss in the cluster.
        self.is_regained_in_cluster(now.policy.on(&now.facts.without_aws()))
    }

    /// Whether the map and RBAC alone give the access back.
    fn is_regained_in_cluster(&self, now: Protection) -> bool {
        if !self.had.is_mended(self.was_removed, now) {
            return false;
        }
        match (&self.bound, &self.had) {
            (None, _) => true,
            (Some(_), EarlierGrant::Entry(had)) => {
                now.by_map_alone(&self.key()).is_admin_as_under(had)
            }
            (Some(_), _) => now.by_map_alone(&self.key()).is_admin(),
        }
    }

    /// Whether anything gives the access back, access entries included.
    pub fn is_regained_with_aws(&self, now: Protection) -> bool {
        let principal = now.resolve(&self.key());
        self.had.is_held_by(&principal, now.policy)
            && (self.bound.is_none() || principal.is_admin())
    }
}
