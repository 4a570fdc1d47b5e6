//! Every rule that a write breaks, before overrides.

use std::collections::{BTreeSet, HashMap};

use super::protection::{MASTERS, NODES, is_for_instances};
use super::{Comparison, Reason, Violation};
use crate::aws_auth::{AuthMap, Defect, DefectKind, Entry, Key, Unreadable, arn};

pub fn violations(comparison: &Comparison) -> Vec<Violation> {
    let mut violations = unreadable_keys(comparison);
    violations.extend(made_immutable(comparison));
    violations.extend(lost_access(comparison));
    violations.extend(demoted_creators(comparison));
    violations
}

fn violation(reason: Reason, arn: Option<&str>, loss: String, cause: String) -> Violation {
    Violation { reason, arn: arn.map(str::to_owned), loss, cause, lifted_by: None }
}

/// One bad character costs every entry in the key, protected or not.
fn unreadable_keys(Comparison { policy, write, before, after, .. }: &Comparison) -> Vec<Violation> {
    let grants_a_way_in =
        |access: &AuthMap| access.principals().any(|(_, entry)| entry.is_in(NODES) || policy.is_admin(entry));
    let broken = [Key::Roles, Key::Users].into_iter().filter_map(|key| {
        let why = after.unreadable(key)?;
        // The authenticator may read text that is past the guard's limits, so none may come in unjudged.
        let is_unjudged = matches!(why, Unreadable::PastLimit(_))
            && write.old.and_then(|old| old.text(key)) != write.new.and_then(|new| new.text(key));
        let is_half_a_recovery = !grants_a_way_in(before) && grants_a_way_in(after);
        ((before.unreadable(key).is_none() || is_unjudged) && !is_half_a_recovery)
            .then(|| violation(Reason::Unreadable, None, format!("{key} becomes unreadable"), why.to_string()))
    });
    broken.collect()
}

fn made_immutable(Comparison { write, .. }: &Comparison) -> Option<Violation> {
    (write.new?.immutable && !write.old.is_some_and(|old| old.immutable)).then(|| {
        let cause = "immutable: true would block every later repair".to_owned();
        violation(Reason::Immutable, None, "the map becomes immutable".to_owned(), cause)
    })
}

fn lost_access(comparison: &Comparison) -> Vec<Violation> {
    let mut defect_of: HashMap<String, &Defect> = HashMap::new();
    for defect in comparison.new_defects() {
        if let Some(key) = defect.principal_key() {
            defect_of.entry(intended_principal(&key)).or_insert(defect);
        }
    }
    let mut violations = Vec::new();
    for (key, old) in comparison.before.principals() {
        let new = comparison.after.get(key);
        for (reason, loss) in comparison.policy.losses(key, old, new) {
            let defect = defect_of.get(&intended_principal(key)).copied();
            violations.push(violation(reason, Some(&old.arn), loss, cause(comparison, old, new, defect)));
        }
    }
    violations
}

/// The bare name, so that an ARN spoilt by a path, a space or an instance profile is still traced.
fn intended_principal(key: &str) -> String {
    key.rsplit('/').next().unwrap_or(key).trim_matches(|c: char| !c.is_ascii_alphanumeric()).to_owned()
}

fn cause(comparison: &Comparison, old: &Entry, new: Option<&Entry>, defect: Option<&Defect>) -> String {
    let Some(document) = comparison.write.new else { return "removed, since the map is deleted".to_owned() };
    if comparison.after.unreadable(old.key).is_some() {
        return format!("{} is unreadable", old.key);
    }
    match (defect, new) {
        (Some(defect), _) => defect.problem(),
        (None, Some(new)) if new.key != old.key => format!("replaced by the entry at {} line {}", new.key, new.line),
        (None, Some(new)) => format!("changed at {} line {}", new.key, new.line),
        (None, None) if document.text(old.key).is_none() => format!("removed with the whole {} key", old.key),
        (None, None) => format!("removed from {}", old.key),
    }
}

/// The creator is an admin only while it has no entry. Its first entry replaces that.
fn demoted_creators(Comparison { policy, write, before, after, .. }: &Comparison) -> Vec<Violation> {
    let caller = write.caller.arn.as_deref().filter(|_| write.caller.groups.iter().any(|group| group == MASTERS));
    let creators: BTreeSet<String> = policy.creators.iter().cloned().chain(caller.map(arn::key)).collect();
    let demoted = creators.iter().filter(|key| before.get(key).is_none()).filter_map(|key| {
        let entry = after.get(key).filter(|entry| !policy.is_admin(entry) || is_for_instances(entry))?;
        // An entry that was only hidden by broken text is not a first one: this write is a repair.
        let old_text = write.old.and_then(|old| old.text(entry.key)).unwrap_or_default();
        let was_hidden = before.defects.iter().any(|defect| {
            defect.key == entry.key && matches!(defect.kind, DefectKind::Unreadable(_) | DefectKind::NeverRead { .. })
        }) && arn::mentioned_in(old_text).any(|arn| arn.eq_ignore_ascii_case(key));
        (!was_hidden).then(|| {
            let loss = "loses the admin access that it has as the cluster's creator".to_owned();
            let cause = format!("its first entry, at {} line {}, is not a working admin", entry.key, entry.line);
            violation(Reason::CreatorDemoted, Some(&entry.arn), loss, cause)
        })
    });
    demoted.collect()
}
