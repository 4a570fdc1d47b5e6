//! From two states of a cluster to a verdict. Pure and synchronous: the webhook, `check`, `plan`,
//! the history and `restore` all call [`Policy::judge`], so they cannot disagree.

mod approval_list;
mod cause;
mod changes;
mod cluster_state;
pub mod coverage;
mod creator;
pub mod diagnosis;
mod eks;
mod finding;

mod mass_removal;
mod message;

mod overrides;
mod pattern;
#[cfg(test)]
mod properties;
mod protection;

mod rules;
mod settings;
#[cfg(test)]
pub mod tests;
mod violation;
mod warnings;
mod write;

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

pub use approval_list::ApprovalList;
pub use changes::{Change, Grant, changes};
pub use finding::{Finding, Kind, Severity};

pub use message::Denial;
pub use overrides::Approval;
pub use pattern::Pattern;
pub use protection::Protection;

pub use cluster_state::ClusterState;
pub use settings::{BindingsMode, Mode, Policy, Settings};
pub use violation::{Lift, Reason, Violation};
pub use write::{Caller, RbacWrite, Write};

use crate::aws_auth::{AuthMap, Defect, PrincipalKey};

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

/// Opens each warning about a violation that warn mode let through. `status` looks for it in what
/// any release sends, so it must never change.
pub const WARN_MODE_PREFIX: &str = "warn mode, would be denied";

pub struct Decision {
    pub verdict: Verdict,
    pub violations: Vec<Violation>,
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

    /// Whether it has a denial that approving the principals would end.
    pub fn is_approvable(&self) -> bool {
        self.denial.is_some() && self.standing().all(|violation| violation.arn.is_some())
    }
}

/// What the rules, the warnings and the message all look at.
pub struct Comparison<'a> {
    policy: &'a Policy,
    write: &'a Write<'a>,
    /// What the map grants.
    pub before: &'a AuthMap,
    pub after: &'a AuthMap,
    /// Who is protected.
    was: Protection<'a>,
    will_be: Protection<'a>,
    /// On the old object and on the new one.
    approvals: [Approval; 2],
    /// On the RBAC objects that change.
    rbac_approvals: Vec<Approval>,
}

impl<'a> Comparison<'a> {
    pub fn new(policy: &'a Policy, write: &'a Write<'a>) -> Self {
        let (was, will_be) = (policy.on(write.before), policy.on(write.after));
        let (before, after) = (write.before.mapped(), write.after.mapped());
        let rbac_approvals =
            write.rbac_overrides().into_iter().map(|own| Approval::on_map(own, before, write.time)).collect();
        Self { policy, write, before, after, was, will_be, approvals: Approval::around(write), rbac_approvals }
    }

    /// A defect that was there before is never held against a write.
    fn new_defects(&self) -> impl Iterator<Item = &'a Defect> + use<'a> {
        let known: HashSet<_> = self.before.defects.iter().map(Defect::identity).collect();
        self.after.defects.iter().filter(move |defect| !known.contains(&defect.identity()))
    }

    pub fn is_armed_for(&self, key: &PrincipalKey) -> bool {
        self.approvals.iter().any(|approval| approval.covers(key))
    }

    /// EKS sees only its own node groups and Fargate profiles, so it cannot know of other nodes.
    fn is_excused(&self, violation: &Violation, key: &PrincipalKey) -> bool {
        matches!(violation.reason, Reason::NodeAccessLost | Reason::MassAccessLost)
            && self.is_by_node_manager()
            && self.write.before.nodes.unmanaged_users(key).is_none()
    }

    fn is_by_node_manager(&self) -> bool {
        self.policy.node_managers.contains(&self.write.caller.username)
    }

    fn lift(&self, violation: &Violation) -> Option<Lift> {
        let key = violation.principal_key();
        let is_armed_on_object =
            |key| violation.binding.is_some() && self.rbac_approvals.iter().any(|approval| approval.covers(key));
        if key.as_ref().is_some_and(|key| self.is_excused(violation, key)) {
            Some(Lift::NodeManager)
        } else if key.as_ref().is_some_and(|key| self.write.approval_of(key).is_some()) {
            Some(Lift::Approvals)
        } else if key.as_ref().is_some_and(|key| self.is_armed_for(key) || is_armed_on_object(key)) {
            Some(Lift::AllowRemoval)
        } else {
            overrides::break_glass(self.write).map(|_| Lift::BreakGlass)
        }
    }

    fn decide(&self, mut violations: Vec<Violation>) -> Decision {
        for violation in &mut violations {
            violation.lifted_by = self.lift(violation);
        }
        let verdict = self.policy.verdict(&violations);
        let denial = violations.iter().any(Violation::stands).then(|| message::denial(self, &violations));
        let warnings = if verdict == Verdict::Denied { Vec::new() } else { warnings::warnings(self, &violations) };
        let used_break_glass = violations.iter().any(|violation| violation.lifted_by == Some(Lift::BreakGlass));
        let break_glass = overrides::break_glass(self.write).filter(|_| used_break_glass).map(str::to_owned);
        Decision { verdict, notes: warnings::notes(self, &violations), violations, denial, warnings, break_glass }
    }
}

impl Policy {
    pub fn judge(&self, write: &Write) -> Decision {
        let comparison = Comparison::new(self, write);
        comparison.decide(rules::violations(&comparison))
    }

    fn enforces(&self, violation: &Violation) -> bool {
        self.mode == Mode::Enforce && (violation.binding.is_none() || self.bindings_mode == BindingsMode::Enforce)
    }

    fn verdict(&self, violations: &[Violation]) -> Verdict {
        if violations.is_empty() {
            Verdict::Allowed
        } else if violations.iter().all(|violation| violation.lifted_by == Some(Lift::NodeManager)) {
            Verdict::Excused
        } else if !violations.iter().any(Violation::stands) {
            Verdict::Overridden
        } else if violations.iter().any(|violation| violation.stands() && self.enforces(violation)) {
            Verdict::Denied
        } else {
            Verdict::Warned
        }
    }
}
