//! Every rule: the name that reports, flags and the docs share, its usual severity, and what it means.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// It fails a check of a cluster, and blocks a change.
    #[default]
    Error,
    Warning,
    Note,
}

impl Severity {
    pub fn error_if(is_grave: bool) -> Self {
        if is_grave { Self::Error } else { Self::Warning }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    Write,
    State,
    Change,
}

/// One row a rule, so that the enum and its table cannot drift apart.
macro_rules! rules {
    ($($rule:ident $name:literal $severity:ident $meaning:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Rule {
            $(#[serde(rename = $name)] $rule,)*
        }

        impl Rule {
            pub const ALL: &[Self] = &[$(Self::$rule,)*];

            fn row(self) -> (&'static str, Severity, &'static str) {
                match self {
                    $(Self::$rule => ($name, Severity::$severity, $meaning),)*
                }
            }
        }
    };
}

rules! {
    // What the webhook refuses.
    Unreadable "unreadable" Error
        "A key of aws-auth becomes unreadable, so none of its entries count.",
    Immutable "immutable" Error
        "The map becomes immutable, which would block every repair.",
    NodeAccessLost "node_access_lost" Error
        "A node role leaves the map, or loses a group or the username that its nodes need.",
    AdminAccessLost "admin_access_lost" Error
        "An admin in the map stops being one.",
    CreatorDemoted "creator_demoted" Error
        "The cluster's creator gets its first entry in the map, and that is not a working admin.",
    ProtectedAccessLost "protected_access_lost" Error
        "A principal that --protect pins goes, or loses a group or a policy.",
    MassAccessLost "mass_access_lost" Error
        "More than --max-removals principals leave the map at once.",
    // What is wrong with one state.
    PrincipalMissing "principal_missing" Error
        "IAM has no such role or user.",
    PrincipalNotChecked "principal_not_checked" Note
        "A principal is in another account, whose IAM cannot be read from here.",
    EntryOlderThanPrincipal "entry_older_than_principal" Error
        "A principal was recreated, so its access entry lets nobody in.",
    EntryHidesMap "entry_hides_map" Error
        "An access entry grants less than the map's entry that it hides.",
    NodeRoleWithStandardEntry "node_role_with_standard_entry" Error
        "A role of nodes has a STANDARD access entry, by which no node gets in.",
    RescueEntryLeft "rescue_entry_left" Warning
        "The access entry that rescue made is still there.",
    NodeWithoutAccess "node_without_access" Error
        "Nodes use a role that has no way in for their kind.",
    FargateByEntryAlone "fargate_by_entry_alone" Note
        "Only an access entry lets Fargate in, which users have seen fail while the map is on too.",
    NoAdmin "no_admin" Error
        "Nobody is an admin.",
    AdminNotConfirmed "admin_not_confirmed" Warning
        "No admin could be confirmed with what was seen.",
    SingleAdmin "single_admin" Warning
        "Only one admin was seen.",
    MapDefect "map_defect" Error
        "The authenticator skips or misreads part of the map.",
    MapNotCounted "map_not_counted" Warning
        "The mode is API, so a write to the map changes nothing.",
    OnlyInMap "only_in_map" Error
        "The mode is API, and a principal of the map has no access entry.",
    GuardNotProtecting "guard_not_protecting" Warning
        "The webhook does not refuse a harmful write.",
    GuardNotChecked "guard_not_checked" Note
        "The webhook could not be tried.",
    // What a plan or a file would do.
    WriteDenied "write_denied" Error
        "The webhook would refuse a write to the map.",
    WriteAllowed "write_allowed" Warning
        "The webhook would allow a write to the map, with warnings.",
    LossApproved "loss_approved" Note
        "A loss is approved by --approvals.",
    TwoOwners "two_owners" Error
        "Two resources own one key of the map, or share a field manager, and undo each other.",
    KnownAfterApply "known_after_apply" Warning
        "The map's new content is unknown until apply.",
    DriftOverwritten "drift_overwritten" Warning
        "Unknown content will probably drop a protected principal that someone else added.",
    LiveMapNotKnown "live_map_not_known" Warning
        "The answer needs the live map.",
    AnnotationsNotKnown "annotations_not_known" Note
        "The plan does not show the approvals on the live map.",
    AdminBindingLost "admin_binding_lost" Warning
        "A change to a ClusterRoleBinding or a ClusterRole costs an admin.",
    ClusterReplaced "cluster_replaced" Error
        "The cluster is replaced, with every workload in it.",
    ClusterDestroyed "cluster_destroyed" Error
        "The cluster is destroyed, with every workload in it.",
    ClusterWithoutAdmin "cluster_without_admin" Warning
        "A new cluster has no admin. EKS refuses that in CONFIG_MAP mode.",
    ModeChangeRefused "mode_change_refused" Error
        "The authentication mode skips a step or goes back, which EKS refuses.",
    AccessEntryRefused "access_entry_refused" Error
        "EKS will refuse an access entry or an access policy.",
    AccessEntryMadeByEks "access_entry_made_by_eks" Warning
        "EKS makes this access entry itself, so a second one fails.",
    AccessEntryMissing "access_entry_missing" Error
        "The mode goes to API before a protected principal's equivalent entry exists.",
    AccessEntryNotShown "access_entry_not_shown" Warning
        "The mode goes to API, and nothing shows that a principal keeps its access.",
    AccessEntryDemotes "access_entry_demotes" Error
        "A weaker access entry hides a node, an admin or a pinned principal's groups.",
    AccessEntryHides "access_entry_hides" Warning
        "A new access entry hides someone's groups or username.",
    AccessEntryGrantsNothing "access_entry_grants_nothing" Warning
        "A new access entry has no policy, no group and no username.",
    AccessPoliciesDropped "access_policies_dropped" Warning
        "An access entry is replaced, and its policies go with it while they stay in the state.",
    NodeAccessEntryLost "node_access_entry_lost" Error
        "A node role loses the access entry or the policy that is its last way in.",
    NodeEntryOfWrongKind "node_entry_of_wrong_kind" Error
        "The role of a node group, a Fargate profile or Auto Mode has an access entry of another kind.",
    AdminAccessEntryLost "admin_access_entry_lost" Warning
        "An admin by access entry stops being one.",
    LastAdminLost "last_admin_lost" Error
        "No admin is left. No approval lifts this, short of destroying the cluster.",
    CoveredByAccessEntry "covered_by_access_entry" Note
        "Which of the principals that leave the map have an equivalent access entry.",
    AccountsDropped "accounts_dropped" Warning
        "The switch to API drops mapAccounts.",
    PrincipalDestroyed "principal_destroyed" Warning
        "A role or user is destroyed or renamed while something still names it.",
    PrincipalRecreated "principal_recreated" Warning
        "A role or user is made under an access entry that is tied to an earlier one.",
    SharedNodeRole "shared_node_role" Warning
        "A role's last managed node group goes, and other nodes use the role.",
    AutoModeWithoutNodeEntry "auto_mode_without_node_entry" Warning
        "Auto Mode comes on with no node pools, and no role has the access entry for its nodes.",
    PublicEndpointNarrowed "public_endpoint_narrowed" Warning
        "The public endpoint is turned off, or takes fewer addresses.",
    DefaultTagsRepeated "default_tags_repeated" Note
        "The cluster's tags repeat the provider's default_tags, which makes a perpetual diff.",
    PartialPlan "partial_plan" Note
        "The plan was made with -target, or has deferred changes.",
}

impl Rule {
    pub fn of_webhook() -> impl Iterator<Item = Self> {
        Self::ALL
            .iter()
            .copied()
            .filter(|rule| rule.family() == Family::Write)
    }

    pub fn of_a_state() -> impl Iterator<Item = Self> {
        Self::ALL
            .iter()
            .copied()
            .filter(|rule| (Self::PrincipalMissing..=Self::OnlyInMap).contains(rule))
    }

    pub fn family(self) -> Family {
        match self {
            _ if self <= Self::MassAccessLost => Family::Write,
            _ if self <= Self::GuardNotChecked => Family::State,
            _ => Family::Change,
        }
    }

    pub fn name(self) -> &'static str {
        self.row().0
    }

    pub fn severity(self) -> Severity {
        self.row().1
    }

    pub fn meaning(self) -> &'static str {
        self.row().2
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
