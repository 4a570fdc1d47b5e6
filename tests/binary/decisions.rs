//! Every case in `cases/decisions.jsonl`, through the real server.

use std::collections::HashMap;

use jiff::{Span, Timestamp};
use serde_json::{Value, json};

use crate::server::Server;
use crate::support::review;

fn object(side: &Value) -> Value {
    if side.is_null() {
        return Value::Null;
    }
    let mut annotations = side["annotations"].clone();
    for value in annotations
        .as_object_mut()
        .into_iter()
        .flat_map(|all| all.values_mut())
    {
        if let Some(offset) = value.as_str().unwrap().strip_prefix('@') {
            *value = json!(Timestamp::now() + offset.parse::<Span>().unwrap());
        }
    }
    let (name, namespace) = (
        side["name"].as_str().unwrap_or("aws-auth"),
        side["namespace"].as_str().unwrap_or("kube-system"),
    );
    let metadata = json!({"name": name, "namespace": namespace, "annotations": annotations, "resourceVersion": "7"});
    json!({"metadata": metadata, "data": side["data"], "immutable": side["immutable"]})
}

fn strings(list: &Value) -> Vec<&str> {
    list.as_array()
        .into_iter()
        .flatten()
        .map(|item| item.as_str().unwrap())
        .collect()
}

#[test]
fn every_case_gets_its_verdict() {
    let cases: Vec<Value> = include_str!("../cases/decisions.jsonl")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(cases.len(), 89);
    let mut servers = HashMap::new();
    for case in &cases {
        let mut review = review(object(&case["old"]), object(&case["new"]));
        review["request"]["dryRun"] = case["dry_run"].clone();
        if !case["user"].is_null() {
            review["request"]["userInfo"] = case["user"].clone();
        }
        if case["collection"] == true {
            review["request"].as_object_mut().unwrap().remove("name");
        }
        let server = servers
            .entry(strings(&case["flags"]))
            .or_insert_with_key(|flags| Server::start(flags));
        let response = server.review(&review);
        let context = format!("{}: {response}", case["name"]);
        assert_eq!(
            (&response["uid"], &response["allowed"]),
            (&review["request"]["uid"], &case["allowed"]),
            "{context}"
        );
        let audited = &response["auditAnnotations"];
        let reasons = audited["reasons"]
            .as_str()
            .map_or(Vec::new(), |all| all.split(", ").collect());
        assert_eq!(
            (&audited["verdict"], reasons),
            (&case["verdict"], strings(&case["reasons"])),
            "{context}"
        );
        if case["allowed"] == false {
            assert_eq!(response["status"]["code"], 403, "{context}");
        }
        for name in strings(&case["names"]) {
            assert!(
                response["status"]["message"]
                    .as_str()
                    .unwrap()
                    .contains(name),
                "{context}"
            );
        }
        if let Some(warns) = case["warns"].as_bool() {
            assert_eq!(
                !strings(&response["warnings"]).is_empty(),
                warns,
                "{context}"
            );
        }
    }
}
