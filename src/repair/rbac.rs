//! Makes principals admins again, by putting back the bindings and roles that made them so. It only
//! adds, and is given out only once the rules agree that each is an admin.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::access::{Facts, RbacObject};
use crate::aws_auth::edit::NewEntry;
use crate::rules::Protection;
use crate::text::shown;

/// One object as it is to be.
pub struct RbacRepair {
    pub object: Arc<RbacObject>,
    pub manifest: Value,
    /// The live object that it replaces.
    pub replaces: Option<Value>,
}

/// `live` gives the stored object of the same kind and name, whole.
pub fn rebound(
    now: Protection,
    admins: &[NewEntry],
    lost: &[Arc<RbacObject>],
    live: impl Fn(&RbacObject) -> Option<Value>,
) -> Result<Vec<RbacRepair>, String> {
    let mut repairs: BTreeMap<String, RbacRepair> = BTreeMap::new();
    for old in lost {
        let mut wanted = old.manifest_without_overrides();
        // Someone else in the map may have lost it on purpose.
        if let Some(Value::Array(subjects)) = wanted.get_mut("subjects") {
            let others = || now.facts.mapped().principals().map(|(_, entry)| NewEntry::from(entry));
            subjects.retain(|subject| {
                admins.iter().any(|admin| is_subject(admin, subject))
                    || !others().any(|other| is_subject(&other, subject))
            });
        }
        let mut replaces = live(old);
        // A binding's role cannot be changed.
        if replaces.as_ref().is_some_and(|live| live.pointer("/roleRef/name") != wanted.pointer("/roleRef/name")) {
            replaces = None;
            wanted
                .pointer_mut("/metadata/name")
                .into_iter()
                .for_each(|name| *name = json!(format!("{}-restored", old.metadata.name)));
        }
        let so_far = repairs.get(&old.to_string()).map(|repair| &repair.manifest).or(replaces.as_ref());
        let manifest = so_far.map_or_else(|| wanted.clone(), |base| united(base.clone(), &wanted));
        if Some(&manifest) != replaces.as_ref() {
            let object = Arc::new(RbacObject::read(&manifest).map_err(|error| error.to_string())?);
            repairs.insert(old.to_string(), RbacRepair { object, manifest, replaces });
        }
    }
    let after = Facts {
        rbac: now.facts.rbac.changed([], repairs.values().map(|repair| Arc::clone(&repair.object))),
        ..now.facts.clone()
    };
    match admins.iter().find(|admin| !now.policy.on(&after).supposing(&admin.as_entry()).admin.is_granted()) {
        Some(admin) => Err(format!("putting its binding back would not make {} an admin", shown(&admin.arn))),
        None => Ok(repairs.into_values().collect()),
    }
}

fn is_subject(entry: &NewEntry, subject: &Value) -> bool {
    let name = subject.get("name").and_then(Value::as_str);
    match subject.get("kind").and_then(Value::as_str) {
        Some("User") => name == Some(&entry.username),
        Some("Group") => entry.groups.iter().any(|group| Some(group.as_str()) == name),
        _ => false,
    }
}

/// `base` with the subjects, rules, selectors and labels of `other` that it lacks.
fn united(mut base: Value, other: &Value) -> Value {
    fn unite(base: &mut Value, other: &Value) {
        match (base, other) {
            (Value::Array(own), Value::Array(theirs)) => {
                own.extend(theirs.iter().filter(|item| !own.contains(item)).cloned().collect::<Vec<_>>())
            }
            (Value::Object(own), Value::Object(theirs)) => {
                theirs.iter().for_each(|(name, value)| unite(own.entry(name).or_insert(Value::Null), value));
            }
            (own, theirs) => *own = theirs.clone(),
        }
    }
    // A controller fills in an aggregated role's rules.
    let rules = other.get("rules").filter(|_| other.get("aggregationRule").is_none());
    let parts =
        [("subjects", other.get("subjects")), ("rules", rules), ("aggregationRule", other.get("aggregationRule"))];
    let labels = other.pointer("/metadata/labels").map(|labels| ("metadata", json!({"labels": labels})));
    let parts = parts.into_iter().filter_map(|(name, part)| Some((name, part?.clone()))).chain(labels);
    unite(&mut base, &parts.collect());
    base
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::Policy;
    use crate::rules::tests::{ROLE, entry, map};

    #[test]
    fn a_binding_comes_back_without_a_subject_that_was_removed_on_purpose_and_keeps_a_new_one() {
        let group = |name: &str| json!({"kind": "Group", "name": name});
        let binding = |role: &str, subjects: Value| json!({"kind": "ClusterRoleBinding", "metadata": {"name": "b"}, "roleRef": {"name": role}, "subjects": subjects});
        let old = [Arc::new(
            RbacObject::read(&binding("cluster-admin", json!([group("sre"), group("leaver"), group("oidc")]))).unwrap(),
        )];
        let facts = Facts::default().with_map(Some(map(&(entry("sre", "s", "sre") + &entry("leaver", "l", "leaver")))));
        let sre = [NewEntry { arn: format!("{ROLE}sre"), username: "s".into(), groups: vec!["sre".into()] }];
        let repaired = |live: Option<Value>| {
            rebound(Policy::default().on(&facts), &sre, &old, |_| live.clone()).unwrap().remove(0).manifest
        };
        assert_eq!(repaired(None)["subjects"], json!([group("sre"), group("oidc")]));
        assert_eq!(
            repaired(Some(binding("cluster-admin", json!([group("new")]))))["subjects"],
            json!([group("new"), group("sre"), group("oidc")])
        );
        assert_eq!(repaired(Some(binding("view", json!([group("sre")]))))["metadata"]["name"], "b-restored");
    }
}
