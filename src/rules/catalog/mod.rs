//! Every rule, each in the file of its name. To add one, write its file and list it here.
//!
//! A rule's checks only report what they see. `decide.rs` applies approvals, ignores and warn mode.

mod access_entry_demotes;
mod access_entry_grants_nothing;
mod access_entry_hides;
mod access_entry_made_by_eks;
mod access_entry_missing;
mod access_entry_not_shown;
mod access_entry_refused;
mod access_policies_dropped;
mod accounts_dropped;
mod admin_access_entry_lost;
mod admin_access_lost;
mod admin_binding_lost;
pub(super) mod admin_not_allowed;
mod admin_not_confirmed;
mod annotations_not_known;
mod approval_left_over;
mod auto_mode_without_node_entry;
mod change_not_applied;
mod cluster_destroyed;
mod cluster_replaced;
mod cluster_without_admin;
mod covered_by_access_entry;
mod creator_demoted;
mod default_tags_repeated;
mod drift_overwritten;
mod entry_hides_map;
mod entry_older_than_principal;
mod fargate_by_entry_alone;
mod guard_not_checked;
mod guard_not_protecting;
mod immutable;
mod known_after_apply;
mod last_admin_lost;
mod live_map_not_known;
mod loss_approved;
mod map_defect;
mod map_not_counted;
mod mass_access_lost;
mod mode_change_refused;
mod no_admin;
mod node_access_entry_lost;
mod node_access_lost;
mod node_entry_of_wrong_kind;
mod node_role_with_standard_entry;
mod node_without_access;
mod not_read;
mod only_in_map;
mod partial_plan;
mod permission_set_lost;
mod principal_destroyed;
mod principal_missing;
mod principal_not_checked;
mod principal_recreated;
mod protect_matches_nobody;
mod protected_access_lost;
mod public_endpoint_narrowed;
mod rescue_entry_left;
mod shared_node_role;
mod single_admin;
mod trust_lost;
mod trust_narrowed;
mod two_owners;
mod unordered_replacement;
mod unreadable;
mod write_allowed;
mod write_denied;

use std::fmt;

use serde::{Deserialize, Serialize};

use super::definition::{Check, Definition, Family};
use super::severity::Severity;

/// Makes the enum and the table of definitions from one list, so that they cannot drift apart.
macro_rules! rules {
    ($($rule:ident => $file:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(into = "&'static str", try_from = "String")]
        pub enum Rule {
            $($rule,)*
        }

        impl Rule {
            pub const ALL: &[Self] = &[$(Self::$rule,)*];

            pub fn definition(self) -> &'static Definition {
                match self {
                    $(Self::$rule => &$file::RULE,)*
                }
            }
        }
    };
}

// Findings of one severity are reported in this order. Where two rules see the same loss, the
// report keeps the earlier one's finding.
rules! {
    // What the webhook refuses.
    Unreadable => unreadable,
    Immutable => immutable,
    NodeAccessLost => node_access_lost,
    AdminAccessLost => admin_access_lost,
    CreatorDemoted => creator_demoted,
    ProtectedAccessLost => protected_access_lost,
    MassAccessLost => mass_access_lost,
    AdminNotAllowed => admin_not_allowed,
    // What is wrong with a cluster as it stands.
    PrincipalMissing => principal_missing,
    PrincipalNotChecked => principal_not_checked,
    EntryOlderThanPrincipal => entry_older_than_principal,
    NodeRoleWithStandardEntry => node_role_with_standard_entry,
    EntryHidesMap => entry_hides_map,
    RescueEntryLeft => rescue_entry_left,
    NodeWithoutAccess => node_without_access,
    FargateByEntryAlone => fargate_by_entry_alone,
    MapDefect => map_defect,
    OnlyInMap => only_in_map,
    MapNotCounted => map_not_counted,
    NoAdmin => no_admin,
    AdminNotConfirmed => admin_not_confirmed,
    SingleAdmin => single_admin,
    GuardNotProtecting => guard_not_protecting,
    GuardNotChecked => guard_not_checked,
    // What a change would do.
    NotRead => not_read,
    TwoOwners => two_owners,
    WriteDenied => write_denied,
    WriteAllowed => write_allowed,
    LossApproved => loss_approved,
    AnnotationsNotKnown => annotations_not_known,
    KnownAfterApply => known_after_apply,
    DriftOverwritten => drift_overwritten,
    LiveMapNotKnown => live_map_not_known,
    DefaultTagsRepeated => default_tags_repeated,
    PartialPlan => partial_plan,
    ChangeNotApplied => change_not_applied,
    AdminBindingLost => admin_binding_lost,
    ModeChangeRefused => mode_change_refused,
    AccessEntryRefused => access_entry_refused,
    AccessEntryMadeByEks => access_entry_made_by_eks,
    ClusterWithoutAdmin => cluster_without_admin,
    NodeEntryOfWrongKind => node_entry_of_wrong_kind,
    AutoModeWithoutNodeEntry => auto_mode_without_node_entry,
    PublicEndpointNarrowed => public_endpoint_narrowed,
    AccessEntryMissing => access_entry_missing,
    AccessEntryNotShown => access_entry_not_shown,
    AccountsDropped => accounts_dropped,
    AccessEntryDemotes => access_entry_demotes,
    AccessEntryHides => access_entry_hides,
    PermissionSetLost => permission_set_lost,
    NodeAccessEntryLost => node_access_entry_lost,
    AdminAccessEntryLost => admin_access_entry_lost,
    AccessPoliciesDropped => access_policies_dropped,
    UnorderedReplacement => unordered_replacement,
    PrincipalDestroyed => principal_destroyed,
    PrincipalRecreated => principal_recreated,
    TrustLost => trust_lost,
    TrustNarrowed => trust_narrowed,
    SharedNodeRole => shared_node_role,
    CoveredByAccessEntry => covered_by_access_entry,
    LastAdminLost => last_admin_lost,
    ApprovalLeftOver => approval_left_over,
    ProtectMatchesNobody => protect_matches_nobody,
    AccessEntryGrantsNothing => access_entry_grants_nothing,
    ClusterReplaced => cluster_replaced,
    ClusterDestroyed => cluster_destroyed,
}

impl Rule {
    /// The rules by which the webhook can deny a write.
    pub fn of_webhook() -> impl Iterator<Item = Self> {
        Self::with_check(|check| matches!(check, Check::Write(_)))
    }

    /// The rules that the diagnosis of a cluster can report.
    pub fn of_a_state() -> impl Iterator<Item = Self> {
        Self::with_check(|check| matches!(check, Check::Cluster(_) | Check::Principal(_)))
    }

    fn with_check(is_wanted: fn(Check) -> bool) -> impl Iterator<Item = Self> {
        let all = Self::ALL.iter().copied();
        all.filter(move |rule| rule.checks().any(is_wanted))
    }

    pub(super) fn checks(self) -> impl Iterator<Item = Check> {
        self.definition().checks.iter().copied()
    }

    pub fn name(self) -> &'static str {
        self.definition().name
    }

    pub fn family(self) -> Family {
        self.definition().family
    }

    pub fn severity(self) -> Severity {
        self.definition().severity
    }

    /// Whether `--allow-cluster-delete` accepts this rule's findings.
    pub fn deletes_the_cluster(self) -> bool {
        matches!(self, Self::ClusterDestroyed | Self::ClusterReplaced)
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl From<Rule> for &'static str {
    fn from(rule: Rule) -> Self {
        rule.name()
    }
}

impl TryFrom<String> for Rule {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let rule = Self::ALL.iter().find(|rule| rule.name() == name);
        rule.copied()
            .ok_or_else(|| format!("unknown rule {name:?}"))
    }
}
