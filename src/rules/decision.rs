//! The webhook's answer to one write.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::finding::Finding;
use super::list::Rule;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Allowed,
    Denied,
    Overridden,
    Excused,
    /// Would have been denied, but the mode is `warn`.
    Warned,
}

impl Verdict {
    pub const ALL: [Self; 5] = [
        Self::Allowed,
        Self::Denied,
        Self::Overridden,
        Self::Excused,
        Self::Warned,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::Denied => "denied",
            Self::Overridden => "overridden",
            Self::Excused => "excused",
            Self::Warned => "warned",
        }
    }
}

/// Opens each warning about a violation that warn mode let through. `status` looks for it in what
/// any release sends, so it must never change.
pub const WARN_MODE_PREFIX: &str = "warn mode, would be denied";

pub struct Decision {
    pub verdict: Verdict,
    pub violations: Vec<Finding>,
    /// For a denied or warned write.
    pub denial: Option<Denial>,
    /// Empty for a denied write.
    pub warnings: Vec<String>,
    /// The losses that `--approvals` approves.
    pub notes: Vec<String>,
    /// The reason given, if break-glass lifted anything.
    pub break_glass: Option<String>,
}

impl Decision {
    pub fn standing(&self) -> impl Iterator<Item = &Finding> {
        self.violations
            .iter()
            .filter(|violation| violation.stands())
    }

    /// The violations behind the verdict: those that stand, or else those that were lifted.
    pub fn decisive(&self) -> impl Iterator<Item = &Finding> {
        self.violations
            .iter()
            .filter(|violation| violation.stands() || self.denial.is_none())
    }

    pub fn reasons(&self) -> BTreeSet<Rule> {
        self.decisive().map(|violation| violation.rule).collect()
    }

    /// Whether it has a denial that approving the principals would end.
    pub fn is_approvable(&self) -> bool {
        self.denial.is_some() && self.standing().all(|violation| violation.arn.is_some())
    }
}

pub struct Denial {
    pub(super) explanation: Vec<String>,
    /// How to approve the loss. It ends with the command, where there is one.
    pub(super) way_out: Vec<String>,
    pub command: Option<String>,
}

impl Denial {
    pub fn message(&self) -> String {
        self.message_with(&[])
    }

    /// With more advice, which leaves the command on the last line.
    pub fn message_with(&self, advice: &[String]) -> String {
        [&self.explanation, advice, &self.way_out]
            .concat()
            .join("\n")
    }
}
