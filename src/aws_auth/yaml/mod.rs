//! The text inside a key, as go-yaml v2 loads it.

mod dialect;
mod events;
mod layout;
mod loader;
mod node;
mod scalar;

pub use events::nests_deeper_than;
pub use layout::Layout;
pub use loader::{Ending, read_list};
pub use node::{Node, Pair, Value};
pub use scalar::Type;

use std::fmt;

/// Counted from 1, within the key's own text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

/// Why a whole key yields nothing.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Unreadable {
    Syntax(Position, &'static str),
    NotAList(&'static str),
    /// The authenticator might read it. The guard does not, so it cannot vouch for it.
    PastLimit(Limit),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Limit {
    /// The loader needs one of the fourteen for itself.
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
