//! Finds the name that a mistyped word was meant to be.

use crate::text::clipped;

/// A longer word is no typo, and comparing it would take long.
pub const MAX_WORD_BYTES: usize = 100;

pub fn nearest<'a>(word: &str, names: impl Iterator<Item = &'a str>) -> &'a str {
    let word = clipped(word, MAX_WORD_BYTES).to_lowercase();
    let likeness = |name: &str| strsim::jaro_winkler(&word, &name.to_lowercase());
    names
        .max_by(|first, second| likeness(first).total_cmp(&likeness(second)))
        .unwrap_or_default()
}
