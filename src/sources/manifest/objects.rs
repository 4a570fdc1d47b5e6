//! Parses YAML or JSON into Kubernetes objects, whether alone, in a List or among other documents.

use std::fmt;

use anyhow::{Result, bail};
use serde::de::{EnumAccess, Error, IgnoredAny, MapAccess, SeqAccess, VariantAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::forms;
use crate::aws_auth::nests_deeper_than;

const MAX_DEPTH: usize = 128;
/// A mapping that repeats a key records its name under this key, which no manifest has.
const REPEATED: &str = "\0repeated";

/// Gives every object in every document and List.
pub fn objects(text: &str) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for Tolerant(document) in documents(text)? {
        collect(document, &mut objects);
    }
    Ok(objects)
}

fn documents(text: &str) -> Result<Vec<Tolerant>> {
    let as_json = serde_json::Deserializer::from_str(text)
        .into_iter()
        .collect();
    if let Ok(documents) = as_json {
        return Ok(documents);
    }
    // The YAML parser takes quadratic time on deep nesting, so that is refused first.
    let mut openers = text.bytes().filter(|byte| matches!(byte, b'[' | b'{'));
    if openers.nth(MAX_DEPTH).is_some() && nests_deeper_than(text, MAX_DEPTH) {
        bail!("it is past the limit of {MAX_DEPTH} levels of nesting");
    }
    let as_yaml: Result<_, _> = serde_yaml::Deserializer::from_str(text)
        .map(Tolerant::deserialize)
        .collect();
    as_yaml.or_else(|error| {
        let failed_line = error.location().map(|location| location.line());
        forms::refuse_template(text, failed_line, "")?;
        bail!(
            "it is not valid YAML or JSON: {error}{}",
            missing_bar_hint(text)
        )
    })
}

fn missing_bar_hint(text: &str) -> String {
    let bare_key = text
        .lines()
        .map(str::trim)
        .find(|line| matches!(*line, "mapRoles:" | "mapUsers:" | "mapAccounts:"));
    bare_key
        .map(|key| format!("; is the | missing after \"{key}\"?"))
        .unwrap_or_default()
}

fn collect(document: Value, objects: &mut Vec<Value>) {
    let item_kind = kind(&document)
        .and_then(|kind| kind.strip_suffix("List"))
        .map(str::to_owned);
    match document {
        Value::Array(items) => {
            for item in items {
                collect(item, objects);
            }
        }
        Value::Object(mut fields) => match (item_kind, fields.get_mut("items")) {
            (Some(item_kind), Some(Value::Array(items))) => {
                for mut item in items.drain(..) {
                    // The API server's own lists leave the kind out of their items.
                    if let Some(fields) = item.as_object_mut() {
                        fields
                            .entry("kind")
                            .or_insert_with(|| item_kind.as_str().into());
                    }
                    collect(item, objects);
                }
            }
            _ => objects.push(Value::Object(fields)),
        },
        _ => {}
    }
}

pub fn kind(object: &Value) -> Option<&str> {
    object.get("kind")?.as_str()
}

/// This is empty for the core group, and where the object does not say.
pub fn api_group(object: &Value) -> &str {
    let version = object.get("apiVersion").and_then(Value::as_str);
    let group_and_version = version.and_then(|version| version.split_once('/'));
    group_and_version.map_or("", |(group, _)| group)
}

pub fn metadata<'a>(object: &'a Value, field: &str) -> Option<&'a str> {
    object
        .get("metadata")?
        .get(field)?
        .as_str()
        .filter(|value| !value.is_empty())
}

pub fn repeated_key(mapping: &Value) -> Option<&str> {
    mapping.get(REPEATED)?.as_str()
}

/// A value that is read as leniently as kubectl reads it. It may have repeated keys, keys that are not strings, merges, tags and huge numbers.
struct Tolerant(Value);

impl<'de> Deserialize<'de> for Tolerant {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TolerantVisitor).map(Self)
    }
}

struct TolerantVisitor;

macro_rules! visit_scalars {
    ($($method:ident($type:ty) as $held:ty),*) => {$(
        fn $method<E: Error>(self, value: $type) -> Result<Value, E> {
            Ok(Value::from(value as $held))
        }
    )*};
}

impl<'de> Visitor<'de> for TolerantVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a YAML value")
    }

    visit_scalars!(
        visit_bool(bool) as bool,
        visit_i64(i64) as i64,
        visit_u64(u64) as u64,
        visit_i128(i128) as f64,
        visit_u128(u128) as f64,
        visit_f64(f64) as f64,
        visit_str(&str) as &str
    );

    fn visit_unit<E: Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E: Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_enum<A: EnumAccess<'de>>(self, tagged: A) -> Result<Value, A::Error> {
        let (_tag, content) = tagged.variant::<IgnoredAny>()?;
        let Tolerant(value) = content.newtype_variant()?;
        Ok(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut values = Vec::new();
        while let Some(Tolerant(value)) = items.next_element()? {
            values.push(value);
        }
        Ok(Value::Array(values))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut pairs: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        let mut merged = Vec::new();
        while let Some((key, Tolerant(value))) = pairs.next_entry::<String, Tolerant>()? {
            match value {
                Value::Array(sources) if key == "<<" => merged.extend(sources),
                source if key == "<<" => merged.push(source),
                value => {
                    if fields.contains_key(&key) {
                        fields.insert(REPEATED.to_owned(), key.as_str().into());
                    }
                    fields.insert(key, value);
                }
            }
        }
        for (key, value) in merged.iter().filter_map(Value::as_object).flatten() {
            fields.entry(key).or_insert_with(|| value.clone());
        }
        Ok(Value::Object(fields))
    }
}
