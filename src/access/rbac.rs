//! The ClusterRoles and ClusterRoleBindings that bear on who is an admin.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::fact::Fact;
use super::rbac_admins::{AllPowerfulRoles, BoundAdmins, all_powerful_roles, bound_admins};
use super::rbac_object::{RbacKind, RbacObject};

/// The username of a caller who has not logged in.
const ANONYMOUS: &str = "system:anonymous";

/// An object's kind and name.
type ObjectId = (RbacKind, String);

/// The objects that may make admins, and the admins that they make.
#[derive(Clone, Default)]
pub struct Rbac {
    objects: BTreeMap<ObjectId, Arc<RbacObject>>,
    all_powerful: AllPowerfulRoles,
    pub admins: BoundAdmins,
    /// The users that RoleBindings name, if those were read.
    namespaced_users: Option<BTreeSet<String>>,
}

/// One user or group of one ClusterRoleBinding.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Bound {
    pub binding: String,
    pub name: String,
    pub is_user: bool,
}

impl Bound {
    pub(super) fn group(name: &str, binding: &str) -> Self {
        Self {
            binding: binding.to_owned(),
            name: name.to_owned(),
            is_user: false,
        }
    }

    pub(super) fn user(name: &str, binding: &str) -> Self {
        Self {
            is_user: true,
            ..Self::group(name, binding)
        }
    }

    /// The item that a binding lists for it under `subjects`.
    pub fn as_subject(&self) -> Value {
        let kind = if self.is_user { "User" } else { "Group" };
        json!({"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": self.name})
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.is_user { "user" } else { "group" };
        write!(f, "{kind} {}", self.name)
    }
}

impl Fact<Rbac> {
    /// Builds the fact from every ClusterRole and ClusterRoleBinding of a cluster.
    pub fn of_cluster(objects: impl IntoIterator<Item = Arc<RbacObject>>) -> Self {
        Self::whole(Rbac::default()).changed([], objects)
    }

    /// Deletes some objects, and then writes some. The result is as whole as before.
    pub fn changed<'a>(
        &self,
        deleted: impl IntoIterator<Item = &'a RbacObject>,
        written: impl IntoIterator<Item = Arc<RbacObject>>,
    ) -> Self {
        let mut objects = match self.seen() {
            Some(rbac) => rbac.objects.clone(),
            None => {
                // Every cluster has this role, even one whose RBAC we have not seen.
                let cluster_admin = RbacObject::cluster_admin();
                BTreeMap::from([(id(&cluster_admin), Arc::new(cluster_admin))])
            }
        };
        for object in deleted {
            objects.remove(&id(object));
        }
        for object in written {
            if object.is_of_interest() {
                objects.insert(id(&object), object);
            } else {
                objects.remove(&id(&object));
            }
        }
        let all_powerful = all_powerful_roles(objects.values().map(Arc::as_ref), self.is_whole());
        let admins = bound_admins(objects.values().map(Arc::as_ref), &all_powerful);
        let rbac = Rbac {
            objects,
            all_powerful,
            admins,
            namespaced_users: self.seen().and_then(|rbac| rbac.namespaced_users.clone()),
        };
        Self::new(rbac, self.is_whole())
    }

    /// Adds the users that the cluster's RoleBindings name.
    pub fn with_role_bindings(&self, users: BTreeSet<String>) -> Self {
        let Some(rbac) = self.seen() else {
            return Self::Unknown;
        };
        let mut rbac = rbac.clone();
        rbac.namespaced_users = Some(users);
        Self::new(rbac, self.is_whole())
    }

    /// False only if every binding was seen, and none names a user that this username can become
    /// once its templates are filled in.
    pub fn may_bind(&self, username: &str) -> bool {
        let Self::Whole(rbac) = self else {
            return true;
        };
        let Some(namespaced_users) = &rbac.namespaced_users else {
            return true;
        };
        let subjects = rbac.objects.values().flat_map(|object| object.people());
        subjects
            .filter(|(_, is_user)| *is_user)
            .map(|(name, _)| name)
            .chain(namespaced_users)
            .any(|name| may_render_to(username, name))
    }
}

/// No template is ever filled in with a colon, so the parts between colons must pair up.
fn may_render_to(username: &str, name: &str) -> bool {
    let mut pairs = username.split(':').zip(name.split(':'));
    username.split(':').count() == name.split(':').count()
        && pairs.all(|(template, text)| part_may_render_to(template, text))
}

fn part_may_render_to(template: &str, text: &str) -> bool {
    match (template.split_once("{{"), template.rsplit_once("}}")) {
        (Some((start, _)), Some((_, end))) => text.starts_with(start) && text.ends_with(end),
        _ => template == text,
    }
}

fn id(object: &RbacObject) -> ObjectId {
    (object.kind, object.metadata.name.clone())
}

impl Rbac {
    /// The object of the same kind and name.
    pub fn get(&self, like: &RbacObject) -> Option<&Arc<RbacObject>> {
        self.objects.get(&id(like))
    }

    /// The objects that are missing from `other`, or are different there.
    pub fn unlike<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a RbacObject> {
        let mut differing = Vec::new();
        // A write to the map leaves RBAC as the very same value, which needs no comparing.
        if !std::ptr::eq(self, other) {
            for (id, object) in &self.objects {
                if other.objects.get(id) != Some(object) {
                    differing.push(object.as_ref());
                }
            }
        }
        differing.into_iter()
    }

    /// Whether an admin's access may depend on the object. It cannot on a binding to a lesser role.
    pub fn may_rest_on(&self, object: &RbacObject) -> bool {
        object
            .role_name()
            .is_none_or(|role| self.is_all_powerful(role))
    }

    pub fn is_all_powerful(&self, role: &str) -> bool {
        self.all_powerful.contains_key(role)
    }

    /// The bindings that make a user or a group an admin.
    pub fn admin_bindings(&self) -> impl Iterator<Item = &Arc<RbacObject>> {
        self.objects.values().filter(|object| {
            let role = object.role_name();
            role.is_some_and(|role| self.is_all_powerful(role)) && object.binds_anyone()
        })
    }

    /// The groups and users that are admins here, and are not in `other`.
    pub fn admins_beyond(&self, other: &Self) -> Vec<Bound> {
        let mut beyond = Vec::new();
        for (group, binding) in &self.admins.groups {
            if !other.admins.groups.contains_key(group) {
                beyond.push(Bound::group(group, binding));
            }
        }
        for (group, binding) in &self.admins.groups_of_everyone {
            if !other.admins.groups_of_everyone.contains_key(group) {
                beyond.push(Bound::group(group, binding));
            }
        }
        for (user, binding) in &self.admins.users {
            if !other.admins.users.contains_key(user) {
                beyond.push(Bound::user(user, binding));
            }
        }
        beyond
    }

    /// The admin subjects that stand for every caller who has logged in, or for every one who has not.
    pub fn admins_that_are_everyone(&self) -> Vec<Bound> {
        let mut subjects = Vec::new();
        for (group, binding) in &self.admins.groups_of_everyone {
            subjects.push(Bound::group(group, binding));
        }
        if let Some(binding) = self.admins.users.get(ANONYMOUS) {
            subjects.push(Bound::user(ANONYMOUS, binding));
        }
        subjects
    }

    /// A binding, then its role, and then the roles that make that one all-powerful by aggregation.
    pub fn chain_of(&self, binding: &str) -> Vec<&Arc<RbacObject>> {
        let mut chain = Vec::new();
        let binding_id = (RbacKind::ClusterRoleBinding, binding.to_owned());
        let mut next = self.objects.get(&binding_id);
        while let Some(object) = next {
            chain.push(object);
            next = self.source_of_power(object);
        }
        chain
    }

    /// The role that a binding refers to, or the all-powerful role that a role aggregates.
    fn source_of_power(&self, object: &RbacObject) -> Option<&Arc<RbacObject>> {
        let name = match object.kind {
            RbacKind::ClusterRoleBinding => object.role_name()?,
            RbacKind::ClusterRole => self.all_powerful.get(&object.metadata.name)?.as_deref()?,
        };
        self.objects.get(&(RbacKind::ClusterRole, name.to_owned()))
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn object(kind: &str, name: &str, mut fields: Value) -> Arc<RbacObject> {
        fields["kind"] = json!(kind);
        fields["metadata"]["name"] = json!(name);
        Arc::new(RbacObject::read(&fields).unwrap())
    }

    pub fn binding(name: &str, role: &str, subject_kind: &str, subject: &str) -> Arc<RbacObject> {
        let fields = json!({"roleRef": {"name": role}, "subjects": [{"kind": subject_kind, "name": subject}]});
        object("ClusterRoleBinding", name, fields)
    }

    fn everything() -> Value {
        json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}])
    }

    fn admin_groups(rbac: &Fact<Rbac>) -> Vec<&str> {
        rbac.seen()
            .unwrap()
            .admins
            .groups
            .keys()
            .map(String::as_str)
            .collect()
    }

    #[test]
    fn only_a_role_with_everything_makes_admins_and_only_of_people() {
        let mut narrowed = [everything(), everything()];
        narrowed[0][0]["apiGroups"] = json!([""]);
        narrowed[1][0]["resourceNames"] = json!(["one"]);
        let rbac = Fact::Unknown.changed(
            [],
            [
                object("ClusterRole", "all", json!({"rules": everything()})),
                object("ClusterRole", "core", json!({"rules": narrowed[0]})),
                object("ClusterRole", "named", json!({"rules": narrowed[1]})),
                binding("a", "all", "Group", "sre"),
                binding("b", "core", "Group", "dev"),
                binding("c", "named", "Group", "qa"),
                binding("d", "cluster-admin", "Group", "ops"),
                binding("e", "cluster-admin", "Group", "system:authenticated"),
                binding("f", "cluster-admin", "ServiceAccount", "robot"),
                binding("g", "unseen", "Group", "guests"),
            ],
        );
        assert_eq!(
            (admin_groups(&rbac), rbac.is_whole()),
            (vec!["ops", "sre"], false)
        );
    }

    #[test]
    fn an_aggregated_role_follows_its_sources_and_not_its_own_stale_rules() {
        let selecting = |selector: Value| json!({"clusterRoleSelectors": [selector]});
        let source = object(
            "ClusterRole",
            "source",
            json!({"metadata": {"labels": {"to": "mid"}}, "rules": everything()}),
        );
        let mid = json!({"metadata": {"labels": {"up": ""}}, "aggregationRule": selecting(json!({"matchLabels": {"to": "mid"}}))});
        let exists = json!({"matchExpressions": [{"key": "up", "operator": "Exists"}]});
        let top = object(
            "ClusterRole",
            "top",
            json!({"aggregationRule": selecting(exists), "rules": everything()}),
        );
        let bound = binding("a", "top", "Group", "sre");
        let rbac = Fact::of_cluster([
            source.clone(),
            object("ClusterRole", "mid", mid),
            top.clone(),
            bound.clone(),
        ]);
        assert_eq!(admin_groups(&rbac), ["sre"]);
        assert_eq!(admin_groups(&rbac.changed([&*source], [])), [""; 0]);
        assert_eq!(
            admin_groups(&Fact::Unknown.changed([], [top, bound])),
            ["sre"],
            "its sources are out of sight"
        );
    }
}
