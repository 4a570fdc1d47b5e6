//! Makes admins of those who lost their binding, and of nobody else. It only adds subjects and rules.
//! Where the objects as they were would raise someone else too, it makes others beside them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use serde_json::{Value, json};

use crate::access::{Bound, Facts, RbacKind, RbacObject};
use crate::aws_auth::edit::NewEntry;
use crate::aws_auth::{Entry, PrincipalKey};
use crate::digest::digest;
use crate::rules::Protection;

const MAX_TWINS: usize = 20;

#[derive(Clone)]
pub struct LostBinding {
    pub bound: Bound,
    /// The binding without its users and groups, its role, and the roles that this aggregated.
    pub chain: Vec<Value>,
    pub strangers: Vec<Bound>,
}

#[derive(Default)]
pub struct LiveRbac {
    /// Every ClusterRole and ClusterRoleBinding, whole, by kind and name.
    pub objects: HashMap<String, Value>,
    /// `None` if they could not be read.
    pub role_bindings: Option<Vec<Value>>,
}

/// One object as it is to be.
#[derive(Clone)]
pub struct RbacRepair {
    pub object: Arc<RbacObject>,
    pub manifest: Value,
    /// The live object that it replaces.
    pub replaces: Option<Value>,
}

#[derive(Default)]
pub struct Rebinding {
    /// Roles first.
    pub repairs: Vec<RbacRepair>,
    /// Entries that need a group of their own, since someone else has the name that was bound.
    pub regrouped: Vec<Entry>,
    /// Those who cannot be made admins alone.
    pub refused: Vec<PrincipalKey>,
}

#[derive(Clone)]
struct Draft<'a> {
    facts: Facts,
    repairs: BTreeMap<String, RbacRepair>,
    live: &'a LiveRbac,
}

/// `now` has the admins' entries back already.
pub fn rebound(
    now: Protection,
    admins: &[(PrincipalKey, &LostBinding)],
    live: &LiveRbac,
) -> Rebinding {
    let (mut draft, mut rebinding) = (
        Draft {
            facts: now.facts.clone(),
            repairs: BTreeMap::new(),
            live,
        },
        Rebinding::default(),
    );
    let (keys, known): (HashSet<_>, _) = (
        admins.iter().map(|(key, _)| key).collect(),
        now.known_subjects(),
    );
    // Those whom binding each name would raise unasked.
    let is_bystander =
        |own: &crate::access::Principal| !keys.contains(&own.key) && !own.admin.is_granted();
    let mapped = now
        .facts
        .mapped()
        .principals()
        .map(|(_, entry)| now.supposing(entry));
    let taken: HashSet<_> = mapped
        .chain(now.everyone())
        .filter(is_bystander)
        .flat_map(|own| own.subjects().collect::<Vec<_>>())
        .collect();
    let is_taken = |bound: &Bound| taken.contains(&(bound.name.clone(), bound.is_user));
    let strangers = |lost: &LostBinding| -> Vec<Bound> {
        lost.strangers
            .iter()
            .filter(|own| !known.contains(&(own.name.clone(), own.is_user)))
            .cloned()
            .collect()
    };
    let entitled = admins.iter().flat_map(|(_, lost)| {
        let people = strangers(lost)
            .into_iter()
            .chain((!is_taken(&lost.bound)).then(|| lost.bound.clone()));
        people
            .map(|own| own.as_subject())
            .chain(lost.chain.first().into_iter().flat_map(subjects).cloned())
            .map(|own| identity(&own))
    });
    let entitled: HashSet<_> = entitled.collect();

    for (key, lost) in admins {
        let entry = now
            .facts
            .mapped()
            .get(key)
            .filter(|_| now.resolve(key).entry().is_none());
        let is_admin = |facts: &Facts, entry: Option<&Entry>| {
            let state = now.policy.on(facts);
            entry.map_or_else(
                || state.resolve(key).is_admin(),
                |entry| state.supposing(entry).admin.is_granted(),
            )
        };
        if is_admin(&draft.facts, entry) {
            continue;
        }
        let own_group = Bound {
            name: format!(
                "aws-auth-guard:restored:{}",
                digest([key.as_str().as_bytes()])
            ),
            is_user: false,
            ..lost.bound.clone()
        };
        let regrouped = entry.filter(|_| is_taken(&lost.bound)).map(|entry| {
            let groups = [entry.groups.clone(), vec![own_group.name.clone()]].concat();
            Entry {
                key: entry.key,
                ..NewEntry {
                    groups,
                    ..entry.into()
                }
                .as_entry()
            }
        });
        let bound = if is_taken(&lost.bound) {
            own_group
        } else {
            lost.bound.clone()
        };
        let people: Vec<Value> = [bound]
            .into_iter()
            .chain(strangers(lost))
            .map(|own| own.as_subject())
            .collect();
        let mut attempts =
            (0..=MAX_TWINS).filter_map(|twin| draft.with(&lost.chain, &people, twin));
        match attempts.find(|after| {
            is_admin(&after.facts, regrouped.as_ref().or(entry))
                && draft.raises_only(&entitled, after)
        }) {
            Some(after) => {
                draft = after;
                rebinding.regrouped.extend(regrouped);
            }
            None => rebinding.refused.push(key.clone()),
        }
    }
    Rebinding {
        repairs: draft.repairs.into_values().collect(),
        ..rebinding
    }
}

fn subjects(binding: &Value) -> impl Iterator<Item = &Value> {
    binding
        .get("subjects")
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
}

fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object
        .pointer(pointer)
        .and_then(Value::as_str)
        .unwrap_or_default()
}

fn identity(subject: &Value) -> [String; 3] {
    ["/kind", "/namespace", "/name"].map(|field| text(subject, field).to_owned())
}

fn twin_name(object: &Value, twin: usize) -> String {
    let name = text(object, "/metadata/name");
    match twin {
        0 => name.to_owned(),
        1 => format!("{name}-restored"),
        _ => format!("{name}-restored-{twin}"),
    }
}

impl Draft<'_> {
    fn current(&self, kind: RbacKind, name: &str) -> Option<&Value> {
        let name = format!("{kind} {name}");
        self.repairs
            .get(&name)
            .map(|repair| &repair.manifest)
            .or(self.live.objects.get(&name))
    }

    fn is_all_powerful(&self, role: &str) -> bool {
        self.facts
            .rbac
            .seen()
            .is_some_and(|rbac| rbac.is_all_powerful(role))
    }

    /// With the roles as they were, or else with a copy of the one that held the rules.
    fn with(&self, chain: &[Value], people: &[Value], twin: usize) -> Option<Self> {
        let (mut draft, (head, roles)) = (self.clone(), chain.split_first()?);
        let role = twin_name(roles.first()?, twin);
        if twin > 0 && !self.is_all_powerful(&role) {
            self.current(RbacKind::ClusterRole, &role)
                .is_none()
                .then_some(())?;
            let source = roles.last()?;
            draft.write(json!({"apiVersion": source.get("apiVersion"), "kind": source.get("kind"), "metadata": {"name": role}, "rules": source.get("rules")}))?;
        } else if !self.is_all_powerful(&role) {
            roles
                .iter()
                .try_for_each(|role| draft.write(role.clone()))?;
        }
        // A binding's role cannot be changed.
        let fits = |name: &String| {
            self.current(RbacKind::ClusterRoleBinding, name)
                .is_none_or(|own| text(own, "/roleRef/name") == role)
        };
        let name = (usize::from(twin > 0)..=MAX_TWINS)
            .map(|twin| twin_name(head, twin))
            .find(fits)?;
        let is_new = self.current(RbacKind::ClusterRoleBinding, &name).is_none();
        let mut binding = head.clone();
        *binding.pointer_mut("/metadata/name")? = name.into();
        *binding.pointer_mut("/roleRef/name")? = role.into();
        *binding.get_mut("subjects")? = people
            .iter()
            .chain(subjects(head).filter(|_| is_new))
            .cloned()
            .collect();
        draft.write(binding)?;
        Some(draft)
    }

    fn write(&mut self, wanted: Value) -> Option<()> {
        let old = RbacObject::read(&wanted).ok()?;
        let (wanted, replaces) = (
            old.manifest_without_overrides(),
            self.live.objects.get(&old.to_string()).cloned(),
        );
        let manifest = self
            .current(old.kind, &old.metadata.name)
            .map_or(wanted.clone(), |base| united(base.clone(), &wanted));
        if Some(&manifest) != replaces.as_ref() {
            let object = Arc::new(RbacObject::read(&manifest).ok()?);
            self.facts.rbac = self.facts.rbac.changed([], [Arc::clone(&object)]);
            self.repairs.insert(
                old.to_string(),
                RbacRepair {
                    object,
                    manifest,
                    replaces,
                },
            );
        }
        Some(())
    }

    /// A role that becomes all-powerful raises whoever is bound to it, service accounts included.
    fn raises_only(&self, entitled: &HashSet<[String; 3]>, after: &Self) -> bool {
        let is_raised = |role: &str| after.is_all_powerful(role) && !self.is_all_powerful(role);
        let writes_a_role = after.repairs.values().any(|own| {
            own.object.kind == RbacKind::ClusterRole
                && !self.repairs.contains_key(&own.object.to_string())
        });
        let is_new_twin = |own: &RbacRepair| {
            own.replaces.is_none() && own.object.metadata.name.contains("-restored")
        };
        let is_in_sight = self.live.role_bindings.is_some()
            || after
                .repairs
                .values()
                .all(|own| own.object.kind != RbacKind::ClusterRole || is_new_twin(own));
        let bindings = self
            .live
            .objects
            .values()
            .chain(self.live.role_bindings.iter().flatten());
        let mut raised = bindings
            .filter(|own| {
                text(own, "/roleRef/kind") != "Role" && is_raised(text(own, "/roleRef/name"))
            })
            .flat_map(subjects);
        !writes_a_role
            || (is_in_sight && raised.all(|subject| entitled.contains(&identity(subject))))
    }
}

/// `base` with the subjects, rules, selectors and labels of `other` that it lacks.
fn united(mut base: Value, other: &Value) -> Value {
    fn unite(base: &mut Value, other: &Value) {
        match (base, other) {
            (Value::Array(own), Value::Array(theirs)) => own.extend(
                theirs
                    .iter()
                    .filter(|item| !own.contains(item))
                    .cloned()
                    .collect::<Vec<_>>(),
            ),
            (Value::Object(own), Value::Object(theirs)) => {
                theirs
                    .iter()
                    .for_each(|(name, value)| unite(own.entry(name).or_insert(Value::Null), value));
            }
            (own, theirs) => *own = theirs.clone(),
        }
    }
    // A controller fills in an aggregated role's rules.
    let rules = other
        .get("rules")
        .filter(|_| other.get("aggregationRule").is_none());
    let parts = [
        ("subjects", other.get("subjects")),
        ("rules", rules),
        ("aggregationRule", other.get("aggregationRule")),
    ];
    let labels = other
        .pointer("/metadata/labels")
        .map(|labels| ("metadata", json!({"labels": labels})));
    let parts = parts
        .into_iter()
        .filter_map(|(name, part)| Some((name, part?.clone())))
        .chain(labels);
    unite(&mut base, &parts.collect());
    base
}
