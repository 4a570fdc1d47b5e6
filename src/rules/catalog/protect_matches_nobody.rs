//! A misspelt `--protect` protects nobody, and nothing else would say so.

use super::Rule;
use crate::access::Principal;
use crate::aws_auth::PrincipalKey;
use crate::pattern::Pattern;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::gate::ProposedChange;
use crate::rules::severity::Severity;
use crate::text::shown;

pub const RULE: Definition = Definition {
    name: "protect_matches_nobody",
    family: Family::Change,
    severity: Severity::Warning,
    meaning: "A --protect pattern matches nobody, and nearly matches someone.",
    detail: "The finding names both. The name differs by a typo, or is the same in another \
        account or path.",
    remedy: "Correct the pattern.",
    checks: &[Check::Change(findings)],
};

/// No more than this many typos are taken for a misspelling.
const MAX_TYPOS: usize = 2;

fn findings(change: &ProposedChange) -> Vec<Finding> {
    if change.policy.protect.is_empty() {
        return Vec::new();
    }
    let everyone: Vec<Principal> = change
        .was
        .everyone()
        .chain(change.will_be.everyone())
        .collect();
    let mut findings = Vec::new();
    for pattern in &change.policy.protect {
        let alone = std::slice::from_ref(pattern);
        if everyone
            .iter()
            .any(|principal| principal.matched_by(alone).is_some())
        {
            continue;
        }
        let nearest = everyone
            .iter()
            .filter(|principal| change.policy.pinned_by(principal).is_none())
            .filter_map(|principal| Some((typos(pattern, &principal.key)?, principal)))
            .min_by_key(|(typos, _)| *typos);
        if let Some((_, principal)) = nearest {
            let message = format!(
                "--protect {} matches nobody, and nearly matches {}.",
                shown(pattern.as_str()),
                shown(principal.arn())
            );
            let finding = Finding::new(Rule::ProtectMatchesNobody, message);
            findings
                .push(finding.remedied("If that is the one that you mean, correct the pattern."));
        }
    }
    findings
}

/// Counts the typos between the name in the pattern and the principal's, if they are few. With none,
/// the mistake is in the account, the path, or the choice of role or user.
fn typos(pattern: &Pattern, key: &PrincipalKey) -> Option<usize> {
    let written = pattern.as_str().rsplit('/').next()?;
    let name = key.name();
    let count = match written.split_once('*') {
        None => strsim::osa_distance(written, name),
        Some(("", _)) => return None,
        // A typo may make the part before the wildcard longer or shorter than it is in the name.
        Some((stem, _)) => (stem.len().saturating_sub(1)..=stem.len() + 1)
            .filter_map(|length| name.get(..length))
            .map(|start| strsim::osa_distance(stem, start))
            .min()?,
    };
    let length = written.trim_end_matches('*').len().max(3);
    let most = MAX_TYPOS.min(length / 3);
    if count <= most { Some(count) } else { None }
}
