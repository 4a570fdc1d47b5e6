//! What approvals, ignores and warn mode make of findings, in `plan` and in `check` alike.

use serde_json::json;

use crate::planned::*;
use crate::support::{ROLE, admin, check, config_map, manifest, node, run_among};

#[test]
fn ignoring_one_finding_never_hides_the_loss_of_the_last_admin() {
    let demotion = [
        cluster(BOTH).kept(),
        access_entry("ops", "STANDARD").created(),
    ];
    let ops = admin("ops");
    let both = "blocked:access_entry_demotes blocked:last_admin_lost";
    expect(&demotion, Some(&ops), &[], both);
    for flags in [
        &["--ignore=access_entry_demotes"][..],
        &["--ignore=access_entry_demotes", "--fail-on=last_admin_lost"],
    ] {
        let kinds = "blocked:last_admin_lost note:access_entry_demotes";
        expect(&demotion, Some(&ops), flags, kinds);
    }
}

#[test]
fn a_repeat_is_dropped_only_while_the_first_finding_stands() {
    let linux = access_entry("nodes", "EC2_LINUX");
    let retyped = [
        cluster(BOTH).kept(),
        linux.replaced_by(&access_entry("nodes", "STANDARD")),
    ];
    let nodes = node("nodes");
    for (flag, kinds) in [
        ("--strict", "blocked:access_entry_demotes"),
        (
            "--ignore=access_entry_demotes",
            "blocked:node_access_entry_lost",
        ),
        (
            "--fail-on=node_access_entry_lost",
            "blocked:access_entry_demotes blocked:node_access_entry_lost",
        ),
        ("--approvals=nodes", "note:loss_approved"),
        ("--mode=warn", "warning:access_entry_demotes"),
    ] {
        expect(&retyped, Some(&nodes), &[flag], kinds);
    }
}

#[test]
fn each_principal_of_a_list_is_approved_on_its_own() {
    let switch = [cluster(BOTH).updated_to(&cluster("API"))];
    let roles = node("nodes") + &node("spot") + &node("burst");
    let kinds = "blocked:access_entry_missing note:loss_approved";
    let report = expect(&switch, Some(&roles), &["--approvals=nodes"], kinds).json();
    let blocked = report["findings"][0]["message"].as_str().unwrap();
    assert!(blocked.contains("role/spot") && blocked.contains("role/burst"));
    assert!(!blocked.contains("role/nodes"), "{blocked}");
}

#[test]
fn check_takes_the_flags_of_plan() {
    let old = manifest(&(node("nodes") + &node("spot") + &admin("ops")));
    let new = manifest(&(node("nodes") + &admin("ops")));
    check(&old, &new, &["--allow-cluster-delete"]).ends(1, "denied");
    check(&old, &new, &["--ignore=admin_access_lost"]).ends(1, "denied");
    for rule in ["write_denied", "node_access_lost"] {
        check(&old, &new, &["--strict", "--ignore", rule]).ends(0, "Ignored by --ignore");
        let report = check(&old, &new, &["--ignore", rule, "--output=json"]).json();
        assert_eq!(report["allowed"], false);
        assert_eq!(report["passed"], true);
        check(&old, &new, &["--mode=warn"]).ends(0, "would be denied");
    }
    check(&old, &new, &["--mode=warn", "--fail-on=node_access_lost"])
        .ends(1, "--fail-on names node_access_lost");

    let without_admin = manifest(&node("nodes"));
    check(&new, &without_admin, &["--ignore=write_denied"]).ends(1, "BLOCKED last_admin_lost");
    check(
        &old,
        &without_admin,
        &["--ignore=last_admin_lost,admin_access_lost"],
    )
    .ends(1, "denied");
}

#[test]
fn check_takes_the_live_map_beside_files_that_do_not_hold_it() {
    let entries = |names: &[&str]| {
        let objects = names.iter().map(|name| {
            let spec = json!({"clusterName": "prod", "principalARN": format!("{ROLE}{name}"), "type": "EC2_LINUX"});
            json!({"apiVersion": "eks.services.k8s.aws/v1alpha1", "kind": "AccessEntry", "metadata": {"name": name}, "spec": spec})
        });
        json!({"kind": "List", "items": objects.collect::<Vec<_>>()}).to_string()
    };
    let old = entries(&["nodes", "spot"]);
    let new = entries(&["nodes"]);
    let live = config_map(&node("spot")).to_string();
    let files = [("old", &*old), ("new", &new), ("live", &live)];
    run_among(&files, &["check", "old", "new"]).ends(1, "--aws-auth");
    run_among(&files, &["check", "old", "new", "--aws-auth=live"]).ends(0, "role/spot");
    run_among(&files, &["check", "new", "--aws-auth=live"]).could_not_run("pass that map as OLD");
}

#[test]
fn an_entry_that_replaces_the_maps_does_not_approve_a_loss_of_its_own() {
    let entry = access_entry("nodes", "STANDARD").with("kubernetes_groups", json!(["view"]));
    let viewer = crate::support::entry("nodes", "", "view");
    let demotion = [
        cluster(BOTH).kept(),
        entry.kept(),
        admin_policy("nodes").destroyed(),
    ];
    let roles = viewer + &admin("ops");
    let kinds = "blocked:admin_access_entry_lost";
    expect(&demotion, Some(&roles), &["--approvals=none"], kinds);
}
