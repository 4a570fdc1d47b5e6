//! Works out which users and groups RBAC makes admins. They are those whom a ClusterRoleBinding ties
//! to an all-powerful ClusterRole, which is one that allows every verb on every resource.

use std::collections::{BTreeMap, HashMap};

use super::rbac_object::{RbacKind, RbacObject};

/// The names of the all-powerful ClusterRoles. One that gets its power by aggregation comes with
/// the name of the role that it aggregates.
pub(super) type AllPowerfulRoles = HashMap<String, Option<String>>;

/// The subjects that RBAC makes admins, each with the name of one ClusterRoleBinding that does so.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BoundAdmins {
    pub groups: BTreeMap<String, String>,
    pub users: BTreeMap<String, String>,
    /// The groups that hold every caller. They are kept apart, since no principal counts as an admin
    /// by them: such a binding is a mistake, and removing it must never look like a loss.
    pub groups_of_everyone: BTreeMap<String, String>,
}

pub(super) fn bound_admins<'a>(
    objects: impl Iterator<Item = &'a RbacObject>,
    all_powerful: &AllPowerfulRoles,
) -> BoundAdmins {
    let mut admins = BoundAdmins::default();
    for binding in objects {
        let role = binding.role_name();
        if !role.is_some_and(|role| all_powerful.contains_key(role)) {
            continue;
        }
        for (name, is_user) in binding.people() {
            let subjects = if is_user {
                &mut admins.users
            } else {
                &mut admins.groups
            };
            subjects
                .entry(name.clone())
                .or_insert_with(|| binding.metadata.name.clone());
        }
        for group in binding.groups_of_everyone() {
            admins
                .groups_of_everyone
                .entry(group.clone())
                .or_insert_with(|| binding.metadata.name.clone());
        }
    }
    admins
}

/// Finds the roles that allow everything, and then every role that aggregates one of those.
pub(super) fn all_powerful_roles<'a>(
    objects: impl Iterator<Item = &'a RbacObject>,
    sees_every_role: bool,
) -> AllPowerfulRoles {
    let mut all_powerful = HashMap::new();
    let mut to_follow = Vec::new();
    let mut others = Vec::new();
    for role in objects.filter(|object| object.kind == RbacKind::ClusterRole) {
        // A controller overwrites an aggregated role's rules with those of the roles that it
        // selects. So its own rules count only if those roles may be out of sight.
        let has_stale_rules = role.is_aggregated() && sees_every_role;
        if role.grants_everything() && !has_stale_rules {
            all_powerful.insert(role.metadata.name.clone(), None);
            to_follow.push(role);
        } else {
            others.push(role);
        }
    }
    while let Some(source) = to_follow.pop() {
        for role in others.extract_if(.., |role| role.aggregates(source)) {
            let source_name = source.metadata.name.clone();
            all_powerful.insert(role.metadata.name.clone(), Some(source_name));
            to_follow.push(role);
        }
    }
    all_powerful
}
