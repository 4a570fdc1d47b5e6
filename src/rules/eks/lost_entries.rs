//! An access entry may be all that lets a node or an admin in, and nothing in the cluster guards it.

use super::SUPPLY_THE_MAP;
use crate::access::{AccessEntry, AuthMode, EntryType};
use crate::aws_auth::{Key, PrincipalKey};
use crate::rules::Comparison;
use crate::rules::finding::{Finding, Kind, Severity};

pub fn findings(comparison: &Comparison) -> Vec<Finding> {
    let entries = comparison.write.before.access_entries();
    entries
        .filter_map(|(key, old)| lost_node(comparison, key, old).or_else(|| lost_admin(comparison, key, old)))
        .collect()
}

fn lost_node(comparison: &Comparison, key: &PrincipalKey, old: &AccessEntry) -> Option<Finding> {
    let after = comparison.write.after;
    let old_type = old.entry_type.as_ref().filter(|old_type| old_type.is_node())?;
    let may_serve = |entry: &AccessEntry| entry.entry_type.as_ref().is_none_or(|new| new.serves_nodes_of(old_type));
    if after.iam.seen().is_some_and(|iam| iam.is_gone(key)) {
        return None;
    }
    let mapped = comparison.after.get(key).filter(|mapped| mapped.is_node() && after.map_may_count());
    let map_serves = mapped
        .is_some_and(|mapped| mapped.has_working_node_username() && EntryType::for_node(mapped).contains(old_type));
    let knows_roles = after.map.is_whole() || after.document().is_some_and(|map| map.text(Key::Roles).is_some());
    let keep = "Keep the entry until those nodes are gone.";
    let (severity, fate, advice) = match after.access_entry(key).map(|new| (new, &new.entry_type)) {
        Some((_, None)) => (Severity::Warning, "gets a type that is unknown until apply".to_owned(), keep.to_owned()),
        Some((new, _)) if may_serve(new) => return None,
        // The rule about hidden entries reports it.
        Some((_, Some(new))) if mapped.is_some_and(|mapped| !EntryType::for_node(mapped).contains(new)) => return None,
        Some((_, Some(new))) => (Severity::Blocked, format!("becomes {new}"), keep.to_owned()),
        None if map_serves && after.mode() == Some(AuthMode::Both) => return None,
        None => {
            let doubt = if after.nameless_access_entries().any(may_serve) {
                Some(
                    "A new entry, whose principal is unknown until apply, may be for the same role. Apply it first."
                        .to_owned(),
                )
            } else if map_serves {
                Some("aws-auth lists the role, which helps unless the mode is API. Add an aws_eks_cluster data source to show the mode.".to_owned())
            } else {
                (after.map_may_count() && !knows_roles)
                    .then(|| format!("aws-auth may still let them in. {SUPPLY_THE_MAP}."))
            };
            let severity = if doubt.is_some() { Severity::Warning } else { Severity::Blocked };
            (severity, "is destroyed".to_owned(), doubt.unwrap_or_else(|| format!("Nothing else lets them in. {keep}")))
        }
    };
    let facts = format!(
        "The {old_type} access entry of {} {fate}, and the nodes that use the role get in by it.",
        old.principal.as_ref()?
    );
    Some(comparison.loss(key, severity, Kind::NodeAccessEntryLost, &old.origin, &facts, &advice))
}

fn lost_admin(comparison: &Comparison, key: &PrincipalKey, old: &AccessEntry) -> Option<Finding> {
    let Comparison { write, after, was, will_be, .. } = comparison;
    let stays_by_entry = write.after.access_entry(key).is_some_and(|new| will_be.is_admin_by_entry(key, new));
    // Then either the map takes over, or the rule about hidden entries reports it.
    let is_in_map = write.after.map_may_count() && after.get(key).is_some_and(|mapped| will_be.is_admin(mapped));
    if !was.is_admin_by_entry(key, old) || stays_by_entry || is_in_map {
        return None;
    }
    let facts = format!(
        "{} is an admin by an access entry now, and the plan does not show that it stays one.",
        old.principal.as_ref()?
    );
    let advice = "Check that another admin can get in.";
    Some(comparison.loss(key, Severity::Warning, Kind::AdminAccessEntryLost, &old.origin, &facts, advice))
}
