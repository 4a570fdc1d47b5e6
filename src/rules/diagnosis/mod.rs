//! What is wrong with one state of a cluster, once the map, EKS, IAM and the nodes are joined.

mod admins;
mod change;
mod entries;
mod map;
mod nodes;
#[cfg(test)]
pub mod tests;
mod ways_in;

use serde::Serialize;

pub use ways_in::{By, WayIn};

use super::protection::Protection;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// A node or an admin has no working way in.
    Error,
    Warning,
    Note,
}

/// Part of the JSON output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    PrincipalMissing,
    PrincipalNotChecked,
    EntryOlderThanPrincipal,
    EntryHidesMap,
    NodeRoleWithStandardEntry,
    RescueEntryLeft,
    NodeWithoutAccess,
    FargateByEntryAlone,
    NoAdmin,
    AdminNotConfirmed,
    SingleAdmin,
    MapDefect,
    MapNotCounted,
    OnlyInMap,
    GuardNotProtecting,
    GuardNotChecked,
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Serialize)]
pub struct Problem {
    pub severity: Severity,
    pub kind: Kind,
    pub arn: Option<String>,
    /// What is wrong, then what to do.
    pub message: String,
}

impl Problem {
    pub fn new(severity: Severity, kind: Kind, arn: Option<&str>, message: impl Into<String>) -> Self {
        Self { severity, kind, arn: arn.map(str::to_owned), message: message.into() }
    }
}

impl Severity {
    fn error_if(is_node_or_admin: bool) -> Self {
        if is_node_or_admin { Self::Error } else { Self::Warning }
    }
}

impl Protection<'_> {
    /// Most severe first.
    pub fn diagnosis(self) -> Vec<Problem> {
        let ways_in = self.ways_in();
        let mut problems = entries::problems(self, &ways_in);
        problems.extend(nodes::problems(self, &ways_in));
        problems.extend(map::problems(self, &ways_in));
        problems.extend(admins::problem(self, &ways_in));
        problems.sort_by_key(|problem| problem.severity);
        problems
    }
}
