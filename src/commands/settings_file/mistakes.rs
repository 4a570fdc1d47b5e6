//! Explains a mistake in the settings file, with its line and what was probably meant.
//!
//! serde names the key at fault only in the text of its message, so that text is taken apart here.

use anyhow::anyhow;

use super::format::Content;
use super::typos::{MAX_WORD_BYTES, nearest};
use crate::text::{clipped, escaped};

const MAX_MESSAGE_BYTES: usize = 600;

/// The parser's words for mistakes in the YAML itself, each with what to do about it.
const ADVICE: [(&str, &str); 4] = [
    (
        "while scanning an alias",
        "YAML needs quotes around a value that starts with *",
    ),
    (
        "cannot start any token",
        "indent with spaces and no tabs, and put quotes around a value that starts with a symbol",
    ),
    (
        "mapping values are not allowed",
        "check this line's indentation, and put quotes around a value that holds a colon",
    ),
    (
        "more than one document",
        "the file has more than one document; remove this ---",
    ),
];

pub fn explain(error: &serde_yaml::Error, text: &str) -> anyhow::Error {
    let mut problem = error.to_string();
    let mut line = match error.location() {
        Some(place) => {
            let suffix = format!(" at line {} column {}", place.line(), place.column());
            problem = problem.replace(&suffix, "");
            place.line()
        }
        None => start_of_second_document(text),
    };
    if let Some(reworded) = with_the_nearest_key(&problem) {
        problem = reworded;
    } else if let Some((section, key)) = key_after("duplicate field `", &problem) {
        line = second_line_with(key, text, line);
        problem = format!("{section}`{key}` is given twice");
    } else if let Some((section, key)) = key_after("missing field `", &problem) {
        problem = format!("{section}`{key}` is missing");
    } else if let Some((_, advice)) = ADVICE.iter().find(|(words, _)| problem.contains(words)) {
        problem = (*advice).to_owned();
    }
    let problem = problem
        .replace("expected usize", "expected a whole number from 0 up")
        .replace("expected a boolean", "expected true or false");
    let problem = clipped(&escaped(&problem), MAX_MESSAGE_BYTES);
    anyhow!("line {line}: {problem}")
}

/// Gives the path that comes before these words, and the key that comes after them.
fn key_after<'a>(words: &str, problem: &'a str) -> Option<(&'a str, &'a str)> {
    let (section, rest) = problem.split_once(words)?;
    Some((section, rest.strip_suffix('`')?))
}

fn with_the_nearest_key(problem: &str) -> Option<String> {
    let (section, rest) = problem.split_once("unknown field `")?;
    let (key, expected) = rest.rsplit_once("`, expected ")?;
    let known: Vec<&str> = expected.split('`').skip(1).step_by(2).collect();
    let unknown = format!("{section}unknown key `{}`", clipped(key, MAX_WORD_BYTES));
    if let Some(home) = section_that_takes(key) {
        return Some(format!("{unknown}; it belongs under `{home}`"));
    }
    let advice = if section.is_empty() {
        ". Keep the chart's other values in a file of their own"
    } else if key.contains(' ') {
        ". If this is the rest of a value with a comma, put the value in quotes"
    } else {
        ""
    };
    Some(format!(
        "{unknown}; the nearest is `{}`. The keys here are {}{advice}",
        nearest(key, known.iter().copied()),
        known.join(", ")
    ))
}

/// Tries the key in each section, so that no second list of the keys has to be kept up.
fn section_that_takes(key: &str) -> Option<&'static str> {
    ["rules", "gate"].into_iter().find(|section| {
        let trial = serde_json::json!({*section: {key: []}}).to_string();
        let error = serde_yaml::from_str::<Content>(&trial).err();
        error.is_none_or(|error| !error.to_string().contains("unknown field"))
    })
}

/// For a key that is given twice, the parser points only at the start of its mapping.
fn second_line_with(key: &str, text: &str, first_line: usize) -> usize {
    let as_key = format!("{key}:");
    let lines = (1..).zip(text.lines()).skip(first_line.saturating_sub(1));
    let mut occurrences = lines
        .flat_map(|(number, line)| without_comment(line).matches(&as_key).map(move |_| number));
    occurrences.nth(1).unwrap_or(first_line)
}

/// The parser gives no place for this one mistake.
fn start_of_second_document(text: &str) -> usize {
    let is_content = |line: &str| !without_comment(line).trim().is_empty();
    let mut lines = (1..).zip(text.lines()).filter(|(_, line)| is_content(line));
    // The first document may start with a marker of its own.
    lines.next();
    let marker = lines.find(|(_, line)| line.starts_with("---"));
    marker.map_or(1, |(number, _)| number)
}

fn without_comment(line: &str) -> &str {
    line.split('#').next().unwrap_or_default()
}
