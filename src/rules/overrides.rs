//! Reads the annotations that let a loss through, `allow-removal` and `break-glass`, and says why
//! one that is present does not count.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};

use super::write::Write;
use crate::access::{BeforeAfter, Facts};
use crate::aws_auth::{Annotations, AuthMap, Document, PrincipalKey, arn};
use crate::pattern::Pattern;
use crate::text::{listed, shown};

const MAX_WILDCARD_LIFE: SignedDuration = SignedDuration::from_hours(24);
/// Each pattern is tried on each loss, so their number and size are bounded.
const MAX_PATTERNS: usize = 64;
const MAX_PATTERN_BYTES: usize = 256;

/// What one object's `allow-removal` approves right now.
#[derive(Default)]
pub struct Approval {
    named: HashSet<PrincipalKey>,
    patterns: Vec<Pattern>,
    /// The reasons why all or part of the annotation does not count.
    pub flaws: Vec<String>,
}

impl Approval {
    /// Reads the approval on one map, outside any write.
    pub fn on_map(annotations: &Annotations, map: &AuthMap, now: Timestamp) -> Self {
        Self::read(annotations, now, |arn| {
            map.get(&PrincipalKey::of(arn)).is_some()
        })
    }

    /// Reads an approval in a live cluster, whose history may show that part of it is used up.
    pub fn in_cluster(annotations: &Annotations, facts: &Facts, now: Timestamp) -> Self {
        Self::on_map(annotations, facts.mapped(), now).without_used_up(annotations, facts)
    }

    /// Most writers cannot annotate in the same request, so the old map's approval counts too.
    pub fn on_both_maps(write: &Write) -> BeforeAfter<Self> {
        let is_principal = |arn: &str| {
            let key = PrincipalKey::of(arn);
            write.before.mapped().get(&key).is_some() || write.after.mapped().get(&key).is_some()
        };
        let read = |annotations: &Annotations| {
            Self::read(annotations, write.time, is_principal)
                .without_used_up(annotations, write.before)
        };
        let mut approvals = BeforeAfter::new(write.old_map(), write.new_map())
            .map(|map| map.map(|map| read(&map.annotations)).unwrap_or_default());

        // An end that had passed before this write belongs to an earlier approval. It does not void
        // the names that this write adds.
        if let (Some(old), Some(new)) = (write.old_map(), write.new_map())
            && old.annotations.allow_until == new.annotations.allow_until
            && old.annotations.end().is_some_and(|end| end <= write.time)
        {
            let named_in = |map: &Document| {
                let endless = Annotations {
                    allow_until: None,
                    ..map.annotations.clone()
                };
                read(&endless).named
            };
            approvals.after.named = &named_in(new) - &named_in(old);
        }
        approvals
    }

    /// An ARN may hold a comma or a `*` of its own. `is_principal` says whether a word is such an ARN.
    fn read(
        annotations: &Annotations,
        now: Timestamp,
        is_principal: impl Fn(&str) -> bool,
    ) -> Self {
        let mut approval = Self::default();
        let Some(value) = &annotations.allow_removal else {
            return approval;
        };
        if let Some(flaw) = flaw_in_end(annotations, now) {
            approval.flaws.push(flaw);
            return approval;
        }

        let value = value.to_lowercase();
        let items = value
            .split_whitespace()
            .flat_map(|word| split_at_commas(word, &is_principal));
        let mut not_arns = Vec::new();
        for item in items {
            if item.contains('*') && !is_principal(item) {
                approval.patterns.push(Pattern::new(item));
            } else if item.starts_with("arn:") || item.starts_with(arn::SSO_PREFIX) {
                approval.named.insert(PrincipalKey::of(item));
            } else {
                not_arns.push(item);
            }
        }
        if !not_arns.is_empty() {
            approval.flaws.push(format!(
                "allow-removal must list ARNs, so \"{}\" lifts nothing",
                listed(not_arns, 3)
            ));
        }
        if let Some(flaw) = flaw_in_patterns(&approval.patterns, annotations.end(), now) {
            approval.patterns.clear();
            approval.flaws.push(flaw);
        }
        approval
    }

    /// Without an end, an approval that someone forgot would let the next loss through too.
    fn without_used_up(mut self, annotations: &Annotations, facts: &Facts) -> Self {
        if annotations.allow_until.is_some() {
            return self;
        }
        let mut used_up = Vec::new();
        for key in facts.used_up_approvals.iter() {
            if self.named.remove(key) {
                used_up.push(key.as_str());
            }
        }
        if !used_up.is_empty() {
            self.flaws.push(format!(
                "allow-removal has no end and is used up for {}, which lost its access once and got it back",
                listed(used_up, 3)
            ));
        }
        self
    }

    /// Whether it names this principal by its ARN, and not only by a pattern.
    pub fn names(&self, key: &PrincipalKey) -> bool {
        self.named.contains(key)
    }

    pub fn covers(&self, key: &PrincipalKey) -> bool {
        let mut patterns = self.patterns.iter();
        self.names(key) || patterns.any(|pattern| pattern.matches(key.as_str()))
    }

    /// The ARNs and patterns that it approves, in lower case.
    pub fn items(&self) -> impl Iterator<Item = &str> {
        let arns = self.named.iter().map(PrincipalKey::as_str);
        arns.chain(self.patterns.iter().map(Pattern::as_str))
    }

    /// Whether it approves anything at all.
    pub fn is_armed(&self) -> bool {
        !self.named.is_empty() || !self.patterns.is_empty()
    }
}

fn flaw_in_end(annotations: &Annotations, now: Timestamp) -> Option<String> {
    let text = annotations.allow_until.as_ref()?;
    match annotations.end() {
        Some(end) if end > now => None,
        Some(end) => Some(format!("allow-removal expired at {end} (allow-until)")),
        None => Some(format!(
            "allow-removal is void because allow-until \"{}\" is not an RFC 3339 time such as {now:.0}",
            shown(text.trim())
        )),
    }
}

fn flaw_in_patterns(
    patterns: &[Pattern],
    end: Option<Timestamp>,
    now: Timestamp,
) -> Option<String> {
    if patterns.is_empty() {
        return None;
    }
    if end.is_none_or(|end| now.duration_until(end) > MAX_WILDCARD_LIFE) {
        let flaw =
            "a * pattern in allow-removal counts only with an allow-until at most 24 hours away";
        return Some(flaw.to_owned());
    }
    let is_too_long = |pattern: &Pattern| pattern.as_str().len() > MAX_PATTERN_BYTES;
    if patterns.len() > MAX_PATTERNS || patterns.iter().any(is_too_long) {
        return Some(format!(
            "allow-removal is past the limit of {MAX_PATTERNS} * patterns of {MAX_PATTERN_BYTES} bytes each"
        ));
    }
    None
}

/// A name may hold a comma, so one separates two items only where another item starts after it.
fn split_at_commas<'a>(word: &'a str, is_principal: &impl Fn(&str) -> bool) -> Vec<&'a str> {
    if !word.contains(',') || is_principal(word) {
        return vec![word];
    }
    let starts_an_item = |rest: &str| {
        ["arn:", arn::SSO_PREFIX, "*"]
            .iter()
            .any(|start| rest.starts_with(start))
    };
    let commas = word.match_indices(',').map(|(index, _)| index);
    let mut items = Vec::new();
    let mut start = 0;
    for end in commas.chain([word.len()]) {
        let rest = word.get(end + 1..).unwrap_or_default();
        if !rest.is_empty() && !starts_an_item(rest) {
            continue;
        }
        let mut item = word.get(start..end).unwrap_or_default();
        if !is_principal(item) {
            item = item.trim_matches(',');
        }
        if !item.is_empty() {
            items.push(item);
        }
        start = end + 1;
    }
    items
}

/// The annotations of the object that is written, before and after. A create or a delete lacks one side.
fn annotations_of<'a>(write: &Write<'a>) -> BeforeAfter<Option<&'a Annotations>> {
    match write.object {
        Some(object) => BeforeAfter::new(object.old(), object.written())
            .map(|side| side.map(|object| object.overrides())),
        None => BeforeAfter::new(write.old_map(), write.new_map())
            .map(|side| side.map(|map| &map.annotations)),
    }
}

fn break_glass_in(annotations: Option<&Annotations>) -> Option<&str> {
    annotations?.break_glass.as_deref()
}

/// Gives the reason, if this very write gives break-glass a new value that is not empty. The
/// chart's fail-open webhook tests the same thing.
pub fn break_glass<'a>(write: &Write<'a>) -> Option<&'a str> {
    let annotations = annotations_of(write);
    let reason = break_glass_in(annotations.after)?;
    if reason.is_empty() || Some(reason) == break_glass_in(annotations.before) {
        return None;
    }
    Some(reason)
}

/// Says why a break-glass that is present let nothing through.
pub fn break_glass_flaw(write: &Write) -> Option<&'static str> {
    let annotations = annotations_of(write);
    let old = break_glass_in(annotations.before);
    let new = break_glass_in(annotations.after);
    match (old, new) {
        (None, None) => None,
        (Some(_), None) if annotations.after.is_none() => Some("break-glass never covers a delete"),
        (Some(_), None) => Some("removing break-glass lifts nothing"),
        (_, Some("")) => Some("break-glass needs a reason as its value"),
        (_, Some(_)) => Some(
            "break-glass counts only in the write that gives it a new value, and this one is left over",
        ),
    }
}
