//! The `AwsAuthState` named `watch`: when AWS was last read whole, and the approvals since.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::FORMAT;
use crate::aws_auth::{Annotations, AuthMap};
use crate::rules::Approval;

const MISSED_PASSES: i64 = 3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Watching {
    format: u32,
    /// Its ARN.
    pub cluster: String,
    /// When the last whole pass began.
    pub last_read: Option<Timestamp>,
    pub interval_seconds: i64,
    /// By whoever holds each. There may be no map to annotate, and a pass may come only after the withdrawal.
    approvals: BTreeMap<String, Armed>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Armed {
    overrides: Annotations,
    at: Timestamp,
    until: Timestamp,
}

impl Default for Watching {
    fn default() -> Self {
        Self {
            format: FORMAT,
            cluster: String::new(),
            last_read: None,
            interval_seconds: 0,
            approvals: BTreeMap::new(),
        }
    }
}

impl Watching {
    pub const NAME: &str = "watch";

    pub fn is_stale(&self, now: Timestamp) -> bool {
        let longest =
            SignedDuration::from_secs(self.interval_seconds.saturating_mul(MISSED_PASSES).max(60));
        self.last_read
            .is_none_or(|last| now.duration_since(last) > longest)
    }

    pub fn arm(&mut self, holder: &str, overrides: Annotations, at: Timestamp, until: Timestamp) {
        self.approvals.insert(
            holder.to_owned(),
            Armed {
                overrides,
                at,
                until,
            },
        );
    }

    /// They still count for the next pass.
    pub fn withdraw(&mut self, is_chosen: impl Fn(&str) -> bool, now: Timestamp) {
        self.approvals
            .iter_mut()
            .filter(|(holder, _)| is_chosen(holder))
            .for_each(|(_, own)| own.until = own.until.min(now));
    }

    pub fn armed_since_last_read(&self) -> Vec<Approval> {
        let recent = self
            .approvals
            .values()
            .filter(|own| Some(own.until) >= self.last_read);
        recent
            .map(|own| Approval::on_map(&own.overrides, &AuthMap::default(), own.at))
            .collect()
    }

    /// `on_map` is what the map carried in this pass, which may stand for some time yet.
    pub fn note_pass(&mut self, began: Timestamp, on_map: Option<&Annotations>) {
        self.last_read = self.last_read.max(Some(began));
        self.approvals.retain(|_, own| own.until >= began);
        on_map
            .filter(|own| own.allow_removal.is_some())
            .inspect(|own| self.arm("map", (*own).clone(), began, began));
    }
}
