//! One template as it is written, with nothing resolved.

use std::sync::LazyLock;

use anyhow::{Result, bail, ensure};
use serde_json::{Map, Value};

use super::syntax;
use crate::text::shown;

pub type Fields = Map<String, Value>;

pub struct Template {
    body: Value,
    /// The length of its text, which counts towards the limit for all stacks together.
    pub bytes: usize,
}

/// Whether the text is meant as a template, valid or not. This is far cheaper than parsing it.
pub fn is_template(text: &str) -> bool {
    let names_types = ["AWS::", "Custom::", "AWSTemplateFormatVersion"]
        .iter()
        .any(|sign| text.contains(sign));
    if text.trim_start().starts_with(['{', '"']) {
        return (names_types || text.contains("TemplateBody")) && is_json_template(text);
    }
    text.lines().any(|line| {
        let key = line.split(':').next().unwrap_or_default();
        let key = key.trim_end().trim_matches(['"', '\'']);
        matches!(key, "Resources" | "AWSTemplateFormatVersion")
    })
}

/// A Kubernetes object or a Terraform plan may hold a template, so only the top level counts.
fn is_json_template(text: &str) -> bool {
    type TopLevel = std::collections::HashMap<String, serde::de::IgnoredAny>;
    match serde_json::from_str::<TopLevel>(text) {
        Ok(keys) => ["Resources", "AWSTemplateFormatVersion", "TemplateBody"]
            .iter()
            .any(|key| keys.contains_key(*key)),
        Err(_) => text.contains("Resources"),
    }
}

impl Template {
    /// Reads a template, or the output of `aws cloudformation get-template`.
    pub fn read(text: &str) -> Result<Self> {
        let mut body = syntax::parse(text)?;
        if let Some(inner) = body.get_mut("TemplateBody") {
            body = inner.take();
        }
        // get-template gives a YAML template as one string.
        if let Value::String(inner) = &body {
            body = syntax::parse(inner)?;
        }
        let template = Self {
            body,
            bytes: text.len(),
        };
        template.check_shape()?;
        Ok(template)
    }

    fn check_shape(&self) -> Result<()> {
        // CDK leaves Resources out of a stack that has none.
        let is_empty_stack = self.body.get("Resources").is_none()
            && (self.body.get("Rules").is_some() || self.body == Value::Object(Map::new()));
        ensure!(
            is_empty_stack || self.body.get("Resources").is_some_and(Value::is_object),
            "it has no Resources, so it is not a CloudFormation template"
        );
        for (id, resource) in self.section("Resources") {
            let has_type = resource.get("Type").is_some_and(Value::is_string);
            if !has_type && !id.starts_with("Fn::") {
                bail!("the resource {} has no Type", shown(id));
            }
        }
        Ok(())
    }

    pub fn body(&self) -> &Value {
        &self.body
    }

    /// A top-level section, such as `Resources`. One that is left out is empty.
    pub fn section(&self, name: &str) -> &Fields {
        static EMPTY: LazyLock<Fields> = LazyLock::new(Fields::new);
        match self.body.get(name) {
            Some(Value::Object(fields)) => fields,
            _ => &EMPTY,
        }
    }

    pub fn resource(&self, logical_id: &str) -> Option<&Value> {
        self.section("Resources").get(logical_id)
    }
}

/// The string under a JSON pointer.
pub fn text_at<'a>(value: &'a Value, pointer: &str) -> Option<&'a str> {
    value.pointer(pointer)?.as_str()
}

/// Calls `visit` on every string in a tree.
pub fn visit_strings<'a>(value: &'a Value, visit: &mut impl FnMut(&'a str)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => {
            for item in items {
                visit_strings(item, visit);
            }
        }
        Value::Object(fields) => {
            for field in fields.values() {
                visit_strings(field, visit);
            }
        }
        _ => {}
    }
}

/// A copy of a tree, with `convert` applied to every string.
pub fn map_strings(value: &Value, convert: &mut impl FnMut(&str) -> String) -> Value {
    match value {
        Value::String(text) => convert(text).into(),
        Value::Array(items) => items
            .iter()
            .map(|item| map_strings(item, convert))
            .collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, field)| (key.clone(), map_strings(field, convert)))
            .collect(),
        other => other.clone(),
    }
}

/// A piece of the string that `Fn::Sub` takes.
pub enum SubPiece<'a> {
    Text(&'a str),
    Variable(&'a str),
}

pub fn sub_pieces(mut rest: &str) -> Vec<SubPiece<'_>> {
    let mut pieces = Vec::new();
    while let Some((text, opened)) = rest.split_once("${") {
        pieces.push(SubPiece::Text(text));
        if let Some(escaped) = opened.strip_prefix('!') {
            pieces.push(SubPiece::Text("${"));
            rest = escaped;
        } else if let Some((name, after)) = opened.split_once('}') {
            pieces.push(SubPiece::Variable(name.trim()));
            rest = after;
        } else {
            pieces.push(SubPiece::Text("${"));
            rest = opened;
            break;
        }
    }
    pieces.push(SubPiece::Text(rest));
    pieces
}
