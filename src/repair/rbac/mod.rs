//! Works out the bindings that make admins of those who lost theirs, and of nobody else.
//!
//! It only ever adds subjects and rules. Names may have been reused since the loss, so an object
//! that would now raise someone else too is left alone, and a copy is made beside it.

mod draft;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::Value;

use self::draft::{Draft, MAX_COPIES, Subject, subjects_of};
use crate::access::{Bound, Facts, RbacObject};
use crate::aws_auth::edit::NewEntry;
use crate::aws_auth::{Entry, PrincipalKey};
use crate::digest::digest;
use crate::rules::{Policy, Protection};

/// What made a principal an admin before the loss.
#[derive(Clone)]
pub struct LostBinding {
    pub bound: Bound,
    /// The binding without its users and groups, then its role, then the roles that it aggregated.
    pub chain: Vec<Value>,
    /// The binding's other users and groups, which stood for no known IAM principal.
    pub strangers: Vec<Bound>,
}

#[derive(Default)]
pub struct LiveRbac {
    /// Every ClusterRole and ClusterRoleBinding, under a key such as `ClusterRole admin`.
    pub objects: HashMap<String, Value>,
    /// This is `None` if they could not be read.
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
    /// The roles come before the bindings that refer to them.
    pub repairs: Vec<RbacRepair>,
    /// Entries that need a group of their own, since someone else has the name that was bound.
    pub regrouped: Vec<Entry>,
    /// Those who cannot be made admins without raising someone else.
    pub refused: Vec<PrincipalKey>,
}

/// The admins must have their entries back in `now` already.
pub fn rebound(
    now: Protection,
    admins: &[(PrincipalKey, &LostBinding)],
    live: &LiveRbac,
) -> Rebinding {
    let names = NamesInUse::of(now, admins);
    let entitled = names.entitled(admins);
    let mut draft = Draft::new(now.facts.clone(), live);
    let mut rebinding = Rebinding::default();

    for (key, lost) in admins {
        // An access entry hides the principal's entry in the map.
        let mut entry = match now.resolve(key).entry() {
            Some(_) => None,
            None => now.facts.mapped().get(key).cloned(),
        };
        if is_admin(now.policy, &draft.facts, key, entry.as_ref()) {
            continue;
        }
        let mut bound = lost.bound.clone();
        let needs_private_group = names.would_raise_a_bystander(&bound);
        if needs_private_group {
            let suffix = digest([key.as_str().as_bytes()]);
            bound.name = format!("aws-auth-guard:restored:{suffix}");
            bound.is_user = false;
            entry = entry.map(|entry| with_subject(&entry, &bound));
        }
        let mut subjects = vec![bound.as_subject()];
        subjects.extend(names.strangers_of(lost).map(Bound::as_subject));

        let mut attempts =
            (0..=MAX_COPIES).filter_map(|copy| draft.with_binding(&lost.chain, &subjects, copy));
        let safe = attempts.find(|attempt| {
            is_admin(now.policy, &attempt.facts, key, entry.as_ref())
                && draft.raises_only(&entitled, attempt)
        });
        let Some(safe) = safe else {
            rebinding.refused.push(key.clone());
            continue;
        };
        draft = safe;
        if needs_private_group {
            rebinding.regrouped.extend(entry);
        }
    }
    rebinding.repairs = draft.into_repairs();
    rebinding
}

/// Gives the entry the username or the group that a binding names.
pub fn with_subject(entry: &Entry, bound: &Bound) -> Entry {
    let mut changed = NewEntry::from(entry);
    if bound.is_user {
        changed.username = bound.name.clone();
    } else {
        changed.groups.push(bound.name.clone());
    }
    Entry {
        key: entry.key,
        ..changed.as_entry()
    }
}

/// `entry` is the principal's entry in the map, if that decides for it.
fn is_admin(policy: &Policy, facts: &Facts, key: &PrincipalKey, entry: Option<&Entry>) -> bool {
    match entry {
        Some(entry) => policy.on(facts).supposing(entry).admin.is_granted(),
        None => policy.on(facts).resolve(key).is_admin(),
    }
}

/// The usernames and groups that IAM principals have now, each with whether it is a username.
struct NamesInUse {
    of_anyone: HashSet<(String, bool)>,
    /// A bystander is no admin, and is not being restored.
    of_bystanders: HashSet<(String, bool)>,
}

impl NamesInUse {
    fn of(now: Protection, admins: &[(PrincipalKey, &LostBinding)]) -> Self {
        let returning: HashSet<&PrincipalKey> = admins.iter().map(|(key, _)| key).collect();
        // An entry of the map counts even while an access entry hides it, since that may go.
        let mapped = now.facts.mapped().principals();
        let mapped = mapped.map(|(_, entry)| now.supposing(entry));
        let mut of_bystanders = HashSet::new();
        for principal in mapped.chain(now.everyone()) {
            if !returning.contains(&principal.key) && !principal.admin.is_granted() {
                of_bystanders.extend(principal.subjects());
            }
        }
        Self {
            of_anyone: now.known_subjects(),
            of_bystanders,
        }
    }

    fn would_raise_a_bystander(&self, bound: &Bound) -> bool {
        let name = (bound.name.clone(), bound.is_user);
        self.of_bystanders.contains(&name)
    }

    /// A stranger, such as an OIDC group, returns with the binding unless a principal has its name.
    fn strangers_of<'a>(&'a self, lost: &'a LostBinding) -> impl Iterator<Item = &'a Bound> {
        lost.strangers.iter().filter(|stranger| {
            let name = (stranger.name.clone(), stranger.is_user);
            !self.of_anyone.contains(&name)
        })
    }

    /// The subjects that were admins by the lost bindings, and so may be admins again.
    fn entitled(&self, admins: &[(PrincipalKey, &LostBinding)]) -> HashSet<Subject> {
        let mut entitled = HashSet::new();
        for (_, lost) in admins {
            if !self.would_raise_a_bystander(&lost.bound) {
                entitled.insert(Subject::of(&lost.bound.as_subject()));
            }
            for stranger in self.strangers_of(lost) {
                entitled.insert(Subject::of(&stranger.as_subject()));
            }
            if let Some(binding) = lost.chain.first() {
                entitled.extend(subjects_of(binding).map(Subject::of));
            }
        }
        entitled
    }
}
