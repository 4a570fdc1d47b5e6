//! Access entries as commands for the AWS CLI.

use super::comments::remarks;
use crate::access::ADMIN_POLICY;
use crate::repair::migration::{Row, Wanted};
use crate::sources::aws::Place;
use crate::sources::aws::commands::EntryFields;

pub fn commands(entry: &Wanted, place: &Place) -> Vec<String> {
    let (principal, entry_type) = (entry.principal(), Some(entry.entry_type.as_str()));
    let fields = EntryFields {
        entry_type,
        groups: &entry.groups,
        username: entry.username.as_deref(),
    };
    [
        (!entry.exists).then(|| place.create_entry(&principal, &fields)),
        entry
            .needs_update
            .then(|| place.update_entry(&principal, &fields)),
        entry
            .needs_policy()
            .then(|| place.attach_policy(&principal, ADMIN_POLICY, &[])),
    ]
    .into_iter()
    .flatten()
    .collect()
}

pub fn aws_cli(entries: &[(&Row, &Wanted)], place: &Place) -> String {
    let changing = entries.iter().filter(|(_, entry)| entry.changes_anything());
    let blocks = changing.map(|(row, entry)| {
        format!(
            "\n{}{}\n",
            remarks("", row),
            commands(entry, place).join("\n")
        )
    });
    format!("set -eu\nexport AWS_PAGER=\n{}", blocks.collect::<String>())
}
