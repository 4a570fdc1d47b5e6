//! The annotations that approve a loss, and why one that is present does not count.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};

use super::{Pattern, Write};
use crate::aws_auth::{Annotations, AuthMap, arn};
use crate::text::{listed, shown};

const MAX_WILDCARD_LIFE: SignedDuration = SignedDuration::from_hours(24);
/// Each pattern is tried on each loss.
const MAX_PATTERNS: usize = 64;
const MAX_PATTERN_BYTES: usize = 256;

/// What one object's `allow-removal` approves right now.
#[derive(Default)]
pub struct Approval {
    named: HashSet<String>,
    patterns: Vec<Pattern>,
    /// Why all or part of it does not count.
    pub flaws: Vec<String>,
}

impl Approval {
    /// `is_principal` settles whether a comma or a `*` is part of an ARN's own spelling.
    pub fn read(annotations: &Annotations, now: Timestamp, is_principal: impl Fn(&str) -> bool) -> Self {
        let mut approval = Self::default();
        let Some(value) = &annotations.allow_removal else { return approval };
        let end = match annotations.allow_until.as_deref().map(|text| end_time(text, now)).transpose() {
            Ok(end) => end,
            Err(flaw) => return Self { flaws: vec![flaw], ..approval },
        };
        let value = arn::key(value);
        let mut strays = Vec::new();
        for item in value.split_whitespace().flat_map(|word| split_at_commas(word, &is_principal)) {
            if item.contains('*') && !is_principal(item) {
                approval.patterns.push(Pattern::new(item));
            } else if item.starts_with("arn:") || item.starts_with(arn::SSO_PREFIX) {
                approval.named.insert(item.to_owned());
            } else {
                strays.push(item);
            }
        }
        if !strays.is_empty() {
            approval.flaws.push(format!("allow-removal must list ARNs, so \"{}\" lifts nothing", listed(strays, 3)));
        }
        if let Some(flaw) = pattern_flaw(&approval.patterns, end, now) {
            approval.patterns.clear();
            approval.flaws.push(flaw);
        }
        approval
    }

    /// For one map on its own, and not for a write between two.
    pub fn on_map(annotations: &Annotations, access: &AuthMap, now: Timestamp) -> Self {
        Self::read(annotations, now, |key| access.get(key).is_some())
    }

    pub fn names(&self, key: &str) -> bool {
        self.named.contains(key)
    }

    pub fn covers(&self, key: &str) -> bool {
        self.names(key) || self.patterns.iter().any(|pattern| pattern.matches(key))
    }

    pub fn is_armed(&self) -> bool {
        !self.named.is_empty() || !self.patterns.is_empty()
    }
}

fn end_time(text: &str, now: Timestamp) -> Result<Timestamp, String> {
    let text = text.trim();
    // jiff also takes ISO 8601's shorter forms, which RFC 3339 does not.
    let is_in_full =
        text.get(16..17) == Some(":") && (text.ends_with(['Z', 'z']) || text.bytes().nth_back(2) == Some(b':'));
    match text.parse::<Timestamp>() {
        Ok(end) if is_in_full && end > now => Ok(end),
        Ok(end) if is_in_full => Err(format!("allow-removal expired at {end} (allow-until)")),
        _ => Err(format!(
            "allow-removal is void because allow-until \"{}\" is not an RFC 3339 time such as {now:.0}",
            shown(text)
        )),
    }
}

fn pattern_flaw(patterns: &[Pattern], end: Option<Timestamp>, now: Timestamp) -> Option<String> {
    if patterns.is_empty() {
        None
    } else if end.is_none_or(|end| now.duration_until(end) > MAX_WILDCARD_LIFE) {
        Some("a * pattern in allow-removal counts only with an allow-until at most 24 hours away".to_owned())
    } else if patterns.len() > MAX_PATTERNS || patterns.iter().any(|pattern| pattern.as_str().len() > MAX_PATTERN_BYTES)
    {
        Some(format!("allow-removal is past the limit of {MAX_PATTERNS} * patterns of {MAX_PATTERN_BYTES} bytes each"))
    } else {
        None
    }
}

/// A comma parts two items only where another item starts after it, since a name may hold one.
fn split_at_commas<'a>(word: &'a str, is_principal: &impl Fn(&str) -> bool) -> Vec<&'a str> {
    if !word.contains(',') || is_principal(word) {
        return vec![word];
    }
    let starts_an_item = |rest: &str| ["arn:", arn::SSO_PREFIX, "*"].iter().any(|start| rest.starts_with(start));
    let mut items = Vec::new();
    let mut start = 0;
    for end in word.match_indices(',').map(|(index, _)| index).chain([word.len()]) {
        if word.get(end + 1..).is_none_or(|rest| rest.is_empty() || starts_an_item(rest)) {
            let item = word.get(start..end).unwrap_or_default();
            items.push(if is_principal(item) { item } else { item.trim_matches(',') });
            start = end + 1;
        }
    }
    items.retain(|item| !item.is_empty());
    items
}

/// The reason, if this very write gives break-glass a new, non-empty value. The chart's fail-open
/// lane tests the same thing.
pub fn break_glass<'a>(write: &Write<'a>) -> Option<&'a str> {
    let old = write.old.and_then(|old| old.annotations.break_glass.as_deref());
    write.new?.annotations.break_glass.as_deref().filter(|&new| !new.is_empty() && Some(new) != old)
}

/// Why a break-glass that is present lifted nothing.
pub fn break_glass_flaw(write: &Write) -> Option<&'static str> {
    let old = write.old.and_then(|old| old.annotations.break_glass.as_deref());
    match (old, write.new.map(|new| new.annotations.break_glass.as_deref())) {
        (None, None | Some(None)) => None,
        (Some(_), None) => Some("break-glass never covers a delete"),
        (Some(_), Some(None)) => Some("removing break-glass lifts nothing"),
        (_, Some(Some(""))) => Some("break-glass needs a reason as its value"),
        (_, Some(Some(_))) => {
            Some("break-glass counts only in the write that gives it a new value, and this one is left over")
        }
    }
}
