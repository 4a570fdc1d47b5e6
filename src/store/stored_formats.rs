//! `tests/stored` holds what releases stored. Never edit those files; add the next format beside them.

use std::path::PathBuf;

use serde_json::Value;

use super::collection::Spec;
use super::migrate::tests::{admins_rewritten, version_rewritten};
use super::nodes::Shard;
use super::pending_writes::PendingWrites;
use super::record::{Record, RecordVerdict};
use crate::history::{Source, StoredLedger, Version, Watching};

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
        "AwsAuthState" if object["spec"]["writes"].is_array() => through::<PendingWrites>(object),
        "AwsAuthState" if object["metadata"]["name"] == StoredLedger::NAME => {
            let stored: StoredLedger = super::collection::decode(&object["spec"]).unwrap();
            // The tests in `migrate` show what becomes of an earlier format.
            let rewritten = if stored.format == 1 {
                stored
            } else {
                stored.current().unwrap().trim_for_storing().unwrap()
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
fn a_ledger_of_format_2_has_the_open_losses_that_it_was_stored_with() {
    let open = |name: &str, source: Source| {
        let stored: StoredLedger = super::collection::decode(&sample(name)["spec"]).unwrap();
        let principals = stored.current().unwrap().open_principals(source);
        Vec::from_iter(principals.iter().map(|key| key.name().to_owned()))
    };
    assert_eq!(open("format-2/access.json", Source::Map), ["spot"]);
    assert_eq!(open("format-2/access.json", Source::Rbac), ["sre"]);
    assert_eq!(open("format-2/access-with-aws.json", Source::Aws), ["sre"]);
}
