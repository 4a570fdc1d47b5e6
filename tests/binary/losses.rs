//! A loss that the gate sees blocks until someone names it, by whatever route it comes. Each route
//! has a routine change beside it that must stay quiet.

use serde_json::{Value, json};

use crate::planned::*;
use crate::support::{ROLE, Ran, admin, node};

const APPROVED: &str = "note:loss_approved";

/// Judges the changes on a cluster in API mode, on which `ops` stays an admin.
#[track_caller]
fn beside_an_admin(changes: &[Value], flags: &[&str], kinds: &str) -> Ran {
    let mut all = vec![
        cluster("API").kept(),
        access_entry("ops", "STANDARD").kept(),
        admin_policy("ops").kept(),
    ];
    all.extend_from_slice(changes);
    expect(&all, None, flags, kinds)
}

/// The changes must cost `role/nodes` its access, since that is the role which the file approves.
#[track_caller]
fn blocks_until_approved(changes: &[Value], rule: &str) {
    let blocked = format!("blocked:{rule}");
    beside_an_admin(changes, &[], &blocked).ends(1, "--approvals");
    beside_an_admin(changes, &["--approvals=none"], &blocked);
    beside_an_admin(changes, &["--approvals=nodes", "--strict"], APPROVED);
}

fn trusting(name: &str, principals: Value) -> Thing {
    let statement = json!({"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": principals});
    let policy = json!({"Version": "2012-10-17", "Statement": [statement]});
    role(name).with("assume_role_policy", json!(policy.to_string()))
}

#[test]
fn an_admin_needs_approval_to_lose_its_entry_its_policy_or_its_role() {
    let entry = access_entry("nodes", "STANDARD");
    let policy = admin_policy("nodes");
    let role = role("nodes");
    let by_entry = "admin_access_entry_lost";
    blocks_until_approved(&[entry.kept(), policy.destroyed()], by_entry);
    blocks_until_approved(&[entry.destroyed(), policy.destroyed()], by_entry);
    blocks_until_approved(
        &[entry.destroyed(), policy.destroyed(), role.destroyed()],
        by_entry,
    );
    blocks_until_approved(
        &[entry.kept(), policy.kept(), role.destroyed()],
        "principal_destroyed",
    );
    blocks_until_approved(
        &[entry.kept(), policy.kept(), role.replaced_by(&role)],
        "principal_recreated",
    );
}

#[test]
fn a_node_role_may_go_only_with_the_managed_group_that_alone_uses_it() {
    let entry = access_entry("nodes", "EC2_LINUX");
    let group = node_group("nodes");
    let role = role("nodes");
    let lost = "node_access_entry_lost";
    blocks_until_approved(&[role.destroyed(), entry.destroyed()], lost);
    blocks_until_approved(&[role.destroyed(), group.kept()], "principal_destroyed");

    let retired = [role.destroyed(), group.destroyed(), entry.destroyed()];
    beside_an_admin(&retired, &["--strict"], "");
    beside_an_admin(&retired[..2], &["--strict"], "");
    let pinned = format!("blocked:{lost} blocked:protected_access_lost");
    beside_an_admin(&retired, &["--protect=*/nodes"], &pinned);

    let profile = Thing("aws_iam_instance_profile", json!({"role": "nodes"}));
    blocks_until_approved(&[group.destroyed(), profile.kept()], "shared_node_role");
    blocks_until_approved(
        &[role.destroyed(), group.destroyed(), profile.kept()],
        "shared_node_role",
    );
}

#[test]
fn a_trust_policy_may_grow_and_may_not_shut_out_a_protected_role() {
    let ec2 = trusting("nodes", json!({"Service": "ec2.amazonaws.com"}));
    let lambda = trusting("nodes", json!({"Service": "lambda.amazonaws.com"}));
    let of_nodes = access_entry("nodes", "EC2_LINUX").kept();
    blocks_until_approved(&[of_nodes, ec2.updated_to(&lambda)], "trust_lost");
    blocks_until_approved(
        &[node_group("nodes").kept(), ec2.updated_to(&lambda)],
        "trust_lost",
    );
    beside_an_admin(&[ec2.updated_to(&lambda)], &["--strict"], "");

    let one = trusting("ops", json!({"AWS": [format!("{ROLE}ci")]}));
    let two = trusting(
        "ops",
        json!({"AWS": [format!("{ROLE}ci"), format!("{ROLE}people")]}),
    );
    beside_an_admin(&[one.updated_to(&two)], &["--strict"], "");
    beside_an_admin(&[two.updated_to(&one)], &[], "warning:trust_narrowed").ends(0, "role/people");
    let nobody = role("ops").with("assume_role_policy", json!(r#"{"Statement": []}"#));
    let kinds = "blocked:trust_lost blocked:last_admin_lost";
    beside_an_admin(&[one.updated_to(&nobody)], &[], kinds);
}

#[test]
fn a_permission_set_takes_its_admin_role_with_it() {
    let sso_role = "aws-reserved/sso.amazonaws.com/AWSReservedSSO_Admin_0a1b";
    let set_arn = "arn:aws:sso:::permissionSet/ssoins-1/ps-1";
    let set = |name: &str| {
        Thing(
            "aws_ssoadmin_permission_set",
            json!({"name": name, "arn": set_arn}),
        )
    };
    let with_admin = |changes: &[Value], kinds: &str| {
        let mut all = vec![
            access_entry(sso_role, "STANDARD").kept(),
            admin_policy(sso_role).kept(),
        ];
        all.extend_from_slice(changes);
        beside_an_admin(&all, &[], kinds);
    };
    let lost = "blocked:permission_set_lost";
    with_admin(&[set("Admin").destroyed()], lost);
    with_admin(&[set("Admin").replaced_by(&set("Admin"))], lost);
    with_admin(&[set("Viewer").destroyed()], "");
    let assignment = Thing(
        "aws_ssoadmin_account_assignment",
        json!({"permission_set_arn": set_arn, "target_id": "111122223333"}),
    );
    with_admin(
        &[set("Admin").kept(), assignment.destroyed()],
        "warning:permission_set_lost",
    );
}

#[test]
fn an_approval_may_not_outlive_its_loss() {
    let linux = access_entry("nodes", "EC2_LINUX");
    let flags = ["--approvals=nodes"];
    beside_an_admin(&[linux.created()], &flags, "blocked:approval_left_over")
        .ends(1, "Remove its line from nodes");
    beside_an_admin(&[linux.kept()], &flags, "");
    let viewer = access_entry("nodes", "STANDARD").with("kubernetes_groups", json!(["view"]));
    beside_an_admin(&[viewer.created()], &flags, "");

    // The role moves from one cluster to another, and that uses the line.
    let in_staging = linux.clone().with("cluster_name", json!("staging"));
    beside_an_admin(&[linux.destroyed(), in_staging.created()], &flags, APPROVED);
}

#[test]
fn a_map_that_was_not_seen_may_not_be_overwritten_or_switched_off() {
    let unseen = "blocked:live_map_not_known";
    let overwrite = map_data(&node("nodes")).created();
    let switch = cluster(BOTH).updated_to(&cluster("API"));
    for change in [overwrite.clone(), switch] {
        let changes = [change];
        expect(&changes, None, &[], unseen)
            .ends(1, "--live")
            .ends(1, "--aws-auth");
        expect(&changes, Some(""), &[], "");
    }
    let new_cluster = cluster(BOTH).with("access_config", json!([])).created();
    let first_apply = judge(&plan(&[new_cluster, overwrite]), None, &[]);
    assert_eq!(first_apply.code, 0, "{first_apply:?}");
}

#[test]
fn a_misspelt_pin_names_the_principal_that_it_nearly_matches() {
    let near = "warning:protect_matches_nobody";
    for pattern in [
        "*/opps",
        "*/ope*",
        "arn:aws:iam::444455556666:role/ops",
        "arn:aws:iam::*:user/ops",
    ] {
        beside_an_admin(&[], &["--protect", pattern], near).ends(0, "role/ops");
    }
    for pattern in ["*/ops", "*/break-glass", "arn:aws:iam::444455556666:role/*"] {
        beside_an_admin(&[], &["--protect", pattern], "");
    }
}

/// terraform-aws-eks leaves both of these unknown on a new entry that does not set them.
fn entry_of_the_module(role: &str) -> Thing {
    access_entry(role, "STANDARD")
        .with("kubernetes_groups", json!("?"))
        .with("user_name", json!("?"))
}

#[test]
fn the_unknown_fields_of_the_module_hide_neither_a_demotion_nor_an_empty_entry() {
    let empty = [cluster(BOTH).kept(), entry_of_the_module("ops").created()];
    let admins = admin("ops") + &admin("sre");
    expect(&empty, Some(&admins), &[], "blocked:access_entry_demotes");
    expect(&empty, None, &[], "warning:access_entry_grants_nothing");
}

#[test]
fn a_renamed_key_is_judged_in_the_worst_order() {
    let policy = admin_policy("nodes");
    let renamed = [
        access_entry("nodes", "STANDARD").destroyed(),
        policy.destroyed(),
        entry_of_the_module("nodes").created(),
        policy.created(),
    ];
    let kinds = "blocked:admin_access_entry_lost warning:unordered_replacement";
    beside_an_admin(&renamed, &[], kinds).ends(1, "moved block");
}

#[test]
fn an_admin_who_is_unknown_until_apply_remains_but_replaces_nobody() {
    let unknown = |thing: Thing| thing.with("principal_arn", json!("?")).created();
    let swap = [
        cluster("API").kept(),
        access_entry("nodes", "STANDARD").destroyed(),
        admin_policy("nodes").destroyed(),
        unknown(entry_of_the_module("")),
        unknown(admin_policy("")),
    ];
    expect(&swap, None, &[], "blocked:admin_access_entry_lost").ends(1, "until apply");
    expect(&swap, None, &["--approvals=nodes"], APPROVED).ends(0, "aws_eks_access_entry.r3");
}

#[test]
fn a_new_node_group_needs_an_entry_of_exactly_its_type() {
    let windows = access_entry("nodes", "EC2_WINDOWS").kept();
    let kinds = "blocked:node_entry_of_wrong_kind";
    beside_an_admin(&[windows, node_group("nodes").created()], &[], kinds);
    beside_an_admin(
        &[role("nodes").created(), node_group("nodes").created()],
        &["--strict"],
        "",
    );
}
