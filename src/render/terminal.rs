//! Fits a [`Text`] to a terminal, by wrapping its prose and colouring its labels.
//!
//! A pipe gets the plain text, with no colour and no added line breaks.

use std::io::IsTerminal;
use std::ops::Range;
use std::sync::LazyLock;

use anstyle::{AnsiColor, Style};
use textwrap::core::{Word, display_width};
use textwrap::wrap_algorithms::wrap_first_fit;

use crate::text::{escaped, shown_lines};
use crate::typed_text::{Kind, Text, Tone};

const DEFAULT_WIDTH: usize = 80;
const MIN_WIDTH: usize = 30;

pub static STDOUT: LazyLock<Screen> = LazyLock::new(|| Screen::of(std::io::stdout()));
pub static STDERR: LazyLock<Screen> = LazyLock::new(|| Screen::of(std::io::stderr()));

pub struct Screen {
    /// A pipe has no width.
    pub width: Option<usize>,
    has_colour: bool,
}

impl Screen {
    const PIPE: Self = Self {
        width: None,
        has_colour: false,
    };

    fn of(stream: impl IsTerminal) -> Self {
        if !stream.is_terminal() {
            return Self::PIPE;
        }
        let width = match terminal_size::terminal_size() {
            Some((width, _height)) => usize::from(width.0).max(MIN_WIDTH),
            None => DEFAULT_WIDTH,
        };
        let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        let has_colour = !is_dumb
            && !anstyle_query::no_color()
            && anstyle_query::windows::enable_ansi_colors() != Some(false);
        Self {
            width: Some(width),
            has_colour,
        }
    }

    /// What to print, without a last newline. Control characters in `text` are spelt out.
    pub fn fit(&self, text: &Text) -> String {
        let Some(width) = self.width else {
            return shown_lines(text);
        };
        let mut rows = Vec::new();
        for line in with_fitted_tables(text, width).typed_lines() {
            let line = with_escapes(&line);
            rows.extend(wrap(&line, width).iter().map(|row| self.paint(row)));
        }
        rows.join("\n")
    }

    fn paint(&self, row: &Text) -> String {
        let mut painted = String::new();
        for (kind, words) in row.pieces() {
            match kind {
                Kind::Label(tone) if self.has_colour => {
                    let style = style_of(*tone);
                    painted += &format!("{style}{words}{style:#}");
                }
                _ => painted += words,
            }
        }
        painted
    }
}

fn style_of(tone: Tone) -> Style {
    let colour = match tone {
        Tone::Bad => AnsiColor::Red,
        Tone::Warning => AnsiColor::Yellow,
        Tone::Note => AnsiColor::Cyan,
        Tone::Good => AnsiColor::Green,
    };
    Style::new().bold().fg_color(Some(colour.into()))
}

fn with_fitted_tables(text: &Text, width: usize) -> Text {
    let mut fitted = Text::default();
    for (kind, words) in text.pieces() {
        match kind {
            Kind::Table(table) if words.ends_with('\n') => fitted += table.fitted(width),
            Kind::Table(table) => fitted += table.fitted(width).trim_end(),
            _ => fitted += Text::of_kind(kind.clone(), words.to_owned()),
        }
    }
    fitted
}

fn with_escapes(line: &Text) -> Text {
    line.pieces()
        .into_iter()
        .map(|(kind, words)| Text::of_kind(kind.clone(), escaped(words)))
        .collect()
}

/// Breaks one line into rows. Only a command or an ARN may make a row wider than `width`.
fn wrap(line: &Text, width: usize) -> Vec<Text> {
    if display_width(line) <= width || line.starts_with_command() {
        return vec![line.clone()];
    }
    let body = line.trimmed();
    let indent = " ".repeat((line.len() - line.trim_start().len()).min(width / 2));
    let later_indent = match body.split_once(' ') {
        // A wrapped comment must still be a comment when it is pasted.
        Some(("#", _)) => format!("{indent}# "),
        Some(("-" | "+" | "~", _)) => format!("{indent}  "),
        _ => indent.clone(),
    };
    let first_width = width - indent.len();
    let later_width = width - later_indent.len();
    let words = words_of(&body, later_width);

    let mut rows = Vec::new();
    let mut start = 0;
    let mut end = 0;
    for row in wrap_first_fit(&words, &[first_width as f64, later_width as f64]) {
        end += row
            .iter()
            .map(|word| word.word.len() + word.whitespace.len())
            .sum::<usize>();
        let content = body.slice(start..end).trimmed();
        // A bullet stays beside the ARN or the command that fills its row.
        if rows.is_empty() && content.len() == 1 && end < body.len() {
            continue;
        }
        let indent = if rows.is_empty() {
            &indent
        } else {
            &later_indent
        };
        rows.push(Text::from(indent) + content);
        start = end;
    }
    rows
}

/// The smallest parts that a row may hold, each with the spaces after it. A whole command is one.
fn words_of(line: &Text, width: usize) -> Vec<Word<'_>> {
    let mut words = Vec::new();
    for range in word_ranges(line) {
        let has_command = line
            .slice(range.clone())
            .pieces()
            .iter()
            .any(|(kind, _)| **kind == Kind::Command);
        let word = Word::from(line.get(range).unwrap_or_default());
        // ARNs also come in messages from AWS and the API server, so their prefix identifies them.
        if has_command || word.contains("arn:") || word.is_empty() {
            words.push(word);
        } else {
            words.extend(word.break_apart(width));
        }
    }
    words
}

/// Cuts a line after each run of spaces that is outside a command.
fn word_ranges(line: &Text) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    let mut start = 0;
    let mut position = 0;
    let mut follows_a_gap = false;
    for (kind, words) in line.pieces() {
        for character in words.chars() {
            let is_gap = character == ' ' && *kind != Kind::Command;
            if follows_a_gap && !is_gap {
                ranges.push(start..position);
                start = position;
            }
            follows_a_gap = is_gap;
            position += character.len_utf8();
        }
    }
    ranges.push(start..position);
    ranges
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::typed_text::text;

    const ARN: &str = "arn:aws:iam::111122223333:role/a-long-name";

    fn narrow(text: impl Into<Text>) -> String {
        Screen {
            width: Some(30),
            has_colour: true,
        }
        .fit(&text.into())
    }

    #[test]
    fn prose_wraps_under_its_own_indent() {
        assert_eq!(
            narrow("  - one two three four five six seven eight"),
            "  - one two three four five\n    six seven eight"
        );
        assert_eq!(
            narrow("# one two three four five six seven"),
            "# one two three four five six\n# seven"
        );
    }

    #[test]
    fn only_an_arn_or_a_command_may_be_too_wide() {
        assert_eq!(
            narrow(format!("+ {ARN}  is new")),
            format!("+ {ARN}\n  is new")
        );
        assert_eq!(narrow("x".repeat(35)), format!("{}\nxxxxx", "x".repeat(30)));
        assert_eq!(narrow("名".repeat(16)), format!("{}\n名", "名".repeat(15)));
        let command = "any-program --with 'a. b' --and-more";
        assert_eq!(
            narrow(text![
                "To mend it, run ",
                Text::command(command),
                ", then rest."
            ]),
            format!("To mend it, run\n{command},\nthen rest.")
        );
    }

    #[test]
    fn a_label_has_colour_only_on_a_terminal() {
        let text = Text::label(Tone::Bad, "Stopped") + " x\x1b";
        assert_eq!(narrow(&text), "\x1b[1m\x1b[31mStopped\x1b[0m x\\u{1b}");
        assert_eq!(Screen::PIPE.fit(&text), "Stopped x\\u{1b}");
    }

    #[test]
    fn a_wide_table_becomes_paragraphs_only_on_a_terminal() {
        let text = Text::table(&["WHO", "AS"], [[ARN, "admin"].map(str::to_owned)]) + "Done";
        assert_eq!(narrow(&text), format!("{ARN}\n  as: admin\nDone"));
        assert!(
            Screen::PIPE
                .fit(&text)
                .ends_with(&format!("{ARN}  admin\nDone"))
        );
    }
}
