//! `check` and `show` on CloudFormation templates and `cdk.out` folders.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::commands::run_cases;
use crate::support::{Ran, check, finish, guard, run_among};

const ENTRIES: &str = include_str!("../cases/templates/entries.yaml");
const MAP: &str = include_str!("../cases/templates/map.yaml");
const ADMIN_POLICY: &str = "arn:aws:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy";

#[test]
fn every_case_gets_its_status_and_says_what_it_must() {
    run_cases(include_str!("../cases/stacks.jsonl"), 26);
}

type Edits = Vec<(String, String)>;

/// One entry of `cases/templates/cases.yaml`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    name: String,
    template: String,
    both: Edits,
    old: Edits,
    new: Edits,
    drop: Vec<String>,
    add: String,
    flags: Vec<String>,
    approve: String,
    blocked: BTreeSet<String>,
    status: Option<i32>,
    says: Vec<String>,
    never: Vec<String>,
}

fn edited(text: &str, edits: &Edits) -> String {
    let mut text = text.to_owned();
    for (old, new) in edits {
        assert!(text.contains(old), "{old}");
        text = text.replace(old, new);
    }
    text
}

fn without_resource(template: &str, logical_id: &str) -> String {
    let (head, tail) = template
        .split_once(&format!("\n  {logical_id}:\n"))
        .unwrap();
    let rest = tail
        .split_inclusive('\n')
        .skip_while(|line| line.starts_with("    "));
    format!("{head}\n{}", rest.collect::<String>())
}

impl Case {
    fn run(&self) -> Ran {
        let template = if self.template == "map" { MAP } else { ENTRIES };
        let template = edited(template, &self.both);
        let mut new = edited(&template, &self.new);
        for logical_id in &self.drop {
            new = without_resource(&new, logical_id);
        }
        new.push_str(&self.add);
        let old = edited(&template, &self.old);
        let files = [
            ("old", old.as_str()),
            ("new", new.as_str()),
            ("approvals", self.approve.as_str()),
            ("live.yaml", include_str!("../cases/templates/live.yaml")),
            (
                "resources.json",
                include_str!("../cases/templates/resources.json"),
            ),
        ];
        let mut arguments = vec!["check", "old", "new", "--approvals", "approvals"];
        arguments.extend(self.flags.iter().map(String::as_str));
        run_among(&files, &arguments)
    }

    fn is_met_by(&self, ran: &Ran) -> bool {
        let output = format!("{}{}", ran.stdout, ran.stderr);
        let blocked: BTreeSet<String> = output
            .lines()
            .filter_map(|line| line.strip_prefix("BLOCKED ")?.split(' ').next())
            .map(str::to_owned)
            .collect();
        let has_status = match self.status {
            Some(status) => ran.code == status,
            None => blocked == self.blocked && ran.code == i32::from(!blocked.is_empty()),
        };
        has_status
            && self.says.iter().all(|text| output.contains(text))
            && !self.never.iter().any(|text| output.contains(text))
    }
}

#[test]
fn each_edit_to_a_template_is_blocked_by_just_the_rules_that_it_should_be() {
    let cases: Vec<Case> =
        serde_yaml::from_str(include_str!("../cases/templates/cases.yaml")).unwrap();
    assert!(cases.len() > 50);
    let mut failures = Vec::new();
    for case in &cases {
        let ran = case.run();
        if !case.is_met_by(&ran) {
            failures.push(format!("{}: {ran:?}", case.name));
        }
    }
    assert_eq!(failures, [""; 0]);
}

fn admin_entry(principal: Value) -> Value {
    let policies = json!([{"PolicyArn": ADMIN_POLICY, "AccessScope": {"Type": "cluster"}}]);
    let properties =
        json!({"ClusterName": "prod", "PrincipalArn": principal, "AccessPolicies": policies});
    json!({"Type": "AWS::EKS::AccessEntry", "Properties": properties})
}

#[test]
fn every_form_of_a_template_gives_the_same_report() {
    let short_forms = format!(
        "Parameters:\n  Account: {{Type: Number, Default: 111122223333}}\nResources:\n  Access:\n    \
         Type: AWS::EKS::AccessEntry\n    Properties:\n      ClusterName: prod\n      \
         PrincipalArn: !Join ['', ['arn:aws:iam::', !Ref Account, ':role/ops']]\n      \
         AccessPolicies: [{{PolicyArn: '{ADMIN_POLICY}', AccessScope: {{Type: cluster}}}}]\n"
    );
    let long_forms = json!({
        "Parameters": {"Account": {"Type": "Number", "Default": "111122223333"}},
        "Resources": {"Access": admin_entry(json!({"Fn::Sub": "arn:aws:iam::${Account}:role/ops"}))},
    });
    let expected = check(&short_forms, "Resources: {}", &[]);
    expected.ends(1, "arn:aws:iam::111122223333:role/ops");
    for old in [
        long_forms.to_string(),
        format!("\u{feff}{long_forms:#}").replace('\n', "\r\n"),
        format!("\u{feff}{short_forms}").replace('\n', "\r\n"),
        json!({"TemplateBody": long_forms, "StagesAvailable": ["Original"]}).to_string(),
        json!({"TemplateBody": short_forms}).to_string(),
        json!(short_forms).to_string(),
    ] {
        assert_eq!(
            check(&old, "Resources: {}", &[]).stdout,
            expected.stdout,
            "{old}"
        );
        check(&old, &short_forms, &[]).ends(0, "Passed");
    }
}

/// Roles that each take their name from the next, with `copies` of it.
fn chain_of_roles(references: usize, copies: usize) -> String {
    let mut resources = json!({"R0": {"Type": "AWS::IAM::Role", "Properties": {"RoleName": "x"}}});
    for n in 1..=references {
        let name = json!({"Fn::Join": ["", vec![json!({"Ref": format!("R{}", n - 1)}); copies]]});
        resources[format!("R{n}")] =
            json!({"Type": "AWS::IAM::Role", "Properties": {"RoleName": name}});
    }
    json!({"Resources": resources}).to_string()
}

#[test]
fn input_past_a_limit_is_refused() {
    let at_the_limit = chain_of_roles(64, 1);
    check(&at_the_limit, &at_the_limit, &[]).ends(0, "Passed");

    let mut aliases = format!(
        "Resources: {{}}\nMetadata:\n  a0: &a0 {}\n",
        "x".repeat(1 << 20)
    );
    aliases += &format!("  a1: [{}]\n", "*a0, ".repeat(300));
    for (template, cause) in [
        (chain_of_roles(65, 1), "limit of 64 deep"),
        (chain_of_roles(60, 2), "limit of"),
        (aliases, "limit of 256 MiB"),
        (
            format!("Resources: {}", "[".repeat(100_000)),
            "levels of nesting",
        ),
        (
            format!("Resources: {{}}\n#{}", "x".repeat(32 << 20)),
            "limit of 32 MiB",
        ),
        ("Resources:\n  A: {}".to_owned(), "A has no Type"),
        ("Resources:\n\tA: {}".to_owned(), "holds a tab"),
        (json!({"kind": "ConfigMap"}).to_string(), "has no Resources"),
    ] {
        check(ENTRIES, &template, &[]).could_not_run(cause);
    }
}

/// Runs `check old new` on two folders, each of which holds these files.
fn check_folders(old: &[(&str, Value)], new: &[(&str, Value)], entry: &str) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    for (side, files) in [("old", old), ("new", new)] {
        std::fs::create_dir(folder.path().join(side)).unwrap();
        for (name, content) in files {
            std::fs::write(folder.path().join(side).join(name), content.to_string()).unwrap();
        }
    }
    let arguments = ["check", &format!("old/{entry}"), &format!("new/{entry}")];
    finish(guard().args(arguments).current_dir(&folder), "")
}

fn nested_stack(file: &str, parameters: Value) -> Value {
    let properties = json!({"TemplateURL": file, "Parameters": parameters});
    json!({"Type": "AWS::CloudFormation::Stack", "Properties": properties})
}

#[test]
fn values_flow_through_nested_stacks_and_a_retained_stack_keeps_its_resources() {
    let files = |role_name: &str, access: Option<Value>| {
        let mut parent =
            json!({"Resources": {"Roles": nested_stack("roles.json", json!({"Name": role_name}))}});
        if let Some(access) = access {
            parent["Resources"]["Access"] = access;
        }
        let roles = json!({
            "Parameters": {"Name": {"Type": "String"}},
            "Resources": {"Ops": {"Type": "AWS::IAM::Role", "Properties": {"RoleName": {"Ref": "Name"}}}},
            "Outputs": {"Arn": {"Value": {"Fn::GetAtt": "Ops.Arn"}}},
        });
        let access = json!({
            "Parameters": {"Arn": {"Type": "String"}},
            "Resources": {"Entry": admin_entry(json!({"Ref": "Arn"}))},
        });
        [
            ("parent.json", parent),
            ("roles.json", roles),
            ("access.json", access),
        ]
    };
    let access = nested_stack(
        "access.json",
        json!({"Arn": {"Fn::GetAtt": ["Roles", "Outputs.Arn"]}}),
    );
    let mut retained = access.clone();
    retained["DeletionPolicy"] = "Retain".into();
    let old = files("ops", Some(access.clone()));

    let lost = "admin_access_entry_lost at Access.Entry";
    check_folders(&old, &old, "parent.json").ends(0, "Passed");
    check_folders(&old, &files("ops2", Some(access)), "parent.json").ends(1, lost);
    check_folders(&old, &files("ops", None), "parent.json").ends(1, lost);
    check_folders(
        &files("ops", Some(retained)),
        &files("ops", None),
        "parent.json",
    )
    .ends(0, "Passed");
}

/// A `cdk.out` folder with these stacks.
fn app<'a>(stacks: &[(&'a str, &Value)]) -> Vec<(&'a str, Value)> {
    let mut manifest = json!({"artifacts": {}});
    let mut files = Vec::new();
    for (name, template) in stacks {
        manifest["artifacts"][name] =
            json!({"type": "aws:cloudformation:stack", "properties": {"templateFile": name}});
        files.push((*name, (*template).clone()));
    }
    files.push(("manifest.json", manifest));
    files
}

#[test]
fn stacks_of_one_app_see_each_others_exports() {
    let exporting = |value: Value, name: &str| {
        json!({
            "Resources": {"Ops": {"Type": "AWS::IAM::Role"}},
            "Outputs": {"Out": {"Value": value, "Export": {"Name": name}}},
        })
    };
    let roles = exporting(json!({"Fn::GetAtt": "Ops.Arn"}), "ops");
    let by_import = json!({"Resources": {"Entry": admin_entry(json!({"Fn::ImportValue": "ops"}))}});
    let output = json!({"Fn::GetStackOutput": {"StackName": "Roles", "OutputName": "Out"}});
    let by_output = json!({"Resources": {"Entry": admin_entry(output)}});
    let old = app(&[("Roles", &roles), ("Eks", &by_import)]);

    check_folders(&old, &app(&[("Roles", &roles), ("Eks", &by_output)]), "").ends(0, "Passed");
    check_folders(&old, &app(&[("Roles", &roles)]), "").ends(1, "Ops is an admin");

    let first = exporting(json!({"Fn::ImportValue": "other"}), "ops");
    let second = exporting(json!({"Fn::ImportValue": "ops"}), "other");
    let circle = app(&[("A", &first), ("B", &second), ("Eks", &by_import)]);
    check_folders(&old, &circle, "").could_not_run("form a circle");
}

#[test]
fn a_stack_that_holds_itself_is_refused() {
    let template = json!({"Resources": {"Inner": nested_stack("stack.json", json!({}))}});
    let files = [("stack.json", template)];
    check_folders(&files, &files, "stack.json").could_not_run("holds itself");
}

#[test]
fn a_template_alone_is_shown_and_not_checked() {
    let files = [("stack.yaml", ENTRIES)];
    let shown = run_among(&files, &["show", "stack.yaml"]);
    shown.ends(0, "role/owner");
    assert!(!shown.stdout.contains("node_without_access"), "{shown:?}");
    run_among(&files, &["check", "stack.yaml"]).could_not_run("get-template");
}
