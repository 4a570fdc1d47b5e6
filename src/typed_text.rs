//! Text for a person, which remembers the parts that are commands, verdicts or tables.
//!
//! A [`Text`] displays and serializes as a plain string, and that is what a pipe, a JSON report
//! and the API server get. A terminal uses the types to wrap the prose, keep each command on one
//! line, colour the verdicts and fit the tables.
//!
//! Join the parts with [`text!`], `+` or `collect`. Passing a `Text` through `format!` keeps its
//! words and forgets its types.

use std::fmt;
use std::ops::{Add, AddAssign, Deref, Range};

use serde::{Deserialize, Serialize};

use crate::table::Table;

/// Joins strings and [`Text`]s: `text!["Run ", Text::command("kubectl get nodes"), " again."]`.
macro_rules! text {
    ($($part:expr),* $(,)?) => {
        $crate::typed_text::Text::default() $(+ $part)*
    };
}
pub(crate) use text;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Text {
    plain: String,
    /// The parts that are not prose. They are in order and never overlap.
    spans: Vec<Span>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
struct Span {
    start: usize,
    end: usize,
    kind: Kind,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Kind {
    Prose,
    /// Something that a user pastes, which a line break would spoil.
    Command,
    /// A verdict or a severity, such as `BLOCKED` or `Passed`.
    Label(Tone),
    Table(Box<Table>),
}

/// What kind of news a label brings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Tone {
    Bad,
    Warning,
    Note,
    Good,
}

/// With `#[serde(with = "WithTypes")]`, a [`Text`] keeps its types on the way to another process.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Text")]
pub struct WithTypes {
    plain: String,
    spans: Vec<Span>,
}

impl Text {
    /// A shell command, or anything else that is pasted, such as YAML. It is never wrapped.
    pub fn command(command: impl Into<String>) -> Self {
        Self::of_kind(Kind::Command, command.into())
    }

    /// A verdict or a severity, which a terminal shows in the colour of its tone.
    pub fn label(tone: Tone, words: impl Into<String>) -> Self {
        Self::of_kind(Kind::Label(tone), words.into())
    }

    /// Aligned columns, with a newline after each row.
    pub fn table<Row: Into<Vec<String>>>(
        header: &[&str],
        rows: impl IntoIterator<Item = Row>,
    ) -> Self {
        let table = Table::new(header, rows);
        let aligned = table.aligned();
        Self::of_kind(Kind::Table(Box::new(table)), aligned)
    }

    /// A blank line, a title, and each item on an indented line. It is empty if there are no items.
    pub fn section(
        title: impl Into<Text>,
        items: impl IntoIterator<Item = impl Into<Text>>,
    ) -> Self {
        let lines: Text = items
            .into_iter()
            .map(|item| text!["  ", item, "\n"])
            .collect();
        if lines.is_empty() {
            return lines;
        }
        text!["\n", title, ":\n", lines]
    }

    pub fn join(parts: impl IntoIterator<Item = impl Into<Text>>, separator: &str) -> Self {
        let mut joined = Text::default();
        for (index, part) in parts.into_iter().enumerate() {
            if index > 0 {
                joined += separator;
            }
            joined += part;
        }
        joined
    }

    pub fn of_kind(kind: Kind, plain: String) -> Self {
        let mut spans = Vec::new();
        if kind != Kind::Prose && !plain.is_empty() {
            let end = plain.len();
            spans.push(Span {
                start: 0,
                end,
                kind,
            });
        }
        Self { plain, spans }
    }

    pub fn as_str(&self) -> &str {
        &self.plain
    }

    /// The whole text, in order, cut wherever its type changes.
    pub fn pieces(&self) -> Vec<(&Kind, &str)> {
        let part = |range: Range<usize>| self.plain.get(range).unwrap_or_default();
        let mut pieces = Vec::new();
        let mut position = 0;
        for span in &self.spans {
            pieces.push((&Kind::Prose, part(position..span.start)));
            pieces.push((&span.kind, part(span.start..span.end)));
            position = span.end;
        }
        pieces.push((&Kind::Prose, part(position..self.plain.len())));
        pieces.retain(|(_, words)| !words.is_empty());
        pieces
    }

    /// Splits the text as `str::lines` does, and keeps the commands and the labels.
    pub fn typed_lines(&self) -> Vec<Text> {
        let mut lines = Vec::new();
        let mut start = 0;
        for with_ending in self.plain.split_inclusive('\n') {
            let line = with_ending.lines().next().unwrap_or_default();
            lines.push(self.slice(start..start + line.len()));
            start += with_ending.len();
        }
        lines
    }

    /// Drops the white space at both ends, and keeps the types.
    pub fn trimmed(&self) -> Text {
        let start = self.plain.len() - self.plain.trim_start().len();
        self.slice(start..start + self.plain.trim().len())
    }

    pub fn starts_with_command(&self) -> bool {
        matches!(
            self.spans.first(),
            Some(Span {
                start: 0,
                kind: Kind::Command,
                ..
            })
        )
    }

    /// The bytes in `range`, with their types. A part of a table is only prose.
    pub fn slice(&self, range: Range<usize>) -> Text {
        let Some(plain) = self.plain.get(range.clone()) else {
            return Text::default();
        };
        let first = self.spans.partition_point(|span| span.end <= range.start);
        let mut spans = Vec::new();
        for span in self.spans.iter().skip(first) {
            if span.start >= range.end {
                break;
            }
            let start = span.start.max(range.start) - range.start;
            let end = span.end.min(range.end) - range.start;
            // A table's last newline may go, since the rows are all still there.
            let is_cut = span.start < range.start || span.end > range.end + 1;
            if start < end && !(is_cut && matches!(span.kind, Kind::Table(_))) {
                let kind = span.kind.clone();
                spans.push(Span { start, end, kind });
            }
        }
        Text {
            plain: plain.to_owned(),
            spans,
        }
    }
}

impl<T: Into<Text>> AddAssign<T> for Text {
    fn add_assign(&mut self, other: T) {
        let other = other.into();
        if self.plain.is_empty() {
            *self = other;
            return;
        }
        let offset = self.plain.len();
        self.plain.push_str(&other.plain);
        for mut span in other.spans {
            span.start += offset;
            span.end += offset;
            self.spans.push(span);
        }
    }
}

impl<T: Into<Text>> Add<T> for Text {
    type Output = Text;

    fn add(mut self, other: T) -> Text {
        self += other;
        self
    }
}

impl<T: Into<Text>> FromIterator<T> for Text {
    fn from_iter<I: IntoIterator<Item = T>>(parts: I) -> Self {
        parts.into_iter().fold(Text::default(), Add::add)
    }
}

impl From<String> for Text {
    fn from(prose: String) -> Self {
        Self::of_kind(Kind::Prose, prose)
    }
}

impl From<&String> for Text {
    fn from(prose: &String) -> Self {
        prose.clone().into()
    }
}

impl From<&str> for Text {
    fn from(prose: &str) -> Self {
        prose.to_owned().into()
    }
}

impl From<&Text> for Text {
    fn from(text: &Text) -> Self {
        text.clone()
    }
}

impl From<Text> for String {
    fn from(text: Text) -> Self {
        text.plain
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.plain
    }
}

impl AsRef<str> for Text {
    fn as_ref(&self) -> &str {
        &self.plain
    }
}

impl fmt::Display for Text {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.plain.fmt(formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Text {
        text![
            Text::label(Tone::Bad, "Blocked"),
            ". Run:\n",
            Text::command("one\ntwo"),
            "\n"
        ]
    }

    #[test]
    fn it_displays_and_serializes_as_a_plain_string() {
        assert_eq!(sample().to_string(), "Blocked. Run:\none\ntwo\n");
        assert_eq!(serde_json::json!(sample()), "Blocked. Run:\none\ntwo\n");
    }

    #[test]
    fn lines_keep_their_types() {
        let first = Text::label(Tone::Bad, "Blocked") + ". Run:";
        let expected = [first, Text::command("one"), Text::command("two")];
        assert_eq!(sample().typed_lines(), expected);
        assert_eq!(text![" ", sample()].trimmed().typed_lines(), expected);
    }

    #[test]
    fn a_section_without_items_is_empty() {
        assert!(Text::section("Notes", Vec::<String>::new()).is_empty());
        assert_eq!(Text::section("Notes", ["a"]).as_str(), "\nNotes:\n  a\n");
    }
}
