//! The annotations that approve a loss, and why one that is present does not count.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};

use super::write::Write;
use crate::access::{BeforeAfter, Facts};
use crate::aws_auth::{Annotations, AuthMap, Document, PrincipalKey, arn};
use crate::pattern::Pattern;
use crate::text::{listed, shown};

const MAX_WILDCARD_LIFE: SignedDuration = SignedDuration::from_hours(24);
/// Each pattern is tried on each loss.
const MAX_PATTERNS: usize = 64;
const MAX_PATTERN_BYTES: usize = 256;

/// What one object's `allow-removal` approves right now.
#[derive(Default)]
pub struct Approval {
    named: HashSet<PrincipalKey>,
    patterns: Vec<Pattern>,
    /// Why all or part of it does not count.
    pub flaws: Vec<String>,
}

impl Approval {
    /// `is_principal` settles whether a comma or a `*` is part of an ARN's own spelling.
    fn read(
        annotations: &Annotations,
        now: Timestamp,
        is_principal: impl Fn(&str) -> bool,
    ) -> Self {
        let mut approval = Self::default();
        let Some(value) = &annotations.allow_removal else {
            return approval;
        };
        let end = match end_time(annotations, now) {
            Ok(end) => end,
            Err(flaw) => {
                return Self {
                    flaws: vec![flaw],
                    ..approval
                };
            }
        };
        let value = value.to_lowercase();
        let mut strays = Vec::new();
        for item in value
            .split_whitespace()
            .flat_map(|word| split_at_commas(word, &is_principal))
        {
            if item.contains('*') && !is_principal(item) {
                approval.patterns.push(Pattern::new(item));
            } else if item.starts_with("arn:") || item.starts_with(arn::SSO_PREFIX) {
                approval.named.insert(PrincipalKey::of(item));
            } else {
                strays.push(item);
            }
        }
        if !strays.is_empty() {
            approval.flaws.push(format!(
                "allow-removal must list ARNs, so \"{}\" lifts nothing",
                listed(strays, 3)
            ));
        }
        if let Some(flaw) = pattern_flaw(&approval.patterns, end, now) {
            approval.patterns.clear();
            approval.flaws.push(flaw);
        }
        approval
    }

    /// For one map on its own, and not for a write between two.
    pub fn on_map(annotations: &Annotations, map: &AuthMap, now: Timestamp) -> Self {
        Self::read(annotations, now, |arn| {
            map.get(&PrincipalKey::of(arn)).is_some()
        })
    }

    /// The same for a live cluster, whose history may show that part of it is used up.
    pub fn in_cluster(annotations: &Annotations, facts: &Facts, now: Timestamp) -> Self {
        Self::on_map(annotations, facts.mapped(), now).without_used_up(annotations, facts)
    }

    /// Without an end, an approval that someone forgot would lift the next loss too.
    fn without_used_up(mut self, annotations: &Annotations, facts: &Facts) -> Self {
        if annotations.allow_until.is_some() {
            return self;
        }
        let used_up = facts
            .used_up_approvals
            .iter()
            .filter(|key| self.named.remove(*key));
        let arns = listed(used_up.map(PrincipalKey::as_str).collect::<Vec<_>>(), 3);
        if !arns.is_empty() {
            self.flaws.push(format!(
                "allow-removal has no end and is used up for {arns}, which lost its access once and got it back"
            ));
        }
        self
    }

    /// The approval on the old map, and then the one on the new map.
    pub fn around(write: &Write) -> [Self; 2] {
        let BeforeAfter { before, after } = Self::on_both_maps(write);
        [before, after]
    }

    /// Most writers cannot annotate in the same request, so the old map's approval counts too.
    pub fn on_both_maps(write: &Write) -> BeforeAfter<Self> {
        let is_principal = |arn: &str| {
            let key = PrincipalKey::of(arn);
            write
                .before
                .mapped()
                .get(&key)
                .or(write.after.mapped().get(&key))
                .is_some()
        };
        let read = |annotations: &Annotations| {
            Self::read(annotations, write.time, is_principal)
                .without_used_up(annotations, write.before)
        };
        let on = |map: Option<&Document>| map.map(|map| read(&map.annotations)).unwrap_or_default();
        let mut new = on(write.new_map());
        // An end that had passed before this write belongs to an earlier approval, and not to names that it adds.
        if let Some((old_map, new_map)) = write.old_map().zip(write.new_map())
            && old_map.annotations.allow_until == new_map.annotations.allow_until
            && old_map
                .annotations
                .end()
                .is_some_and(|end| end <= write.time)
        {
            let named = |map: &Document| {
                read(&Annotations {
                    allow_until: None,
                    ..map.annotations.clone()
                })
                .named
            };
            new.named = &named(new_map) - &named(old_map);
        }
        BeforeAfter::new(on(write.old_map()), new)
    }

    pub fn names(&self, key: &PrincipalKey) -> bool {
        self.named.contains(key)
    }

    pub fn covers(&self, key: &PrincipalKey) -> bool {
        self.names(key)
            || self
                .patterns
                .iter()
                .any(|pattern| pattern.matches(key.as_str()))
    }

    /// What it approves, in lower case, as items of an `allow-removal`.
    pub fn items(&self) -> impl Iterator<Item = &str> {
        self.named
            .iter()
            .map(PrincipalKey::as_str)
            .chain(self.patterns.iter().map(Pattern::as_str))
    }

    pub fn is_armed(&self) -> bool {
        !self.named.is_empty() || !self.patterns.is_empty()
    }
}

fn end_time(annotations: &Annotations, now: Timestamp) -> Result<Option<Timestamp>, String> {
    match (annotations.end(), &annotations.allow_until) {
        (Some(end), _) if end <= now => {
            Err(format!("allow-removal expired at {end} (allow-until)"))
        }
        (None, Some(text)) => Err(format!(
            "allow-removal is void because allow-until \"{}\" is not an RFC 3339 time such as {now:.0}",
            shown(text.trim())
        )),
        (end, _) => Ok(end),
    }
}

fn pattern_flaw(patterns: &[Pattern], end: Option<Timestamp>, now: Timestamp) -> Option<String> {
    if patterns.is_empty() {
        None
    } else if end.is_none_or(|end| now.duration_until(end) > MAX_WILDCARD_LIFE) {
        Some(
            "a * pattern in allow-removal counts only with an allow-until at most 24 hours away"
                .to_owned(),
        )
    } else if patterns.len() > MAX_PATTERNS
        || patterns
            .iter()
            .any(|pattern| pattern.as_str().len() > MAX_PATTERN_BYTES)
    {
        Some(format!(
            "allow-removal is past the limit of {MAX_PATTERNS} * patterns of {MAX_PATTERN_BYTES} bytes each"
        ))
    } else {
        None
    }
}

/// A comma parts two items only where another item starts after it, since a name may hold one.
fn split_at_commas<'a>(word: &'a str, is_principal: &impl Fn(&str) -> bool) -> Vec<&'a str> {
    if !word.contains(',') || is_principal(word) {
        return vec![word];
    }
    let starts_an_item = |rest: &str| {
        ["arn:", arn::SSO_PREFIX, "*"]
            .iter()
            .any(|start| rest.starts_with(start))
    };
    let mut items = Vec::new();
    let mut start = 0;
    for end in word
        .match_indices(',')
        .map(|(index, _)| index)
        .chain([word.len()])
    {
        if word
            .get(end + 1..)
            .is_none_or(|rest| rest.is_empty() || starts_an_item(rest))
        {
            let item = word.get(start..end).unwrap_or_default();
            items.push(if is_principal(item) {
                item
            } else {
                item.trim_matches(',')
            });
            start = end + 1;
        }
    }
    items.retain(|item| !item.is_empty());
    items
}

/// The reason, if this very write gives break-glass a new, non-empty value. The chart's fail-open
/// lane tests the same thing.
pub fn break_glass<'a>(write: &Write<'a>) -> Option<&'a str> {
    let old = write
        .old_map()
        .and_then(|old| old.annotations.break_glass.as_deref());
    write
        .new_map()?
        .annotations
        .break_glass
        .as_deref()
        .filter(|&new| !new.is_empty() && Some(new) != old)
}

/// Why a break-glass that is present lifted nothing.
pub fn break_glass_flaw(write: &Write) -> Option<&'static str> {
    let old = write
        .old_map()
        .and_then(|old| old.annotations.break_glass.as_deref());
    match (
        old,
        write
            .new_map()
            .map(|new| new.annotations.break_glass.as_deref()),
    ) {
        (None, None | Some(None)) => None,
        (Some(_), None) => Some("break-glass never covers a delete"),
        (Some(_), Some(None)) => Some("removing break-glass lifts nothing"),
        (_, Some(Some(""))) => Some("break-glass needs a reason as its value"),
        (_, Some(Some(_))) => Some(
            "break-glass counts only in the write that gives it a new value, and this one is left over",
        ),
    }
}
