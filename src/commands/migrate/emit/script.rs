//! Emits access entries as commands for the AWS CLI.

use super::comments::{comment, notes_of};
use crate::access::ADMIN_POLICY;
use crate::repair::migration::{Row, Wanted};
use crate::sources::aws::Place;
use crate::sources::aws::commands::EntryFields;

pub fn aws_cli(entries: &[(&Row, &Wanted)], place: &Place) -> String {
    let mut script = "set -eu\nexport AWS_PAGER=\n".to_owned();
    for (row, entry) in entries {
        if entry.changes_anything() {
            script += &format!("\n{}{}\n", notes_of(row), commands(entry, place).join("\n"));
        }
    }
    script
}

/// For a tool that can only create entries: comments with the commands that change existing ones.
pub fn updates_as_comments(entries: &[(&Row, &Wanted)], place: &Place, heading: &str) -> String {
    let mut comments = String::new();
    for (_, entry) in entries {
        if entry.exists && entry.changes_anything() {
            comments += &comment(heading);
            for command in commands(entry, place) {
                comments += &comment(&command);
            }
        }
    }
    comments
}

fn commands(entry: &Wanted, place: &Place) -> Vec<String> {
    let principal = entry.principal();
    let fields = EntryFields {
        entry_type: Some(&entry.entry_type),
        groups: &entry.groups,
        username: entry.username.as_deref(),
    };
    let mut commands = Vec::new();
    if !entry.exists {
        commands.push(place.create_entry(&principal, &fields));
    }
    if entry.needs_update {
        commands.push(place.update_entry(&principal, &fields));
    }
    if entry.needs_policy() {
        commands.push(place.attach_policy(&principal, ADMIN_POLICY, &[]));
    }
    commands
}
