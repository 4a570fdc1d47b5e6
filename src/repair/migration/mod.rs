//! Works out how to move each principal in the map to an equivalent access entry, and whether the
//! cluster can switch to the `API` mode without anyone losing access.

mod equivalent;
mod row;
mod status;
#[cfg(test)]
mod tests;
mod wanted;

use serde::Serialize;

pub use row::{Row, Status};
pub use wanted::Wanted;

use crate::access::{AuthMode, Facts, Lost, Principal};
use crate::aws_auth::PrincipalKey;
use crate::rules::Protection;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum NextStep {
    TurnOnEntries,
    MendMap,
    CreateEntries,
    ResolveByHand,
    CheckWhatWasNot,
    AddAdmin,
    Switch,
    Done,
}

#[derive(Default)]
pub struct MigrateOptions {
    /// The principals whose access is meant to differ after the switch (`--accept`).
    pub accepted: Vec<PrincipalKey>,
    /// The principals whose existing access entry should gain what the map has (`--raise`).
    pub raised: Vec<PrincipalKey>,
}

pub struct Migration {
    pub rows: Vec<Row>,
    pub next: NextStep,
}

impl Protection<'_> {
    pub fn migration(self, options: &MigrateOptions) -> Migration {
        let map = self.facts.mapped();
        let with_entries_on = self.with_entries_on();
        let mut rows = Vec::new();
        for (_, entry) in map.principals() {
            rows.push(status::row(self, entry, &with_entries_on, options));
        }
        for entry in map.never_matching.iter().rev() {
            rows.push(Row::idle(&entry.arn, entry.flaw.unwrap_or_default()));
        }
        for account in &map.accounts {
            rows.push(Row::new(&format!("account {account}"), Status::CannotMove).with_note(
                "access entries have nothing like mapAccounts. Give each principal that gets in \
                 by it an entry, then remove the account from the map",
            ));
        }
        for row in &mut rows {
            if row.status != Status::NotChecked && options.accepted.contains(&row.key()) {
                row.accept();
            }
        }
        withdraw_unsound_entries(self, &mut rows);
        let next = next_step(self, &rows);
        Migration { rows, next }
    }

    /// The facts once the entries of these rows are applied.
    pub fn migrated(self, rows: &[Row]) -> Facts {
        self.with_entries_on().with_eks(|eks| {
            for entry in rows.iter().filter_map(|row| row.entry.as_ref()) {
                entry.apply_to(eks);
            }
        })
    }
}

/// Applies the proposed entries to a copy of the facts, and withdraws each one that fails there.
fn withdraw_unsound_entries(today: Protection, rows: &mut [Row]) {
    let migrated = today.migrated(rows);
    for row in rows {
        if let Some(entry) = &row.entry
            && entry.changes_anything()
            && let Some(flaw) = flaw_of(entry, &row.key(), today, &migrated)
        {
            let status = if entry.exists {
                Status::Different
            } else {
                Status::CannotMove
            };
            *row = Row::new(&row.arn, status).with_note(flaw);
        }
    }
}

/// Why EKS would refuse a proposed entry, or how it would differ from what the map grants.
fn flaw_of(
    entry: &Wanted,
    key: &PrincipalKey,
    today: Protection,
    migrated: &Facts,
) -> Option<String> {
    for planned in migrated.eks.seen()?.entries_of(Some(key)) {
        if let Some(refusal) = migrated.refusal_of_entry(planned) {
            return Some(format!("EKS would refuse its entry: {refusal}"));
        }
    }
    let by_map = today.by_map_alone(key);
    let by_entry = today.policy.on(migrated).resolve(key);
    for loss in by_map.real_losses(&by_entry) {
        // An existing entry keeps its username on purpose.
        let is_intended = entry.exists && loss.of == Lost::Username;
        if !is_intended {
            return Some(format!("no entry is equivalent: {}", loss.words));
        }
    }
    let differs =
        by_entry.is_admin() != by_map.is_admin() || by_entry.is_node() != by_map.is_node();
    if differs && !entry.exists {
        return Some("an access entry would grant what the map does not".to_owned());
    }
    None
}

fn next_step(today: Protection, rows: &[Row]) -> NextStep {
    let facts = today.facts;
    let blocking: Vec<&Row> = rows.iter().filter(|row| row.blocks_switch).collect();
    let has_entry_to_apply = |row: &&Row| row.entry.as_ref().is_some_and(Wanted::changes_anything);
    if !facts.map_may_count() {
        NextStep::Done
    } else if !facts.mapped().is_readable() {
        NextStep::MendMap
    } else if facts.mode() == Some(AuthMode::ConfigMap) {
        NextStep::TurnOnEntries
    } else if blocking.iter().any(has_entry_to_apply) {
        NextStep::CreateEntries
    } else if blocking.iter().any(|row| row.status != Status::NotChecked) {
        NextStep::ResolveByHand
    } else if !blocking.is_empty() || !facts.map.is_whole() || facts.may_have_unseen_entries() {
        NextStep::CheckWhatWasNot
    } else {
        switch_if_an_admin_remains(today)
    }
}

/// The switch cannot be undone, so an admin must be proved to get in without the map.
fn switch_if_an_admin_remains(today: Protection) -> NextStep {
    let switched = today.facts.in_mode(AuthMode::Api);
    let admins: Vec<Principal> = today.policy.on(&switched).possible_admins().collect();
    if admins.is_empty() {
        NextStep::AddAdmin
    } else if admins
        .iter()
        .any(|admin| admin.is_admin() && admin.gets_in == Some(true))
    {
        NextStep::Switch
    } else {
        NextStep::CheckWhatWasNot
    }
}
