//! One broken rule, and what lifted it, if anything did.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Reason;
use crate::aws_auth::arn;
use crate::text::shown;

/// Part of the JSON output and of stored records.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Violation {
    pub reason: Reason,
    /// Absent for the rules about the whole map, which `allow-removal` cannot lift.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arn: Option<String>,
    pub loss: String,
    pub cause: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lifted_by: Option<Lift>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Lift {
    NodeManager,
    AllowRemoval,
    BreakGlass,
}

impl Violation {
    pub fn stands(&self) -> bool {
        self.lifted_by.is_none()
    }

    pub fn principal_key(&self) -> Option<String> {
        self.arn.as_deref().map(arn::key)
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(arn) = &self.arn {
            write!(f, "{} ", shown(arn))?;
        }
        write!(f, "{}: {}", self.loss, self.cause)
    }
}
