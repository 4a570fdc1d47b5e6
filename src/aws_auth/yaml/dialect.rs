//! Where libyaml-safer differs from go-yaml or panics, the text is respelt before
//! parsing and each scalar is restored after. No respelling changes a line number.

use std::borrow::Cow;

use super::{Limit, Unreadable};

pub struct Respelt<'a> {
    pub text: Cow<'a, str>,
    /// A private-use character that the original does not hold, if one was inserted.
    filler: Option<char>,
    added_newline: bool,
}

impl<'a> Respelt<'a> {
    pub fn new(original: &'a str) -> Result<Self, Unreadable> {
        let mut text = Cow::Borrowed(original.strip_prefix('\u{feff}').unwrap_or(original));
        let mut filler = None;
        if needs_a_closer_look(&text) {
            // The parser compares each directive with every other.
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

    pub fn restore(&self, value: &mut String) {
        if let Some(filler) = self.filler {
            *value = value
                .replace(&escape_digits(filler), "")
                .replace(filler, "");
        }
    }

    /// Takes the added newline back from a block scalar that ran up to `end`.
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

/// With no early exit, the compiler turns this into vector code. Few maps need more.
fn needs_a_closer_look(text: &str) -> bool {
    let (bytes, next_bytes) = (
        text.as_bytes(),
        text.as_bytes().get(1..).unwrap_or_default(),
    );
    let starts_something = |found, byte: &u8| found | matches!(byte, b'!' | b'%' | b'\\' | 0xef);
    let ends_in_a_colon = |found, (&byte, next): (&u8, &u8)| {
        found | ((byte == b':') & matches!(next, b',' | b']' | b'}'))
    };
    bytes.iter().fold(false, starts_something)
        | bytes.iter().zip(next_bytes).fold(false, ends_in_a_colon)
}

/// In the text neither as itself nor as an escape.
fn unused_character(text: &str) -> Result<char, Unreadable> {
    let lower_case = text.to_ascii_lowercase();
    ('\u{10fff0}'..='\u{10fffd}')
        .find(|&c| {
            !text.contains(c) && !lower_case.contains(&escape_digits(c).to_ascii_lowercase())
        })
        .ok_or(Unreadable::PastLimit(Limit::LastPrivateUseCharacters))
}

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
            // go-yaml takes a byte order mark in mid-text, as when two files are joined, for a letter.
            if c == '\u{feff}' && !out.is_empty() {
                out.push(filler);
            }
            out.push(c);
            match (c, characters.peek().map(|&(_, next)| next)) {
                // go-yaml has the escape \' and lets a plain scalar in brackets end in a colon.
                ('\\', Some('\'')) => out.push_str(&escape_digits(filler)),
                (':', Some(',' | ']' | '}')) => out.push(filler),
                // It lacks the escape \/, which the filler turns into one that the parser lacks too.
                ('\\', Some('/')) => out.push(filler),
                ('!', Some('<')) if closed_verbatim_tag > Some(index) => out.push(filler),
                ('!', next) if next != Some('<') && last_comma > Some(index) => out.push(filler),
                _ => {}
            }
        }
    }
    out
}
