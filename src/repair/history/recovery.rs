//! What `restore` puts back, and what it leaves alone. No I/O.

use std::collections::HashSet;

use anyhow::{Context, Result};

use super::open_losses::{LossyVersion, Versions};
use super::version::Outcome;
use crate::aws_auth::{AuthMap, PrincipalKey};
use crate::repair::harm::EarlierGrant;
use crate::rules::{ClusterState, Finding, Protection};

/// Oldest loss first, since that is what a principal had before any of the damage.
#[derive(Default)]
pub struct Selection {
    pub returning: Vec<EarlierGrant>,
    /// The version that the earliest of them comes from.
    pub last_good: Option<u64>,
}

/// The latest version with an open loss and such versions directly before it, or all of them.
pub fn of_lossy_versions(lossy: &[LossyVersion], all: bool) -> Selection {
    let is_a_break =
        |pair: &[LossyVersion]| matches!(pair, [earlier, later] if !all && later.last_good != earlier.version);
    let start = lossy.windows(2).rposition(is_a_break).map_or(0, |index| index + 1);
    let chosen = lossy.get(start..).unwrap_or_default();
    Selection {
        returning: chosen.iter().flat_map(|lossy_version| &lossy_version.losses).map(|loss| loss.had.clone()).collect(),
        last_good: chosen.first().map(|lossy_version| lossy_version.last_good),
    }
}

/// The latest loss, if break-glass alone approved it: its version, and who is still missing.
/// Such a loss is not open, but it may well be a slip.
pub fn forced_out(versions: &Versions, state: &ClusterState, live: Protection) -> Option<(u64, Vec<EarlierGrant>)> {
    let version = versions.values().rev().find(|version| version.outcome != Outcome::Harmless)?;
    let previous = versions.get(&version.follows())?;
    version.break_glass_after(previous).filter(|_| version.outcome == Outcome::Approved)?;
    let missing = version.rejudge(previous, state, |write, decision| {
        let standing = decision.violations.iter().filter(|loss| loss.stands());
        let forced: HashSet<PrincipalKey> = standing.filter_map(Finding::principal_key).collect();
        let harmed = state.policy.harmed(write, &decision).into_iter().map(|(had, _)| had);
        harmed.filter(|had| forced.contains(&had.key()) && !had.is_mended(false, live)).collect()
    });
    Some((version.number, missing.ok()?))
}

/// One principal as it was before its open loss, or else as it last was when it had more than now.
pub fn of_principal(
    key: &PrincipalKey,
    lossy: &[LossyVersion],
    versions: &Versions,
    live: Protection,
) -> Result<Selection> {
    let lost = lossy.iter().find_map(|lossy_version| {
        Some((lossy_version.losses.iter().find(|loss| loss.had.key() == *key)?, lossy_version.last_good))
    });
    if let Some((loss, last_good)) = lost {
        return Ok(Selection { returning: vec![loss.had.clone()], last_good: Some(last_good) });
    }
    let now = live.facts.mapped().get(key);
    for version in versions.values().rev() {
        let document =
            version.document().ok().flatten().filter(|document| document.may_name(std::slice::from_ref(key)));
        let Some(entry) = AuthMap::of(document.as_ref()).get(key).cloned() else { continue };
        if now.is_some_and(|now| now.grants_the_same_as(&entry)) {
            continue;
        }
        let had = EarlierGrant::Entry(entry);
        if had.is_mended(false, live) {
            break;
        }
        return Ok(Selection { returning: vec![had], last_good: Some(version.number) });
    }
    now.map(|_| Selection::default())
        .context("no saved version has an entry for it; to write a new one: aws-auth-guard add")
}
