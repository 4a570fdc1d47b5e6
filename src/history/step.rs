//! The ledger's record of one change to RBAC or in AWS.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::position::Source;
use crate::access::Bound;
use crate::aws_auth::Annotations;

/// One observed change to RBAC or in AWS.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    pub number: u64,
    pub source: Source,
    /// When the change was seen.
    pub at: Timestamp,
    /// The change was made after this time, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    pub after_version: u64,
    /// What held before this step is not known, so it gives and takes nothing.
    pub is_first: bool,
    /// It may be the sum of several changes, made at any time since the step before.
    pub follows_outage: bool,
    #[serde(flatten)]
    pub context: StepContext,
}

/// What was known as a step was observed. It is needed once, to fold that step, and then dropped.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StepContext {
    /// The approvals that were on the map and on the objects that changed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) approvals: Vec<Annotations>,
    /// The resourceVersions that the changed objects had before.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) revisions: BTreeMap<String, u64>,
    /// The subjects that stopped being admins by their binding.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) unbound: Vec<Bound>,
    /// The principals who joined a bound group since RBAC was last seen, so perhaps after the binding went.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) latecomers: BTreeSet<String>,
    /// The principals whose loss in AWS someone had approved.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) approved: BTreeSet<String>,
    /// The node roles whose loss in AWS leaves no node out.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) excused: BTreeSet<String>,
}
