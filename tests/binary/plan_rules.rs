//! Each rule of `plan`, with the harmless changes that look most like it.

use serde_json::{Value, json};

use crate::planned::*;
use crate::support::{ROLE, admin, config_map, entry, node};

#[test]
fn a_node_keeps_a_way_in() {
    let (linux, nodes) = (access_entry("nodes", "EC2_LINUX"), node("nodes"));
    let lost = "blocked:node_access_entry_lost";
    let in_mode = |mode, change: Value| [cluster(mode).kept(), change];
    expect(&in_mode("API", linux.destroyed()), Some(&nodes), &[], lost);
    expect(&in_mode(BOTH, linux.destroyed()), Some(""), &[], lost);
    expect(&in_mode(BOTH, linux.destroyed()), Some(&nodes), &[], "");
    expect(&in_mode(BOTH, linux.destroyed()), None, &[], lost).ends(1, "--live");
    expect(
        &[linux.destroyed()],
        Some(&nodes),
        &[],
        "warning:node_access_entry_lost",
    )
    .ends(0, "data source");
    expect(&in_mode("API", linux.forgotten()), None, &[], "");
    expect(
        &in_mode("API", linux.destroyed()),
        None,
        &["--approvals=nodes"],
        "note:loss_approved",
    );
    for (new_type, kinds) in [
        ("STANDARD", lost),
        ("FARGATE_LINUX", lost),
        ("EC2_WINDOWS", lost),
        ("EC2_LINUX", ""),
        ("?", lost),
    ] {
        expect(
            &in_mode("API", linux.replaced_by(&access_entry("nodes", new_type))),
            None,
            &[],
            kinds,
        );
    }
    expect(
        &in_mode(BOTH, linux.replaced_by(&access_entry("nodes", "STANDARD"))),
        Some(&nodes),
        &[],
        "blocked:access_entry_demotes",
    );
    expect(
        &in_mode(
            "API",
            linux.replaced_by(&access_entry("other", "EC2_LINUX")),
        ),
        None,
        &[],
        lost,
    );
    expect(
        &in_mode(
            "API",
            linux.replaced_by(&linux.clone().with("principal_arn", json!("?"))),
        ),
        None,
        &[],
        lost,
    );
    expect(
        &[
            cluster("API").kept(),
            linux.destroyed(),
            role("nodes").destroyed(),
        ],
        None,
        &[],
        lost,
    );
    expect(
        &[
            cluster("API").kept(),
            linux.destroyed(),
            role("nodes").destroyed(),
            role("nodes").created(),
        ],
        None,
        &[],
        &format!("{lost} warning:unordered_replacement"),
    );
    expect(
        &[cluster("API").destroyed(), linux.destroyed()],
        None,
        &["--allow-cluster-delete"],
        "note:cluster_destroyed",
    );
    let mut looked_up = cluster("API").kept();
    looked_up["mode"] = json!("data");
    expect(&[looked_up, linux.destroyed()], None, &[], lost);
}

#[test]
fn what_eks_refuses_is_blocked_and_what_it_has_stored_is_not() {
    let in_group =
        |role: &str| access_entry(role, "STANDARD").with("kubernetes_groups", json!(["dev"]));
    let (standard, linux) = (|| in_group("dev"), || access_entry("dev", "EC2_LINUX"));
    let of = |arn: &str| standard().with("principal_arn", json!(arn));
    for (refused, said) in [
        (
            standard().with("kubernetes_groups", json!(["a", "system:basic-user"])),
            "system:basic-user",
        ),
        (
            standard().with("user_name", json!("eks:dev")),
            "no username may start",
        ),
        (
            standard().with("user_name", json!("dev-{{SessionName}}")),
            "needs a colon",
        ),
        (
            linux().with("kubernetes_groups", json!(["a"])),
            "takes no groups",
        ),
        (
            linux().with("principal_arn", json!("arn:aws:iam::444455556666:role/dev")),
            "own account",
        ),
        (of("arn:aws:sts::111122223333:assumed-role/dev/pat"), "STS"),
        (
            of("arn:aws:iam::111122223333:instance-profile/dev"),
            "instance profile",
        ),
        (
            access_entry(
                "aws-service-role/emr.amazonaws.com/AWSServiceRoleForEMR",
                "STANDARD",
            ),
            "service-linked",
        ),
        (
            access_entry("AWSReservedSSO_Dev_0a", "STANDARD"),
            "lacks its path",
        ),
    ] {
        expect(
            &[cluster("API").kept(), refused.created()],
            None,
            &[],
            "blocked:access_entry_refused",
        )
        .ends(1, said);
        expect(&[cluster("API").kept(), refused.kept()], None, &[], "");
    }
    for accepted in [
        standard().with("user_name", json!("dev:{{SessionName}}")),
        of("arn:aws:iam::444455556666:user/team/pat"),
        in_group("aws-reserved/sso.amazonaws.com/AWSReservedSSO_Dev_0a"),
        linux()
            .with("kubernetes_groups", json!("?"))
            .with("user_name", json!("?")),
    ] {
        expect(
            &[
                cluster("CONFIG_MAP").updated_to(&cluster(BOTH)),
                accepted.created(),
            ],
            None,
            &[],
            "",
        );
    }
    let refused = |changes: &[Value], said| {
        expect(changes, None, &[], "blocked:access_entry_refused").ends(1, said);
    };
    let with_path = role("dev")
        .with("arn", json!(format!("{ROLE}team/dev")))
        .with("path", json!("/team/"));
    refused(&[with_path.kept(), standard().created()], "role/team/dev");
    refused(
        &[role("dev").destroyed(), standard().created()],
        "no longer exists",
    );
    refused(
        &[
            standard().kept(),
            access_entry("team/DEV", "STANDARD").created(),
        ],
        "one entry at most",
    );
    refused(
        &[linux().kept(), admin_policy("dev").created()],
        "takes no access policy",
    );
    refused(
        &[standard().updated_to(&standard().with("kubernetes_groups", json!(["system:masters"])))],
        "system:masters",
    );
    expect(
        &[
            access_entry("auto", "EC2").created(),
            admin_policy("auto").created(),
        ],
        None,
        &[],
        "",
    );
    let elsewhere = standard().with("cluster_name", json!("staging"));
    expect(&[standard().created(), elsewhere.created()], None, &[], "");
    for (old, new) in [("API", BOTH), (BOTH, "CONFIG_MAP"), ("CONFIG_MAP", "API")] {
        expect(
            &[cluster(old).updated_to(&cluster(new))],
            Some(""),
            &[],
            "blocked:mode_change_refused",
        );
    }
}

#[test]
fn the_switch_waits_for_entries_that_exist() {
    let (switch, ops) = (|| cluster(BOTH).updated_to(&cluster("API")), admin("ops"));
    let (entry_of_ops, missing) = (
        access_entry("ops", "STANDARD"),
        "blocked:access_entry_missing",
    );
    expect(
        &[switch(), entry_of_ops.kept(), admin_policy("ops").kept()],
        Some(&ops),
        &[],
        "",
    );
    expect(
        &[switch(), entry_of_ops.kept(), admin_policy("ops").created()],
        Some(&ops),
        &[],
        missing,
    )
    .ends(1, "cluster first");
    expect(
        &[
            switch(),
            entry_of_ops.kept(),
            admin_policy("ops").destroyed(),
        ],
        Some(&ops),
        &[],
        &format!("{missing} blocked:last_admin_lost"),
    );
    expect(
        &[
            switch(),
            entry_of_ops.replaced_by(&entry_of_ops),
            admin_policy("ops").replaced_by(&admin_policy("ops")),
        ],
        Some(&ops),
        &[],
        missing,
    );
    expect(
        &[switch()],
        Some(&node("nodes")),
        &["--approvals=nodes"],
        "note:loss_approved",
    );
    let (dev, late) = (
        entry("dev", "", ""),
        access_entry("dev", "STANDARD").created(),
    );
    expect(
        &[switch(), late.clone()],
        Some(&dev),
        &[],
        "warning:access_entry_not_shown",
    );
    expect(&[switch(), late], Some(&dev), &["--protect=*/dev"], missing);
    let mut with_accounts = config_map("");
    with_accounts["data"]["mapAccounts"] = json!("['444455556666']");
    assert_eq!(
        judge(&plan(&[switch()]), Some(&with_accounts), &[])
            .ends(0, "444455556666")
            .kinds(),
        "warning:accounts_dropped"
    );
    assert_eq!(
        judge(&plan(&[cluster("API").kept()]), Some(&with_accounts), &[]).kinds(),
        ""
    );
}

#[test]
fn a_new_entry_hides_groups_and_a_username() {
    let dev = entry("dev", "viewer", "read, system:authenticated");
    let made = |groups: Value, username: &str| {
        access_entry("dev", "STANDARD")
            .with("kubernetes_groups", groups)
            .with("user_name", json!(username))
    };
    let (same, hides) = (
        made(json!(["read", "more"]), "viewer"),
        "warning:access_entry_hides",
    );
    expect(&[same.created()], Some(&dev), &["--protect=*"], "");
    expect(
        &[made(json!(["read"]), "?").created()],
        Some(&dev),
        &["--protect=*"],
        hides,
    )
    .ends(0, "viewer");
    expect(
        &[made(json!("?"), "viewer").created()],
        Some(&dev),
        &[],
        hides,
    )
    .ends(0, "groups read");
    expect(
        &[same.updated_to(&made(json!([]), "viewer"))],
        Some(&dev),
        &["--protect=*"],
        "blocked:access_entry_demotes",
    );
    expect(
        &[made(json!([]), "").kept()],
        Some(&dev),
        &["--protect=*"],
        "",
    );
    expect(
        &[cluster("API").kept(), made(json!([]), "other").created()],
        Some(&dev),
        &["--protect=*"],
        "",
    );
    let admin_entry = [
        access_entry("ops", "STANDARD").created(),
        admin_policy("ops").created(),
    ];
    expect(&admin_entry, Some(&admin("ops")), &["--protect=*"], "");
    expect(
        &admin_entry,
        Some(&entry("ops", "a", "system:masters, audit")),
        &[],
        hides,
    )
    .ends(0, "groups audit");
    expect(
        &[access_entry("nodes", "EC2_LINUX").created()],
        Some(&node("nodes")),
        &["--protect=*"],
        "",
    );
}

#[test]
fn labels_wipe_what_their_field_manager_applied() {
    let nodes = node("nodes");
    let labels = Thing(
        "kubernetes_labels",
        json!({"kind": "ConfigMap", "metadata": [config_map("")["metadata"]], "labels": {"a": "b"}}),
    );
    let own = labels.clone().with("field_manager", json!("labels"));
    expect(
        &[map_data(&nodes).kept(), labels.destroyed()],
        Some(&nodes),
        &[],
        "blocked:write_denied",
    );
    expect(&[map_data(&nodes).kept(), own.created()], None, &[], "");
    expect(
        &[
            map_data(&nodes).kept(),
            labels.clone().with("kind", json!("Secret")).created(),
        ],
        None,
        &[],
        "",
    );
    expect(
        &[labels.created()],
        Some(&nodes),
        &[],
        "warning:live_map_not_known",
    )
    .ends(0, "--live");
    for (manager, operation, kinds) in [
        ("Terraform", "Apply", "blocked:write_denied"),
        ("Terraform", "Update", ""),
        ("eksctl", "Apply", ""),
    ] {
        let mut live = config_map(&nodes);
        live["metadata"]["managedFields"] = json!([{"manager": manager, "operation": operation, "fieldsV1": {"f:data": {"f:mapRoles": {}}}}]);
        assert_eq!(
            judge(&plan(&[labels.created()]), Some(&live), &[]).kinds(),
            kinds
        );
    }
}

#[test]
fn a_cluster_of_either_provider_is_not_replaced_for_a_flag_and_needs_an_admin() {
    let awscc = |mode: &str| {
        Thing(
            "awscc_eks_cluster",
            json!({"name": "prod", "access_config": {"authentication_mode": mode}}),
        )
    };
    expect(
        &[awscc("API").destroyed()],
        None,
        &[],
        "blocked:cluster_destroyed",
    );
    expect(
        &[awscc(BOTH).updated_to(&awscc("API"))],
        Some(&node("nodes")),
        &[],
        "blocked:access_entry_missing",
    );
    expect(&[awscc("API").created()], None, &[], "");
    let mut replaced = awscc("API")
        .with("bootstrap_self_managed_addons", json!(true))
        .replaced_by(&awscc("API"));
    replaced["change"]["replace_paths"] = json!([["bootstrap_self_managed_addons"]]);
    expect(&[replaced], None, &[], "blocked:cluster_replaced").ends(
        1,
        "(true), or add lifecycle { ignore_changes = [bootstrap_self_managed_addons] }",
    );

    let unnamed = |thing: Thing| {
        thing
            .with("cluster_name", json!("?"))
            .with("principal_arn", json!("?"))
            .created()
    };
    expect(
        &[
            cluster("API").created(),
            access_entry("ops", "STANDARD").created(),
        ],
        None,
        &[],
        "warning:cluster_without_admin warning:access_entry_grants_nothing",
    );
    expect(
        &[
            cluster("API").created(),
            access_entry("ops", "STANDARD").created(),
            admin_policy("ops").created(),
        ],
        None,
        &[],
        "",
    );
    expect(
        &[
            cluster("API").created(),
            unnamed(access_entry("", "STANDARD")),
            unnamed(admin_policy("")),
        ],
        None,
        &[],
        "",
    );
    expect(
        &[cluster("API").with("access_config", json!([])).created()],
        None,
        &[],
        "",
    );
}

#[test]
fn a_role_that_something_still_names_may_not_go_unnoticed() {
    let nodes = node("nodes");
    let gone = "blocked:principal_destroyed";
    let named = |name: &str| role("nodes").replaced_by(&role(name).with("arn", json!("?")));
    expect(&[role("nodes").destroyed()], Some(&nodes), &[], gone);
    expect(
        &[role("nodes").destroyed()],
        Some(&entry("nodes", "a", "view")),
        &[],
        "",
    );
    expect(&[role("nodes").forgotten()], Some(&nodes), &[], "");
    expect(
        &[role("nodes").destroyed(), node_group("nodes").destroyed()],
        Some(&nodes),
        &[],
        "",
    );
    expect(&[named("v2")], Some(&nodes), &["--approvals=none"], gone).ends(1, "renamed");
    expect(&[named("?")], Some(&nodes), &[], gone).ends(1, "unknown until apply");
    expect(
        &[
            named("nodes"),
            cluster("CONFIG_MAP").kept(),
            node_group("nodes").kept(),
        ],
        Some(&nodes),
        &[],
        "",
    );
    let pat = |name: &str| {
        Thing(
            "aws_iam_user",
            json!({"name": name, "path": "/", "arn": "arn:aws:iam::111122223333:user/pat"}),
        )
    };
    expect(
        &[pat("pat").updated_to(&pat("patricia"))],
        Some(&admin("pat").replace(":role/", ":user/")),
        &[],
        &format!("{gone} blocked:last_admin_lost"),
    );

    let linux = access_entry("nodes", "EC2_LINUX");
    expect(&[role("nodes").destroyed(), linux.kept()], None, &[], gone);
    expect(
        &[named("nodes"), linux.kept()],
        None,
        &[],
        "blocked:principal_recreated",
    );
    expect(
        &[
            named("nodes"),
            cluster("API").kept(),
            linux.replaced_by(&linux.clone().with("principal_arn", json!("?"))),
        ],
        None,
        &[],
        "",
    );
}

#[test]
fn the_last_node_group_takes_a_shared_role_with_it() {
    let (last, profile) = (
        node_group("team/nodes").destroyed(),
        Thing("aws_iam_instance_profile", json!({"role": "nodes"})),
    );
    let node_class = Thing(
        "kubectl_manifest",
        json!({"yaml_body": "kind: EC2NodeClass\nspec: {role: nodes}"}),
    );
    expect(
        &[last.clone(), profile.kept()],
        None,
        &[],
        "blocked:shared_node_role",
    );
    expect(
        &[last.clone(), node_class.kept()],
        None,
        &[],
        "blocked:shared_node_role",
    );
    expect(&[last.clone(), profile.destroyed()], None, &[], "");
    expect(
        &[last.clone(), profile.kept(), node_group("nodes").kept()],
        None,
        &[],
        "",
    );
    expect(
        &[last, profile.with("role", json!("other")).kept()],
        None,
        &[],
        "",
    );
    let linux = access_entry("nodes", "EC2_LINUX");
    expect(
        &[node_group("nodes").kept(), linux.created()],
        None,
        &[],
        "warning:access_entry_made_by_eks",
    );
    expect(&[node_group("nodes").kept(), linux.kept()], None, &[], "");
    expect(
        &[
            access_entry("ci", "STANDARD").created(),
            admin_policy("ci").created(),
        ],
        None,
        &[&format!("--creator-arn={ROLE}ci")],
        "warning:access_entry_made_by_eks",
    );
}

#[test]
fn a_binding_in_any_resource_type_makes_an_admin() {
    let (sre, lost) = (
        entry("sre", "sre", "sre") + &admin("ops"),
        "blocked:admin_binding_lost",
    );
    let subjects = json!([{"kind": "Group", "name": "sre"}]);
    let object = json!({"kind": "ClusterRoleBinding", "metadata": {"name": "sre"}, "roleRef": {"name": "cluster-admin"}, "subjects": subjects});
    let typed = |role: &str| {
        Thing(
            "kubernetes_cluster_role_binding_v1",
            json!({"metadata": [{"name": "typed"}], "role_ref": [{"name": role}], "subject": subjects}),
        )
    };
    let body = Thing(
        "kubectl_manifest",
        json!({"yaml_body": crate::support::yaml(&object)}),
    );
    for binding in [
        typed("cluster-admin"),
        Thing("kubernetes_manifest", json!({"manifest": object})),
        body.clone(),
    ] {
        expect(&[binding.destroyed()], Some(&sre), &[], lost).ends(1, "role/sre");
        expect(
            &[binding.destroyed()],
            Some(&sre),
            &["--bindings-mode=warn"],
            "warning:admin_binding_lost",
        );
        expect(&[binding.destroyed()], None, &[], lost).ends(1, "group sre");
        expect(&[binding.destroyed()], Some(&admin("sre")), &[], "");
        expect(&[binding.forgotten()], Some(&sre), &[], "");
        expect(
            &[
                binding.kept(),
                map_data(&sre).updated_to(&map_data(&admin("ops"))),
            ],
            Some(&sre),
            &[],
            "blocked:write_denied",
        );
    }
    expect(
        &[body.destroyed(), typed("cluster-admin").created()],
        Some(&sre),
        &[],
        "",
    );
    expect(
        &[body.updated_to(&body.clone().with("yaml_body", json!("?")))],
        Some(&sre),
        &[],
        "",
    );
    let all = |verb: &str| {
        Thing(
            "kubernetes_cluster_role",
            json!({"metadata": [{"name": "all"}], "rule": [{"api_groups": ["*"], "resources": ["*"], "verbs": [verb]}]}),
        )
    };
    expect(
        &[typed("all").kept(), all("*").updated_to(&all("get"))],
        Some(&sre),
        &[],
        lost,
    );
    expect(&[typed("view").destroyed()], Some(&sre), &[], "");
}

#[test]
fn drift_names_only_a_protected_stranger_under_unknown_content() {
    let (ours, unknown) = (admin("ops"), map_data("").with("data", json!("?")));
    let drifted = |added: String, new: &Thing| {
        let found = map_data(&(ours.clone() + &added));
        let mut with_drift = plan(&[found.updated_to(new)]);
        with_drift["resource_drift"] =
            plan(&[map_data(&ours).updated_to(&found)])["resource_changes"].take();
        judge(&with_drift, None, &[])
    };
    let named = drifted(node("karpenter"), &unknown);
    assert_eq!(
        named.ends(0, "role/karpenter").kinds(),
        "warning:known_after_apply warning:drift_overwritten"
    );
    assert_eq!(named.json()["notChecked"][0], "map");
    assert_eq!(
        drifted(entry("dev", "d", "view"), &unknown).kinds(),
        "warning:known_after_apply"
    );
    assert_eq!(
        drifted(node("a"), &map_data(&(node("a") + &ours))).kinds(),
        ""
    );
}

#[test]
fn approvals_follow_the_file_a_retired_node_role_and_a_teardown() {
    let (nodes, denied, approved) = (node("nodes"), "blocked:write_denied", "note:loss_approved");
    let drop = || map_data(&nodes).updated_to(&map_data(""));
    let strictly = |file| ["--strict", file];
    expect(
        &[drop()],
        Some(&nodes),
        &strictly("--approvals=nodes"),
        approved,
    )
    .ends(0, "\"liftedBy\": \"approvals\"");
    expect(&[drop()], Some(&nodes), &["--approvals=none"], denied).ends(1, "--approvals");
    expect(
        &[drop(), role("nodes").destroyed()],
        Some(&nodes),
        &["--approvals=none"],
        denied,
    );
    let retired = [
        drop(),
        role("nodes").destroyed(),
        node_group("nodes").destroyed(),
    ];
    expect(
        &retired,
        Some(&nodes),
        &strictly("--approvals=none"),
        approved,
    );
    expect(&retired, Some(&nodes), &[], denied);
    expect(
        &[drop(), role("nodes").replaced_by(&role("nodes"))],
        Some(&nodes),
        &["--approvals=none"],
        denied,
    );
    expect(
        &[drop(), role("nodes").forgotten()],
        Some(&nodes),
        &["--approvals=none"],
        denied,
    );
    let elsewhere = role("nodes").with("arn", json!("arn:aws:iam::444455556666:role/nodes"));
    expect(
        &[drop(), elsewhere.destroyed()],
        Some(&nodes),
        &["--approvals=none"],
        denied,
    );
    expect(
        &[drop(), cluster(BOTH).destroyed()],
        Some(&nodes),
        &["--approvals=none"],
        &format!("blocked:cluster_destroyed {approved}"),
    );
    let broken = map_data(&nodes).updated_to(&map_data("- ["));
    assert!(
        !expect(
            &[broken],
            Some(&nodes),
            &["--approvals=nodes"],
            &format!("{denied} {approved}")
        )
        .stdout
        .contains("--approvals")
    );
}

#[test]
fn a_kind_can_fail_the_plan_or_be_ignored() {
    let warned = plan(&[access_entry("dev", "STANDARD").created()]);
    let with = |flags: &[&str]| judge(&warned, Some(&config_map(&node("nodes"))), flags);
    with(&[
        "--fail-on=two_owners",
        "--fail-on",
        "access_entry_grants_nothing",
        "--output=text",
    ])
    .ends(1, "--fail-on names access_entry_grants_nothing");
    with(&["--fail-on=two_owners"]).ends(0, "\"passed\": true");
    assert_eq!(
        with(&[
            "--strict",
            "--ignore=two_owners",
            "--ignore=access_entry_grants_nothing"
        ])
        .ends(0, "Ignored")
        .kinds(),
        "note:access_entry_grants_nothing"
    );
    with(&["--ignore=principal"]).could_not_run("principal_destroyed");
    with(&["--output=markdown"]).ends(
        0,
        "**WARNING: `access_entry_grants_nothing`**\n\n```text\naws_eks_access_entry.r0\n",
    );
    let unseen = |plan: &Value| judge(plan, None, &[]).json()["notChecked"].take();
    assert_eq!(
        unseen(&plan(&[])),
        json!(["map", "rbac", "access_entries", "iam", "nodes"])
    );
    assert_eq!(
        unseen(&plan(&[cluster("CONFIG_MAP").kept()])),
        json!(["map", "rbac", "iam", "nodes"])
    );
}
