//! `tests/stored` holds what releases stored. Never edit those files; add the next format beside them.

use std::collections::BTreeSet;
use std::path::PathBuf;

use kube::api::{ApiResource, GroupVersionKind};
use serde::Deserialize;
use serde_json::Value;

use super::collection::Spec;
use super::migrate::tests::{admins_rewritten, version_rewritten};
use super::nodes::Shard;
use super::pending_writes::PendingWrites;
use super::record::{Record, RecordVerdict};
use crate::history::{StoredLedger, Version, Watching};

pub fn sample(name: &str) -> Value {
    let path = PathBuf::from(env!("CARGO_MANIFEST_DIR"))
        .join("tests/stored")
        .join(name);
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

fn samples() -> Vec<Value> {
    let entries = |folder: PathBuf| {
        std::fs::read_dir(folder)
            .unwrap()
            .map(|entry| entry.unwrap().path())
    };
    let formats = entries(PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/stored"))
        .filter(|path| path.is_dir());
    formats
        .flat_map(entries)
        .map(|path| sample(path.to_str().unwrap()))
        .collect()
}

/// The spec as this release's type would write it.
fn rewritten(object: &Value) -> Value {
    fn through<T: Spec>(object: &Value) -> Value {
        serde_json::to_value(super::collection::decode::<T>(&object["spec"]).unwrap()).unwrap()
    }
    match object["kind"].as_str().unwrap() {
        "AwsAuthRecord" | "AwsAuthChange" => through::<Record>(object),
        "AwsAuthVersion" => version_rewritten(&object["spec"]),
        "AwsAuthState" if object["metadata"]["name"] == "admins" => {
            admins_rewritten(&object["spec"])
        }
        "AwsAuthState" if object["metadata"]["name"] == Watching::NAME => {
            through::<Watching>(object)
        }
        "AwsAuthState" if object["metadata"]["name"] == PendingWrites::NAME => {
            through::<PendingWrites>(object)
        }
        "AwsAuthState" if object["metadata"]["name"] == StoredLedger::NAME => {
            let stored: StoredLedger = super::collection::decode(&object["spec"]).unwrap();
            // The tests in `migrate` show what becomes of an earlier format.
            let rewritten = if stored.format == 1 {
                stored
            } else {
                stored.current().unwrap().to_stored().unwrap()
            };
            serde_json::to_value(rewritten).unwrap()
        }
        "AwsAuthState" => through::<Shard>(object),
        kind => panic!("no type reads {kind}"),
    }
}

#[test]
fn whatever_was_stored_opens_whole() {
    for object in samples() {
        assert_eq!(rewritten(&object), object["spec"]);
    }
    let record: Record =
        super::collection::decode(&sample("format-1/record.json")["spec"]).unwrap();
    assert_eq!(
        (record.verdict, record.count),
        (RecordVerdict::Overridden, 1)
    );
    for name in ["format-1/version.json", "format-1/version-packed.json"] {
        let document = super::collection::decode::<Version>(&sample(name)["spec"])
            .unwrap()
            .document()
            .unwrap()
            .unwrap();
        assert!(document.data["mapRoles"].contains("arn:aws:iam::111122223333:role/nodes"));
    }
}

#[test]
fn the_crds_match_the_types() {
    let text = include_str!("../../charts/aws-auth-guard/files/crds.yaml");
    let mut samples = samples();
    for crd in serde_yaml::Deserializer::from_str(text)
        .map(|document| Value::deserialize(document).unwrap())
    {
        let (names, version) = (&crd["spec"]["names"], &crd["spec"]["versions"][0]);
        let [group, number, kind] = [&crd["spec"]["group"], &version["name"], &names["kind"]]
            .map(|name| name.as_str().unwrap());
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, number, kind));
        assert_eq!(names["plural"], resource.plural);

        let is_own = |object: &mut Value| {
            object["kind"] == kind && object["apiVersion"] == resource.api_version
        };
        let specs: Vec<Value> = samples
            .extract_if(.., is_own)
            .map(|object| rewritten(&object))
            .collect();
        assert!(!specs.is_empty(), "{kind} has no sample");
        let schema = &version["schema"]["openAPIV3Schema"]["properties"]["spec"];
        assert_eq!(schema["x-kubernetes-preserve-unknown-fields"], true);
        let types_of = |field: &str| -> BTreeSet<&str> {
            specs
                .iter()
                .filter_map(|spec| spec.get(field))
                .map(type_of)
                .collect()
        };
        for field in schema["required"]
            .as_array()
            .unwrap()
            .iter()
            .map(|field| field.as_str().unwrap())
        {
            assert!(
                specs.iter().all(|spec| spec.get(field).is_some()),
                "{kind} may lack {field}"
            );
        }
        for (field, property) in schema["properties"].as_object().unwrap() {
            assert_eq!(
                types_of(field),
                [property["type"].as_str().unwrap()].into(),
                "{kind}: {field}"
            );
        }
        for column in version["additionalPrinterColumns"]
            .as_array()
            .into_iter()
            .flatten()
        {
            let field = column["jsonPath"]
                .as_str()
                .unwrap()
                .strip_prefix(".spec.")
                .unwrap();
            let wanted = column["type"].as_str().unwrap().replace("date", "string");
            assert!(
                types_of(field).contains(wanted.as_str()),
                "no sample of {kind} fills the column {field}"
            );
        }
    }
    assert_eq!(samples, Vec::<Value>::new(), "these have no CRD");
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Bool(_) => "boolean",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        _ => "other",
    }
}
