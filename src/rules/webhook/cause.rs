//! Says why a principal's entry no longer gives it what it had, in words that point at the line to
//! correct.

use std::collections::HashMap;

use crate::aws_auth::{Defect, DefectKind, Entry, PrincipalKey};
use crate::pattern::Pattern;
use crate::rules::comparison::Comparison;

/// Each new entry that can never match is compared with each lost principal, so few are kept.
const MAX_LOOKALIKES: usize = 16;
/// IAM issues no longer name.
const MAX_NAME_BYTES: usize = 64;

/// The defects that a write brings in, indexed so that each loss can be traced to one.
pub struct Causes<'a> {
    comparison: &'a Comparison<'a>,
    by_name: HashMap<String, &'a Defect>,
    /// The new entries that can never match.
    never_matching: Vec<(PrincipalKey, &'a Defect)>,
}

impl<'a> Causes<'a> {
    pub fn new(comparison: &'a Comparison<'a>) -> Self {
        let mut by_name = HashMap::new();
        let mut never_matching = Vec::new();
        for defect in comparison.new_defects() {
            let Some(key) = defect.principal_key() else {
                continue;
            };
            by_name.entry(bare_name(&key).to_owned()).or_insert(defect);
            if never_matches(defect) && never_matching.len() < MAX_LOOKALIKES {
                never_matching.push((key, defect));
            }
        }
        Self {
            comparison,
            by_name,
            never_matching,
        }
    }

    pub fn of(&self, old: &Entry, new: Option<&Entry>) -> String {
        let Some(document) = self.comparison.write.new_map() else {
            return "removed, since the map is deleted".to_owned();
        };
        if self.comparison.after.unreadable(old.key).is_some() {
            return format!("{} is unreadable", old.key);
        }
        let mut defect = self.by_name.get(bare_name(&old.principal)).copied();
        if defect.is_none() && new.is_none() {
            defect = self.lookalike(old.principal.name());
        }
        match (defect, new) {
            (Some(defect), _) if never_matches(defect) => format!("replaced by {defect}"),
            (Some(defect), _) => defect.problem(),
            (None, Some(new)) if new.key != old.key => {
                format!("replaced by the entry at {} line {}", new.key, new.line)
            }
            (None, Some(new)) => format!("changed at {} line {}", new.key, new.line),
            (None, None) if document.text(old.key).is_none() => {
                format!("removed with the whole {} key", old.key)
            }
            (None, None) => format!("removed from {}", old.key),
        }
    }

    /// Finds the new entry that was probably meant to stand for the lost name, and cannot.
    fn lookalike(&self, lost: &str) -> Option<&'a Defect> {
        let mut candidates = self.never_matching.iter();
        let (_, defect) = candidates.find(|(key, _)| resembles(key, lost))?;
        Some(defect)
    }
}

fn never_matches(defect: &Defect) -> bool {
    matches!(defect.kind, DefectKind::NeverMatches(_))
}

fn resembles(written: &PrincipalKey, lost: &str) -> bool {
    let name = written.name();
    let is_wildcard = name.contains('*') && Pattern::new(&name.replace(".*", "*")).matches(lost);
    let is_placeholder = name
        .split_once(['$', '{', '<', '?', '[', '%'])
        .is_some_and(|(stem, _)| !stem.is_empty() && lost.starts_with(stem));
    let is_session = written.as_str().split('/').nth(1) == Some(lost);
    let is_typo = || {
        name.len().max(lost.len()) <= MAX_NAME_BYTES
            && strsim::osa_distance(name, lost) <= lost.len() / 4
    };
    is_wildcard || is_placeholder || is_session || is_typo()
}

/// An ARN that a path, a space or an instance profile has spoilt still has the same bare name.
fn bare_name(key: &PrincipalKey) -> &str {
    key.name()
        .trim_matches(|c: char| !c.is_ascii_alphanumeric())
}
