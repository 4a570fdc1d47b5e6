//! The `AwsAuthState` named `watch`: when AWS was last read whole, and the approvals since then.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::FORMAT;
use crate::access::Facts;
use crate::aws_auth::Annotations;
use crate::rules::Approval;

/// The watcher counts as stale after missing this many passes, and never within a minute.
const MISSED_PASSES: i64 = 3;
const SHORTEST_STALE_SECONDS: i64 = 60;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Watching {
    format: u32,
    /// The ARN of the EKS cluster.
    pub cluster: String,
    /// The uid of the namespace kube-system in that cluster. A rebuilt cluster keeps its ARN.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_uid: Option<String>,
    /// When the last whole pass began.
    pub last_read: Option<Timestamp>,
    pub interval_seconds: i64,
    /// The approvals by their holder. They are kept here because there may be no map to annotate,
    /// and because the next pass may come only after one was withdrawn.
    approvals: BTreeMap<String, HeldApproval>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct HeldApproval {
    overrides: Annotations,
    at: Timestamp,
    until: Timestamp,
}

impl Default for Watching {
    fn default() -> Self {
        Self {
            format: FORMAT,
            cluster: String::new(),
            cluster_uid: None,
            last_read: None,
            interval_seconds: 0,
            approvals: BTreeMap::new(),
        }
    }
}

impl Watching {
    pub const NAME: &str = "watch";

    pub fn is_stale(&self, now: Timestamp) -> bool {
        let seconds = self
            .interval_seconds
            .saturating_mul(MISSED_PASSES)
            .max(SHORTEST_STALE_SECONDS);
        self.last_read.is_none_or(|last_read| {
            now.duration_since(last_read) > SignedDuration::from_secs(seconds)
        })
    }

    pub fn arm(&mut self, holder: &str, overrides: Annotations, at: Timestamp, until: Timestamp) {
        self.approvals.insert(
            holder.to_owned(),
            HeldApproval {
                overrides,
                at,
                until,
            },
        );
    }

    /// Ends the approvals of the chosen holders. They still count for the next pass.
    pub fn withdraw(&mut self, is_chosen: impl Fn(&str) -> bool, now: Timestamp) {
        for (holder, approval) in &mut self.approvals {
            if is_chosen(holder) {
                approval.until = approval.until.min(now);
            }
        }
    }

    pub fn active_since_last_read(&self, facts: &Facts) -> Vec<Approval> {
        let recent = self
            .approvals
            .values()
            .filter(|approval| Some(approval.until) >= self.last_read);
        recent
            .map(|approval| Approval::in_cluster(&approval.overrides, facts, approval.at))
            .collect()
    }

    /// The approval that the map carried during this pass is kept, since it may go before the next.
    pub fn note_pass(&mut self, began: Timestamp, on_map: Option<&Annotations>) {
        self.last_read = self.last_read.max(Some(began));
        self.approvals.retain(|_, approval| approval.until >= began);
        if let Some(annotations) = on_map
            && annotations.allow_removal.is_some()
        {
            self.arm("map", annotations.clone(), began, began);
        }
    }
}
