//! Whether a principal is a cluster admin, and what makes it one. This is step 5 of `resolve`.

use std::collections::BTreeMap;

use super::admin_grant::AdminGrant;
use super::eks::ADMIN_POLICY;
use super::facts::Topic;
use super::principal::{AuthSource, Level, Principal};
use super::rbac::Bound;
use super::resolve::Access;
use crate::aws_auth::node::MASTERS;
use crate::text::listed;

impl<'a> Access<'a> {
    /// Sets `admin` and `admin_grants`.
    pub(super) fn decide_admin(self, principal: &mut Principal<'a>) {
        principal.admin_grants = self.admin_grants(principal);
        if !principal.admin_grants.is_empty() {
            principal.admin = if self.can_use_its_grants(principal) {
                Level::Working
            } else {
                Level::GrantedNotWorking
            };
            return;
        }

        // Nothing that we saw makes it an admin, but something that we did not see might. That is
        // not worth saying of a node role, or of a principal that cannot log in.
        if principal.gets_in == Some(false) || principal.node.is_granted() {
            return;
        }
        if principal.groups.is_none() || principal.has_policy(ADMIN_POLICY).is_none() {
            principal.unseen.insert(Topic::AccessEntries);
            principal.admin = Level::Maybe;
        }
        if !self.facts.rbac.is_whole() {
            principal.unseen.insert(Topic::Rbac);
            principal.admin = Level::Maybe;
        }
    }

    fn admin_grants(self, principal: &Principal<'a>) -> Vec<AdminGrant<'a>> {
        let bound = self.facts.rbac.seen().map(|rbac| &rbac.admins);
        let mut grants = Vec::new();
        if principal.has_policy(ADMIN_POLICY) == Some(true) {
            grants.push(AdminGrant::Policy);
        }
        for group in principal.groups.into_iter().flatten() {
            if group == MASTERS {
                grants.push(AdminGrant::Group(group));
            } else if let Some(bound) = bound
                && let Some((group, binding)) = find_binding(&bound.groups, principal, group)
            {
                grants.push(AdminGrant::BoundGroup { group, binding });
            } else if self.declared.admin_groups.contains(group) {
                grants.push(AdminGrant::Group(group));
            }
        }
        if let Some(bound) = bound
            && let Some(username) = &principal.username
            && let Some((user, binding)) = find_binding(&bound.users, principal, username)
        {
            grants.push(AdminGrant::BoundUser { user, binding });
        }
        grants
    }

    fn can_use_its_grants(self, principal: &Principal) -> bool {
        if principal.obstacle.is_some()
            || (principal.is_for_instances() && !principal.runs_instances)
        {
            return false;
        }
        // EKS probably looks for the creator only when the map has no answer. If mapAccounts lists
        // the creator's account then the map has one, and it gives no groups.
        let is_creator = matches!(principal.source, AuthSource::Creator);
        !(is_creator && self.is_in_map_accounts(&principal.key))
    }
}

/// Looks up a username or group among the subjects that RBAC makes admins, and returns the subject
/// with its binding. A name that still holds a template differs at each login, so it matches none.
fn find_binding<'a>(
    bindings_by_subject: &'a BTreeMap<String, String>,
    principal: &Principal,
    name: &str,
) -> Option<(&'a String, &'a String)> {
    bindings_by_subject
        .get_key_value(&*principal.filled(name))
        .filter(|(subject, _)| !subject.contains("{{"))
}

impl<'a> Principal<'a> {
    /// The name of one ClusterRoleBinding that makes it an admin.
    pub fn binding(&self) -> Option<&'a String> {
        self.admin_grants.iter().find_map(AdminGrant::binding)
    }

    /// One binding and subject that make it an admin, if it would be no admin without bindings.
    pub fn bound(&self) -> Option<Bound> {
        let grants = &self.admin_grants;
        if grants.iter().any(|grant| grant.binding().is_none()) {
            return None;
        }
        match *grants.first()? {
            AdminGrant::BoundGroup { group, binding } => Some(Bound::group(group, binding)),
            AdminGrant::BoundUser { user, binding } => Some(Bound::user(user, binding)),
            AdminGrant::Policy | AdminGrant::Group(_) => None,
        }
    }

    /// What makes it an admin, in words.
    pub fn admin_reasons(&self) -> String {
        listed(self.admin_grants.iter().map(AdminGrant::to_string), 3)
    }
}
