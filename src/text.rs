//! Makes users' text safe to put in a terminal, a line of JSON or a shell command.
//!
//! Anyone who can write to the map chooses ARNs, usernames and groups that we later print. None of
//! those may move the cursor, forge a line of the log or run as part of a pasted command.

use std::fmt::{Display, Write};

/// This is longer than any ARN that IAM issues.
const MAX_SHOWN_BYTES: usize = 700;

/// Whether a character moves the cursor, reorders a line or cannot be seen.
pub fn is_deceptive(c: char) -> bool {
    if c.is_ascii() {
        return c.is_ascii_control();
    }
    c.is_control()
        || c.is_whitespace()
        || matches!(c, '\u{ad}' | '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}')
        || matches!(c, '\u{2060}'..='\u{2069}' | '\u{feff}')
}

/// Makes one line of bounded length, with each deceptive character spelt as an escape.
pub fn shown(text: &str) -> String {
    escaped(&clipped(text, MAX_SHOWN_BYTES))
}

/// Escapes each line of a message that has users' text somewhere inside. It cuts nothing.
pub fn shown_lines(text: &str) -> String {
    text.lines().map(escaped).collect::<Vec<_>>().join("\n")
}

/// Spells each deceptive character, including a newline, as an escape.
pub fn escaped(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if is_deceptive(c) {
            out.extend(c.escape_default());
        } else {
            out.push(c);
        }
    }
    out
}

/// Cuts text to at most `max_bytes`, and ends it with `...` if something was cut.
pub fn clipped(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    let end = text.floor_char_boundary(max_bytes.saturating_sub(3));
    format!("{}...", text.get(..end).unwrap_or_default())
}

/// Escapes what JSON allows raw in a string but a terminal or a log viewer would act on.
pub fn inert_json(json: &str) -> String {
    let mut out = String::with_capacity(json.len());
    for c in json.chars() {
        if c != '\n' && is_deceptive(c) {
            let _ = write!(out, "\\u{:04x}", u32::from(c));
        } else {
            out.push(c);
        }
    }
    out
}

/// Quotes text, if necessary, so that a POSIX shell takes it as one word.
pub fn shell_quoted(text: &str) -> String {
    let is_safe = |c: char| c.is_ascii_alphanumeric() || ":/._-".contains(c);
    if !text.is_empty() && text.chars().all(is_safe) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

/// Gives a clause a capital and a full stop.
pub fn sentence(clause: &str) -> String {
    let mut characters = clause.chars();
    let first = characters.next().map(|first| first.to_ascii_uppercase());
    first.into_iter().chain(characters).chain(['.']).collect()
}

/// Lists the first `max_items` and counts the rest, as in `a, b, c and 7 more`.
pub fn listed(items: impl IntoIterator<Item = impl AsRef<str>>, max_items: usize) -> String {
    let mut items = items.into_iter();
    let first: Vec<String> = items
        .by_ref()
        .take(max_items)
        .map(|item| shown(item.as_ref()))
        .collect();
    match items.count() {
        0 => first.join(", "),
        rest => format!("{} and {rest} more", first.join(", ")),
    }
}

/// Keeps the lines that fit in `max_bytes`, and counts the rest without formatting them.
pub fn fitted(
    mut lines: impl ExactSizeIterator<Item = impl Display>,
    max_bytes: usize,
) -> Vec<String> {
    let mut out = Vec::new();
    let mut used = 0;
    while let Some(line) = lines.next() {
        let line = clipped(&line.to_string(), max_bytes);
        used += line.len();
        if used > max_bytes {
            out.push(format!("and {} more", lines.len() + 1));
            break;
        }
        out.push(line);
    }
    out
}

/// Each of the webhook's paths is this and then a secret.
pub const SECRET_PATH_PREFIX: &str = "/validate/";

/// Hides the secret in each webhook path. The API server quotes the URL of a webhook that it cannot
/// reach.
pub fn without_secret_paths(text: &str) -> String {
    let mut pieces = text.split(SECRET_PATH_PREFIX);
    let mut redacted = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        redacted += SECRET_PATH_PREFIX;
        redacted += "REDACTED";
        redacted += piece.trim_start_matches(|c: char| c.is_ascii_alphanumeric());
    }
    redacted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terminal_controls_and_invisible_characters_are_spelt_out() {
        assert_eq!(
            shown("a\x1b[2J\n\u{9b}\u{202e}\u{a0}é"),
            r"a\u{1b}[2J\n\u{9b}\u{202e}\u{a0}é"
        );
    }

    #[test]
    fn json_keeps_its_value_when_made_inert() {
        let value = "a\u{9b}\u{2028}\u{7f}\n";
        let json = inert_json(&serde_json::to_string(value).unwrap());
        assert!(
            json.is_ascii() && !json.contains(char::is_control),
            "{json}"
        );
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), value);
    }

    #[test]
    fn clipping_respects_characters() {
        assert_eq!(clipped("ééééé", 8), "éé...");
    }

    #[test]
    fn long_lists_end_in_a_count() {
        assert_eq!(listed(["a", "b", "c"], 2), "a, b and 1 more");
        assert_eq!(
            fitted(["aa", "bb", "cc", "dd"].iter(), 5),
            ["aa", "bb", "and 2 more"]
        );
    }
}
