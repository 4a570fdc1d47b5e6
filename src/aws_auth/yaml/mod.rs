//! Loads the text inside a key as go-yaml v2, the authenticator's YAML library, loads it.
//!
//! `dialect` and `events` make the libyaml-safer parser accept and refuse what go-yaml does.
//! `loader` builds values from its events, and `scalar` gives each scalar its type. `layout` lets a
//! review parse only the part of the text that a write has changed.

mod dialect;
mod events;
mod layout;
mod loader;
mod node;
mod scalar;

pub use events::nests_deeper_than;
pub use layout::Layout;
pub use loader::read_list;
pub use node::{Node, Pair, Value};
pub use scalar::Type;

use std::fmt;

/// A place in the text of a key. Both numbers count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

/// Why a whole key gives no entries.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Unreadable {
    Syntax(Position, &'static str),
    /// This holds what the text is instead, such as "a mapping".
    NotAList(&'static str),
    /// The authenticator might read it. The guard does not, so it cannot vouch for it.
    PastLimit(Limit),
}

/// Bounds on the time and memory that one text may take. Each value is the most that is allowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Limit {
    /// There are fourteen from U+10FFF0 to U+10FFFD, and `dialect` needs one that the text lacks.
    LastPrivateUseCharacters = 13,
    Depth = 64,
    TagDirectives = 100,
    AliasedNodes = 150_000,
    Nodes = 400_000,
    Bytes = 4 << 20,
}

impl Limit {
    fn check(self, used: usize) -> Result<(), Unreadable> {
        if used > self as usize {
            Err(Unreadable::PastLimit(self))
        } else {
            Ok(())
        }
    }
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Syntax(at, problem) => {
                write!(
                    f,
                    "syntax error at line {}, column {}: {problem}",
                    at.line, at.column
                )
            }
            Self::NotAList(found) => {
                write!(
                    f,
                    "it must be a list of entries that each start with \"- \", but it is {found}"
                )
            }
            Self::PastLimit(limit) => {
                let unit = match limit {
                    Limit::LastPrivateUseCharacters => {
                        "different characters from U+10FFF0 to U+10FFFD"
                    }
                    Limit::Depth => "levels of nesting depth",
                    Limit::TagDirectives => "%TAG directives",
                    Limit::AliasedNodes => "values of alias expansion",
                    Limit::Nodes => "YAML values",
                    Limit::Bytes => "bytes of text, alias expansion included",
                };
                write!(
                    f,
                    "it is past the guard's limit of {} {unit}",
                    *limit as usize
                )
            }
        }
    }
}
