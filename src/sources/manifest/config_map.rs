//! aws-auth as an object, whole or as a merge patch.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::objects::{kind, metadata, repeated_key};
use crate::aws_auth::{Annotations, Document, Key, NAME};
use crate::text::shown;

/// A ConfigMap named aws-auth, in any namespace.
pub fn is_namesake(object: &Value) -> bool {
    kind(object) == Some("ConfigMap") && metadata(object, "name") == Some(NAME)
}

pub fn document(object: &Value) -> Result<Document> {
    let Fields {
        data,
        annotations,
        immutable,
    } = Fields::of(object)?;
    let whole = |pairs: Pairs| {
        pairs
            .into_iter()
            .map(|(key, text)| (key, text.unwrap_or_default()))
            .collect()
    };
    let managers = object
        .pointer("/metadata/managedFields")
        .and_then(|all| Vec::deserialize(all).ok());
    let document = Document {
        data: whole(data),
        immutable: immutable.unwrap_or_default(),
        annotations: Annotations::pick(&whole(annotations)),
        resource_version: metadata(object, "resourceVersion").map(str::to_owned),
        ..Document::default()
    };
    Ok(document.managed_by(managers.unwrap_or_default()))
}

/// Keys that it leaves out stay, and `null` removes one.
pub fn patched(old: &Document, patch: &Value) -> Result<Document> {
    ensure!(
        patch
            .get("$patch")
            .or(patch.pointer("/data/$patch"))
            .is_none(),
        "$patch is no part of a merge patch; render the result and pass that, without --patch"
    );
    let Fields {
        data,
        annotations,
        immutable,
    } = Fields::of(patch)?;
    let merged = |mut pairs: BTreeMap<String, String>, changes: Pairs, pointer: &str| {
        if patch.pointer(pointer).is_some_and(Value::is_null) {
            pairs.clear();
        }
        for (key, text) in changes {
            match text {
                Some(text) => pairs.insert(key, text),
                None => pairs.remove(&key),
            };
        }
        pairs
    };
    let old_annotations = serde_json::from_value(serde_json::to_value(&old.annotations)?)?;
    Ok(Document {
        data: merged(old.data.clone(), data, "/data"),
        annotations: Annotations::pick(&merged(
            old_annotations,
            annotations,
            "/metadata/annotations",
        )),
        immutable: immutable.unwrap_or(old.immutable),
        ..old.clone()
    })
}

type Pairs = BTreeMap<String, Option<String>>;

struct Fields {
    data: Pairs,
    annotations: Pairs,
    immutable: Option<bool>,
}

impl Fields {
    fn of(object: &Value) -> Result<Self> {
        for key in object
            .as_object()
            .into_iter()
            .flat_map(|object| object.keys())
        {
            ensure!(
                Key::resembling(key).is_none(),
                "{} must be indented under data:",
                shown(key)
            );
        }
        let sections = ["", "/data", "/metadata", "/metadata/annotations"]
            .map(|pointer| object.pointer(pointer));
        if let Some(key) = sections.into_iter().flatten().find_map(repeated_key) {
            bail!("{NAME} has a duplicate key {}; merge the two", shown(key));
        }
        let immutable = object.get("immutable").filter(|value| !value.is_null());
        Ok(Self {
            data: strings(object.get("data"), "data")?,
            annotations: strings(object.pointer("/metadata/annotations"), "annotations")?,
            immutable: immutable
                .map(|value| value.as_bool().context("immutable must be true or false"))
                .transpose()?,
        })
    }
}

fn strings(section: Option<&Value>, name: &str) -> Result<Pairs> {
    let Some(section) = section.filter(|section| !section.is_null()) else {
        return Ok(Pairs::new());
    };
    let pairs = section
        .as_object()
        .with_context(|| format!("{name} must be a mapping of strings"))?;
    let pair = |(key, value): (&String, &Value)| match value {
        Value::String(text) => Ok((key.clone(), Some(text.clone()))),
        Value::Null => Ok((key.clone(), None)),
        Value::Array(_) | Value::Object(_) => {
            bail!(
                "{0} must be a string, not nested YAML: the | is missing after \"{0}:\"",
                shown(key)
            )
        }
        _ => bail!(
            "{} under {name} must be a string; quote its value",
            shown(key)
        ),
    };
    pairs.iter().map(pair).collect()
}
