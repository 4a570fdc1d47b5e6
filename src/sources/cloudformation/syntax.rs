//! Parses a template's JSON or YAML into one tree, in which `!Ref x` has become `{"Ref": "x"}`.

use std::cell::Cell;
use std::fmt;

use anyhow::{Result, bail};
use serde::Deserializer;
use serde::de::{DeserializeSeed, EnumAccess, Error, MapAccess, SeqAccess, VariantAccess, Visitor};
use serde_json::{Map, Value};

use crate::aws_auth::nests_deeper_than;

const MAX_NESTING: usize = 128;
/// YAML aliases can make a small file into a huge tree. No template within the size limit
/// comes near this without them.
const MAX_TREE_BYTES: usize = 256 << 20;
/// What a value takes in memory, apart from its text.
pub const BYTES_PER_VALUE: usize = 32;

/// Every scalar comes out as a string, because CloudFormation takes `true` and `"true"` alike.
pub fn parse(text: &str) -> Result<Value> {
    let json_error = match parse_json(text) {
        Ok(tree) => return Ok(tree),
        Err(error) => error,
    };
    if text.trim_start().starts_with("//") {
        bail!("it starts with a // comment, which neither JSON nor YAML has");
    }
    // The YAML parser takes quadratic time on deeply nested brackets.
    if nests_deeper_than(text, MAX_NESTING) {
        bail!("it is past the limit of {MAX_NESTING} levels of nesting");
    }
    let bytes_left = Cell::new(MAX_TREE_BYTES);
    match Tree(&bytes_left).deserialize(serde_yaml::Deserializer::from_str(text)) {
        Ok(tree) => Ok(tree),
        Err(_) if text.trim_start().starts_with('{') => bail!("it is not valid JSON: {json_error}"),
        Err(error) => bail!("it is not valid YAML: {error}{}", hint(text, &error)),
    }
}

/// Names a cause that an editor does not show.
fn hint(text: &str, error: &serde_yaml::Error) -> &'static str {
    let number = error.location().map_or(0, |at| at.line());
    match text.lines().nth(number.saturating_sub(1)) {
        Some(line) if line.contains('\t') => "; that line holds a tab",
        Some(line) if line.contains('\u{a0}') => "; that line holds a no-break space",
        _ => "",
    }
}

fn parse_json(text: &str) -> serde_json::Result<Value> {
    let mut parser = serde_json::Deserializer::from_str(text);
    let tree = Tree(&Cell::new(MAX_TREE_BYTES)).deserialize(&mut parser)?;
    parser.end()?;
    Ok(tree)
}

/// Builds the tree, and counts down the bytes that it may still take.
#[derive(Clone, Copy)]
struct Tree<'a>(&'a Cell<usize>);

impl Tree<'_> {
    fn spend<E: Error>(self, bytes: usize) -> Result<(), E> {
        let Some(left) = self.0.get().checked_sub(bytes) else {
            return Err(E::custom(format!(
                "it expands past the limit of {} MiB",
                MAX_TREE_BYTES >> 20
            )));
        };
        self.0.set(left);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Tree<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Value, D::Error> {
        self.spend(BYTES_PER_VALUE)?;
        parser.deserialize_any(self)
    }
}

macro_rules! visit_as_text {
    ($($method:ident($type:ty)),*) => {$(
        fn $method<E: Error>(self, value: $type) -> Result<Value, E> {
            self.visit_str(&value.to_string())
        }
    )*};
}

impl<'de> Visitor<'de> for Tree<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a part of a template")
    }

    visit_as_text!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_i128(i128),
        visit_u128(u128),
        visit_f64(f64)
    );

    fn visit_str<E: Error>(self, text: &str) -> Result<Value, E> {
        self.spend(text.len())?;
        Ok(text.into())
    }

    fn visit_unit<E: Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E: Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    /// A YAML tag is the short form of an intrinsic function.
    fn visit_enum<A: EnumAccess<'de>>(self, tagged: A) -> Result<Value, A::Error> {
        let (tag, content) = tagged.variant::<String>()?;
        let function = match tag.as_str() {
            "Ref" | "Condition" => tag,
            _ => format!("Fn::{tag}"),
        };
        let argument = content.newtype_variant_seed(self)?;
        Ok(Value::Object(Map::from_iter([(function, argument)])))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut parser: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = parser.next_element_seed(self)? {
            items.push(item);
        }
        Ok(Value::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut parser: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        let mut merged = Vec::new();
        while let Some(key) = parser.next_key::<String>()? {
            self.spend(key.len())?;
            match parser.next_value_seed(self)? {
                Value::Array(sources) if key == "<<" => merged.extend(sources),
                source if key == "<<" => merged.push(source),
                value => {
                    fields.insert(key, value);
                }
            }
        }
        for source in merged {
            let Value::Object(source) = source else {
                return Err(A::Error::custom("<< takes only mappings"));
            };
            for (key, value) in source {
                fields.entry(key).or_insert(value);
            }
        }
        Ok(Value::Object(fields))
    }
}
