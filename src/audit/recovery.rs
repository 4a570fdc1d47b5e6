//! Which saved version `restore` puts back when it is not told.

use anyhow::Result;
use jiff::Timestamp;

use super::Version;
use super::version::Outcome;
use crate::aws_auth::Entry;
use crate::cluster::Situation;
use crate::cluster::live::Snapshot;

struct OpenLoss<'a> {
    last_good: &'a Version,
    had: Entry,
}

/// The version before the earliest loss that was neither approved nor since repaired.
/// `versions` run from oldest to newest.
pub fn last_good<'a>(
    versions: &'a [Version],
    live: &Snapshot,
    situation: &Situation,
    now: Timestamp,
) -> Result<Option<&'a Version>> {
    // With the guard down, the history has not heard of the last change.
    let unsaved = Version::after(versions.last(), live, now)?;
    let mut open: Vec<OpenLoss> = Vec::new();
    for (previous, version) in versions.iter().zip(versions.iter().skip(1).chain([&unsaved])) {
        let may_be_unapproved =
            std::ptr::eq(version, &unsaved) || !matches!(version.outcome, Outcome::Harmless | Outcome::Approved);
        version.rejudge(previous, situation, |write, decision| {
            let protection = situation.protection();
            open.retain(|loss| {
                protection.losses(&loss.had, write.after.mapped().get(&loss.had.principal), protection).next().is_some()
            });
            let lost = decision.standing().filter(|_| may_be_unapproved).filter_map(|finding| {
                Some(OpenLoss {
                    last_good: previous,
                    had: write.before.mapped().get(&finding.principal_key()?)?.clone(),
                })
            });
            open.extend(lost);
        })?;
    }
    Ok(open.first().map(|loss| loss.last_good))
}
