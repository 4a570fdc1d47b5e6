//! Which saved version `restore` puts back when it is not told.

use anyhow::Result;
use jiff::Timestamp;

use super::Version;
use super::version::Outcome;
use crate::aws_auth::Entry;
use crate::cluster::live::Snapshot;
use crate::policy::Policy;

struct OpenLoss<'a> {
    last_good: &'a Version,
    key: String,
    had: Entry,
}

/// The version before the earliest loss that was neither approved nor since repaired.
/// `versions` run from oldest to newest.
pub fn last_good<'a>(
    versions: &'a [Version],
    live: &Snapshot,
    policy: &Policy,
    now: Timestamp,
) -> Result<Option<&'a Version>> {
    // With the guard down, the history has not heard of the last change.
    let unsaved = Version::after(versions.last(), live, now)?;
    let mut open: Vec<OpenLoss> = Vec::new();
    for (previous, version) in versions.iter().zip(versions.iter().skip(1).chain([&unsaved])) {
        let may_be_unapproved =
            std::ptr::eq(version, &unsaved) || !matches!(version.outcome, Outcome::Harmless | Outcome::Approved);
        version.rejudge(previous, policy, |_, decision| {
            open.retain(|loss| policy.losses(&loss.key, &loss.had, decision.after.get(&loss.key)).next().is_some());
            let lost = decision.standing().filter(|_| may_be_unapproved).filter_map(|finding| {
                let key = finding.principal_key()?;
                Some(OpenLoss { last_good: previous, had: decision.before.get(&key)?.clone(), key })
            });
            open.extend(lost);
        })?;
    }
    Ok(open.first().map(|loss| loss.last_good))
}
