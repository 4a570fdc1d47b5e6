//! Where the items of a plain block list start, and from that, how little of an edited text needs
//! reading again. A write usually changes a few entries, and parsing is most of a review's cost.
//!
//! This is no second parser. The boundaries are the parser's own, the excerpt goes through the
//! same loader, and anything unusual means reading the whole text.

use std::ops::Range;

use super::Limit;
use super::events::Event;

#[derive(Clone, Copy, Debug, PartialEq)]
struct Start {
    /// Of the line that holds the item's dash.
    offset: usize,
    line: u32,
}

/// Exists only for a list whose items cannot affect each other and that runs to the end of the text.
#[derive(Clone, Default)]
pub struct Layout {
    starts: Vec<Start>,
    indent: usize,
    /// No fewer than the text has.
    nodes: usize,
}

/// The edited items, with one unchanged item on either side to prove where they begin and end.
pub struct Excerpt {
    pub range: Range<usize>,
    /// The same in both texts.
    pub first_line: u32,
    /// The unchanged item at its end, as the old text has it, and its offset in the excerpt.
    last_item: Option<(Start, usize)>,
}

/// Old items from `line` on are unchanged, and `shift` lines further down.
pub struct Tail {
    pub line: u32,
    pub shift: i32,
}

impl Layout {
    /// `None` unless the item follows `- ` at the start of its line.
    pub(super) fn with_item(mut self, text: &str, item: &Event) -> Option<Self> {
        let indent = (item.at.column as usize).checked_sub(3)?;
        let offset = item.offset.checked_sub(indent + 2)?;
        let (earlier, lead) = text.get(..item.offset)?.split_at_checked(offset)?;
        let starts_line =
            (earlier.is_empty() || earlier.ends_with('\n')) && lead.trim_start_matches(' ') == "- ";
        self.indent = indent;
        self.starts.push(Start {
            offset,
            line: item.at.line,
        });
        starts_line.then_some(self)
    }

    pub(super) fn of_size(self, nodes: usize) -> Self {
        Self { nodes, ..self }
    }

    /// `None` where it would save little.
    pub fn excerpt(&self, old: &str, new: &str) -> Option<Excerpt> {
        let prefix = shared_prefix(old.as_bytes(), new.as_bytes());
        let unchanged_dashes = self
            .starts
            .partition_point(|start| start.offset + self.indent + 2 <= prefix);
        let first = unchanged_dashes
            .checked_sub(1)
            .and_then(|index| self.starts.get(index).copied());
        let first = first.unwrap_or(Start { offset: 0, line: 1 });

        let rests = (
            old.as_bytes().get(first.offset..)?,
            new.as_bytes().get(first.offset..)?,
        );
        let suffix_start = old.len() - shared_suffix(rests.0, rests.1);
        let in_new = |start: &Start| new.len() - (old.len() - start.offset);
        let unchanged = self.starts.get(
            self.starts
                .partition_point(|start| start.offset < suffix_start)..,
        )?;
        let (last_item, end) = match unchanged {
            [last, next, ..] => (Some((*last, in_new(last) - first.offset)), in_new(next)),
            _ => (None, new.len()),
        };
        let is_worth_it =
            (end - first.offset) * 2 < new.len() && Limit::Bytes.check(new.len()).is_ok();
        is_worth_it.then_some(Excerpt {
            range: first.offset..end,
            first_line: first.line,
            last_item,
        })
    }

    /// Checks the excerpt's own layout against this one. `None` if the edit reaches beyond it.
    pub fn tail(&self, excerpt: &Excerpt, read: &Self) -> Option<Tail> {
        Limit::Nodes
            .check(self.nodes + read.nodes)
            .ok()
            .filter(|()| read.indent == self.indent)?;
        let Some((old, offset)) = excerpt.last_item else {
            return Some(Tail {
                line: u32::MAX,
                shift: 0,
            });
        };
        let last = read.starts.last().filter(|last| last.offset == offset)?;
        Some(Tail {
            line: old.line + 1,
            shift: (excerpt.first_line - 1 + last.line) as i32 - old.line as i32,
        })
    }

    /// Of the whole edited text, which is `growth` bytes longer, so that the next edit can build on it.
    pub fn spliced(&self, excerpt: &Excerpt, read: &Self, tail: &Tail, growth: isize) -> Self {
        let moved = |start: &Start, bytes: isize, lines: i32| Start {
            offset: start.offset.saturating_add_signed(bytes),
            line: start.line.saturating_add_signed(lines),
        };
        let before = self
            .starts
            .iter()
            .take_while(|start| start.line < excerpt.first_line)
            .copied();
        let within = read.starts.iter().map(|start| {
            moved(
                start,
                excerpt.range.start as isize,
                excerpt.first_line as i32 - 1,
            )
        });
        let after = self
            .starts
            .iter()
            .filter(|start| start.line >= tail.line)
            .map(|start| moved(start, growth, tail.shift));
        Self {
            starts: before.chain(within).chain(after).collect(),
            indent: self.indent,
            nodes: self.nodes + read.nodes,
        }
    }

    #[cfg(any(fuzzing, test))]
    pub fn assert_can_stand_for(&self, parsed: &Self) {
        assert_eq!((&self.starts, self.indent), (&parsed.starts, parsed.indent));
        assert!(self.nodes >= parsed.nodes);
    }
}

/// Comparing this many bytes at once is several times faster than one by one.
const STRIDE: usize = 64;

fn shared_prefix(a: &[u8], b: &[u8]) -> usize {
    let whole = a
        .chunks_exact(STRIDE)
        .zip(b.chunks_exact(STRIDE))
        .take_while(|(a, b)| a == b)
        .count()
        * STRIDE;
    whole
        + a.iter()
            .zip(b)
            .skip(whole)
            .take_while(|(a, b)| a == b)
            .count()
}

fn shared_suffix(a: &[u8], b: &[u8]) -> usize {
    let whole = a
        .rchunks_exact(STRIDE)
        .zip(b.rchunks_exact(STRIDE))
        .take_while(|(a, b)| a == b)
        .count()
        * STRIDE;
    whole
        + a.iter()
            .rev()
            .skip(whole)
            .zip(b.iter().rev().skip(whole))
            .take_while(|(a, b)| a == b)
            .count()
}
