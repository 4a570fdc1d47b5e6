//! Someone's word that certain principals need not come back.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::position::Position;
use crate::aws_auth::PrincipalKey;

/// One run of `restore --accept`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Acceptance {
    pub(super) principals: BTreeSet<String>,
    /// It covers the changes up to here. A later loss of the same principal is another one.
    pub(super) through: Position,
}

impl Acceptance {
    pub(super) fn names(&self, key: &PrincipalKey) -> bool {
        self.principals.contains(key.as_str())
    }
}
