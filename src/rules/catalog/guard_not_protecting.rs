//! `doctor` reports this itself, since the check is a dry run against the cluster.

use crate::rules::definition::{Definition, Family};
use crate::rules::severity::Severity;

pub const RULE: Definition = Definition {
    name: "guard_not_protecting",
    family: Family::State,
    severity: Severity::Warning,
    meaning: "The webhook does not refuse a harmful write.",
    detail: "It is missing, unreachable, untrusted or in warn mode, while the map still counts.",
    remedy: "status names the cause, and the runbook has the repair.",
    checks: &[],
};
