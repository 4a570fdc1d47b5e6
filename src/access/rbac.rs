//! Admins without configuration: whoever a ClusterRoleBinding ties to an all-powerful role.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::fact::Fact;
use super::rbac_object::{RbacKind, RbacObject};

type Objects = BTreeMap<(RbacKind, String), Arc<RbacObject>>;

/// The objects that may make admins, and the admins that they make.
#[derive(Clone, Default)]
pub struct Rbac {
    objects: Objects,
    /// Each with the role that it aggregates that from, if it does.
    all_powerful: HashMap<String, Option<String>>,
    pub admins: BoundAdmins,
    /// The users that RoleBindings name, if those were read.
    namespaced_users: Option<BTreeSet<String>>,
}

/// Subjects that RBAC makes admins, each with the name of one ClusterRoleBinding that does.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BoundAdmins {
    pub groups: BTreeMap<String, String>,
    pub users: BTreeMap<String, String>,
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
    pub fn as_subject(&self) -> Value {
        json!({"apiGroup": "rbac.authorization.k8s.io", "kind": if self.is_user { "User" } else { "Group" }, "name": self.name})
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {}",
            if self.is_user { "user" } else { "group" },
            self.name
        )
    }
}

impl Fact<Rbac> {
    /// From every ClusterRole and ClusterRoleBinding of a cluster.
    pub fn of_cluster(objects: impl IntoIterator<Item = Arc<RbacObject>>) -> Self {
        Self::whole(Rbac::default()).changed([], objects)
    }

    /// With some objects deleted, and then some written. It is as whole as it was.
    pub fn changed<'a>(
        &self,
        deleted: impl IntoIterator<Item = &'a RbacObject>,
        written: impl IntoIterator<Item = Arc<RbacObject>>,
    ) -> Self {
        let built_in = || {
            [RbacObject::cluster_admin()]
                .map(|role| (id(&role), Arc::new(role)))
                .into()
        };
        let mut objects: Objects = self
            .seen()
            .map_or_else(built_in, |rbac| rbac.objects.clone());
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
        let all_powerful = all_powerful_roles(&objects, self.is_whole());
        let namespaced_users = self.seen().and_then(|rbac| rbac.namespaced_users.clone());
        Self::new(
            Rbac {
                admins: bound_admins(&objects, &all_powerful),
                all_powerful,
                objects,
                namespaced_users,
            },
            self.is_whole(),
        )
    }

    pub fn with_role_bindings(&self, users: BTreeSet<String>) -> Self {
        self.seen().map_or(Self::Unknown, |rbac| {
            Self::new(
                Rbac {
                    namespaced_users: Some(users),
                    ..rbac.clone()
                },
                self.is_whole(),
            )
        })
    }

    /// False only if every binding was seen, and none names a user that this username can render to.
    pub fn may_bind(&self, username: &str) -> bool {
        let Some((rbac, namespaced)) = self
            .seen()
            .filter(|_| self.is_whole())
            .and_then(|rbac| Some((rbac, rbac.namespaced_users.as_ref()?)))
        else {
            return true;
        };
        let users = rbac
            .objects
            .values()
            .flat_map(|object| object.people())
            .filter(|(_, is_user)| *is_user);
        users
            .map(|(name, _)| name)
            .chain(namespaced)
            .any(|name| may_render_to(username, name))
    }
}

/// No template renders to a colon, so the parts between colons must pair up.
fn may_render_to(username: &str, name: &str) -> bool {
    let fits = |(part, own): (&str, &str)| match part.split_once("{{").zip(part.rsplit_once("}}")) {
        Some(((head, _), (_, tail))) => own.starts_with(head) && own.ends_with(tail),
        None => part == own,
    };
    username.split(':').count() == name.split(':').count()
        && username.split(':').zip(name.split(':')).all(fits)
}

fn id(object: &RbacObject) -> (RbacKind, String) {
    (object.kind, object.metadata.name.clone())
}

impl Rbac {
    /// The one of the same kind and name.
    pub fn get(&self, like: &RbacObject) -> Option<&Arc<RbacObject>> {
        self.objects.get(&id(like))
    }

    /// Those of its objects that `other` lacks, or has otherwise.
    pub fn unlike<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a RbacObject> {
        let differing = self
            .objects
            .iter()
            .take_while(move |_| !std::ptr::eq(self, other));
        differing
            .filter(|(id, own)| other.objects.get(id) != Some(own))
            .map(|(_, own)| own.as_ref())
    }

    /// False for a binding whose role makes nobody an admin.
    pub fn may_rest_on(&self, object: &RbacObject) -> bool {
        object
            .role_name()
            .is_none_or(|role| self.is_all_powerful(role))
    }

    pub fn is_all_powerful(&self, role: &str) -> bool {
        self.all_powerful.contains_key(role)
    }

    pub fn admin_bindings(&self) -> impl Iterator<Item = &Arc<RbacObject>> {
        let makes_admins = |own: &RbacObject| {
            own.role_name()
                .is_some_and(|role| self.is_all_powerful(role))
        };
        self.objects
            .values()
            .filter(move |own| makes_admins(own) && own.people().next().is_some())
    }

    /// The users and groups that it makes admins and `other` does not.
    pub fn admins_beyond(&self, other: &Self) -> Vec<Bound> {
        let kinds = [
            (&self.admins.groups, &other.admins.groups, false),
            (&self.admins.users, &other.admins.users, true),
        ];
        let beyond = kinds.into_iter().flat_map(|(own, theirs, is_user)| {
            let only_here = own.iter().filter(|(name, _)| !theirs.contains_key(*name));
            only_here.map(move |(name, binding)| Bound {
                binding: binding.clone(),
                name: name.clone(),
                is_user,
            })
        });
        beyond.collect()
    }

    /// A binding, its role, and the roles that make that all-powerful by aggregation.
    pub fn chain_of(&self, binding: &str) -> Vec<&Arc<RbacObject>> {
        let role = |name: &str| self.objects.get(&(RbacKind::ClusterRole, name.to_owned()));
        let next = |object: &&Arc<RbacObject>| {
            role(
                object.role_name().or(self
                    .all_powerful
                    .get(&object.metadata.name)
                    .and_then(Option::as_deref))?,
            )
        };
        std::iter::successors(
            self.objects
                .get(&(RbacKind::ClusterRoleBinding, binding.to_owned())),
            next,
        )
        .collect()
    }
}

fn bound_admins(objects: &Objects, roles: &HashMap<String, Option<String>>) -> BoundAdmins {
    let mut admins = BoundAdmins::default();
    for binding in objects.values().filter(|object| {
        object
            .role_name()
            .is_some_and(|role| roles.contains_key(role))
    }) {
        for (name, is_user) in binding.people() {
            let of_kind = if is_user {
                &mut admins.users
            } else {
                &mut admins.groups
            };
            of_kind
                .entry(name.clone())
                .or_insert_with(|| binding.metadata.name.clone());
        }
    }
    admins
}

/// A controller overwrites an aggregated role's rules with those of the roles that it selects. So
/// its own count only where those roles may be out of sight.
fn all_powerful_roles(objects: &Objects, is_whole: bool) -> HashMap<String, Option<String>> {
    let roles = objects
        .values()
        .map(Arc::as_ref)
        .filter(|object| object.kind == RbacKind::ClusterRole);
    let (mut found, mut others): (Vec<&RbacObject>, Vec<_>) =
        roles.partition(|role| role.grants_everything() && !(is_whole && role.is_aggregated()));
    let mut names: HashMap<_, _> = found
        .iter()
        .map(|role| (role.metadata.name.clone(), None))
        .collect();
    while let Some(source) = found.pop() {
        for role in others.extract_if(.., |role| role.aggregates(source)) {
            names.insert(
                role.metadata.name.clone(),
                Some(source.metadata.name.clone()),
            );
            found.push(role);
        }
    }
    names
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
