//! Compares one entry of the map with the principal's access entry, or with the lack of one.

use super::MigrateOptions;
use super::equivalent::equivalent_entry;
use super::row::{Row, Status};
use super::wanted::Wanted;
use crate::access::{AccessEntry, Facts, Lost, Obstacle, Principal};
use crate::aws_auth::node::INSTANCE_TEMPLATE;
use crate::aws_auth::{Entry, PrincipalKey};
use crate::rules::Protection;
use crate::text::{listed, shown};

/// `with_entries_on` is the cluster as it will be once EKS has turned access entries on.
pub fn row(
    today: Protection,
    mapped: &Entry,
    with_entries_on: &Facts,
    options: &MigrateOptions,
) -> Row {
    let facts = today.facts;
    let key = &mapped.principal;
    let arn = mapped.arn.as_str();
    let by_map = today.supposing(mapped);
    if let Some(obstacle) = &by_map.obstacle {
        let why = match obstacle {
            Obstacle::NotInIam => format!("IAM has no such principal{}", facts.did_you_mean(key)),
            _ => format!("{INSTANCE_TEMPLATE} fails the login of anything but an instance"),
        };
        return Row::idle(arn, &why);
    }
    if key.is_matcher() {
        return for_sso_matcher(arn, key, facts);
    }

    let current = today.resolve(key);
    let once_on = today.policy.on(with_entries_on).resolve(key);
    let mut row = if current.entry().is_some() {
        for_existing_entry(today, &by_map, &current, options)
    } else if facts.may_have_unseen_entries() {
        return Row::new(arn, Status::NotChecked)
            .with_note("the access entries could not be listed");
    } else if once_on.entry().is_some() {
        for_entry_that_eks_will_make(arn, &by_map, &once_on)
    } else {
        match equivalent_entry(today, &by_map) {
            Ok(equivalent) => Row::new(arn, Status::Missing)
                .with_entry(equivalent.entry)
                .with_notes(equivalent.notes),
            Err(why) => Row::new(arn, Status::CannotMove).with_note(why),
        }
    };
    if facts.iam.has(key).is_none() {
        mark_unchecked_in_iam(&mut row, key, facts);
    }
    row
}

fn for_sso_matcher(arn: &str, matcher: &PrincipalKey, facts: &Facts) -> Row {
    let row = Row::new(arn, Status::CannotMove).with_note(
        "access entries have nothing like an sso matcher. \
         List each role in the map by its ARN, in its place",
    );
    let Some(iam) = facts.iam.seen() else {
        return row;
    };
    let roles = listed(iam.matched_by(matcher).map(|role| role.arn.as_str()), 5);
    if roles.is_empty() {
        return row;
    }
    row.with_note(format!("it matches {roles}"))
}

fn for_entry_that_eks_will_make(arn: &str, by_map: &Principal, once_on: &Principal) -> Row {
    // An admin can do everything, so it does not miss a group or a username.
    if !once_on.is_admin()
        && let Some(loss) = by_map.real_losses(once_on).first()
    {
        return Row::new(arn, Status::CannotMove).with_note(format!(
            "turning access entries on makes EKS give it one at once, and {}. \
             Give whoever needs that a role of their own first",
            loss.words
        ));
    }
    Row::new(arn, Status::Missing)
        .with_note("EKS makes its entry when access entries are turned on")
}

fn for_existing_entry(
    today: Protection,
    by_map: &Principal,
    current: &Principal,
    options: &MigrateOptions,
) -> Row {
    let arn = by_map.arn();
    let different = Row::new(arn, Status::Different);
    if current.is_unusable() {
        return different.with_note(
            "its access entry is older than the principal, so it lets nobody in. \
             Delete the entry, and run this again",
        );
    }
    if current.entry().is_some_and(AccessEntry::is_made_by_rescue) {
        return different.with_note(
            "its access entry is the one that aws-auth-guard rescue made. \
             Delete that, and run this again",
        );
    }
    let losses = by_map.real_losses(current);
    let is_in_doubt = losses
        .iter()
        .any(|loss| !loss.is_certain && loss.of != Lost::Node);
    let existing = match Wanted::existing(current) {
        Some(existing) if !is_in_doubt => existing,
        _ => {
            return Row::new(arn, Status::NotChecked)
                .with_note("what its access entry grants could not be read");
        }
    };
    let Some(loss) = losses.first() else {
        return Row::new(arn, Status::Covered)
            .with_entry(existing)
            .with_notes(note_on_username(by_map, current));
    };

    let different = different.with_note(&loss.words);
    let equivalent = match equivalent_entry(today, by_map) {
        Ok(equivalent) => equivalent,
        Err(why) => return different.with_note(why),
    };
    if !equivalent.entry.is_standard() || !existing.is_standard() {
        different.with_note("a type cannot be changed. Delete the entry, and run this again")
    } else if options.raised.contains(&by_map.key) {
        different
            .with_entry(existing.raised_to(equivalent.entry))
            .with_notes(equivalent.notes)
    } else {
        different.with_entry(existing).with_note(
            "the entry decides already, and the map may be the stale one. Name it with --raise to \
             add what the map has, or with --accept to leave it so",
        )
    }
}

/// A new username that costs no rights is still worth a note, since it shows in audit logs.
fn note_on_username(by_map: &Principal, current: &Principal) -> Option<String> {
    let old = by_map.username.as_deref()?;
    let new = current.username.as_deref()?;
    if by_map.node.is_granted() || old.is_empty() || by_map.filled(old) == new {
        return None;
    }
    Some(format!(
        "its username is \"{}\", not \"{}\"",
        shown(new),
        shown(old)
    ))
}

fn mark_unchecked_in_iam(row: &mut Row, key: &PrincipalKey, facts: &Facts) {
    row.notes.push(
        "it was not checked in IAM, so it may not exist, \
         and a role may have a path that its entry needs"
            .to_owned(),
    );
    // The access entry may belong to an earlier role of this name. A role in another account can
    // never be checked, so it does not hold up the switch.
    let cluster_account = facts
        .cluster()
        .and_then(|cluster| cluster.account.as_deref());
    if row.status == Status::Covered && key.account() == cluster_account {
        row.status = Status::NotChecked;
        row.blocks_switch = true;
    }
}
