//! Why a principal's entry no longer gives it what it had, in words that point at the line to mend.

use std::collections::HashMap;

use crate::aws_auth::{Defect, DefectKind, Entry, PrincipalKey};
use crate::pattern::Pattern;
use crate::rules::comparison::Comparison;

/// Each is compared with each lost principal.
const MAX_LOOKALIKES: usize = 16;
/// The longest name that IAM issues.
const MAX_NAME_BYTES: usize = 64;

pub struct Causes<'a> {
    comparison: &'a Comparison<'a>,
    by_name: HashMap<String, &'a Defect>,
    /// New entries that can never match, each with its bare name.
    dead: Vec<(String, &'a Defect)>,
}

impl<'a> Causes<'a> {
    pub fn new(comparison: &'a Comparison<'a>) -> Self {
        let mut causes = Self {
            comparison,
            by_name: HashMap::new(),
            dead: Vec::new(),
        };
        for defect in comparison.new_defects() {
            let Some(key) = defect.principal_key() else {
                continue;
            };
            if matches!(defect.kind, DefectKind::NeverMatches(_))
                && causes.dead.len() < MAX_LOOKALIKES
            {
                causes.dead.push((key.name().to_owned(), defect));
            }
            causes
                .by_name
                .entry(bare_name(&key).to_owned())
                .or_insert(defect);
        }
        causes
    }

    pub fn of(&self, old: &Entry, new: Option<&Entry>) -> String {
        let Some(document) = self.comparison.write.new_map() else {
            return "removed, since the map is deleted".to_owned();
        };
        if self.comparison.after.unreadable(old.key).is_some() {
            return format!("{} is unreadable", old.key);
        }
        let defect = self.by_name.get(bare_name(&old.principal)).copied();
        match (
            defect.or_else(|| self.lookalike(&old.principal).filter(|_| new.is_none())),
            new,
        ) {
            (Some(defect), _) if matches!(defect.kind, DefectKind::NeverMatches(_)) => {
                format!("replaced by {defect}")
            }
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

    /// A wildcard or a placeholder for part of the name, a session of the role, or a slip of the hand.
    fn lookalike(&self, lost: &PrincipalKey) -> Option<&'a Defect> {
        let lost = lost.name();
        let resembles = |(name, defect): &&(String, &Defect)| {
            let stem = name
                .split(['$', '{', '<', '?', '[', '%'])
                .next()
                .filter(|stem| stem.len() < name.len());
            let is_session = defect
                .principal_key()
                .is_some_and(|key| key.as_str().split('/').nth(1) == Some(lost));
            (name.contains('*') && Pattern::new(&name.replace(".*", "*")).matches(lost))
                || stem.is_some_and(|stem| !stem.is_empty() && lost.starts_with(stem))
                || is_session
                || (name.len().max(lost.len()) <= MAX_NAME_BYTES
                    && strsim::osa_distance(name, lost) <= lost.len() / 4)
        };
        self.dead.iter().find(resembles).map(|(_, defect)| *defect)
    }
}

/// So that an ARN spoilt by a path, a space or an instance profile is still traced.
fn bare_name(key: &PrincipalKey) -> &str {
    key.name()
        .trim_matches(|c: char| !c.is_ascii_alphanumeric())
}
