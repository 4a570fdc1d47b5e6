//! What one change cost, as far as that is still open.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::harm::EarlierGrant;
use crate::access::{Bound, Principal};
use crate::aws_auth::PrincipalKey;
use crate::rules::Protection;

/// One state of the cluster: a version of the map, and a step of the ledger.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub version: u64,
    pub step: u64,
}

/// What changed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Map,
    Rbac,
    Aws,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Incident {
    pub source: Source,
    pub at: Timestamp,
    pub before: Position,
    pub after: Position,
    pub losses: Vec<Loss>,
    /// Users and groups that went with a whole binding, and stood for nobody who was known.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub strangers: Vec<Bound>,
    /// The names of the records that say who did it.
    pub records: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Loss {
    pub had: EarlierGrant,
    /// The others are restored only along with an open loss.
    pub is_protected: bool,
    pub was_removed: bool,
    /// What made it an admin, where that took a binding.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bound: Option<Bound>,
}

impl Incident {
    /// The losses of protected access.
    pub fn open(&self) -> impl Iterator<Item = &Loss> {
        self.losses.iter().filter(|loss| loss.is_protected)
    }

    pub fn is_open(&self) -> bool {
        self.open().next().is_some()
    }
}

impl Loss {
    /// `was` is the state before the loss, and `is` the one after it.
    pub fn new(had: EarlierGrant, is_protected: bool, [was, is]: [Protection; 2]) -> Self {
        let bound = match &had {
            EarlierGrant::Entry(entry) => was.supposing(entry).bound(),
            EarlierGrant::AccessEntry(_) => was.resolve(&had.key()).bound(),
            EarlierGrant::Account(_) | EarlierGrant::NoEntry(_) => None,
        };
        Self {
            was_removed: is.facts.mapped().get(&had.key()).is_none(),
            had,
            is_protected,
            bound,
        }
    }

    pub fn key(&self) -> PrincipalKey {
        self.had.key()
    }

    /// As far as the map and RBAC go.
    pub fn is_mended(&self, now: Protection) -> bool {
        let is_admin = |own: Principal| {
            own.is_admin()
                || (own.admin.is_granted()
                    && matches!(&self.had, EarlierGrant::Entry(had) if had.is_for_instances()))
        };
        self.had.is_mended(self.was_removed, now)
            && (self.bound.is_none() || is_admin(now.by_map_alone(&self.key())))
    }

    /// By any way in, with AWS's facts.
    pub fn is_regained(&self, now: Protection) -> bool {
        let own = now.resolve(&self.key());
        self.had.is_held_by(&own, now.policy) && (self.bound.is_none() || own.is_admin())
    }
}
