//! One thing to say about a change to a whole cluster.

use serde::Serialize;

use super::violation::Violation;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Blocked,
    Warning,
    Note,
}

/// Part of the JSON output, and what `--fail-on` and `--ignore` take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum Kind {
    WriteDenied,
    WriteAllowed,
    LossApproved,
    TwoOwners,
    KnownAfterApply,
    DriftOverwritten,
    LiveMapNotKnown,
    AnnotationsNotKnown,
    AdminBindingLost,
    ClusterReplaced,
    ClusterDestroyed,
    ClusterWithoutAdmin,
    ModeChangeRefused,
    AccessEntryRefused,
    AccessEntryMadeByEks,
    AccessEntryMissing,
    AccessEntryNotShown,
    AccessEntryDemotes,
    AccessEntryHides,
    NodeAccessEntryLost,
    AdminAccessEntryLost,
    CoveredByAccessEntry,
    AccountsDropped,
    PrincipalDestroyed,
    PrincipalRecreated,
    PrincipalMissing,
    SharedNodeRole,
    DefaultTagsRepeated,
    PartialPlan,
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// Part of the JSON output. Nothing of a plan goes in here beyond what the finding needs.
#[derive(Debug, Serialize)]
pub struct Finding {
    pub severity: Severity,
    pub kind: Kind,
    /// The origins of the facts that it rests on.
    pub resources: Vec<String>,
    pub message: String,
    /// What the webhook would find.
    pub losses: Vec<Violation>,
    pub command: Option<String>,
}

impl Finding {
    pub fn new(
        severity: Severity,
        kind: Kind,
        resources: impl IntoIterator<Item = impl AsRef<str>>,
        message: impl Into<String>,
    ) -> Self {
        let resources = resources.into_iter().map(|address| address.as_ref().to_owned()).collect();
        Self { severity, kind, resources, message: message.into(), losses: Vec::new(), command: None }
    }
}
