//! The reasons for which a principal can be an admin.

use std::fmt;

use super::eks::ADMIN_POLICY;

/// One thing that makes a principal an admin.
pub(super) enum AdminGrant<'a> {
    /// Its access entry has the admin policy at cluster scope.
    Policy,
    /// It is in `system:masters`, or in a group that the operator declared to be for admins.
    Group(&'a str),
    /// A ClusterRoleBinding gives one of its groups a role that allows everything.
    BoundGroup { group: &'a str, binding: &'a String },
    /// A ClusterRoleBinding gives its username such a role.
    BoundUser { user: &'a str, binding: &'a String },
}

impl<'a> AdminGrant<'a> {
    pub fn binding(&self) -> Option<&'a String> {
        match self {
            Self::BoundGroup { binding, .. } | Self::BoundUser { binding, .. } => Some(binding),
            Self::Policy | Self::Group(_) => None,
        }
    }
}

impl fmt::Display for AdminGrant<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Policy => f.write_str(ADMIN_POLICY),
            Self::Group(group) => f.write_str(group),
            Self::BoundGroup { group, binding } => {
                write!(f, "{group} by ClusterRoleBinding {binding}")
            }
            Self::BoundUser { user, binding } => {
                write!(f, "username {user} by ClusterRoleBinding {binding}")
            }
        }
    }
}
