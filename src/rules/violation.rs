//! One broken rule, and what lifted it, if anything did.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::aws_auth::PrincipalKey;
use crate::text::shown;

/// Part of the JSON output and of stored records, where a list of them is called `findings`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Violation {
    pub reason: Reason,
    /// Absent for the rules about the whole map, which `allow-removal` cannot lift.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arn: Option<String>,
    pub loss: String,
    pub cause: String,
    /// Where the loss comes from RBAC and not from the map: the ClusterRoleBinding that made the admin.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub binding: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lifted_by: Option<Lift>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Unreadable,
    Immutable,
    NodeAccessLost,
    AdminAccessLost,
    CreatorDemoted,
    ProtectedAccessLost,
    MassAccessLost,
}

impl Reason {
    pub const ALL: [Self; 7] = [
        Self::Unreadable,
        Self::Immutable,
        Self::NodeAccessLost,
        Self::AdminAccessLost,
        Self::CreatorDemoted,
        Self::ProtectedAccessLost,
        Self::MassAccessLost,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Unreadable => "unreadable",
            Self::Immutable => "immutable",
            Self::NodeAccessLost => "node_access_lost",
            Self::AdminAccessLost => "admin_access_lost",
            Self::CreatorDemoted => "creator_demoted",
            Self::ProtectedAccessLost => "protected_access_lost",
            Self::MassAccessLost => "mass_access_lost",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Lift {
    NodeManager,
    AllowRemoval,
    BreakGlass,
    /// `--approvals`, which the webhook never sees.
    Approvals,
}

impl Violation {
    pub fn new(reason: Reason, arn: Option<&str>, loss: String, cause: String) -> Self {
        Self { reason, arn: arn.map(str::to_owned), loss, cause, binding: None, lifted_by: None }
    }

    pub fn stands(&self) -> bool {
        self.lifted_by.is_none()
    }

    pub fn principal_key(&self) -> Option<PrincipalKey> {
        self.arn.as_deref().map(PrincipalKey::of)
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
