//! Finds the small part of an edited text that must be parsed again.
//!
//! A write usually changes a few entries, and parsing is most of a review's cost. So the loader
//! records where each item of the old text starts. Comparing bytes then shows which items the write
//! has touched, and only that excerpt is parsed.
//!
//! This is not a second parser. The boundaries come from the real one, and the excerpt goes through
//! the same loader. If anything is unusual, the whole text is parsed.

use std::ops::Range;

use super::Limit;
use super::events::Event;

const DASH: &str = "- ";

/// The start of the line that holds an item's dash.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Start {
    offset: usize,
    line: u32,
}

impl Start {
    const OF_TEXT: Self = Self { offset: 0, line: 1 };

    fn moved(&self, bytes: isize, lines: i32) -> Self {
        Self {
            offset: self.offset.saturating_add_signed(bytes),
            line: self.line.saturating_add_signed(lines),
        }
    }
}

/// Where the items of a block list start.
///
/// Only a list that runs to the end of the text, and whose items cannot affect each other, has one.
#[derive(Clone, Default)]
pub struct Layout {
    starts: Vec<Start>,
    indent: usize,
    /// An upper bound on the number of YAML values in the text.
    nodes: usize,
}

/// The edited items, with one unchanged item on either side to prove where they begin and end.
pub struct Excerpt {
    /// Its bytes in the new text.
    pub range: Range<usize>,
    /// This line is the same in the old text and in the new.
    pub first_line: u32,
    /// `None` if the excerpt runs to the end of the text.
    last_item: Option<LastItem>,
}

impl Excerpt {
    /// What to add to a line number in the excerpt to get the line in the whole text.
    pub fn lines_above(&self) -> i32 {
        self.first_line as i32 - 1
    }
}

/// The unchanged item at the end of an excerpt.
struct LastItem {
    line_in_old_text: u32,
    offset_in_excerpt: usize,
}

/// The unchanged items after an excerpt.
pub struct Tail {
    /// They are the items from this line of the old text on.
    pub line: u32,
    /// They are this many lines further down in the new text.
    pub added_lines: i32,
}

impl Layout {
    /// Records the next item. It gives up, with `None`, unless the item's line starts with its
    /// dash.
    pub(super) fn with_item(mut self, text: &str, item: &Event) -> Option<Self> {
        let indent = (item.at.column as usize).checked_sub(1 + DASH.len())?;
        let offset = item.offset.checked_sub(indent + DASH.len())?;
        let (earlier, lead) = text.get(..item.offset)?.split_at_checked(offset)?;
        let is_at_line_start = earlier.is_empty() || earlier.ends_with('\n');
        if !is_at_line_start || lead.trim_start_matches(' ') != DASH {
            return None;
        }
        self.indent = indent;
        self.starts.push(Start {
            offset,
            line: item.at.line,
        });
        Some(self)
    }

    pub(super) fn with_node_count(self, nodes: usize) -> Self {
        Self { nodes, ..self }
    }

    /// The part of `new` that must be parsed, given that this is the layout of `old`.
    ///
    /// `None` if that is half of the text or more, which would save little.
    pub fn excerpt(&self, old: &str, new: &str) -> Option<Excerpt> {
        // It starts with the last item whose dash comes before the first changed byte.
        let prefix = shared_prefix(old.as_bytes(), new.as_bytes());
        let unchanged_dashes = self
            .starts
            .partition_point(|start| start.offset + self.indent + DASH.len() <= prefix);
        let first = self
            .starts
            .get(..unchanged_dashes)?
            .last()
            .unwrap_or(&Start::OF_TEXT);

        // It ends with the first item that starts after the last changed byte.
        let old_rest = old.as_bytes().get(first.offset..)?;
        let new_rest = new.as_bytes().get(first.offset..)?;
        let suffix_start = old.len() - shared_suffix(old_rest, new_rest);
        let items_before_suffix = self
            .starts
            .partition_point(|start| start.offset < suffix_start);
        let offset_in_new = |start: &Start| new.len() - (old.len() - start.offset);
        let mut excerpt = Excerpt {
            range: first.offset..new.len(),
            first_line: first.line,
            last_item: None,
        };
        if let [last, next, ..] = self.starts.get(items_before_suffix..)? {
            excerpt.range.end = offset_in_new(next);
            excerpt.last_item = Some(LastItem {
                line_in_old_text: last.line,
                offset_in_excerpt: offset_in_new(last) - first.offset,
            });
        }
        let is_worth_it = excerpt.range.len() * 2 < new.len();
        if !is_worth_it || Limit::Bytes.check(new.len()).is_err() {
            return None;
        }
        Some(excerpt)
    }

    /// Checks that the parsed excerpt fits into this layout, and finds the items that follow it.
    ///
    /// `None` if the edit reaches beyond the excerpt, as an unclosed quote would.
    pub fn tail(&self, excerpt: &Excerpt, parsed: &Self) -> Option<Tail> {
        if parsed.indent != self.indent || Limit::Nodes.check(self.nodes + parsed.nodes).is_err() {
            return None;
        }
        let Some(expected) = &excerpt.last_item else {
            return Some(Tail {
                line: u32::MAX,
                added_lines: 0,
            });
        };
        let last = parsed.starts.last()?;
        if last.offset != expected.offset_in_excerpt {
            return None;
        }
        let line_in_new_text = excerpt.lines_above() + last.line as i32;
        Some(Tail {
            line: expected.line_in_old_text + 1,
            added_lines: line_in_new_text - expected.line_in_old_text as i32,
        })
    }

    /// The layout of the whole new text, so that the next edit can build on it.
    pub fn spliced(
        &self,
        excerpt: &Excerpt,
        parsed: &Self,
        tail: &Tail,
        added_bytes: isize,
    ) -> Self {
        let before = self
            .starts
            .iter()
            .take_while(|start| start.line < excerpt.first_line)
            .copied();
        let within = parsed
            .starts
            .iter()
            .map(|start| start.moved(excerpt.range.start as isize, excerpt.lines_above()));
        let after = self
            .starts
            .iter()
            .filter(|start| start.line >= tail.line)
            .map(|start| start.moved(added_bytes, tail.added_lines));
        Self {
            starts: before.chain(within).chain(after).collect(),
            indent: self.indent,
            nodes: self.nodes + parsed.nodes,
        }
    }

    /// Whether a spliced layout agrees with the one that a full parse gives.
    #[cfg(any(fuzzing, test))]
    pub fn can_stand_for(&self, parsed: &Self) -> bool {
        self.starts == parsed.starts && self.indent == parsed.indent && self.nodes >= parsed.nodes
    }
}

/// Comparing this many bytes at once is several times faster than one by one.
const STRIDE: usize = 64;

/// The number of bytes that are the same at the start of both.
fn shared_prefix(a: &[u8], b: &[u8]) -> usize {
    let in_chunks = count_equal(a.chunks_exact(STRIDE), b.chunks_exact(STRIDE)) * STRIDE;
    in_chunks + count_equal(a.iter().skip(in_chunks), b.iter().skip(in_chunks))
}

/// The number of bytes that are the same at the end of both.
fn shared_suffix(a: &[u8], b: &[u8]) -> usize {
    let in_chunks = count_equal(a.rchunks_exact(STRIDE), b.rchunks_exact(STRIDE)) * STRIDE;
    in_chunks
        + count_equal(
            a.iter().rev().skip(in_chunks),
            b.iter().rev().skip(in_chunks),
        )
}

/// Counts the items before the first pair that differs.
fn count_equal<T: PartialEq>(a: impl Iterator<Item = T>, b: impl Iterator<Item = T>) -> usize {
    a.zip(b).take_while(|(a, b)| a == b).count()
}
