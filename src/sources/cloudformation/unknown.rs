//! Values that a template does not give, such as an import or a generated name.
//!
//! Each one is a short marker inside an ordinary string, much like a CDK token. The old and the
//! new template share one table of them, so two strings are equal exactly when they are sure to
//! have the same value. Joining strings and parsing a manifest need no special care.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::template::visit_strings;

// Markers are made of Unicode noncharacters, which the evaluator refuses in a template.
const MARKER_START: char = '\u{fde0}';
const MARKER_END: char = '\u{fde1}';
/// The first of the sixteen digits in which a marker holds its index.
const DIGIT_ZERO: u32 = 0xfdd0;
const MAX_LABEL_CHARS: usize = 120;

/// Why a value is not known, from the least doubt to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Doubt {
    /// A name that AWS chooses, such as an account's or a role's. It holds no `:` and no `/`.
    Name,
    /// Some other attribute that a resource gets when it is created.
    Attribute,
    /// A parameter with no value, an import or a dynamic reference. It could be anything.
    Input,
    /// The result of a transform, a custom resource, or a function that could not be worked out.
    Unresolved,
}

pub struct Unknown {
    pub doubt: Doubt,
    /// What reports call it, between `${` and `}`.
    pub label: String,
    /// The key with which `--parameter` would make it known, if there is one.
    pub parameter: Option<String>,
}

impl Unknown {
    pub fn new(doubt: Doubt, label: impl Into<String>) -> Self {
        Self {
            doubt,
            label: label.into(),
            parameter: None,
        }
    }

    /// One that `--parameter KEY=VALUE` can give.
    pub fn given_by(self, key: &str) -> Self {
        Self {
            parameter: Some(key.to_owned()),
            ..self
        }
    }
}

#[derive(Default)]
pub struct Unknowns {
    all: Vec<Unknown>,
    index_by_identity: HashMap<String, usize>,
    labels: UniqueNames,
}

impl Unknowns {
    /// The marker for a value. Two values get the same marker if they have the same `identity`.
    pub fn marker(&mut self, identity: &Value, unknown: Unknown) -> String {
        let next_index = self.all.len();
        let index = *self
            .index_by_identity
            .entry(identity.to_string())
            .or_insert(next_index);
        if index == next_index {
            let label = self.labels.claim(&plain_label(&unknown.label));
            self.all.push(Unknown { label, ..unknown });
        }
        let digits = format!("{index:x}");
        let digits = digits
            .chars()
            .filter_map(|digit| char::from_u32(DIGIT_ZERO + digit.to_digit(16)?));
        let mut marker = String::from(MARKER_START);
        marker.extend(digits);
        marker.push(MARKER_END);
        marker
    }

    fn named_by(&self, digits: &str) -> Option<&Unknown> {
        let mut index: usize = 0;
        for digit in digits.chars() {
            let value = u32::from(digit).checked_sub(DIGIT_ZERO)?;
            index = index.checked_mul(16)?.checked_add(value as usize)?;
        }
        self.all.get(index)
    }

    pub fn in_text<'a>(&'a self, text: &str) -> impl Iterator<Item = &'a Unknown> {
        let marked = text.split(MARKER_START).skip(1);
        marked.filter_map(|piece| self.named_by(piece.split_once(MARKER_END)?.0))
    }

    /// The unknown with the most doubt anywhere in a value. Among equals, one that the user can give.
    pub fn worst_in(&self, value: &Value) -> Option<&Unknown> {
        let mut worst: Option<&Unknown> = None;
        visit_strings(value, &mut |text| {
            let candidates = self.in_text(text).chain(worst);
            worst = candidates.max_by_key(|unknown| (unknown.doubt, unknown.parameter.is_some()));
        });
        worst
    }

    pub fn doubt_in(&self, value: &Value) -> Option<Doubt> {
        Some(self.worst_in(value)?.doubt)
    }

    /// The text with each marker written as `${label}`.
    pub fn spell(&self, text: &str) -> String {
        let mut pieces = text.split(MARKER_START);
        let mut spelt = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (digits, after) = piece.split_once(MARKER_END).unwrap_or(("", piece));
            let label = self.named_by(digits).map_or("?", |unknown| &unknown.label);
            spelt.push_str(&format!("${{{label}}}{after}"));
        }
        spelt
    }
}

/// A label may end up inside YAML, JSON or an ARN, where it must change no structure.
fn plain_label(label: &str) -> String {
    let plain = |c: char| {
        if c.is_ascii_alphanumeric() || ":._-".contains(c) {
            c
        } else {
            '-'
        }
    };
    label.chars().take(MAX_LABEL_CHARS).map(plain).collect()
}

pub fn is_known(text: &str) -> bool {
    !text.contains(MARKER_START)
}

pub fn is_marker_char(c: char) -> bool {
    (DIGIT_ZERO..=u32::from(MARKER_END)).contains(&u32::from(c))
}

/// Whether the text could turn out to be `known`, judging by how it starts and ends.
pub fn may_equal(text: &str, known: &str) -> bool {
    let Some((start, _)) = text.split_once(MARKER_START) else {
        return text == known;
    };
    let end = text.rsplit(MARKER_END).next().unwrap_or_default();
    known
        .strip_prefix(start)
        .is_some_and(|rest| rest.ends_with(end))
}

/// Hands out names that differ from each other in more than letter case, as principals must.
#[derive(Default)]
pub struct UniqueNames {
    taken: HashSet<String>,
    last_suffix: HashMap<String, usize>,
}

impl UniqueNames {
    /// The name itself if it is free, or else `name.2`, `name.3` and so on.
    pub fn claim(&mut self, wanted: &str) -> String {
        let mut name = wanted.to_owned();
        while !self.taken.insert(name.to_lowercase()) {
            let suffix = self.last_suffix.entry(wanted.to_owned()).or_insert(1);
            *suffix += 1;
            name = format!("{wanted}.{suffix}");
        }
        name
    }
}
