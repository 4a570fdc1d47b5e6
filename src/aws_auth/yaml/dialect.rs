//! Works around the places where libyaml-safer differs from go-yaml, or panics.
//!
//! The text is respelt before it is parsed, mostly by inserting a filler character that has no
//! meaning in YAML. The filler is removed from each scalar afterwards. No line number changes.

use std::borrow::Cow;

use super::{Limit, Unreadable};

pub struct Respelt<'a> {
    pub text: Cow<'a, str>,
    /// The private-use character that was inserted, if any. The original text does not have it.
    filler: Option<char>,
    added_newline: bool,
}

impl<'a> Respelt<'a> {
    pub fn new(original: &'a str) -> Result<Self, Unreadable> {
        let mut text = Cow::Borrowed(original.strip_prefix('\u{feff}').unwrap_or(original));
        let mut filler = None;
        if may_need_respelling(&text) {
            // The parser's time grows with the square of the number of directives.
            Limit::TagDirectives.check(text.matches("%TAG").count())?;
            let unused = unused_character(&text)?;
            text = Cow::Owned(with_filler(&text, unused));
            filler = Some(unused);
        }
        // The parser panics when a block scalar or an escape meets the end of the text.
        let added_newline = !text.ends_with('\n');
        if added_newline {
            text.to_mut().push('\n');
        }
        Ok(Self {
            text,
            filler,
            added_newline,
        })
    }

    /// Removes the filler from a scalar.
    pub fn restore(&self, value: &mut String) {
        if let Some(filler) = self.filler {
            *value = value
                .replace(&escape_digits(filler), "")
                .replace(filler, "");
        }
    }

    /// Removes the added newline from a block scalar, if that ran to the end of the text.
    pub fn restore_block(&self, value: &mut String, end: usize) {
        if !self.added_newline || end < self.text.len() || !value.ends_with('\n') {
            return;
        }
        let last_line_is_blank = self
            .text
            .lines()
            .next_back()
            .is_some_and(|line| line.trim_matches(' ').is_empty());
        if !last_line_is_blank || value.ends_with(" \n") || value.ends_with("\n\n") {
            value.pop();
        }
    }
}

/// A quick scan that lets nearly every map skip the respelling.
///
/// It uses `|` and `&`, and never exits early, so that the compiler can turn it into vector code.
fn may_need_respelling(text: &str) -> bool {
    let bytes = text.as_bytes();
    let next_bytes = bytes.get(1..).unwrap_or_default();
    // These start a tag, a directive, an escape and a byte order mark.
    let has_special_byte = bytes.iter().fold(false, |found, byte| {
        found | matches!(byte, b'!' | b'%' | b'\\' | 0xef)
    });
    let has_trailing_colon = bytes
        .iter()
        .zip(next_bytes)
        .fold(false, |found, (&byte, next)| {
            found | ((byte == b':') & matches!(next, b',' | b']' | b'}'))
        });
    has_special_byte | has_trailing_colon
}

/// Finds a filler that the text holds neither as a character nor as an escape.
fn unused_character(text: &str) -> Result<char, Unreadable> {
    let lower_case = text.to_ascii_lowercase();
    ('\u{10fff0}'..='\u{10fffd}')
        .find(|&c| {
            !text.contains(c) && !lower_case.contains(&escape_digits(c).to_ascii_lowercase())
        })
        .ok_or(Unreadable::PastLimit(Limit::LastPrivateUseCharacters))
}

/// What follows the backslash in the YAML escape for `filler`.
fn escape_digits(filler: char) -> String {
    format!("U{:08x}", u32::from(filler))
}

fn with_filler(text: &str, filler: char) -> String {
    let mut out = String::with_capacity(text.len() + 16);
    for word in text.split_inclusive([' ', '\t', '\n', '\r']) {
        // A comma straight after a tag panics the parser. The filler makes such a tag a syntax
        // error and leaves an exclamation mark inside a scalar alone.
        let last_comma = word.rfind(',');
        let closed_verbatim_tag = word.rfind(">,");
        let mut characters = word.char_indices().peekable();
        while let Some((index, c)) = characters.next() {
            // go-yaml takes a byte order mark in mid-text, as when two files are joined, for a
            // letter.
            if c == '\u{feff}' && !out.is_empty() {
                out.push(filler);
            }
            out.push(c);
            match (c, characters.peek().map(|&(_, next)| next)) {
                // go-yaml accepts the escape \', so the backslash is given the filler to escape.
                ('\\', Some('\'')) => out.push_str(&escape_digits(filler)),
                // go-yaml lets a plain scalar inside brackets end in a colon.
                (':', Some(',' | ']' | '}')) => out.push(filler),
                // go-yaml refuses the escape \/. With the filler, the parser refuses it too.
                ('\\', Some('/')) => out.push(filler),
                ('!', Some('<')) if closed_verbatim_tag > Some(index) => out.push(filler),
                ('!', next) if next != Some('<') && last_comma > Some(index) => out.push(filler),
                _ => {}
            }
        }
    }
    out
}
