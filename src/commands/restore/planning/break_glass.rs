//! Points out who was removed under break-glass and is still missing.
//!
//! Such a loss counts as approved, so `restore` does not undo it. But break-glass names nobody and
//! is used in a hurry, so the loss may well be a slip.

use super::whole_version::whole_version_command;
use crate::commands::cluster::saved::Assessed;
use crate::commands::restore::report::restore_command;
use crate::history::{EarlierGrant, Source};
use crate::repair::{LiveRbac, restoration, selection};
use crate::rules::{ClusterState, Protection};
use crate::text::shown;
use crate::typed_text::{Text, text};

/// Gives one note for each principal, with a command that has been tried on the live map.
pub fn notes(assessed: &Assessed) -> Vec<Text> {
    let versions = &assessed.saved.versions;
    let state = ClusterState {
        facts: assessed.state.facts.without_aws(),
        ..assessed.state.clone()
    };
    let live = state.protection();
    let Some((version, previous, missing)) = selection::forced_out(versions, &state, live) else {
        return Vec::new();
    };
    let whole_version = versions
        .get(&previous)
        .map(|previous| whole_version_command(previous, &state))
        .unwrap_or_default();

    let mut notes = Vec::new();
    for had in missing {
        let command = if can_return_by_name(&had, assessed, live) {
            Text::command(restore_command(Source::Map, &had.name()))
        } else {
            whole_version.clone()
        };
        let name = shown(&had.name());
        notes.push(text![
            format!("break-glass let version {version} take access from {name}. "),
            "If that was a slip: ",
            command
        ]);
    }
    notes
}

/// `restore --arn` cannot mend an unreadable map, or take out the entry that demotes the creator.
fn can_return_by_name(had: &EarlierGrant, assessed: &Assessed, live: Protection) -> bool {
    if !live.facts.mapped().is_readable() {
        return false;
    }
    let versions = &assessed.saved.versions;
    let Ok(selection) = assessed.ledger.to_restore_of(&had.key(), versions, live) else {
        return false;
    };
    let last_good = selection
        .last_good
        .and_then(|number| versions.get(&number)?.document().ok()?);
    let no_rbac = LiveRbac::default();
    let Ok(restored) = restoration(live, last_good.as_ref(), &selection.returning, &no_rbac) else {
        return false;
    };
    let after = live.facts.with_map(Some(restored.map.document));
    had.is_mended(false, live.policy.on(&after))
}
