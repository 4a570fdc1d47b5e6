//! Reads the aws-auth ConfigMap, whole or as a merge patch.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::forms;
use super::objects::{kind, metadata, repeated_key};
use crate::access::Facts;
use crate::aws_auth::{Annotations, Document, Key, NAME, Unreadable};
use crate::text::shown;

/// Whether this is a ConfigMap named aws-auth, in any namespace.
pub fn is_namesake(object: &Value) -> bool {
    kind(object) == Some("ConfigMap") && metadata(object, "name") == Some(NAME)
}

/// Whether a document with no kind has any field that a ConfigMap has.
pub fn may_be_a_patch(object: &Value) -> bool {
    ["data", "binaryData", "metadata", "immutable"]
        .iter()
        .any(|field| object.get(field).is_some())
}

pub fn document(object: &Value) -> Result<Document> {
    let fields = Fields::of(object)?;
    let annotations = without_nulls(fields.annotations);
    let managers = object
        .pointer("/metadata/managedFields")
        .and_then(|all| Vec::deserialize(all).ok());
    let document = Document {
        data: without_nulls(fields.data),
        immutable: fields.immutable.unwrap_or_default(),
        annotations: Annotations::pick(&annotations),
        resource_version: metadata(object, "resourceVersion").map(str::to_owned),
        ..Document::default()
    };
    Ok(document
        .managed_by(managers.unwrap_or_default())
        .with_helm_release(&annotations))
}

/// Applies a merge patch. Keys that it leaves out stay, and `null` removes one.
pub fn patched(old: &Document, patch: &Value) -> Result<Document> {
    let sections = [Some(patch), patch.get("data")];
    let mut keys = sections.into_iter().flatten().flat_map(keys_of);
    if let Some(directive) = keys.find(|key| key.starts_with('$')) {
        bail!(
            "{} is no part of a merge patch; render the result and pass that, without --patch",
            shown(directive)
        );
    }
    let fields = Fields::of(patch)?;
    ensure!(
        may_be_a_patch(patch),
        "it has no data and no metadata, so it is no patch to a ConfigMap. If it holds a chart's \
         values, render the chart with helm template"
    );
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
    let annotations = merged(old_annotations, fields.annotations, "/metadata/annotations");
    Ok(Document {
        data: merged(old.data.clone(), fields.data, "/data"),
        annotations: Annotations::pick(&annotations),
        immutable: fields.immutable.unwrap_or(old.immutable),
        ..old.clone()
    })
}

/// Fails if a key is unreadable because it is yet to be rendered. Text that the old map had too is
/// no reason to refuse a repair.
pub fn refuse_templates(facts: &Facts, old: Option<&Document>) -> Result<()> {
    for key in Key::ALL {
        if let Some(why) = facts.mapped().unreadable(key)
            && let Some(text) = facts.document().and_then(|map| map.text(key))
            && old.and_then(|old| old.text(key)) != Some(text)
        {
            let failed_line = match why {
                Unreadable::Syntax(position, _) => Some(position.line as usize),
                _ => None,
            };
            forms::refuse_template(text, failed_line, &format!(" of {key}"))?;
        }
    }
    Ok(())
}

/// A mapping of strings, in which `None` is a YAML null.
type Pairs = BTreeMap<String, Option<String>>;

/// The API server stores a null as an empty string.
fn without_nulls(pairs: Pairs) -> BTreeMap<String, String> {
    pairs
        .into_iter()
        .map(|(key, text)| (key, text.unwrap_or_default()))
        .collect()
}

fn keys_of(mapping: &Value) -> impl Iterator<Item = &String> {
    mapping.as_object().into_iter().flat_map(|it| it.keys())
}

struct Fields {
    data: Pairs,
    annotations: Pairs,
    immutable: Option<bool>,
}

impl Fields {
    fn of(object: &Value) -> Result<Self> {
        ensure!(
            object.get("sops").is_none(),
            "it is encrypted with SOPS. Decrypt it first: sops --decrypt FILE"
        );
        if let Some(key) = keys_of(object).find(|key| Key::resembling(key).is_some()) {
            bail!("{} must be indented under data:", shown(key));
        }
        for pointer in ["", "/data", "/metadata", "/metadata/annotations"] {
            if let Some(key) = object.pointer(pointer).and_then(repeated_key) {
                bail!("{NAME} has a duplicate key {}; merge the two", shown(key));
            }
        }
        let immutable = match object.get("immutable") {
            None | Some(Value::Null) => None,
            Some(value) => Some(value.as_bool().context("immutable must be true or false")?),
        };
        Ok(Self {
            data: pairs(object.get("data"), "data")?,
            annotations: pairs(object.pointer("/metadata/annotations"), "annotations")?,
            immutable,
        })
    }
}

fn pairs(section: Option<&Value>, name: &str) -> Result<Pairs> {
    let fields = match section {
        None | Some(Value::Null) => return Ok(Pairs::new()),
        Some(Value::Object(fields)) => fields,
        Some(_) => bail!("{name} must be a mapping of strings"),
    };
    let mut pairs = Pairs::new();
    for (key, value) in fields {
        let text = match value {
            Value::String(text) => Some(text.clone()),
            Value::Null => None,
            Value::Array(_) | Value::Object(_) => bail!(
                "{0} must be a string, not nested YAML: the | is missing after \"{0}:\"",
                shown(key)
            ),
            _ => bail!(
                "{} under {name} must be a string; quote its value",
                shown(key)
            ),
        };
        pairs.insert(key.clone(), text);
    }
    Ok(pairs)
}
