//! Designs the access entry that grants what one entry of the map grants.
//!
//! An error in this module is a sentence that tells the user why no such entry can exist.

use std::collections::BTreeSet;

use super::wanted::Wanted;
use crate::access::{EntryType, NodeKind, Principal, unusable_username};
use crate::aws_auth::edit::NewEntry;
use crate::aws_auth::node::{INSTANCE_TEMPLATE, MASTERS};
use crate::rules::Protection;
use crate::text::shown;

pub struct Equivalent {
    pub entry: Wanted,
    /// What the entry does not keep, and why that does no harm.
    pub notes: Vec<String>,
}

/// `mapped` is the principal as the map alone would let it in.
pub fn equivalent_entry(today: Protection, mapped: &Principal) -> Result<Equivalent, String> {
    if !today.facts.mapped().twins(&mapped.key).is_empty() {
        return Err("it has entries that differ only in letter case, \
                    and the authenticator picks one at random. Merge them"
            .to_owned());
    }
    let mut notes = Vec::new();
    let entry_type = entry_type(mapped)?;
    let groups = groups(mapped, &mut notes)?;
    let username = username(mapped, &mut notes)?;
    if mapped.node_kind() == NodeKind::SessionNamed {
        notes.push(
            "no node shows its kind. \
             For nodes that are named by their instance ID, make the type EC2"
                .to_owned(),
        );
    }
    // An admin needs the policy unless a binding of a kept group or username makes it one.
    let kept = NewEntry {
        arn: mapped.arn().to_owned(),
        username: username.clone().unwrap_or_default(),
        groups: groups.clone(),
    };
    let admin_policy = mapped.is_admin() && !today.supposing(&kept.as_entry()).is_admin();
    let entry = Wanted {
        principal_arn: mapped.iam_arn().as_str().to_owned(),
        entry_type: entry_type.name().to_owned(),
        groups,
        username,
        admin_policy,
        exists: false,
        needs_update: false,
        policy_exists: false,
    };
    Ok(Equivalent { entry, notes })
}

fn entry_type(mapped: &Principal) -> Result<EntryType, String> {
    if !mapped.is_for_nodes() {
        if mapped
            .map_entry()
            .is_some_and(|entry| entry.is_for_instances())
        {
            return Err(format!(
                "no access entry of its kind can have {INSTANCE_TEMPLATE}. \
                 Change that in the map first"
            ));
        }
        return Ok(EntryType::Standard);
    }
    if mapped.admin.is_granted() {
        return Err(
            "it is both a node and an admin, and an access entry is one or the other. \
                    Give the admins a role of their own"
                .to_owned(),
        );
    }
    let kind = mapped.node_kind();
    if !mapped.is_node() {
        return Err(format!(
            "its username or its groups are not a node's of its kind, so an entry of type {kind} \
             would grant what the map does not. Mend it in the map first, or make that entry \
             yourself"
        ));
    }
    Ok(kind.entry_type())
}

/// The groups that the entry must list, which leaves out those that its type or policy implies.
fn groups(mapped: &Principal, notes: &mut Vec<String>) -> Result<Vec<String>, String> {
    let is_admin = mapped.is_admin();
    let mut distinct: BTreeSet<&str> = mapped
        .groups
        .into_iter()
        .flatten()
        .map(String::as_str)
        .collect();
    distinct.remove("");
    let mut groups = Vec::new();
    for group in distinct {
        if mapped.is_implied_by_an_entry(group, is_admin) {
            if is_admin && group != MASTERS {
                notes.push(format!(
                    "the group {} is left out, since EKS refuses it and an admin needs no more",
                    shown(group)
                ));
            }
            continue;
        }
        let group = mapped.filled(group).into_owned();
        if group.contains("{{") {
            return Err(format!(
                "an access entry's groups take no templates, as {} has. Use a fixed name",
                shown(&group)
            ));
        }
        groups.push(group);
    }
    Ok(groups)
}

/// The username that the entry must set. `None` leaves it to EKS.
fn username(mapped: &Principal, notes: &mut Vec<String>) -> Result<Option<String>, String> {
    let written = mapped.username.as_deref().unwrap_or_default();
    if written.is_empty() || mapped.is_node() {
        return Ok(None);
    }
    let username = mapped.filled(written).into_owned();
    let Some(why) = unusable_username(&username) else {
        return Ok(Some(username));
    };
    let problem = format!("its username \"{}\" cannot be kept: {why}", shown(written));
    let why_harmless = if mapped.is_admin() {
        "As an admin it needs none"
    } else if mapped.can_spare_its_username() {
        "No binding names it"
    } else {
        return Err(format!(
            "{problem}. A binding may name it, so change it in the map first, and any such binding"
        ));
    };
    notes.push(format!(
        "{problem}. {why_harmless}, so EKS will name it by its ARN"
    ));
    Ok(None)
}
