//! A loaded value, and whether it survives the authenticator's conversion to JSON.

use std::collections::HashSet;

use super::scalar::Type;
use super::{Position, Unreadable};

#[derive(Clone, Debug)]
pub struct Node {
    pub at: Position,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub enum Value {
    Scalar(Type, String),
    List(Vec<Node>),
    /// The pairs in the order in which go-yaml assigns them. The last one for a key wins.
    Mapping(Vec<Pair>),
}

#[derive(Clone, Debug)]
pub struct Pair {
    pub key: String,
    pub key_type: Type,
    pub at: Position,
    /// Whether it came from a `<<` merge.
    pub merged: bool,
    pub value: Node,
}

impl Node {
    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar(Type::Text, text) => Some(text),
            _ => None,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Scalar(Type::Null, _))
    }

    /// The type, in words for a message.
    pub fn kind(&self) -> &'static str {
        match self.value {
            Value::Scalar(Type::Text, _) => "a string",
            Value::Scalar(Type::Null, _) => "empty",
            Value::Scalar(Type::Bool, _) => "a boolean",
            Value::Scalar(..) => "a number",
            Value::List(_) => "a list",
            Value::Mapping(_) => "a mapping",
        }
    }

    pub fn check_json_can_hold(&self) -> Result<(), Unreadable> {
        match &self.value {
            Value::Scalar(Type::NotFinite, _) => {
                Err(Unreadable::Syntax(self.at, "JSON cannot hold .nan or .inf"))
            }
            Value::Scalar(..) => Ok(()),
            Value::List(items) => items.iter().try_for_each(Self::check_json_can_hold),
            Value::Mapping(pairs) => check_pairs(pairs),
        }
    }
}

fn check_pairs(pairs: &[Pair]) -> Result<(), Unreadable> {
    // A bad value does no harm if a later pair replaces it. That is rare, so the later keys are
    // collected only when a bad value turns up.
    let mut later_keys = HashSet::new();
    let mut collected_from = pairs.len();
    for (index, pair) in pairs.iter().enumerate().rev() {
        if matches!(pair.key_type, Type::Null | Type::HugeInteger) {
            return Err(Unreadable::Syntax(pair.at, "JSON cannot hold this key"));
        }
        if let Err(error) = pair.value.check_json_can_hold() {
            let later = pairs.get(index + 1..collected_from).unwrap_or_default();
            later_keys.extend(later.iter().map(|pair| (pair.key_type, &pair.key)));
            collected_from = index + 1;
            if !later_keys.contains(&(pair.key_type, &pair.key)) {
                return Err(error);
            }
        }
    }
    Ok(())
}
