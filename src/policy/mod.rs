//! From a write to a verdict. Pure and synchronous: the webhook, `check`, `plan`, the history and
//! `restore` all call [`Policy::judge`], so they cannot disagree.

mod changes;
mod message;
mod overrides;
mod pattern;
#[cfg(test)]
mod properties;
pub mod protection;
mod rules;
#[cfg(test)]
mod tests;
mod violation;
mod warnings;
mod write;

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

pub use changes::{Change, changes};
pub use message::Denial;
pub use overrides::Approval;
pub use pattern::Pattern;
pub use protection::{BoundAdmins, Mode, Policy, Reason};
pub use violation::{Lift, Violation};
pub use write::{Caller, Takeover, Write};

use crate::aws_auth::{AuthMap, Defect, Document};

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
    pub const ALL: [Self; 5] = [Self::Allowed, Self::Denied, Self::Overridden, Self::Excused, Self::Warned];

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

/// Opens each warning about a violation that warn mode let through. `status` looks for it.
pub const WARN_MODE_PREFIX: &str = "warn mode, would be denied";

pub struct Decision {
    pub verdict: Verdict,
    pub violations: Vec<Violation>,
    /// For a denied or warned write.
    pub denial: Option<Denial>,
    /// Empty for a denied write.
    pub warnings: Vec<String>,
    /// The reason given, if break-glass lifted anything.
    pub break_glass: Option<String>,
    pub before: AuthMap,
    pub after: AuthMap,
}

impl Decision {
    pub fn standing(&self) -> impl Iterator<Item = &Violation> {
        self.violations.iter().filter(|violation| violation.stands())
    }

    /// The violations behind the verdict: those that stand, or else those that were lifted.
    pub fn decisive(&self) -> impl Iterator<Item = &Violation> {
        self.violations.iter().filter(|violation| violation.stands() || self.denial.is_none())
    }

    pub fn reasons(&self) -> BTreeSet<Reason> {
        self.decisive().map(|violation| violation.reason).collect()
    }
}

/// What the rules, the warnings and the message all look at.
struct Comparison<'a> {
    policy: &'a Policy,
    write: &'a Write<'a>,
    before: AuthMap,
    after: AuthMap,
}

impl Comparison<'_> {
    /// A defect that was there before is never held against a write.
    fn new_defects(&self) -> impl Iterator<Item = &Defect> {
        let known: HashSet<_> = self.before.defects.iter().map(Defect::identity).collect();
        self.after.defects.iter().filter(move |defect| !known.contains(&defect.identity()))
    }

    fn approval(&self, document: Option<&Document>) -> Approval {
        let is_principal = |key: &str| self.before.get(key).or(self.after.get(key)).is_some();
        document
            .map(|document| Approval::read(&document.annotations, self.write.time, is_principal))
            .unwrap_or_default()
    }
}

impl Policy {
    pub fn judge(&self, write: &Write) -> Decision {
        let (before, after) = AuthMap::before_and_after(write.old, write.new);
        let comparison = Comparison { policy: self, write, before, after };
        let approvals = [comparison.approval(write.old), comparison.approval(write.new)];
        let break_glass = overrides::break_glass(write);
        let is_node_manager = self.node_managers.contains(&write.caller.username);

        let mut violations = rules::violations(&comparison);
        for violation in &mut violations {
            let is_approved = |key: String| approvals.iter().any(|approval| approval.covers(&key));
            violation.lifted_by = if is_node_manager && violation.reason == Reason::NodeAccessLost {
                Some(Lift::NodeManager)
            } else if violation.principal_key().is_some_and(is_approved) {
                Some(Lift::AllowRemoval)
            } else {
                break_glass.map(|_| Lift::BreakGlass)
            };
        }

        let verdict = self.verdict(&violations);
        let standing = violations.iter().filter(|violation| violation.stands());
        let denial = (standing.clone().next().is_some()).then(|| message::denial(&comparison, &violations, &approvals));
        let mut warnings = Vec::new();
        if verdict != Verdict::Denied {
            let [_, approval_left] = &approvals;
            warnings.extend(standing.map(|violation| format!("{WARN_MODE_PREFIX}: {violation}")));
            warnings.extend(warnings::warnings(&comparison, &violations, approval_left));
        }
        let used_break_glass = violations.iter().any(|violation| violation.lifted_by == Some(Lift::BreakGlass));
        let break_glass = break_glass.filter(|_| used_break_glass).map(str::to_owned);
        Decision {
            verdict,
            violations,
            denial,
            warnings,
            break_glass,
            before: comparison.before,
            after: comparison.after,
        }
    }

    fn verdict(&self, violations: &[Violation]) -> Verdict {
        if violations.is_empty() {
            Verdict::Allowed
        } else if violations.iter().all(|violation| violation.lifted_by == Some(Lift::NodeManager)) {
            Verdict::Excused
        } else if !violations.iter().any(Violation::stands) {
            Verdict::Overridden
        } else if self.mode == Mode::Warn {
            Verdict::Warned
        } else {
            Verdict::Denied
        }
    }
}
