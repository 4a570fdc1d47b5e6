//! What to do about a finding. Where that is an edit to the user's own code, the rule says which
//! edit, and each tool's file here puts it into that tool's words.

mod cloudformation;
mod manifest;
mod terraform;

use std::collections::BTreeSet;

use crate::access::{Tool, Topic};
use crate::typed_text::Text;

#[derive(Clone, Debug)]
pub enum Remedy {
    /// Advice that is the same for every tool.
    Advice(Text),
    Edit(Edit),
}

/// A change to the user's code that each tool spells differently.
#[derive(Clone, Debug)]
pub enum Edit {
    /// Give a new access entry the policy that it lacks.
    AssociatePolicy,
    /// Do not delete a cluster that was only meant to be renamed.
    KeepCluster,
    /// Undo a change to settings that matter only when a cluster is created.
    KeepCreationSettings {
        names: String,
        old_values: String,
    },
    /// Tell the tool that a resource has moved, so that it is not deleted and created.
    KeepResource,
    /// Do not declare an access entry that EKS makes itself.
    LeaveEntryToEks,
    MakeCreatorAdmin,
    /// Give aws-auth a single owner.
    MergeOwners,
    /// Make an access entry again whenever its role is made again.
    RemakeEntryWithRole,
    /// Make an access entry's policies again whenever the entry is made again.
    RemakePoliciesWithEntry,
    /// Make content known that is unknown until apply.
    ResolveUnknownContent,
    /// Let the input show the cluster's authentication mode.
    StateTheMode,
    /// Stop managing aws-auth without deleting it.
    StopManagingMap,
    /// Create the access entries in one change, and switch to API mode in a later one.
    SwitchAfterEntries,
}

/// How one tool names things.
pub struct Vocabulary {
    pub access_entry: &'static str,
    pub authentication_mode: &'static str,
    describe: fn(&Edit) -> String,
}

impl Vocabulary {
    pub fn of(tool: Tool) -> &'static Self {
        match tool {
            Tool::Terraform => &terraform::VOCABULARY,
            Tool::Manifest | Tool::Eksctl => &manifest::VOCABULARY,
            Tool::CloudFormation => &cloudformation::TEMPLATE,
            Tool::Cdk => &cloudformation::CDK,
        }
    }
}

impl Remedy {
    pub fn worded_for(&self, tool: Tool) -> Text {
        match self {
            Self::Advice(advice) => advice.clone(),
            Self::Edit(edit) => (Vocabulary::of(tool).describe)(edit).into(),
        }
    }
}

impl<T: Into<Text>> From<T> for Remedy {
    fn from(advice: T) -> Self {
        Self::Advice(advice.into())
    }
}

impl From<Edit> for Remedy {
    fn from(edit: Edit) -> Self {
        Self::Edit(edit)
    }
}

/// Says which flags of `plan` and `check` supply these facts.
pub fn how_to_show(not_seen: &BTreeSet<Topic>) -> Vec<&'static str> {
    let mut sentences = Vec::new();
    if not_seen.contains(&Topic::Map) {
        sentences.push("To show aws-auth, pass --live, or the live map with --aws-auth FILE.");
    } else if not_seen.contains(&Topic::Rbac) {
        sentences.push("To show the cluster's bindings, pass --live.");
    } else if not_seen.contains(&Topic::Nodes) {
        sentences.push("To show which nodes use a role, pass --live.");
    }
    if not_seen.contains(&Topic::AccessEntries) {
        sentences.push("To show the access entries in EKS, pass --aws.");
    }
    sentences
}
