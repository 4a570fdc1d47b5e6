//! Who gets into a cluster, and as what.
//!
//! Sources fill in [`Facts`], and [`Access::resolve`] turns those into a [`Principal`]. Comparing
//! two results gives a [`PrincipalDiff`] and its losses. No other module decides whether someone is
//! an admin, a node or the cluster's creator. Start reading at `resolve.rs`.

mod admin_access;
mod admin_grant;
mod arn;
mod before_after;
mod difference;
mod eks;
mod everyone;
mod fact;
mod facts;
mod iam;
mod identity;
mod loss;
mod node_access;
mod node_kind;
mod nodes;
mod not_checked;
mod outlook;
mod permission_set;
mod principal;
mod proposal;
mod questions;
mod rbac;
mod rbac_admins;
mod rbac_object;
mod refusals;
mod resolve;
#[cfg(test)]
mod tests;
mod trust;

pub use arn::IamArn;
pub use before_after::BeforeAfter;
pub use difference::PrincipalDiff;
pub use eks::{
    ADMIN_POLICY, AUTO_NODE_POLICY, AccessEntry, Association, AuthMode, AutoMode, BOOTSTRAP_FLAG,
    Cluster, Compute, Eks, Freshness, IN_EKS, RESCUE_USERNAME_PREFIX, policy_arn,
};
pub use fact::Fact;
pub use facts::{Caller, Facts, Map, Topic};
pub use iam::{Iam, Identity, Life, RoleTrust, RoleUse};
pub use loss::{Loss, Lost};
pub use node_kind::{EntryType, NodeKind};
pub use nodes::{Node, Nodes};
pub use not_checked::NotChecked;
pub use permission_set::{PermissionSetAction, PermissionSetChange};
pub use principal::{AuthSource, Obstacle, Principal};
pub use proposal::*;
pub use questions::AdminPresence;
#[cfg(test)]
pub use rbac::tests::binding;
pub use rbac::{Bound, Rbac};
pub use rbac_object::{RbacKind, RbacObject};
pub use refusals::{Refusal, unusable_username};
pub use resolve::{Access, Declared};
pub use trust::TrustPolicy;
