//! The format of an `AwsAuthRecord` and an `AwsAuthChange`.

use std::collections::BTreeSet;

use jiff::Timestamp;
use kube::api::ObjectMeta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::collection::Spec;
use crate::aws_auth::Annotations;
use crate::rules::{Change, Finding, Rule};

const REMEMBERED_BATCHES: usize = 32;
const REMEMBERED_REVISIONS: usize = 64;
pub const VERDICT_LABEL: &str = "aws-auth-guard.io/verdict";
pub const ROUTINE_LABEL: &str = "aws-auth-guard.io/routine";
pub const LAST_SEEN_ANNOTATION: &str = "aws-auth-guard.io/last-seen";

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum RecordVerdict {
    Denied,
    Overridden,
    Excused,
    Warned,
    /// The change was stored without a review by the guard.
    Unguarded,
    /// The write set an approval, gave access, removed someone or restored.
    Allowed,
}

impl RecordVerdict {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub format: u32,
    #[schemars(with = "String")]
    pub verdict: RecordVerdict,
    pub operation: String,
    pub first_seen: Timestamp,
    pub last_seen: Timestamp,
    pub count: u64,
    /// The uid of the namespace kube-system in the cluster that the write was made in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_uid: Option<String>,
    /// A change that only the history saw has no user.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub iam_arn: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field_manager: Option<String>,
    #[schemars(skip)]
    pub reasons: BTreeSet<Rule>,
    /// This is the line that `kubectl get` shows.
    pub summary: String,
    #[schemars(skip)]
    pub findings: Vec<Finding>,
    pub omitted_findings: usize,
    #[schemars(skip)]
    pub changes: Vec<Change>,
    pub omitted_changes: usize,
    #[schemars(skip)]
    pub overrides: Annotations,
    /// The first and last resourceVersion of aws-auth that this write was judged against.
    pub first_revision: u64,
    pub last_revision: u64,
    /// The batches already counted, so that a retry after a lost reply counts once.
    pub batches: Vec<String>,
    /// The latest of those resourceVersions, in order, for a write that was let through.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub revisions: Vec<u64>,
    /// What an allowed write did.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    #[schemars(skip)]
    pub activity: BTreeSet<Activity>,
    /// An allowed write made someone an admin.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub makes_admin: bool,
    /// The kind and name of what was written, where that is not the map.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
    /// For a change in AWS, the ARN of the EKS cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub eks_cluster: Option<String>,
    /// The latest resourceVersion at which that object was written so.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object_revision: Option<u64>,
    /// That object as it was, ready for `kubectl apply`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manifest: Option<serde_json::Value>,
}

impl Spec for Record {
    fn describe(&self, metadata: &mut ObjectMeta) {
        if self.is_routine() {
            metadata
                .labels
                .get_or_insert_default()
                .insert(ROUTINE_LABEL.to_owned(), "true".to_owned());
        }
        metadata
            .labels
            .get_or_insert_default()
            .insert(VERDICT_LABEL.to_owned(), self.verdict.name().to_owned());
        metadata
            .annotations
            .get_or_insert_default()
            .insert(LAST_SEEN_ANNOTATION.to_owned(), self.last_seen.to_string());
    }
}

impl Record {
    /// Pipelines and EKS make such writes all the time, so they must not push out the rest.
    fn is_routine(&self) -> bool {
        let is_notable = self.makes_admin
            || self.activity.contains(&Activity::Armed)
            || self.activity.contains(&Activity::Restored);
        self.verdict == RecordVerdict::Excused
            || (self.verdict == RecordVerdict::Allowed && !is_notable)
    }

    /// Counts more attempts at the same write.
    pub fn absorb(&mut self, other: &Self) {
        if other
            .batches
            .iter()
            .any(|batch| self.batches.contains(batch))
        {
            return;
        }
        self.count = self.count.saturating_add(other.count);
        self.first_seen = self.first_seen.min(other.first_seen);
        self.last_seen = self.last_seen.max(other.last_seen);
        self.first_revision = self.first_revision.min(other.first_revision);
        self.last_revision = self.last_revision.max(other.last_revision);
        self.object_revision = self.object_revision.max(other.object_revision);
        self.revisions.extend(&other.revisions);
        self.revisions.sort_unstable();
        self.revisions.dedup();
        self.revisions
            .drain(..self.revisions.len().saturating_sub(REMEMBERED_REVISIONS));
        self.batches.extend(other.batches.iter().cloned());
        self.batches
            .drain(..self.batches.len().saturating_sub(REMEMBERED_BATCHES));
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Activity {
    Restored,
    Armed,
    Granted,
    Removed,
}
