//! One thing that a rule has to say.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::list::{Rule, Severity};
use crate::access::IamArn;
use crate::aws_auth::PrincipalKey;
use crate::text::shown;

pub const HOW_TO_APPROVE: &str =
    "If a loss is intended, name its ARN in the file that you pass as --approvals.";

/// It serializes as a loss does in stored records and in JSON. `ops/views.rs` has its other shapes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    #[serde(rename = "reason")]
    pub rule: Rule,
    /// Absent for the rules about the whole map, which `allow-removal` cannot lift.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arn: Option<String>,
    /// Of a write, what is lost. Otherwise who, and what is wrong.
    #[serde(rename = "loss")]
    pub message: String,
    /// Of a write only.
    pub cause: String,
    /// Where the loss comes from RBAC and not from the map: the ClusterRoleBinding that made the admin.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub binding: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lifted_by: Option<Exemption>,
    #[serde(skip)]
    pub severity: Severity,
    /// The origins of the facts that it rests on.
    #[serde(skip)]
    pub resources: Vec<String>,
    /// What the webhook would find, where this is about a write that is yet to be made.
    #[serde(skip)]
    pub losses: Vec<Finding>,
    #[serde(skip)]
    pub command: Option<String>,
    /// The one thing to do. `explain` has the alternatives.
    #[serde(skip)]
    pub remedy: Option<String>,
    /// By `--approvals`.
    #[serde(skip)]
    pub is_approvable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Exemption {
    NodeManager,
    AllowRemoval,
    BreakGlass,
    /// `--approvals`, which the webhook never sees.
    Approvals,
}

impl Finding {
    pub fn new(rule: Rule, message: impl Into<String>) -> Self {
        Self {
            rule,
            arn: None,
            message: message.into(),
            cause: String::new(),
            binding: None,
            lifted_by: None,
            severity: rule.severity(),
            resources: Vec::new(),
            losses: Vec::new(),
            command: None,
            remedy: None,
            is_approvable: false,
        }
    }

    pub fn about(self, arn: &str) -> Self {
        Self {
            arn: Some(arn.to_owned()),
            ..self
        }
    }

    pub fn at(mut self, origin: &str) -> Self {
        self.resources
            .extend((!origin.is_empty()).then(|| origin.to_owned()));
        self
    }

    pub fn because(self, cause: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            ..self
        }
    }

    pub fn remedied(self, remedy: impl Into<String>) -> Self {
        Self {
            remedy: Some(remedy.into()),
            ..self
        }
    }

    pub fn approvable(self) -> Self {
        Self {
            is_approvable: true,
            ..self
        }
    }

    /// For where it stands alone, as in JSON.
    pub fn in_words(&self) -> String {
        let joint = if self.message.contains('\n') {
            "\n"
        } else {
            " "
        };
        let remedy = self.remedy.as_deref().map(|remedy| [joint, remedy]);
        let approval = self.is_approvable.then_some(["\n", HOW_TO_APPROVE]);
        [self.message.as_str()]
            .into_iter()
            .chain(remedy.into_iter().chain(approval).flatten())
            .collect()
    }

    pub fn rated(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }

    pub fn stands(&self) -> bool {
        self.lifted_by.is_none()
    }

    pub fn principal_key(&self) -> Option<PrincipalKey> {
        self.arn.as_deref().map(PrincipalKey::of)
    }

    /// With or without its path.
    pub fn is_about(&self, key: &PrincipalKey) -> bool {
        self.arn
            .as_ref()
            .is_some_and(|arn| IamArn::new(arn).key() == *key)
            || self.losses.iter().any(|loss| loss.is_about(key))
    }
}

/// As a line of a denial.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(arn) = &self.arn {
            write!(f, "{} ", shown(arn))?;
        }
        write!(f, "{}: {}", self.message, self.cause)
    }
}
