//! From YAML or JSON to Kubernetes objects: alone, in a List or among other documents.

use std::fmt;

use anyhow::{Result, bail};
use serde::de::{EnumAccess, Error, IgnoredAny, MapAccess, SeqAccess, VariantAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::template;
use crate::aws_auth::nests_deeper_than;

const MAX_DEPTH: usize = 128;
/// Under this key, which no manifest has, a mapping names a key that it repeats.
const REPEATED: &str = "\0repeated";

/// Every object in every document and List.
pub fn objects(text: &str) -> Result<Vec<Value>> {
    let json: Result<Vec<Tolerant>, _> = serde_json::Deserializer::from_str(text)
        .into_iter()
        .collect();
    let may_be_deep = || {
        text.bytes()
            .filter(|byte| matches!(byte, b'[' | b'{'))
            .nth(MAX_DEPTH)
            .is_some()
    };
    let documents = match json {
        Ok(documents) => documents,
        Err(_) if may_be_deep() && nests_deeper_than(text, MAX_DEPTH) => {
            bail!("it is past the limit of {MAX_DEPTH} levels of nesting")
        }
        Err(_) => match serde_yaml::Deserializer::from_str(text)
            .map(Tolerant::deserialize)
            .collect()
        {
            Ok(documents) => documents,
            Err(error) => {
                template::refuse(text, error.location().map(|at| at.line()), "")?;
                bail!(
                    "it is not valid YAML or JSON: {error}{}",
                    missing_bar_hint(text)
                )
            }
        },
    };
    let mut objects = Vec::new();
    documents
        .into_iter()
        .for_each(|document| collect(document.0, &mut objects));
    Ok(objects)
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

fn collect(object: Value, objects: &mut Vec<Value>) {
    let item_kind = kind(&object)
        .and_then(|kind| kind.strip_suffix("List"))
        .map(str::to_owned);
    let Value::Object(mut fields) = object else {
        return;
    };
    let (Some(item_kind), Some(Value::Array(items))) = (item_kind, fields.remove("items")) else {
        return objects.push(Value::Object(fields));
    };
    for mut item in items {
        // The API server's own lists leave the kind out of their items.
        if let Some(fields) = item.as_object_mut() {
            fields
                .entry("kind")
                .or_insert_with(|| item_kind.as_str().into());
        }
        collect(item, objects);
    }
}

pub fn kind(object: &Value) -> Option<&str> {
    object.get("kind")?.as_str()
}

pub fn api_version(object: &Value) -> Option<&str> {
    object.get("apiVersion")?.as_str()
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

/// Takes what kubectl takes: repeated keys, keys that are not strings, merges, tags and huge numbers.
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
        tagged
            .variant::<IgnoredAny>()?
            .1
            .newtype_variant::<Tolerant>()
            .map(|value| value.0)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element::<Tolerant>().transpose())
            .map(|item| Ok(item?.0))
            .collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut pairs: A) -> Result<Value, A::Error> {
        let (mut own, mut merged) = (Map::new(), Vec::new());
        while let Some((key, Tolerant(value))) = pairs.next_entry::<String, Tolerant>()? {
            match value {
                Value::Array(sources) if key == "<<" => merged.extend(sources),
                source if key == "<<" => merged.push(source),
                value => {
                    if own.contains_key(&key) {
                        own.insert(REPEATED.to_owned(), key.as_str().into());
                    }
                    own.insert(key, value);
                }
            }
        }
        for (key, value) in merged.iter().filter_map(Value::as_object).flatten() {
            own.entry(key).or_insert_with(|| value.clone());
        }
        Ok(Value::Object(own))
    }
}
