//! The webhook's answer to one write.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::catalog::Rule;
use super::finding::Finding;
use crate::typed_text::Text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Allowed,
    Denied,
    /// An approval or break-glass let the losses through.
    Overridden,
    /// EKS itself removed a node role that nothing else uses.
    Excused,
    /// The write would have been denied, but the mode is `warn`.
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
        self.into()
    }
}

/// Opens each warning about a violation that warn mode let through. `status` looks for it in what
/// any release sends, so it must never change.
pub const WARN_MODE_PREFIX: &str = "warn mode, would be denied";

pub struct Decision {
    pub verdict: Verdict,
    pub violations: Vec<Finding>,
    /// A denied or warned write has one.
    pub denial: Option<Denial>,
    /// A denied write has none.
    pub warnings: Vec<String>,
    /// The losses that `--approvals` approves.
    pub notes: Vec<String>,
    /// The reason that was given, if break-glass let anything through.
    pub break_glass: Option<String>,
}

impl Decision {
    pub fn standing(&self) -> impl Iterator<Item = &Finding> {
        self.violations
            .iter()
            .filter(|violation| violation.stands())
    }

    /// The violations behind the verdict: those that stand, or else those that were let through.
    pub fn decisive(&self) -> impl Iterator<Item = &Finding> {
        self.violations
            .iter()
            .filter(|violation| violation.stands() || self.denial.is_none())
    }

    pub fn reasons(&self) -> BTreeSet<Rule> {
        self.decisive().map(|violation| violation.rule).collect()
    }

    /// Whether it has a denial, and only for admins who are not on the list.
    pub fn refuses_only_grants(&self) -> bool {
        self.denial.is_some() && self.standing().all(Finding::is_grant)
    }

    /// Whether it has a denial that approving the principals would end.
    pub fn is_approvable(&self) -> bool {
        self.denial.is_some() && self.standing().all(Finding::is_loss)
    }
}

/// The message of a refused write.
pub struct Denial {
    pub(super) explanation: Vec<String>,
    /// A sentence that says how to approve the losses, if an approval would end the denial.
    pub(super) how_to_approve: Option<String>,
    /// The command that this sentence leads up to.
    pub command: Option<String>,
}

impl Denial {
    pub fn message(&self) -> String {
        self.message_with(&[]).into()
    }

    /// Adds more advice, and leaves the command on the last line.
    pub fn message_with(&self, advice: &[Text]) -> Text {
        let mut lines: Vec<Text> = self.explanation.iter().map(Text::from).collect();
        lines.extend_from_slice(advice);
        lines.extend(self.how_to_approve.as_ref().map(Text::from));
        lines.extend(self.command.as_ref().map(Text::command));
        Text::join(lines, "\n")
    }
}
