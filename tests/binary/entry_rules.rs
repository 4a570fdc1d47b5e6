//! The gate's rules about access entries, each with a harmless twin that must pass in silence.

use serde_json::{Value, json};

use crate::planned::*;
use crate::support::{ROLE, admin, entry, node};

fn policy(role: &str, name: &str) -> Thing {
    admin_policy(role).with(
        "policy_arn",
        json!(format!(
            "arn:aws:eks::aws:cluster-access-policy/AmazonEKS{name}Policy"
        )),
    )
}

fn in_api_mode(changes: &[Value], flags: &[&str], kinds: &str) -> crate::support::Ran {
    expect(
        &[&[cluster("API").kept()], changes].concat(),
        None,
        flags,
        kinds,
    )
}

#[test]
fn the_last_admin_in_sight_may_not_go_even_with_an_approval() {
    let (ops, approved) = (admin("nodes"), "--approvals=nodes");
    let drop = |kept: &str| map_data(&(ops.clone() + kept)).updated_to(&map_data(kept));
    let (closed, open) = (cluster("CONFIG_MAP").kept(), cluster(BOTH).kept());
    expect(
        &[closed.clone(), drop("")],
        Some(&ops),
        &[approved],
        "blocked:last_admin_lost note:loss_approved",
    );
    let doubted = "blocked:last_admin_lost note:loss_approved";
    expect(&[open, drop("")], Some(&ops), &[approved], doubted).ends(1, "--aws");
    let dev = entry("dev", "dev", "dev");
    expect(
        &[closed.clone(), drop(&dev)],
        Some(&(ops.clone() + &dev)),
        &[approved],
        doubted,
    )
    .ends(1, "--live");
    expect(
        &[closed, drop(&admin("sre"))],
        Some(&(ops.clone() + &admin("sre"))),
        &[approved],
        "note:loss_approved",
    );
    let teardown = [cluster("CONFIG_MAP").destroyed(), drop("")];
    expect(
        &teardown,
        Some(&ops),
        &[approved, "--allow-cluster-delete"],
        "note:loss_approved note:cluster_destroyed",
    );
}

#[test]
fn an_entry_that_is_made_again_needs_its_policies_made_again() {
    let (dev, view) = (access_entry("dev", "STANDARD"), policy("dev", "View"));
    in_api_mode(
        &[dev.replaced_by(&dev), view.kept()],
        &[],
        "warning:access_policies_dropped",
    );
    in_api_mode(
        &[dev.destroyed(), dev.created(), view.kept()],
        &[],
        "warning:unordered_replacement",
    )
    .ends(0, "moved");
    in_api_mode(&[dev.replaced_by(&dev), view.replaced_by(&view)], &[], "");
    in_api_mode(
        &[
            dev.updated_to(&dev.clone().with("kubernetes_groups", json!(["a"]))),
            view.kept(),
        ],
        &[],
        "",
    );
}

#[test]
fn a_new_entry_grants_something() {
    let dev = || access_entry("dev", "STANDARD");
    in_api_mode(
        &[dev().created()],
        &[],
        "warning:access_entry_grants_nothing",
    )
    .ends(0, "policy_associations");
    in_api_mode(&[dev().created(), policy("dev", "View").created()], &[], "");
    in_api_mode(
        &[
            dev().created(),
            policy("dev", "View")
                .with("principal_arn", json!("?"))
                .created(),
        ],
        &[],
        "",
    );
    in_api_mode(
        &[dev().with("kubernetes_groups", json!(["a"])).created()],
        &[],
        "",
    );
    in_api_mode(&[dev().with("user_name", json!("dev")).created()], &[], "");
    in_api_mode(&[access_entry("nodes", "EC2").created()], &[], "");
    in_api_mode(&[dev().kept()], &[], "");
}

#[test]
fn a_node_group_needs_the_entry_of_its_kind() {
    let windows = node_group("nodes").with("ami_type", json!("WINDOWS_CORE_2022_x86_64"));
    let with =
        |group: &Thing, entry_type| [group.created(), access_entry("nodes", entry_type).kept()];
    for (group, entry_type) in [
        (&windows, "EC2_LINUX"),
        (&node_group("nodes"), "STANDARD"),
        (&node_group("nodes"), "EC2"),
    ] {
        in_api_mode(
            &with(group, entry_type),
            &[],
            "blocked:node_entry_of_wrong_kind",
        );
    }
    in_api_mode(&with(&windows, "EC2_WINDOWS"), &[], "");
    in_api_mode(&with(&node_group("nodes"), "EC2_LINUX"), &[], "");
}

#[test]
fn auto_mode_keeps_its_policy_and_needs_a_role_for_its_nodes() {
    let (auto, its_policy) = (access_entry("auto", "EC2"), policy("auto", "AutoNode"));
    in_api_mode(
        &[auto.kept(), its_policy.destroyed()],
        &[],
        "blocked:node_access_entry_lost",
    );
    in_api_mode(
        &[
            auto.kept(),
            its_policy.kept(),
            policy("auto", "View").destroyed(),
        ],
        &[],
        "",
    );
    let on = |pools: Value| {
        let compute =
            json!([{"enabled": true, "node_pools": pools, "node_role_arn": format!("{ROLE}auto")}]);
        cluster("API").updated_to(&cluster("API").with("compute_config", compute))
    };
    expect(
        &[on(json!([]))],
        None,
        &[],
        "warning:auto_mode_without_node_entry",
    );
    expect(
        &[on(json!([])), auto.created(), its_policy.created()],
        None,
        &[],
        "",
    );
    expect(&[on(json!(["system"]))], None, &[], "");
    expect(
        &[on(json!(["system"])), auto.created(), its_policy.created()],
        None,
        &[],
        "warning:access_entry_made_by_eks",
    );
}

#[test]
fn the_public_endpoint_may_widen() {
    let open_to = |ranges: &[&str]| {
        let network =
            json!([{"endpoint_public_access": !ranges.is_empty(), "public_access_cidrs": ranges}]);
        cluster("API").with("vpc_config", network)
    };
    let (narrowed, office) = ("warning:public_endpoint_narrowed", &["192.0.2.0/24"][..]);
    for (old, new, kinds) in [
        (office, &[][..], narrowed),
        (&["0.0.0.0/0"], office, narrowed),
        (office, &["192.0.2.0/25"], narrowed),
        (office, &["192.0.2.0/25", "192.0.2.128/25"], ""),
        (office, &["0.0.0.0/0"], ""),
        (&[], office, ""),
    ] {
        expect(&[open_to(old).updated_to(&open_to(new))], None, &[], kinds);
    }
}

#[test]
fn a_pinned_principal_keeps_its_entry() {
    let argo = access_entry("gitops/argo", "STANDARD").with("kubernetes_groups", json!(["deploy"]));
    let pin = format!("--protect={ROLE}gitops/argo");
    in_api_mode(
        &[argo.destroyed()],
        &[&pin],
        "blocked:protected_access_lost",
    );
    in_api_mode(
        &[argo.updated_to(
            &argo
                .clone()
                .with("kubernetes_groups", json!(["deploy", "more"])),
        )],
        &[&pin],
        "",
    );
    in_api_mode(&[argo.destroyed()], &[], "");
}

#[test]
fn a_move_to_an_entry_that_exists_needs_no_line() {
    let (nodes, linux, flags) = (
        node("nodes"),
        access_entry("nodes", "EC2_LINUX"),
        ["--approvals=none"],
    );
    let moved = |roles: &str, entry: Value| {
        [
            cluster(BOTH).kept(),
            map_data(roles).updated_to(&map_data("")),
            entry,
        ]
    };
    let denied = "blocked:write_denied note:covered_by_access_entry";
    expect(
        &moved(&nodes, linux.kept()),
        Some(&nodes),
        &flags,
        "note:loss_approved",
    );
    expect(&moved(&nodes, linux.kept()), Some(&nodes), &[], denied);
    expect(
        &moved(&nodes, linux.created()),
        Some(&nodes),
        &flags,
        denied,
    );
    let fargate = entry(
        "nodes",
        "system:node:{{SessionName}}",
        "system:nodes, system:node-proxier",
    );
    expect(
        &moved(&fargate, access_entry("nodes", "FARGATE_LINUX").kept()),
        Some(&fargate),
        &flags,
        denied,
    );
}

#[test]
fn the_report_opens_with_who_gains_and_loses_and_new_admins_first() {
    let dev = access_entry("dev", "STANDARD").with("kubernetes_groups", json!(["dev"]));
    let changes = [
        dev.destroyed(),
        access_entry("ops", "STANDARD").created(),
        admin_policy("ops").created(),
    ];
    let listed = in_api_mode(&changes, &[], "").json()["changes"].take();
    assert_eq!(
        (&listed[0]["arn"], &listed[0]["after"]["admin"]),
        (&json!(format!("{ROLE}ops")), &json!(true))
    );
    assert_eq!(
        (&listed[1]["before"]["groups"], listed[1].get("after")),
        (&json!(["dev"]), None)
    );
    let changes = plan(&changes);
    let text = judge(&changes, None, &["--output=text"]).stdout;
    assert!(
        text.starts_with(&format!("Access:\n  + {ROLE}ops  ADMIN by access entry")),
        "{text}"
    );
    judge(&changes, None, &["--output=markdown"]).ends(0, &format!("```diff\n+ {ROLE}ops  ADMIN"));
}

#[test]
fn a_sound_first_apply_is_quiet() {
    let later = |thing: Thing| thing.with("principal_arn", json!("?")).created();
    let first = [
        cluster("API").created(),
        role("nodes").with("arn", json!("?")).created(),
        node_group("").with("node_role_arn", json!("?")).created(),
        access_entry("ops", "STANDARD").created(),
        admin_policy("ops").created(),
        later(access_entry("", "EC2_LINUX")),
        later(access_entry("", "STANDARD")),
        later(policy("", "View")),
    ];
    expect(&first, None, &["--strict"], "");
}
