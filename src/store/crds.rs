//! Generates the chart's `files/crds.yaml` from the stored types, and holds the file to them.
//!
//! After changing a type, run `UPDATE_CRDS=1 cargo test crds`.

use kube::api::{ApiResource, GroupVersionKind};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::{Record, STATE_KIND};
use crate::history::Version;

const FILE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/charts/aws-auth-guard/files/crds.yaml"
);
const HEAD: &str = "\
# Generated from the types by src/store/crds.rs. These are kept on uninstall, since deleting a CRD
# deletes the audit. Unknown fields are preserved, so that a newer guard loses nothing to an older CRD.
";

/// The states have little else in common.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct AnyState {
    format: u32,
}

/// Each plain field with its type and its description. The API server checks no more than that, so
/// that a later release can add values and fields.
fn plain_fields<T: JsonSchema>() -> Map<String, Value> {
    let settings = SchemaSettings::openapi3().with(|settings| settings.inline_subschemas = true);
    let schema = settings
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value();
    let mut fields = Map::new();
    for (name, property) in schema["properties"].as_object().unwrap() {
        let mut field = json!({"type": property["type"]});
        if property["format"] == "date-time" {
            field["format"] = property["format"].clone();
        }
        if let Some(description) = property["description"].as_str() {
            field["description"] = description.replace('\n', " ").into();
        }
        if ["string", "integer", "boolean"]
            .iter()
            .any(|plain| field["type"] == *plain)
        {
            fields.insert(name.clone(), field);
        }
    }
    fields
}

/// `columns` are the headings and fields that `kubectl get` shows.
fn crd<T: JsonSchema>(
    kind: &str,
    description: &str,
    required: &[&str],
    columns: &[(&str, &str)],
) -> Value {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("aws-auth-guard.io", "v1", kind));
    let fields = plain_fields::<T>();
    assert!(
        required.iter().all(|name| fields.contains_key(*name)),
        "{kind} lacks a required field"
    );
    let column = |&(heading, name): &(&str, &str)| {
        let is_time = fields[name]["format"] == "date-time";
        let column_type = if is_time {
            json!("date")
        } else {
            fields[name]["type"].clone()
        };
        // An ARN is too long for the narrow table.
        let priority = i32::from(name == "iamArn");
        json!({"name": heading, "type": column_type, "jsonPath": format!(".spec.{name}"), "priority": priority})
    };
    let spec = json!({
        "type": "object",
        "x-kubernetes-preserve-unknown-fields": true,
        "x-kubernetes-map-type": "atomic",
        "required": required,
        "properties": fields,
    });
    let schema = json!({"description": description, "type": "object", "required": ["spec"], "properties": {"spec": spec}});
    let mut version = json!({"name": resource.version, "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
    if !columns.is_empty() {
        version["additionalPrinterColumns"] = columns.iter().map(column).collect();
    }
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": format!("{}.{}", resource.plural, resource.group),
            "labels": {"app.kubernetes.io/name": "aws-auth-guard"},
            "annotations": {
                "helm.sh/resource-policy": "keep",
                "argocd.argoproj.io/sync-options": "Delete=false,Prune=false",
            },
        },
        "spec": {
            "group": resource.group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": resource.plural, "singular": kind.to_lowercase(), "categories": ["aws-auth-guard"]},
            "versions": [version],
        },
    })
}

#[test]
fn the_charts_crds_are_those_of_the_types() {
    let of_records = |kind, description| {
        let columns = [
            ("Verdict", "verdict"),
            ("User", "user"),
            ("Manager", "fieldManager"),
            ("Affects", "summary"),
            ("Count", "count"),
            ("Last seen", "lastSeen"),
            ("IAM ARN", "iamArn"),
        ];
        crd::<Record>(
            kind,
            description,
            &["format", "verdict", "firstSeen", "lastSeen", "count"],
            &columns,
        )
    };
    let crds = [
        of_records(
            "AwsAuthChange",
            "A write that was allowed, and set an approval, gave or removed access, or restored.",
        ),
        of_records(
            "AwsAuthRecord",
            "A write that was denied, overridden, excused, warned or unguarded.",
        ),
        crd::<Version>(
            "AwsAuthVersion",
            "One stored state of kube-system/aws-auth.",
            &["format", "number", "changedAt", "outcome"],
            &[
                ("Outcome", "outcome"),
                ("Manager", "fieldManager"),
                ("Deleted", "deleted"),
                ("Changed", "changedAt"),
            ],
        ),
        crd::<AnyState>(
            STATE_KIND,
            "What the guard has learnt of nodes' roles, of bindings and access entries, or of open losses.",
            &["format"],
            &[],
        ),
    ];
    let generated = HEAD.to_owned()
        + &crds
            .map(|crd| serde_yaml::to_string(&crd).unwrap())
            .join("---\n");
    if std::env::var_os("UPDATE_CRDS").is_some() {
        std::fs::write(FILE, &generated).unwrap();
    }
    assert!(
        std::fs::read_to_string(FILE).unwrap() == generated,
        "run UPDATE_CRDS=1 cargo test crds"
    );
}
