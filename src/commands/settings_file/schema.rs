//! Generates the JSON Schema for editors from the file's types, and holds the shipped one to them.
//!
//! After changing a type or adding a rule, run `UPDATE_SCHEMA=1 cargo test schema`.

use std::borrow::Cow;

use jiff::civil::Date;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::Value;

use super::format::Content;
use super::values::{
    Bindings, Checked, ClusterName, Creator, Filled, Kind, Name, OnePattern, Principal, Principals,
};
use crate::rules::Rule;

const FILE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/docs/aws-auth-guard.schema.json"
);

pub trait Described: Kind {
    fn schema() -> Schema {
        json_schema!({"type": "string", "minLength": 1})
    }
}

impl Described for Filled {}
impl Described for Name {}
impl Described for Principal {}
impl Described for Principals {}

impl Described for OnePattern {
    fn schema() -> Schema {
        json_schema!({"type": "string", "pattern": "^(arn:|sso:|\\*)"})
    }
}

impl Described for Creator {
    fn schema() -> Schema {
        json_schema!({"type": "string", "pattern": "^arn:"})
    }
}

impl Described for ClusterName {
    fn schema() -> Schema {
        json_schema!({"type": "string", "pattern": "^[A-Za-z0-9_-]+$"})
    }
}

impl Described for Bindings {
    fn schema() -> Schema {
        json_schema!({"enum": ["enforce", "warn", "off", false]})
    }
}

impl Described for Date {
    fn schema() -> Schema {
        json_schema!({"type": "string", "pattern": "^[0-9]{4}-[0-9]{2}-[0-9]{2}$"})
    }
}

impl Described for Rule {
    fn schema() -> Schema {
        json_schema!({"enum": Rule::ALL})
    }
}

impl<K: Described> JsonSchema for Checked<K> {
    fn schema_name() -> Cow<'static, str> {
        std::any::type_name::<K>().into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        K::schema()
    }
}

/// `Option` stands for a key that is left out. Only `maxRemovals` may be null, as in the chart.
fn without_null(schema: &mut Schema) {
    if let Some(Value::Array(types)) = schema.get_mut("type")
        && let [only, _null] = types.as_slice()
        && only != "integer"
    {
        let only = only.clone();
        schema.insert("type".to_owned(), only);
    }
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
}

#[test]
fn the_shipped_schema_is_that_of_the_types() {
    let mut schema = SchemaSettings::draft07()
        .with(|settings| settings.inline_subschemas = true)
        .with_transform(schemars::transform::RecursiveTransform(without_null))
        .into_generator()
        .into_root_schema_for::<Content>();
    schema.insert("title".to_owned(), "aws-auth-guard.yaml".into());
    let generated = serde_json::to_string_pretty(&schema).unwrap() + "\n";
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        std::fs::write(FILE, &generated).unwrap();
    }
    assert!(
        std::fs::read_to_string(FILE).unwrap() == generated,
        "run UPDATE_SCHEMA=1 cargo test schema"
    );
}
