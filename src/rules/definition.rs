//! What a rule consists of: a name, an explanation and its checks.

use super::comparison::Comparison;
use super::finding::Finding;
use super::gate::ProposedChange;
use super::protection::Protection;
use super::severity::Severity;
use crate::access::Principal;

pub struct Definition {
    /// Reports, flags, metrics and the docs all use this name.
    pub name: &'static str,
    pub family: Family,
    /// A finding has this severity unless the check gives it another.
    pub severity: Severity,
    /// One sentence for the list of rules.
    pub meaning: &'static str,
    /// Exactly when the rule applies, and when its severity differs.
    pub detail: &'static str,
    /// Everything that a user can do about it. A finding gives only the likeliest step.
    pub remedy: &'static str,
    pub checks: &'static [Check],
}

/// The heading under which `explain` lists a rule.
#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    Write,
    State,
    Change,
}

/// A function that looks for a rule's findings. The variant says what it looks at.
#[derive(Clone, Copy)]
pub enum Check {
    /// One write to aws-auth or to RBAC, with only the facts that the webhook has.
    Write(fn(&Comparison) -> Vec<Finding>),
    /// A change that is yet to be made.
    Change(fn(&ProposedChange) -> Vec<Finding>),
    /// The same, unless the change destroys or replaces the cluster, which ends all access anyway.
    ChangeInPlace(fn(&ProposedChange) -> Vec<Finding>),
    /// A cluster as it stands.
    Cluster(fn(Protection) -> Vec<Finding>),
    /// Each principal of a cluster as it stands.
    Principal(fn(Protection, &Principal) -> Option<Finding>),
}
