//! One thing that a rule has found, and what became of it.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::catalog::Rule;
use super::remedy::{Remedy, how_to_show};
use super::severity::Severity;
use crate::access::{IamArn, Lost, Tool, Topic};
use crate::aws_auth::PrincipalKey;
use crate::text::{fitted, shown};
use crate::typed_text::{Text, text};

pub const HOW_TO_APPROVE: &str = "If a loss is intended, name its ARN under gate.approvals in aws-auth-guard.yaml, or in an --approvals file.";
pub const HOW_TO_APPROVE_IN_GIT: &str = "To approve it in Git, name each ARN under gate.approvals in aws-auth-guard.yaml, or in an --approvals file.";

const MAX_REMARK_BYTES: usize = 4000;

/// A finding serializes as a loss does in stored records. `render/views.rs` has its other shapes.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    #[serde(rename = "reason")]
    pub rule: Rule,
    /// The principal that it is about. A finding about the whole map or cluster has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arn: Option<String>,
    /// For a write, this says what is lost. Otherwise it says who, and what is wrong.
    #[serde(rename = "loss")]
    pub message: String,
    /// The part of a write that causes the loss. Other findings give their cause in the message.
    pub cause: String,
    /// The ClusterRoleBinding that made the admin, if the loss comes from RBAC.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub binding: Option<String>,
    /// The part of the outcome that a record keeps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lifted_by: Option<Exemption>,
    /// Only `decide` sets this. It lowers `severity` to match.
    #[serde(skip)]
    pub outcome: Outcome,
    /// Sentences from `decide`, about the ignores and the dated approvals that concern it.
    #[serde(skip)]
    pub remarks: Vec<String>,
    #[serde(skip)]
    pub severity: Severity,
    #[serde(skip)]
    pub effect: Effect,
    /// Its places in the input, such as the addresses of Terraform resources.
    #[serde(skip)]
    pub resources: Vec<String>,
    /// The facts that were not seen, and that could show the finding to be harmless.
    #[serde(skip)]
    pub not_seen: BTreeSet<Topic>,
    /// What the webhook would find, where this is about a write that is yet to be made.
    #[serde(skip)]
    pub losses: Vec<Finding>,
    /// The command that approves those losses.
    #[serde(skip)]
    pub command: Option<String>,
    #[serde(skip)]
    pub remedy: Option<Remedy>,
    /// A report lists the findings that share a heading and an outcome as one.
    #[serde(skip)]
    pub heading: Option<String>,
    /// The tool that will apply the change, if this is about a change that is yet to be made.
    #[serde(skip)]
    pub tool: Option<Tool>,
}

/// What a finding means for its principal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Effect {
    /// The principal loses this. Only a loss can be approved.
    Loss(Lost),
    /// The principal gains access.
    Grant,
    /// Something is wrong or will fail.
    #[default]
    Defect,
    /// A defect that is only worth telling if nothing else is wrong with the principal.
    Symptom,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Outcome {
    #[default]
    Stands,
    /// EKS itself removes a node role that nothing else uses.
    Excused,
    /// An approval in Git or on the command line covers the loss.
    Approved(ApprovedBecause),
    /// An `allow-removal` annotation names the principal.
    Annotated,
    BreakGlass,
    ClusterDeleteAllowed,
    Ignored,
    /// `--mode warn` is set.
    WarnMode,
    /// `--bindings-mode warn` is set, and the loss comes from RBAC.
    BindingsWarnMode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum ApprovedBecause {
    #[strum(to_string = "approved by name")]
    Named,
    #[strum(to_string = "approved, since the change destroys the cluster")]
    ClusterGoes,
    #[strum(to_string = "approved, since the change destroys this node role and nothing uses it")]
    RoleIsRetired,
    #[strum(to_string = "approved, since its equivalent access entry exists already")]
    MovedToEntry,
}

/// What let a loss through, as records and JSON name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Exemption {
    NodeManager,
    AllowRemoval,
    BreakGlass,
    /// The `--approvals` file, which the webhook never sees.
    Approvals,
}

impl Outcome {
    pub(super) fn exemption(self) -> Option<Exemption> {
        match self {
            Self::Excused => Some(Exemption::NodeManager),
            Self::Approved(_) => Some(Exemption::Approvals),
            Self::Annotated => Some(Exemption::AllowRemoval),
            Self::BreakGlass => Some(Exemption::BreakGlass),
            Self::Stands
            | Self::ClusterDeleteAllowed
            | Self::Ignored
            | Self::WarnMode
            | Self::BindingsWarnMode => None,
        }
    }

    pub fn is_approved(self) -> bool {
        matches!(self, Self::Approved(_))
    }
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
            outcome: Outcome::Stands,
            remarks: Vec::new(),
            severity: rule.severity(),
            effect: Effect::Defect,
            resources: Vec::new(),
            not_seen: BTreeSet::new(),
            losses: Vec::new(),
            command: None,
            remedy: None,
            heading: None,
            tool: None,
        }
    }

    pub fn about(mut self, arn: &str) -> Self {
        self.arn = Some(arn.to_owned());
        self
    }

    /// Makes it a finding that this principal loses something.
    pub fn loss(self, arn: &str, lost: Lost) -> Self {
        self.about(arn).with_effect(Effect::Loss(lost))
    }

    pub fn with_effect(self, effect: Effect) -> Self {
        Self { effect, ..self }
    }

    pub fn at(mut self, origin: &str) -> Self {
        if !origin.is_empty() {
            self.resources.push(origin.to_owned());
        }
        self
    }

    pub fn because(mut self, cause: impl Into<String>) -> Self {
        self.cause = cause.into();
        self
    }

    pub fn by_binding(mut self, name: &str) -> Self {
        self.binding = Some(name.to_owned());
        self
    }

    /// Adds advice on how to supply these facts. The severity stays as it is.
    pub fn without_seeing(mut self, topics: impl IntoIterator<Item = Topic>) -> Self {
        self.not_seen.extend(topics);
        self
    }

    pub fn remedied(mut self, remedy: impl Into<Remedy>) -> Self {
        self.remedy = Some(remedy.into());
        self
    }

    pub fn under(mut self, heading: impl Into<String>) -> Self {
        self.heading = Some(heading.into());
        self
    }

    pub fn rated(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }

    /// Whether nothing has let it through. A finding in warn mode still stands.
    pub fn stands(&self) -> bool {
        self.lifted_by.is_none()
    }

    /// The rule under which a report shows it.
    pub fn kind(&self) -> Rule {
        if self.outcome.is_approved() {
            Rule::LossApproved
        } else {
            self.rule
        }
    }

    /// Whether naming this rule in a flag means this finding.
    pub(super) fn falls_under(&self, rule: Rule) -> bool {
        self.kind() == rule || (rule == Rule::AdminBindingLost && self.binding.is_some())
    }

    pub fn is_grant(&self) -> bool {
        self.effect == Effect::Grant
    }

    pub fn is_loss(&self) -> bool {
        matches!(self.effect, Effect::Loss(_))
    }

    /// Whether an approval in Git would make it a note.
    pub fn is_approvable(&self) -> bool {
        self.tool.is_some() && self.is_loss() && self.severity != Severity::Note
    }

    pub fn principal_key(&self) -> Option<PrincipalKey> {
        self.arn.as_deref().map(PrincipalKey::of)
    }

    /// The key of its principal, even where the finding spells a role with its path.
    pub fn key_without_path(&self) -> Option<PrincipalKey> {
        self.arn.as_deref().map(|arn| IamArn::new(arn).key())
    }

    /// The message, with what became of the finding.
    pub fn statement(&self) -> String {
        let message = &self.message;
        let remarks = fitted(self.remarks.iter(), MAX_REMARK_BYTES).join(" ");
        let statement = match self.outcome {
            Outcome::Approved(why) => {
                format!("{message}{}This is {why}.", separator_after(message))
            }
            Outcome::Annotated => format!("allow-removal approves this. {message}"),
            Outcome::BreakGlass => format!("break-glass forces this. {message}"),
            Outcome::Ignored => return format!("{remarks} {message}"),
            Outcome::WarnMode => {
                format!("--mode asks for warn mode, so this is only a warning. {message}")
            }
            Outcome::BindingsWarnMode => {
                format!("--bindings-mode asks for warn mode, so this is only a warning. {message}")
            }
            Outcome::Stands | Outcome::Excused | Outcome::ClusterDeleteAllowed => message.clone(),
        };
        if remarks.is_empty() {
            return statement;
        }
        format!("{statement}{}{remarks}", separator_after(&statement))
    }

    /// What to do, in the words of the user's tool. What a person has accepted needs no fix.
    pub fn fix(&self) -> Option<Text> {
        if self.outcome.is_approved() || self.outcome == Outcome::ClusterDeleteAllowed {
            return None;
        }
        let mut sentences = Vec::new();
        if let Some(remedy) = &self.remedy {
            sentences.push(remedy.worded_for(self.tool.unwrap_or(Tool::Manifest)));
        }
        if self.rule.deletes_the_cluster() {
            sentences.push("If this is intended, pass --allow-cluster-delete.".into());
        }
        sentences.extend(how_to_show(&self.not_seen).into_iter().map(Text::from));
        if sentences.is_empty() {
            return None;
        }
        Some(Text::join(sentences, " "))
    }

    /// Everything that it has to say, for where it stands alone, as in JSON.
    pub fn in_words(&self) -> String {
        self.full_text().into()
    }

    /// The same, with its commands typed for a terminal.
    pub fn full_text(&self) -> Text {
        let mut words = Text::from(self.statement());
        if let Some(command) = &self.command {
            words += text!["\n", Text::command(command)];
        }
        if let Some(fix) = self.fix() {
            let separator = separator_after(&words);
            words += text![separator, fix];
        }
        if self.is_approvable() {
            words += text!["\n", HOW_TO_APPROVE];
        }
        words
    }
}

/// A sentence that follows a list starts on a line of its own.
fn separator_after(text: &str) -> &'static str {
    if text.contains('\n') { "\n" } else { " " }
}

/// Only the stored fields count, so that a finding equals itself after a round trip.
impl PartialEq for Finding {
    fn eq(&self, other: &Self) -> bool {
        self.rule == other.rule
            && self.arn == other.arn
            && self.message == other.message
            && self.cause == other.cause
            && self.binding == other.binding
            && self.lifted_by == other.lifted_by
    }
}

/// Writes it as a line of a denial.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(arn) = &self.arn {
            write!(f, "{} ", shown(arn))?;
        }
        write!(f, "{}: {}", self.message, self.cause)
    }
}
