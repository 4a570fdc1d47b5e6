//! IAM Identity Center makes a role named `AWSReservedSSO_NAME_SUFFIX` in each account to which a
//! permission set is assigned. A change to the set can take that role away without naming it.

use crate::aws_auth::PrincipalKey;

/// How the name of each such role starts, in lower case.
pub(super) const SSO_ROLE_PREFIX: &str = "awsreservedsso_";

/// What a change does to a permission set.
#[derive(Clone)]
pub struct PermissionSetChange {
    /// The address of the resource that changes.
    pub origin: String,
    /// The set's name. It is `None` for an assignment that shows only the set's ARN.
    pub name: Option<String>,
    pub action: PermissionSetAction,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PermissionSetAction {
    /// The set goes, or gets another name. Its roles go with it.
    Destroyed,
    /// The set is made again under the same name. Its roles come back with another suffix.
    Replaced,
    /// One assignment goes. The role goes only if that was the last one in its account.
    Unassigned { account: Option<String> },
}

impl PermissionSetChange {
    /// Whether the role, or the roles that an `sso:` matcher stands for, may belong to this set.
    pub fn concerns(&self, key: &PrincipalKey) -> bool {
        let Some(set) = permission_set_of(key.name()) else {
            return false;
        };
        if let PermissionSetAction::Unassigned {
            account: Some(account),
        } = &self.action
            && key.account().is_some_and(|other| other != account)
        {
            return false;
        }
        self.name
            .as_ref()
            .is_none_or(|name| name.eq_ignore_ascii_case(set))
    }

    /// Whether nobody can log in under this key afterwards.
    pub fn deletes(&self, key: &PrincipalKey) -> bool {
        let deletes_roles = match self.action {
            PermissionSetAction::Destroyed => true,
            // A matcher takes any suffix, so it also matches the new role.
            PermissionSetAction::Replaced => !key.is_matcher(),
            PermissionSetAction::Unassigned { .. } => false,
        };
        deletes_roles && self.name.is_some() && self.concerns(key)
    }
}

/// The name of the permission set behind a role, given the role's name in lower case.
pub(super) fn permission_set_of(role_name: &str) -> Option<&str> {
    let (set, _suffix) = role_name.strip_prefix(SSO_ROLE_PREFIX)?.rsplit_once('_')?;
    Some(set)
}
