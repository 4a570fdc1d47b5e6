//! `plan` on committed plans. Plans for the Kubernetes providers are also made afresh, and checked
//! against the webhook, in `tests/cluster/test_terraform.py`.

use serde_json::{Value, json};

use crate::support::{ROLE, Ran, admin, config_map, entry, file, node, run};

fn load(path: &str) -> Value {
    serde_json::from_str(
        &std::fs::read_to_string(format!("{}/tests/{path}.json", env!("CARGO_MANIFEST_DIR")))
            .unwrap(),
    )
    .unwrap()
}

fn judge(plan: &Value, flags: &[&str]) -> Ran {
    run(
        &[&["plan", "-", "--output=json"], flags].concat(),
        plan.to_string(),
    )
}

fn with_map(name: &str, roles: &str) -> Ran {
    let map = file(config_map(roles).to_string());
    run(
        &[
            "plan",
            &format!("plans/{name}.json"),
            "--output=json",
            "--admin-group=sre",
            "--aws-auth",
            map.to_str().unwrap(),
        ],
        "",
    )
}

#[test]
fn the_shared_plans() {
    for (name, code, expected, said) in [
        (
            "two-owners",
            1,
            "blocked:two_owners blocked:write_denied warning:known_after_apply",
            "kubernetes_config_map_v1.base, kubernetes_config_map_v1_data.addon",
        ),
        (
            "node-role-dropped",
            1,
            "blocked:write_denied note:annotations_not_known",
            "loses node access",
        ),
        (
            "data-resource-destroyed",
            1,
            "blocked:write_denied blocked:last_admin_lost note:annotations_not_known",
            "removed block",
        ),
        (
            "cluster-replaced-by-module-upgrade",
            1,
            "blocked:cluster_replaced warning:cluster_without_admin",
            "Keep the old value (true)",
        ),
        (
            "cluster-replaced-by-bootstrap-flag",
            1,
            "blocked:cluster_replaced",
            "forced by access_config[0].bootstrap_cluster_creator",
        ),
        (
            "known-after-apply",
            0,
            "warning:known_after_apply",
            "the webhook will judge it",
        ),
        (
            "aws-auth-switched-off",
            1,
            "blocked:live_map_not_known",
            "cannot be undone",
        ),
        (
            "default-tags-repeated",
            0,
            "note:default_tags_repeated",
            "(Environment)",
        ),
        ("node-role-added", 0, "", "Passed"),
        ("access-entries-enabled-in-place", 0, "", "Passed"),
    ] {
        let path = format!("cases/plans/{name}.json");
        let text = run(&["plan", &path], "");
        assert!(
            text.code == code && text.stdout.contains(said),
            "{name}: {text:?}"
        );
        // Loading it sorts its keys, as `jq -S` would.
        assert_eq!(
            judge(&load(&format!("cases/plans/{name}")), &[]).kinds(),
            expected,
            "{name}"
        );
        assert_eq!(
            run(&["plan", &path, "--strict"], "").code,
            i32::from(code == 1 || expected.contains("warning")),
            "{name}"
        );
        assert_eq!(run(&["plan", &path, "--mode=warn"], "").code, 0, "{name}");
    }
}

#[test]
fn deleting_a_cluster_takes_a_flag() {
    let plan = load("plans/cluster-destroyed");
    assert_eq!(judge(&plan, &[]).kinds(), "blocked:cluster_destroyed");
    assert_eq!(
        judge(&plan, &["--allow-cluster-delete", "--strict"]).code,
        0
    );
}

#[test]
fn api_mode_needs_an_equivalent_entry_for_each_node_and_admin() {
    let fargate = entry(
        "pods",
        "system:node:{{SessionName}}",
        "system:nodes, system:node-proxier",
    );
    for (roles, expected, said) in [
        (node("nodes") + &admin("OPS"), "", ""),
        (
            admin("sre"),
            "blocked:access_entry_missing",
            "updates the cluster first",
        ),
        (
            admin("ci"),
            "blocked:access_entry_missing",
            "role/ci: it has no aws_eks_access_entry",
        ),
        (node("spot"), "blocked:access_entry_missing", "role/spot"),
        (
            admin("plain"),
            "blocked:access_entry_missing",
            "neither AmazonEKSClusterAdminPolicy",
        ),
        (
            admin("scoped"),
            "blocked:access_entry_missing",
            "at cluster scope",
        ),
        (
            node("plain"),
            "blocked:access_entry_missing",
            "type STANDARD",
        ),
        (
            node("nodes").replace("nodes]", "nodes, eks:kube-proxy-windows]"),
            "blocked:access_entry_missing",
            "EC2_WINDOWS",
        ),
        (
            node("managed") + &fargate,
            "warning:access_entry_not_shown",
            "on its own",
        ),
        (
            entry("dev", "dev", "view"),
            "warning:access_entry_not_shown",
            "not known to be a node or an admin",
        ),
    ] {
        let ran = with_map("api-mode", &roles);
        let empty_entry = if roles.contains("plain") {
            ""
        } else {
            " warning:access_entry_grants_nothing"
        };
        assert!(
            ran.kinds() == format!("{expected}{empty_entry}").trim() && ran.stdout.contains(said),
            "{roles}{ran:?}"
        );
    }
    assert_eq!(
        with_map("api-mode-with-unknown-entry", &admin("ops")).kinds(),
        "blocked:access_entry_missing blocked:last_admin_lost"
    );
    let in_plan = judge(&load("plans/api-mode-with-map-in-plan"), &[]).json();
    let missing = in_plan["findings"]
        .as_array()
        .unwrap()
        .iter()
        .find(|finding| finding["kind"] == "access_entry_missing")
        .unwrap()
        .to_string();
    assert!(
        missing.contains("role/ci: it has no")
            && missing.contains("role/ops: its access entry, or"),
        "{missing}"
    );
}

#[test]
fn entries_outside_a_targeted_plan_come_from_the_prior_state() {
    let mut plan = load("plans/api-mode");
    plan["resource_changes"]
        .as_array_mut()
        .unwrap()
        .retain(|change| change["type"] == "aws_eks_cluster");
    let map = file(config_map(&(node("nodes") + &admin("ops"))).to_string());
    assert_eq!(
        judge(&plan, &["--aws-auth", map.to_str().unwrap()]).kinds(),
        ""
    );
}

#[test]
fn a_weak_access_entry_demotes_an_admin() {
    assert_eq!(
        with_map("entries-added", &(node("nodes") + &admin("ops"))).kinds(),
        "warning:access_entry_grants_nothing"
    );
    assert_eq!(
        with_map("entries-added", &admin("plain")).kinds(),
        "blocked:access_entry_demotes"
    );
    assert_eq!(
        with_map("admin-policy-removed", &admin("ops")).kinds(),
        "blocked:access_entry_demotes blocked:last_admin_lost"
    );
    assert_eq!(
        with_map("admin-policy-removed", "").kinds(),
        "blocked:admin_access_entry_lost blocked:last_admin_lost"
    );
}

#[test]
fn entries_that_leave_the_map_are_sorted_into_covered_and_not() {
    let ran = run(&["plan", "plans/entries-leave-the-map.json"], "");
    assert_eq!(ran.code, 1);
    assert!(
        ran.stdout.contains(&format!(
            "exists: {ROLE}nodes, {ROLE}ops\n  Not covered by an access entry in this plan: {ROLE}ci\n"
        )),
        "{ran:?}"
    );
}

fn change(address: &str, actions: &[&str], before: Option<&str>, after: Option<&str>) -> Value {
    let values = |roles: &str| json!({"metadata": [config_map("")["metadata"]], "data": {"mapRoles": roles}});
    let kind = address
        .split('.')
        .find(|part| part.starts_with("kubernetes_"));
    json!({"address": address, "mode": "managed", "type": kind, "change": {"actions": actions, "before": before.map(values), "after": after.map(values)}})
}

fn plan_of(changes: &[Value]) -> Value {
    json!({"format_version": "1.2", "resource_changes": changes})
}

#[test]
fn a_replacement_is_a_delete_in_any_module() {
    let roles = node("nodes");
    let address = r#"module.a["x.y[0]"].module.b[0].kubernetes_config_map_v1.this["k"]"#;
    for actions in [["delete", "create"], ["create", "delete"]] {
        let ran = judge(
            &plan_of(&[change(address, &actions, Some(&roles), Some(&roles))]),
            &[],
        );
        assert_eq!(
            (
                ran.kinds().as_str(),
                &ran.json()["findings"][0]["resources"]
            ),
            ("blocked:write_denied", &json!([address]))
        );
    }
}

#[test]
fn a_known_key_is_judged_beside_an_unknown_one() {
    let mut update = change(
        "kubernetes_config_map_v1.this",
        &["update"],
        Some(&node("nodes")),
        Some("[]"),
    );
    update["change"]["after_unknown"] = json!({"data": {"mapUsers": true}});
    assert_eq!(
        judge(&plan_of(&[update]), &[]).kinds(),
        "blocked:write_denied warning:known_after_apply"
    );
}

#[test]
fn unknown_content_does_not_make_a_resource_the_owner_of_another_key() {
    let mut users = change(
        "kubernetes_config_map_v1_data.users",
        &["no-op"],
        Some(""),
        Some(""),
    );
    for side in ["before", "after"] {
        users["change"][side]["data"] = json!({"mapUsers": "[]"});
        users["change"][side]["field_manager"] = json!("users");
    }
    let mut roles = change(
        "kubernetes_config_map_v1_data.roles",
        &["update"],
        Some(&node("nodes")),
        Some(""),
    );
    roles["change"]["after"]["data"].take();
    roles["change"]["after_unknown"] = json!({"data": true});
    assert_eq!(
        judge(&plan_of(&[users.clone(), roles.clone()]), &[]).kinds(),
        "warning:known_after_apply"
    );
    roles["change"]["before"].take();
    roles["change"]["actions"] = json!(["create"]);
    assert_eq!(judge(&plan_of(&[users, roles]), &[]).code, 0);
}

#[test]
fn the_eks_modules_own_pair_and_two_clusters_are_not_two_owners() {
    let (one, two) = (node("a"), node("a") + &node("b"));
    let pair = [
        change(
            "module.eks.kubernetes_config_map.aws_auth[0]",
            &["no-op"],
            Some(&one),
            Some(&one),
        ),
        change(
            "module.eks.kubernetes_config_map_v1_data.aws_auth[0]",
            &["update"],
            Some(&one),
            Some(&two),
        ),
    ];
    assert_eq!(judge(&plan_of(&pair), &[]).kinds(), "");

    let data = |name: &str, roles: &str| {
        change(
            &format!("kubernetes_config_map_v1_data.{name}"),
            &["no-op"],
            Some(roles),
            Some(roles),
        )
    };
    let mut plan = plan_of(&[data("a", &one), data("b", &two)]);
    assert_eq!(judge(&plan, &[]).kinds(), "blocked:two_owners");
    let configured = |name| json!({"address": format!("kubernetes_config_map_v1_data.{name}"), "provider_config_key": format!("kubernetes.{name}")});
    plan["configuration"] =
        json!({"root_module": {"resources": [configured("a"), configured("b")]}});
    assert_eq!(judge(&plan, &[]).kinds(), "");
}

#[test]
fn what_is_not_a_plan_gets_the_right_command_and_no_secret_is_echoed() {
    for (input, cause) in [
        ("", "empty"),
        ("PK\x03\x04hunter2", "binary plan"),
        (
            r#"{"version": 4, "lineage": "x", "resources": []}"#,
            "state file",
        ),
        (
            r#"{"format_version": "1.0", "values": {}}"#,
            "shows a state",
        ),
        (
            "{\"@level\": \"info\"}\n{\"@level\": \"info\"}\n",
            "event stream",
        ),
        (
            r#"{"format_version": "1.2", "planned_values": {}, "errored": true}"#,
            "errored",
        ),
        (
            r#"{"format_version": "2.0", "resource_changes": []}"#,
            "format version 2.0",
        ),
        (
            r#"{"format_version": "1.2", "resource_changes": "hunter2"}"#,
            "shape of a plan",
        ),
        (
            r#"{"format_version": "1.2", "resource_changes": ["#,
            "cut short",
        ),
        ("Terraform will perform hunter2", "not one JSON document"),
    ] {
        let ran = run(&["plan", "-"], input);
        ran.could_not_run(cause);
        assert!(
            ran.stderr.contains("terraform show -json plan.out") && !ran.stderr.contains("hunter2"),
            "{ran:?}"
        );
    }
    let secret_tag = load("cases/plans/default-tags-repeated")
        .to_string()
        .replace("\"prod\"", "\"hunter2\"");
    assert!(
        !run(&["plan", "-", "--output=json"], secret_tag)
            .stdout
            .contains("hunter2")
    );
}
