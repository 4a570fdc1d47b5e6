//! When and where in the history a change was made.

use serde::{Deserialize, Serialize};

/// One state of the cluster: a version of the map, and a step of the ledger.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Position {
    pub version: u64,
    pub step: u64,
}

impl Position {
    pub const END: Self = Self {
        version: u64::MAX,
        step: u64::MAX,
    };
}

/// Where a change was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Map,
    Rbac,
    Aws,
}
