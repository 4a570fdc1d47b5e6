//! Runs the parser, refuses what go-yaml refuses, and words each syntax error for a user.

use std::io::BufReader;

use libyaml_safer::{Encoding, EventData, MappingStyle, Mark, Parser, ScalarStyle, SequenceStyle};

use super::dialect::Respelt;
use super::{Position, Unreadable};

/// go-yaml checks for forbidden characters this many bytes at a time. With the same buffer, one
/// that lies far past the end of the document goes unnoticed here too.
const READ_AHEAD_BYTES: usize = 512;

pub struct Event {
    pub data: EventData,
    pub at: Position,
    pub offset: usize,
}

pub struct Events<'a> {
    parser: Parser<BufReader<&'a [u8]>>,
    source: &'a Respelt<'a>,
    open_brackets: usize,
}

impl<'a> Events<'a> {
    pub fn new(source: &'a Respelt<'a>) -> Self {
        let mut parser = Parser::new();
        parser.set_input(BufReader::with_capacity(
            READ_AHEAD_BYTES,
            source.text.as_bytes(),
        ));
        parser.set_encoding(Encoding::Utf8);
        Self {
            parser,
            source,
            open_brackets: 0,
        }
    }

    pub fn next(&mut self) -> Result<Event, Unreadable> {
        let event = self
            .parser
            .parse()
            .map_err(|error| self.syntax_error(&error))?;
        let at = position(event.start_mark);
        let offset = event.start_mark.index as usize;
        let end = event.end_mark.index as usize;
        let refuse = |problem| Err(Unreadable::Syntax(at, problem));
        let mut data = event.data;
        match &mut data {
            EventData::Scalar { value, style, .. } => {
                match style {
                    ScalarStyle::Plain if self.open_brackets > 0 && value.contains('?') => {
                        return refuse("a value with \"?\" inside brackets must be quoted");
                    }
                    ScalarStyle::Literal | ScalarStyle::Folded => {
                        self.source.restore_block(value, end)
                    }
                    _ => {}
                }
                self.source.restore(value);
            }
            EventData::SequenceStart {
                style: SequenceStyle::Flow,
                ..
            }
            | EventData::MappingStart {
                style: MappingStyle::Flow,
                ..
            } => self.open_brackets += 1,
            // Brackets cannot hold a block collection, so inside them every end closes a bracket.
            EventData::SequenceEnd | EventData::MappingEnd => {
                self.open_brackets = self.open_brackets.saturating_sub(1);
            }
            EventData::DocumentStart {
                version_directive: Some(version),
                ..
            } if version.minor != 1 => {
                return refuse("the authenticator reads only %YAML 1.1");
            }
            _ => {}
        }
        Ok(Event { data, at, offset })
    }

    fn syntax_error(&self, error: &libyaml_safer::Error) -> Unreadable {
        // The parser notices an unclosed quote or a missing colon late, so point at where it began.
        let mark = match error.problem() {
            "found unexpected end of stream" | "could not find expected ':'" => {
                error.context_mark()
            }
            _ => error.problem_mark(),
        };
        let at = mark.map_or_else(|| first_forbidden_character(&self.source.text), position);
        let line = self
            .source
            .text
            .lines()
            .nth(at.line as usize - 1)
            .unwrap_or_default();
        let problem = match line.chars().nth(at.column as usize - 1) {
            Some('\t') => "a tab is used to indent; use spaces",
            Some('\\') => "an escape that YAML 1.1 lacks; write \\/ as a plain /",
            _ if line.contains('\u{feff}') => {
                "the line holds a byte order mark; were two files joined?"
            }
            _ if line.contains('\u{a0}') => "the line holds a no-break space; retype its spaces",
            _ => error.problem(),
        };
        Unreadable::Syntax(at, problem)
    }
}

/// Whether the text nests more than this many brackets. It stops as soon as it finds that.
///
/// Call it before a parser that loads whole documents, whose time grows with the square of the
/// depth.
pub fn nests_deeper_than(text: &str, brackets: usize) -> bool {
    let Ok(source) = Respelt::new(text) else {
        return false;
    };
    let mut events = Events::new(&source);
    while events.open_brackets <= brackets {
        match events.next() {
            Ok(event) if event.data != EventData::StreamEnd => {}
            _ => return false,
        }
    }
    true
}

fn position(mark: Mark) -> Position {
    Position {
        line: mark.line as u32 + 1,
        column: mark.column as u32 + 1,
    }
}

/// Finds the first character that YAML forbids, since the parser's error gives no position for it.
fn first_forbidden_character(text: &str) -> Position {
    let forbidden = |c: char| {
        (c.is_control() && !"\t\r\u{85}".contains(c)) || matches!(c, '\u{fffe}' | '\u{ffff}')
    };
    for (line, content) in (1..).zip(text.lines()) {
        if let Some(index) = content.chars().position(forbidden) {
            let column = index as u32 + 1;
            return Position { line, column };
        }
    }
    Position { line: 1, column: 1 }
}
