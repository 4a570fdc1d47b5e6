//! Checks the facts that plans give. What the rules make of them is tested through the binary.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{ClusterPlace, Live, read};
use crate::access::{Access, Circumstance, Declared, Facts, IamArn, Principal, Proposal};
use crate::sources::manifest::Manifest;

const ROLE: &str = "arn:aws:iam::111122223333:role/";
const ENTRY: &str = "aws_eks_access_entry";
const POLICY: &str = "aws_eks_access_policy_association";
const ABSENT: Value = Value::Null;

/// A value of `"?"` in `after` is unknown until apply.
fn change(address: &str, actions: &str, before: Value, mut after: Value) -> Value {
    let mut unknown = json!({});
    if let Some(fields) = after.as_object_mut() {
        for (name, _) in fields.iter().filter(|(_, value)| **value == "?") {
            unknown[name] = json!(true);
        }
        fields.retain(|_, value| *value != "?");
    }
    json!({
        "address": address,
        "mode": "managed",
        "type": address.split('.').next(),
        "change": {
            "actions": actions.split(',').collect::<Vec<_>>(),
            "before": before,
            "after": after,
            "after_unknown": unknown,
        },
    })
}

fn kept(address: &str, values: Value) -> Value {
    change(address, "no-op", values.clone(), values)
}

fn created(address: &str, values: Value) -> Value {
    change(address, "create", ABSENT, values)
}

fn deleted(address: &str, values: Value) -> Value {
    change(address, "delete", values, ABSENT)
}

fn with(mut values: Value, field: &str, value: Value) -> Value {
    values[field] = value;
    values
}

fn cluster(mode: &str) -> Value {
    let access =
        json!({"authentication_mode": mode, "bootstrap_cluster_creator_admin_permissions": false});
    json!({"name": "prod", "access_config": [access]})
}

fn entry(name: &str) -> Value {
    json!({"cluster_name": "prod", "principal_arn": format!("{ROLE}{name}"), "type": "STANDARD"})
}

fn admin_policy(name: &str) -> Value {
    json!({
        "cluster_name": "prod",
        "principal_arn": format!("{ROLE}{name}"),
        "policy_arn": "arn:aws:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy",
        "access_scope": [{"type": "cluster"}],
    })
}

fn role(name: &str) -> Value {
    json!({"name": name, "path": "/", "arn": format!("{ROLE}{name}")})
}

fn plan_of(changes: &[Value]) -> Value {
    json!({"format_version": "1.2", "resource_changes": changes})
}

fn propose_with(plan: &Value, facts: &Facts) -> Proposal {
    let plan = read(plan.to_string().as_bytes()).unwrap();
    let live = Live { facts, place: None };
    let mut proposals = plan.proposals(&live, Timestamp::UNIX_EPOCH).unwrap();
    assert_eq!(proposals.len(), 1);
    proposals.remove(0)
}

/// The changes are made to a cluster in `API` mode.
fn propose(changes: &[Value]) -> Proposal {
    let cluster = kept("aws_eks_cluster.this", cluster("API"));
    propose_with(&plan_of(&[changes, &[cluster]].concat()), &Facts::default())
}

fn live_map(annotations: Value) -> Facts {
    let roles = format!("- rolearn: {ROLE}ops\n  groups: [system:masters, sre]\n");
    let metadata = json!({"name": "aws-auth", "annotations": annotations});
    let map = json!({"kind": "ConfigMap", "metadata": metadata, "data": {"mapRoles": roles}});
    Manifest::read(&map.to_string())
        .unwrap()
        .as_stored()
        .unwrap()
}

fn ask<T>(facts: &Facts, arn: &str, question: impl Fn(&Principal) -> T) -> T {
    let declared = &Declared::default();
    question(&Access { facts, declared }.resolve(&IamArn::new(arn).key()))
}

/// Whether the role is an admin before the change, and whether it is one after it.
fn admin_states(proposal: &Proposal, name: &str) -> [bool; 2] {
    let is_admin = |facts| ask(facts, &format!("{ROLE}{name}"), |it| it.is_admin());
    [
        is_admin(&proposal.states.before),
        is_admin(&proposal.states.after),
    ]
}

fn circumstances(proposal: &Proposal) -> Vec<&'static str> {
    let name = |circumstance: &Circumstance| match circumstance {
        Circumstance::Unordered { .. } => "unordered",
        Circumstance::NotApplied { .. } => "not applied",
        Circumstance::UnknownPrincipal => "unknown principal",
        Circumstance::UnknownContent { .. } => "unknown content",
        Circumstance::NewNodeRole { .. } => "new node role",
        Circumstance::OverwritesUnseen(_) => "unseen",
        _ => "other",
    };
    proposal
        .circumstances
        .iter()
        .map(|(_, it)| name(it))
        .collect()
}

#[test]
fn eks_holds_one_association_however_many_resources_declare_it() {
    let old = format!("{POLICY}.old");
    let new = format!("{POLICY}.new");
    let wide = || admin_policy("ops");
    let narrow = || {
        with(
            wide(),
            "access_scope",
            json!([{"type": "namespace", "namespaces": ["web"]}]),
        )
    };
    let deposed = with(deleted(&old, wide()), "deposed", json!("00000001"));
    for (changes, stays_admin, expected) in [
        (
            vec![change(&old, "delete,create", wide(), wide())],
            true,
            None,
        ),
        (vec![kept(&old, wide()), created(&new, wide())], true, None),
        (
            vec![
                change(&old, "forget", wide(), ABSENT),
                created(&new, wide()),
            ],
            true,
            None,
        ),
        (
            vec![change(&old, "create,delete", wide(), wide())],
            false,
            Some("not applied"),
        ),
        (
            vec![kept(&old, wide()), deposed],
            false,
            Some("not applied"),
        ),
        (
            vec![kept(&new, wide()), deleted(&old, wide())],
            false,
            Some("not applied"),
        ),
        (
            vec![kept(&old, wide()), created(&new, narrow())],
            false,
            Some("not applied"),
        ),
        (
            vec![deleted(&old, wide()), created(&new, wide())],
            false,
            Some("unordered"),
        ),
    ] {
        let mut changes = changes;
        changes.push(kept(&format!("{ENTRY}.ops"), entry("ops")));
        // The order of a plan's list is not the order of the calls.
        for _ in 0..2 {
            changes.reverse();
            let proposal = propose(&changes);
            assert_eq!(
                admin_states(&proposal, "ops"),
                [true, stays_admin],
                "{changes:#?}"
            );
            assert_eq!(
                circumstances(&proposal),
                Vec::from_iter(expected),
                "{changes:#?}"
            );
        }
    }
}

#[test]
fn an_entry_is_lost_unless_its_create_is_sure_to_follow_its_delete() {
    let replaced = |actions| {
        propose(&[
            change(&format!("{ENTRY}.a"), actions, entry("ops"), entry("ops")),
            change(
                &format!("{POLICY}.a"),
                "delete,create",
                admin_policy("ops"),
                admin_policy("ops"),
            ),
        ])
    };
    assert_eq!(
        admin_states(&replaced("delete,create"), "ops"),
        [true, true]
    );
    // EKS refuses the create, so the delete never runs.
    let refused = replaced("create,delete");
    assert_eq!(admin_states(&refused, "ops"), [true, true]);
    let after = &refused.states.after;
    let stored = after
        .eks
        .seen()
        .unwrap()
        .entry(&IamArn::new(format!("{ROLE}ops")));
    assert!(!stored.unwrap().is_being_made());
    assert!(
        after
            .eks
            .seen()
            .unwrap()
            .entries()
            .any(|it| after.refusal_of_entry(it).is_some())
    );

    // Taking the first item out of a list with count moves every other to a new index.
    let shifted = propose(&[
        change(
            &format!("{ENTRY}.a[0]"),
            "delete,create",
            entry("dev"),
            entry("ops"),
        ),
        deleted(&format!("{ENTRY}.a[1]"), entry("ops")),
        kept(&format!("{POLICY}.ops"), admin_policy("ops")),
    ]);
    assert_eq!(admin_states(&shifted, "ops"), [true, false]);
    assert_eq!(circumstances(&shifted), ["unordered"]);
}

#[test]
fn a_binding_or_a_role_that_moves_without_a_moved_block_may_be_lost() {
    let binding = json!({
        "metadata": [{"name": "sre"}],
        "role_ref": [{"kind": "ClusterRole", "name": "cluster-admin"}],
        "subject": [{"kind": "Group", "name": "sre"}],
    });
    let member = with(entry("ops"), "kubernetes_groups", json!(["sre"]));
    let moved_binding = propose(&[
        kept(&format!("{ENTRY}.ops"), member),
        deleted("kubernetes_cluster_role_binding.old", binding.clone()),
        created("kubernetes_cluster_role_binding_v1.new", binding),
    ]);
    assert_eq!(admin_states(&moved_binding, "ops"), [true, false]);
    assert_eq!(circumstances(&moved_binding), ["unordered"]);

    let move_role = |name| {
        let changes = [
            deleted("aws_iam_role.old", role(name)),
            created("aws_iam_role.new", role(name)),
        ];
        propose_with(&plan_of(&changes), &live_map(json!({})))
    };
    assert_eq!(admin_states(&move_role("ops"), "ops"), [true, false]);
    assert_eq!(circumstances(&move_role("ops")), ["unordered"]);
    assert!(move_role("unrelated").circumstances.is_empty());
}

#[test]
fn groups_that_a_module_leaves_to_eks_are_empty_and_not_unknown() {
    let groups = |expression: Value| {
        let values = with(entry("ops"), "kubernetes_groups", json!("?"));
        let mut plan = plan_of(&[created(&format!("{ENTRY}.this[\"ops\"]"), values)]);
        let block = json!({"address": format!("{ENTRY}.this"), "expressions": {"kubernetes_groups": expression}});
        plan["configuration"] = json!({"root_module": {"resources": [block]}});
        let after = propose_with(&plan, &Facts::default()).states.after;
        ask(&after, &format!("{ROLE}ops"), |it| {
            it.groups.map(<[String]>::len)
        })
    };
    assert_eq!(
        groups(json!({"references": ["each.value.kubernetes_groups", "each.value"]})),
        Some(0)
    );
    assert_eq!(groups(json!({"constant_value": []})), Some(0));
    assert_eq!(
        groups(json!({"references": ["terraform_data.groups.output"]})),
        None
    );
}

#[test]
fn an_unknown_principal_with_the_admin_policy_is_an_admin_under_its_address() {
    let unknown = |values| with(values, "principal_arn", json!("?"));
    let proposal = propose(&[
        created(&format!("{ENTRY}.this[\"ci\"]"), unknown(entry(""))),
        created(&format!("{ENTRY}.this[\"ops\"]"), unknown(entry(""))),
        created(
            &format!("{POLICY}.this[\"ci_admin\"]"),
            unknown(admin_policy("")),
        ),
    ]);
    let is_admin = |key| {
        let stand_in = format!("${{{ENTRY}.this[\"{key}\"].principal_arn}}");
        ask(&proposal.states.after, &stand_in, |it| it.is_admin())
    };
    assert!(is_admin("ci") && !is_admin("ops"));
    assert_eq!(circumstances(&proposal), ["unknown principal"; 2]);
}

#[test]
fn only_a_new_cluster_is_believed_to_deny_its_creator() {
    let flag = |change| {
        let after = propose_with(&plan_of(&[change]), &Facts::default())
            .states
            .after;
        after.cluster().unwrap().creator_is_admin
    };
    assert_eq!(
        flag(created("aws_eks_cluster.this", cluster("API"))),
        Some(false)
    );
    assert_eq!(flag(kept("aws_eks_cluster.this", cluster("API"))), None);
}

#[test]
fn the_helm_release_that_owns_the_map_takes_it_along() {
    let release = |name: &str| json!({"name": name, "namespace": "ops", "chart": "./chart"});
    let owned = live_map(
        json!({"meta.helm.sh/release-name": "base", "meta.helm.sh/release-namespace": "ops"}),
    );
    let on = |facts: &Facts, change| propose_with(&plan_of(&[change]), facts);

    let uninstalled = on(&owned, deleted("helm_release.a", release("base")));
    assert!(uninstalled.states.after.document().is_none());
    assert_eq!(uninstalled.writes[0].origin, "helm_release.a");
    assert!(
        on(&owned, deleted("helm_release.a", release("aws-auth")))
            .writes
            .is_empty()
    );

    let upgraded = on(
        &owned,
        change("helm_release.a", "update", release("base"), release("base")),
    );
    assert_eq!(admin_states(&upgraded, "ops"), [true, true]);
    assert_eq!(circumstances(&upgraded), ["unknown content"]);

    let unseen = |name| {
        circumstances(&on(
            &Facts::default(),
            deleted("helm_release.a", release(name)),
        ))
    };
    assert_eq!(unseen("aws-auth"), ["unseen"]);
    assert!(unseen("aws-auth-guard").is_empty());
}

#[test]
fn a_node_class_is_reported_only_for_a_role_that_the_plan_makes() {
    let class = |spec: &str| {
        let body = format!("kind: EC2NodeClass\nmetadata: {{name: a}}\nspec: {{{spec}}}");
        created("kubectl_manifest.class", json!({"yaml_body": body}))
    };
    let new_role = || created("aws_iam_role.burst", json!({"name": "burst"}));
    let profile = created(
        "aws_iam_instance_profile.a",
        json!({"name": "p", "role": "burst"}),
    );
    let node_entry = created(
        &format!("{ENTRY}.a"),
        json!({"cluster_name": "prod", "principal_arn": "?", "type": "EC2_LINUX"}),
    );
    let reported = |changes: &[Value]| circumstances(&propose(changes)).contains(&"new node role");
    assert!(reported(&[new_role(), class("role: burst")]));
    assert!(reported(&[
        new_role(),
        profile,
        class("instanceProfile: p")
    ]));
    assert!(!reported(&[new_role(), class("role: other")]));
    assert!(!reported(&[new_role(), class("role: burst"), node_entry]));
}

#[test]
fn a_managed_group_retires_its_role_only_if_nothing_else_used_it() {
    let group = json!({"cluster_name": "prod", "node_role_arn": format!("{ROLE}nodes")});
    let mut changes = vec![
        deleted("aws_eks_node_group.a", group),
        deleted("aws_iam_role.a", role("nodes")),
    ];
    let is_retired = |changes: &[Value]| {
        let states = propose(changes).states;
        let key = IamArn::new(format!("{ROLE}nodes")).key();
        states.after.has_retired_compute_of(&key, &states.before)
    };
    assert!(is_retired(&changes));
    changes.push(deleted(
        "aws_iam_instance_profile.spot",
        json!({"role": "nodes"}),
    ));
    assert!(!is_retired(&changes));
}

#[test]
fn a_trust_policy_counts_once_it_is_known() {
    let trusting = |statements: Value| {
        let policy = json!({"Statement": statements}).to_string();
        with(role("ops"), "assume_role_policy", json!(policy))
    };
    let account = json!([{"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"AWS": "111122223333"}}]);
    let states = |new| {
        let update = change("aws_iam_role.ops", "update", trusting(account.clone()), new);
        admin_states(
            &propose_with(&plan_of(&[update]), &live_map(json!({}))),
            "ops",
        )
    };
    assert_eq!(states(trusting(json!([]))), [true, false]);
    assert_eq!(
        states(with(role("ops"), "assume_role_policy", json!("?"))),
        [true, true]
    );
}

#[test]
fn an_assignment_is_named_after_its_permission_set() {
    let set = json!({"name": "Admin", "arn": "ps-1"});
    let assignment = json!({"permission_set_arn": "ps-1", "target_id": "111122223333"});
    let effects = |changes: &[Value], role: &str| -> Vec<(bool, bool)> {
        let after = propose(changes).states.after;
        let key = IamArn::new(format!("{ROLE}AWSReservedSSO_{role}_0a1b")).key();
        let sets = &after.iam.seen().unwrap().permission_sets;
        sets.iter()
            .map(|set| (set.concerns(&key), set.deletes(&key)))
            .collect()
    };
    let unassigned = [
        kept("aws_ssoadmin_permission_set.a", set.clone()),
        deleted("aws_ssoadmin_account_assignment.a", assignment),
    ];
    assert_eq!(effects(&unassigned, "Admin"), [(true, false)]);
    assert_eq!(effects(&unassigned, "Viewer"), [(false, false)]);
    let replaced = change(
        "aws_ssoadmin_permission_set.a",
        "delete,create",
        set.clone(),
        set,
    );
    assert_eq!(effects(&[replaced], "Admin"), [(true, true)]);
}

#[test]
fn a_plan_for_another_cluster_than_the_live_one_is_refused() {
    let plan = plan_of(&[kept("aws_eks_cluster.this", cluster("API"))]);
    let plan = read(plan.to_string().as_bytes()).unwrap();
    let refusal = |context| {
        let live = Live {
            facts: &Facts::default(),
            place: ClusterPlace::of_context(context),
        };
        plan.proposals(&live, Timestamp::UNIX_EPOCH)
            .err()
            .map(|error| error.to_string())
    };
    assert_eq!(refusal("prod.eu-west-1.eksctl.io"), None);
    assert!(
        refusal("lab.eu-west-1.eksctl.io")
            .unwrap()
            .contains("for the cluster prod")
    );
}

#[test]
fn a_malformed_resource_is_refused_and_its_values_are_not_echoed() {
    let address = &format!("{ENTRY}.ops");
    let secret = || json!({"password": "hunter2"});
    let spoilt = |field, value| deleted(address, with(entry("ops"), field, value));
    for (resource, cause) in [
        (
            change(address, "destroy", entry("ops"), ABSENT),
            "its actions",
        ),
        (
            change("aws_iam_role.a", "", role("a"), role("a")),
            "its actions",
        ),
        (
            change(address, "delete", ABSENT, ABSENT),
            "no values for before",
        ),
        (
            change(address, "update", entry("ops"), ABSENT),
            "no values for after",
        ),
        (
            change(address, "delete", entry("ops"), entry("ops")),
            "has values for after",
        ),
        (
            change(address, "no-op", entry("ops"), entry("dev")),
            "principal_arn changes",
        ),
        (deleted(address, json!("hunter2")), "not an object"),
        (
            spoilt("principal_arn", secret()),
            "principal_arn has the wrong type",
        ),
        (spoilt("principal_arn", ABSENT), "no principal_arn"),
        (
            spoilt("kubernetes_groups", json!("hunter2")),
            "kubernetes_groups has the wrong type",
        ),
        (
            deleted("aws_iam_role.a", json!({"arn": secret()})),
            "do not have the shape",
        ),
        (deleted("aws_iam_role.a", json!({"name": "a"})), "no arn"),
        (
            kept("aws_eks_cluster.a", cluster("hunter2")),
            "authentication_mode",
        ),
        (
            with(deleted(address, entry("ops")), "type", ABSENT),
            "no type",
        ),
        (
            with(deleted(address, entry("ops")), "change", ABSENT),
            "no change",
        ),
        (
            with(deleted(address, entry("ops")), "mode", json!("hunter2")),
            "its mode",
        ),
    ] {
        let error = read(plan_of(&[resource]).to_string().as_bytes())
            .err()
            .map(|it| it.to_string());
        let error = error.unwrap_or_default();
        assert!(
            error.contains(cause) && !error.contains("hunter2"),
            "{cause}: {error}"
        );
    }
}

#[test]
fn no_part_of_a_plan_is_taken_for_the_whole() {
    let plan = plan_of(&[deleted(&format!("{ENTRY}.ops"), entry("ops"))]).to_string();
    for end in 0..plan.len() {
        assert!(read(&plan.as_bytes()[..end]).is_err(), "{end}");
    }
}
