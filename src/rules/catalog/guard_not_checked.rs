//! `doctor` reports this itself when it cannot make its dry run against the cluster.

use crate::rules::definition::{Definition, Family};
use crate::rules::severity::Severity;

pub const RULE: Definition = Definition {
    name: "guard_not_checked",
    family: Family::State,
    severity: Severity::Note,
    meaning: "The webhook could not be tried.",
    detail: "Trying it takes a dry run, which needs the right to write aws-auth. It is a warning \
        if the cluster did not let the command in at all.",
    remedy: "Run status as an admin, or rescue if there is none.",
    checks: &[],
};
