//! Finds aws-auth in a manifest: YAML or JSON, alone, in a List or among other documents.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde_yaml::Value;

use crate::aws_auth::{Annotations, Document, Key, NAME, NAMESPACE, nests_deeper_than};
use crate::text::{listed, shown};

pub const MAX_BYTES: u64 = 32 << 20;
const MAX_DEPTH: usize = 128;

pub fn read(text: &str) -> Result<Document> {
    let objects = objects(text)?;
    // A manifest may leave its namespace to `kubectl -n` or Kustomize.
    let is_aws_auth = |object: &&Value| is_namesake(object) && namespace(object).is_none_or(|own| own == NAMESPACE);
    match objects.iter().filter(is_aws_auth).collect::<Vec<_>>().as_slice() {
        [object] => document(object),
        [] => bail!(
            "it holds no ConfigMap named {NAME} in {NAMESPACE}{}. To get it: kubectl get configmap {NAME} -n {NAMESPACE} -o yaml",
            if objects.is_empty() {
                String::new()
            } else {
                format!(", only {}", listed(objects.iter().map(described), 3))
            }
        ),
        several => bail!("it holds {} {NAME} ConfigMaps; keep one", several.len()),
    }
}

/// Every object in every document and List.
pub fn objects(text: &str) -> Result<Vec<Value>> {
    let json: Result<Vec<Value>, _> = serde_json::Deserializer::from_str(text).into_iter().collect();
    let documents = match json {
        Ok(documents) => documents,
        Err(_) if nests_deeper_than(text, MAX_DEPTH) => bail!("it is past the limit of {MAX_DEPTH} levels of nesting"),
        Err(_) => serde_yaml::Deserializer::from_str(text)
            .map(|document| {
                let mut value = Value::deserialize(document)?;
                value.apply_merge().map(|()| value)
            })
            .collect::<Result<_, _>>()
            .map_err(|error| anyhow!("it is not valid YAML or JSON: {error}{}", missing_bar_hint(text)))?,
    };
    let mut objects = Vec::new();
    documents.into_iter().for_each(|document| collect(document, &mut objects));
    Ok(objects)
}

fn missing_bar_hint(text: &str) -> String {
    let bare_key = text.lines().map(str::trim).find(|line| matches!(*line, "mapRoles:" | "mapUsers:" | "mapAccounts:"));
    bare_key.map(|key| format!("; is the | missing after \"{key}\"?")).unwrap_or_default()
}

fn collect(object: Value, objects: &mut Vec<Value>) {
    let item_kind = kind(&object).and_then(|kind| kind.strip_suffix("List")).map(str::to_owned);
    let Value::Mapping(mut fields) = object else { return };
    let (Some(item_kind), Some(Value::Sequence(items))) = (item_kind, fields.remove("items")) else {
        return objects.push(Value::Mapping(fields));
    };
    for mut item in items {
        // The API server's own lists leave the kind out of their items.
        if let Some(fields) = item.as_mapping_mut() {
            fields.entry("kind".into()).or_insert_with(|| item_kind.as_str().into());
        }
        collect(item, objects);
    }
}

fn kind(object: &Value) -> Option<&str> {
    object.get("kind")?.as_str()
}

/// A ConfigMap named aws-auth, in any namespace.
pub fn is_namesake(object: &Value) -> bool {
    kind(object) == Some("ConfigMap") && metadata(object, "name") == Some(NAME)
}

fn described(object: &Value) -> String {
    let (kind, name) = (kind(object).unwrap_or_default(), metadata(object, "name").unwrap_or_default());
    let place = namespace(object).map(|namespace| format!(" in namespace {namespace}")).unwrap_or_default();
    format!("kind \"{kind}\" named \"{name}\"{place}")
}

fn metadata<'a>(object: &'a Value, field: &str) -> Option<&'a str> {
    object.get("metadata")?.get(field)?.as_str()
}

pub fn namespace(object: &Value) -> Option<&str> {
    metadata(object, "namespace").filter(|namespace| !namespace.is_empty())
}

pub fn document(object: &Value) -> Result<Document> {
    let annotations = strings(object.get("metadata").and_then(|metadata| metadata.get("annotations")), "annotations")?;
    let immutable = object.get("immutable").filter(|value| !value.is_null());
    for key in object.as_mapping().into_iter().flat_map(|object| object.keys()).filter_map(Value::as_str) {
        ensure!(Key::resembling(key).is_none(), "{} must be indented under data:", shown(key));
    }
    Ok(Document {
        data: strings(object.get("data"), "data")?,
        immutable: immutable.map_or(Some(false), Value::as_bool).context("immutable must be true or false")?,
        annotations: Annotations::pick(&annotations),
        resource_version: metadata(object, "resourceVersion").map(str::to_owned),
    })
}

fn strings(section: Option<&Value>, name: &str) -> Result<BTreeMap<String, String>> {
    let Some(section) = section.filter(|section| !section.is_null()) else { return Ok(BTreeMap::new()) };
    let pairs = section.as_mapping().with_context(|| format!("{name} must be a mapping of strings"))?;
    let pair = |(key, value): (&Value, &Value)| {
        let key = key.as_str().with_context(|| format!("a key under {name} is not a string; quote it"))?;
        match value {
            Value::String(text) => Ok((key.to_owned(), text.clone())),
            Value::Null => Ok((key.to_owned(), String::new())),
            Value::Sequence(_) | Value::Mapping(_) => {
                bail!("{0} must be a string, not nested YAML: the | is missing after \"{0}:\"", shown(key))
            }
            _ => bail!("{} under {name} must be a string; quote its value", shown(key)),
        }
    };
    pairs.iter().map(pair).collect()
}
