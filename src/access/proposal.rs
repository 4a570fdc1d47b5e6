//! A change that is yet to be made, as a plan, a template or a pair of files shows it.
//!
//! Sources fill this in, and the gate's rules judge it.

use super::arn::IamArn;
use super::before_after::BeforeAfter;
use crate::aws_auth::{Entry, Key};

/// A change to one cluster.
#[derive(Default)]
pub struct Proposal {
    pub tool: Tool,
    pub states: BeforeAfter,
    /// The writes to aws-auth, in the order in which they are taken to be made.
    pub writes: Vec<MapWrite>,
    /// Each comes with the address of the resource or object that it concerns.
    pub circumstances: Vec<(String, Circumstance)>,
    /// Terraform updates the cluster before anything that belongs to it.
    pub updates_cluster_first: bool,
    /// A label for reports, set only where the input changes several clusters.
    pub cluster: Option<String>,
    /// The cluster's name in EKS, if the input gives it.
    pub cluster_name: Option<String>,
}

/// What applies the change. Advice is given in that tool's words.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tool {
    #[default]
    Terraform,
    Manifest,
    Eksctl,
    CloudFormation,
    Cdk,
}

/// One write to aws-auth, as the webhook will see it.
pub struct MapWrite {
    pub origin: String,
    pub action: WriteAction,
    pub states: BeforeAfter,
    /// An approval or a break-glass reason that is unknown until apply may be in force by now.
    pub has_unknown_overrides: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum WriteAction {
    Create,
    Update,
    Destroy {
        held_data: bool,
    },
    /// The deleting half of a replacement.
    Replace,
}

/// Something that a change shows, and that the facts before and after it cannot express.
pub enum Circumstance {
    /// This resource and `rival` both own these keys of aws-auth.
    SharedKeys {
        rival: String,
        keys: Vec<Key>,
        content: SharedContent,
    },
    /// This resource and `rival` apply as one field manager, so each wipes the other's fields.
    SharedFieldManager {
        rival: String,
        manager: String,
    },
    /// The new text of these keys is unknown until apply. Someone else has added the `foreign`
    /// entries to them since the last apply.
    UnknownContent {
        keys: Vec<String>,
        foreign: Vec<Entry>,
    },
    /// The change overwrites or deletes these keys, and their present entries were not seen.
    OverwritesUnseen(Vec<Key>),
    /// The resource applies as a field manager that may hold the data on behalf of another state.
    UnseenOwner {
        manager: String,
    },
    ClusterDeleted(Deletion),
    /// These tags change in the configuration, and what reaches AWS stays the same.
    IdleTags(Vec<String>),
    /// The plan was made with `-target`, or has deferred changes.
    Partial,
    /// An object that decides access differs, and nothing here can read it.
    NotRead {
        /// A sentence that gives its kind and name, and says why it is not read.
        what: String,
        /// A sentence that says how to get it checked.
        advice: Option<String>,
    },
    /// The tool will not do what the change seems to say. The facts show what will really happen.
    NotApplied {
        principal: Option<IamArn>,
        /// A sentence that says what the tool does instead.
        what: String,
        /// A sentence that says how to get the intended result.
        advice: String,
    },
    /// This resource is created and `rival` is deleted, in no fixed order, and both are one entry
    /// or one association in EKS. The facts show the worst order.
    Unordered {
        principal: Option<IamArn>,
        rival: String,
        /// A sentence that says what the worst order leaves.
        what: String,
    },
    /// The principal of this new access entry is unknown until apply.
    UnknownPrincipal,
    /// The change makes an IAM role of this name, and this Karpenter or Auto Mode node class starts
    /// nodes with it. Nothing that is unknown until apply could let those nodes in.
    NewNodeRole {
        name: String,
    },
}

/// What two owners of the same keys put in them.
pub enum SharedContent {
    Same,
    Differs,
    /// The content is unknown until apply, and so are its keys.
    Unknown,
    /// The content differs, and this resource leaves it alone, as `ignore_changes` would.
    LeftAloneBy(String),
}

/// A cluster is destroyed or replaced.
pub struct Deletion {
    pub name: String,
    pub is_replacement: bool,
    /// The attributes that force a replacement, each with its old value if that is a flag.
    pub forced_by: Vec<(String, Option<bool>)>,
    /// A sentence that gives the tool's own reason.
    pub reason: Option<String>,
}
