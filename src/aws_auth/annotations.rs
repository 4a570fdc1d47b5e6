//! The annotations with which a person approves a loss of access.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub const ALLOW_REMOVAL: &str = "aws-auth-guard.io/allow-removal";
pub const ALLOW_UNTIL: &str = "aws-auth-guard.io/allow-until";
pub const BREAK_GLASS: &str = "aws-auth-guard.io/break-glass";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Annotations {
    #[serde(
        rename = "aws-auth-guard.io/allow-removal",
        skip_serializing_if = "Option::is_none"
    )]
    pub allow_removal: Option<String>,
    #[serde(
        rename = "aws-auth-guard.io/allow-until",
        skip_serializing_if = "Option::is_none"
    )]
    pub allow_until: Option<String>,
    #[serde(
        rename = "aws-auth-guard.io/break-glass",
        skip_serializing_if = "Option::is_none"
    )]
    pub break_glass: Option<String>,
}

impl Annotations {
    /// The end of the approval, if `allow-until` is an RFC 3339 time.
    pub fn end(&self) -> Option<Timestamp> {
        let text = self.allow_until.as_deref()?.trim();
        // jiff also takes the shorter forms of ISO 8601, which RFC 3339 does not allow.
        let has_seconds = text.get("2026-01-31T09:00".len()..)?.starts_with(':');
        let has_full_offset = text.ends_with(['Z', 'z']) || text.bytes().nth_back(2) == Some(b':');
        if !has_seconds || !has_full_offset {
            return None;
        }
        text.parse().ok()
    }

    /// Picks these three out of all the annotations of an object.
    pub fn pick(all: &BTreeMap<String, String>) -> Self {
        Self {
            allow_removal: all.get(ALLOW_REMOVAL).cloned(),
            allow_until: all.get(ALLOW_UNTIL).cloned(),
            break_glass: all.get(BREAK_GLASS).cloned(),
        }
    }
}
