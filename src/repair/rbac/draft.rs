//! The live RBAC objects with some planned writes on top, to see whom those would make an admin.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use serde_json::{Value, json};

use super::{LiveRbac, RbacRepair};
use crate::access::{Facts, RbacKind, RbacObject};

/// An object is tried under its old name, and then under this many others.
pub const MAX_COPIES: usize = 20;
const COPY_SUFFIX: &str = "-restored";

#[derive(Clone)]
pub struct Draft<'a> {
    /// The cluster as it would be after the writes.
    pub facts: Facts,
    /// The keys, such as `ClusterRole admin`, sort the roles before the bindings.
    repairs: BTreeMap<String, RbacRepair>,
    live: &'a LiveRbac,
}

/// What tells one subject of a binding from another.
#[derive(PartialEq, Eq, Hash)]
pub struct Subject {
    kind: String,
    namespace: String,
    name: String,
}

impl Subject {
    pub fn of(subject: &Value) -> Self {
        Self {
            kind: text_at(subject, "/kind").to_owned(),
            namespace: text_at(subject, "/namespace").to_owned(),
            name: text_at(subject, "/name").to_owned(),
        }
    }
}

impl<'a> Draft<'a> {
    pub fn new(facts: Facts, live: &'a LiveRbac) -> Self {
        Self {
            facts,
            repairs: BTreeMap::new(),
            live,
        }
    }

    pub fn into_repairs(self) -> Vec<RbacRepair> {
        self.repairs.into_values().collect()
    }

    /// Tries to put a lost binding back for these subjects. Copy 0 mends the roles under their old
    /// names, and any other makes a new role with the old rules. Gives `None` if a name is taken.
    pub fn with_binding(&self, chain: &[Value], subjects: &[Value], copy: usize) -> Option<Self> {
        let (old_binding, old_roles) = chain.split_first()?;
        let role = name_of_copy(old_roles.first()?, copy);
        let mut draft = self.clone();
        if !self.is_all_powerful(&role) {
            draft.write_role(&role, old_roles, copy)?;
        }

        // A binding's role cannot be changed, so a binding of another role needs another name.
        let can_bind_role = |name: &String| {
            self.current(RbacKind::ClusterRoleBinding, name)
                .is_none_or(|binding| text_at(binding, "/roleRef/name") == role)
        };
        let first_copy = copy.min(1);
        let name = (first_copy..=MAX_COPIES)
            .map(|copy| name_of_copy(old_binding, copy))
            .find(can_bind_role)?;
        let mut subjects = subjects.to_vec();
        if self.current(RbacKind::ClusterRoleBinding, &name).is_none() {
            // The service accounts that went with the whole binding return with it.
            subjects.extend(subjects_of(old_binding).cloned());
        }
        let mut binding = old_binding.clone();
        *binding.pointer_mut("/metadata/name")? = name.into();
        *binding.pointer_mut("/roleRef/name")? = role.into();
        *binding.get_mut("subjects")? = subjects.into();
        draft.write(&binding)?;
        Some(draft)
    }

    fn write_role(&mut self, name: &str, old_roles: &[Value], copy: usize) -> Option<()> {
        if copy == 0 {
            for role in old_roles {
                self.write(role)?;
            }
            return Some(());
        }
        if self.current(RbacKind::ClusterRole, name).is_some() {
            return None;
        }
        // In a chain of aggregated roles, the last one holds the rules.
        let source = old_roles.last()?;
        self.write(&json!({
            "apiVersion": source.get("apiVersion"),
            "kind": source.get("kind"),
            "metadata": {"name": name},
            "rules": source.get("rules"),
        }))
    }

    /// Plans to create the object, or to add to it what it lacks. Gives `None` if it is malformed.
    fn write(&mut self, wanted: &Value) -> Option<()> {
        let wanted = RbacObject::read(wanted).ok()?;
        let key = wanted.to_string();
        let mut manifest = wanted.manifest_without_overrides();
        if let Some(current) = self.current(wanted.kind, &wanted.metadata.name) {
            manifest = merged(current.clone(), &manifest);
        }
        let replaces = self.live.objects.get(&key).cloned();
        if replaces.as_ref() == Some(&manifest) {
            return Some(());
        }
        let object = Arc::new(RbacObject::read(&manifest).ok()?);
        self.facts.rbac = self.facts.rbac.changed([], [Arc::clone(&object)]);
        let repair = RbacRepair {
            object,
            manifest,
            replaces,
        };
        self.repairs.insert(key, repair);
        Some(())
    }

    /// Whether going on to `next` makes admins of the entitled subjects alone. A role that becomes
    /// all-powerful raises whoever is bound to it, service accounts included.
    pub fn raises_only(&self, entitled: &HashSet<Subject>, next: &Self) -> bool {
        let is_new_write = |role: &RbacRepair| !self.repairs.contains_key(&role.object.to_string());
        if !next.role_repairs().any(is_new_write) {
            return true;
        }
        // A RoleBinding that could not be read may refer to any role but a copy that is new.
        let is_new_copy = |role: &RbacRepair| {
            role.replaces.is_none() && role.object.metadata.name.contains(COPY_SUFFIX)
        };
        if self.live.role_bindings.is_none() && !next.role_repairs().all(is_new_copy) {
            return false;
        }
        let is_raised = |binding: &&Value| {
            let role = text_at(binding, "/roleRef/name");
            text_at(binding, "/roleRef/kind") != "Role"
                && next.is_all_powerful(role)
                && !self.is_all_powerful(role)
        };
        let role_bindings = self.live.role_bindings.iter().flatten();
        let bindings = self.live.objects.values().chain(role_bindings);
        let mut raised = bindings.filter(is_raised).flat_map(subjects_of);
        raised.all(|subject| entitled.contains(&Subject::of(subject)))
    }

    fn role_repairs(&self) -> impl Iterator<Item = &RbacRepair> {
        let repairs = self.repairs.values();
        repairs.filter(|repair| repair.object.kind == RbacKind::ClusterRole)
    }

    /// Gives the object as it is planned, or else as it is live.
    fn current(&self, kind: RbacKind, name: &str) -> Option<&Value> {
        let key = format!("{kind} {name}");
        match self.repairs.get(&key) {
            Some(repair) => Some(&repair.manifest),
            None => self.live.objects.get(&key),
        }
    }

    fn is_all_powerful(&self, role: &str) -> bool {
        let rbac = self.facts.rbac.seen();
        rbac.is_some_and(|rbac| rbac.is_all_powerful(role))
    }
}

pub fn subjects_of(binding: &Value) -> impl Iterator<Item = &Value> {
    let subjects = binding.get("subjects").and_then(Value::as_array);
    subjects.into_iter().flatten()
}

fn text_at<'a>(object: &'a Value, pointer: &str) -> &'a str {
    let text = object.pointer(pointer).and_then(Value::as_str);
    text.unwrap_or_default()
}

fn name_of_copy(object: &Value, copy: usize) -> String {
    let name = text_at(object, "/metadata/name");
    match copy {
        0 => name.to_owned(),
        1 => format!("{name}{COPY_SUFFIX}"),
        _ => format!("{name}{COPY_SUFFIX}-{copy}"),
    }
}

/// Gives `current` the subjects, rules, selectors and labels of `wanted` that it lacks.
fn merged(mut current: Value, wanted: &Value) -> Value {
    // A controller fills in the rules of an aggregated role.
    let rules = match wanted.get("aggregationRule") {
        Some(_) => "aggregationRule",
        None => "rules",
    };
    let mut additions = serde_json::Map::new();
    for field in ["subjects", rules] {
        if let Some(value) = wanted.get(field) {
            additions.insert(field.to_owned(), value.clone());
        }
    }
    if let Some(labels) = wanted.pointer("/metadata/labels") {
        additions.insert("metadata".to_owned(), json!({"labels": labels}));
    }
    merge_into(&mut current, &additions.into());
    current
}

fn merge_into(target: &mut Value, additions: &Value) {
    match (target, additions) {
        (Value::Array(items), Value::Array(additions)) => {
            for addition in additions {
                if !items.contains(addition) {
                    items.push(addition.clone());
                }
            }
        }
        (Value::Object(fields), Value::Object(additions)) => {
            for (name, addition) in additions {
                merge_into(fields.entry(name).or_insert(Value::Null), addition);
            }
        }
        (target, addition) => *target = addition.clone(),
    }
}
