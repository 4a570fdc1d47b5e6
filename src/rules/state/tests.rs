use crate::access::BeforeAfter;
use crate::access::*;
use crate::rules::Exceptions;
use crate::rules::gate::{Gate, about_refused_losses};
use crate::rules::settings::Policy;
use crate::rules::tests::{admin, entry, map, node, now};
use crate::rules::world::{World, arn};

fn sound(more: &str) -> World {
    World::new(&(node("nodes") + &admin("ops") + &admin("sre") + more))
}

#[track_caller]
fn finds(world: World, expected: &[(Severity, Rule, &str)]) {
    let problems = Policy::default().on(&world.facts()).diagnosis();
    let is_as_expected = problems.len() == expected.len()
        && problems
            .iter()
            .zip(expected)
            .all(|(problem, (severity, kind, words))| {
                (problem.severity, problem.rule) == (*severity, *kind)
                    && problem.in_words().contains(words)
            });
    assert!(is_as_expected, "{problems:#?}");
}

use crate::rules::Rule::{self, *};
use crate::rules::Severity::{self, *};

#[test]
fn a_sound_cluster_has_nothing_to_report() {
    finds(
        sound("")
            .node_group("nodes")
            .running("nodes", NodeKind::Linux),
        &[],
    );
    finds(
        World::new("")
            .mode(AuthMode::Api)
            .admin("a")
            .admin("b")
            .entry("n", EntryType::Linux, &[])
            .node_group("n"),
        &[],
    );
}

#[test]
fn a_principal_that_iam_lacks_is_named_with_its_near_miss() {
    let sso = "AWSReservedSSO_Admin_0123456789abcdef";
    let renewed = "aws-reserved/sso.amazonaws.com/AWSReservedSSO_Admin_fedcba9876543210";
    let other_set = "AWSReservedSSO_Admin_Read_0123456789abcdef";
    finds(
        sound(&admin(sso))
            .deleted(sso)
            .role(other_set)
            .role(renewed),
        &[(Error, PrincipalMissing, renewed)],
    );
    finds(
        sound(&node("wokrers")).deleted("wokrers").role("workers"),
        &[(Error, PrincipalMissing, "role/workers")],
    );
    let (old, new) = (
        "ng-20240101120000000000000001",
        "ng-2025060709100000000000000a",
    );
    finds(
        sound(&node(old)).deleted(old).role(new),
        &[(Error, PrincipalMissing, new)],
    );
    finds(
        sound(&entry("qa", "qa", "view")).deleted("qa").role("ci"),
        &[(Warning, PrincipalMissing, "principal. Correct")],
    );
    finds(
        sound("").admin("gone").deleted("gone"),
        &[(Warning, PrincipalMissing, "an access entry names")],
    );
    let used = sound("")
        .entry("n", EntryType::Linux, &[])
        .node_group("n")
        .deleted("n");
    finds(used, &[(Error, PrincipalMissing, "an access entry names")]);
}

#[test]
fn what_cannot_be_seen_is_neither_missing_nor_fine() {
    let foreign = |name| admin(name).replace("111122223333", "444455556666");
    let unconfirmed = [
        (Warning, AdminNotConfirmed, ""),
        (Note, PrincipalNotChecked, "role/a"),
        (Note, PrincipalNotChecked, "role/b"),
    ];
    finds(World::new(&(foreign("a") + &foreign("b"))), &unconfirmed);
    finds(
        World::new("").node_group("n").without_entries_in_sight(),
        &[
            (Warning, NodeWithoutAccess, "not checked"),
            (Warning, AdminNotConfirmed, ""),
        ],
    );
    let mut world = World::new(&entry("a", "a", "sre"));
    world.facts.rbac = Fact::Unknown;
    finds(world, &[(Warning, AdminNotConfirmed, "")]);
}

#[test]
fn an_access_entry_that_looks_sound_and_is_not() {
    finds(
        sound("").admin("ci").recreated("ci"),
        &[(Error, EntryOlderThanPrincipal, "create it again")],
    );
    finds(sound("").recreated("ops"), &[]);
    finds(
        sound(&admin("ci")).entry("ci", EntryType::Standard, &[]),
        &[(Error, EntryHidesMap, "neither")],
    );
    finds(
        sound(&entry("qa", "", "a, b")).entry("qa", EntryType::Standard, &["a"]),
        &[(Warning, EntryHidesMap, "groups b")],
    );
    finds(
        sound("").entry("nodes", EntryType::Standard, &[]),
        &[(Error, NodeRoleWithStandardEntry, "EC2_LINUX")],
    );
    finds(
        sound("")
            .entry("n", EntryType::Standard, &[])
            .node_group("n"),
        &[(Error, NodeRoleWithStandardEntry, "")],
    );
    finds(
        sound("").named_entry("me", "guard-rescue:me", &[]),
        &[(Warning, RescueEntryLeft, "delete")],
    );
}

#[test]
fn nodes_whose_role_has_no_way_in() {
    finds(
        sound("").node_group("eks/n"),
        &[(
            Error,
            NodeWithoutAccess,
            "add arn:aws:iam::111122223333:role/n --as node",
        )],
    );
    finds(
        sound("").compute("f", NodeKind::Fargate),
        &[(Error, NodeWithoutAccess, "--as fargate")],
    );
    finds(
        sound("").compute("nodes", NodeKind::Windows),
        &[(Error, NodeWithoutAccess, "--as windows-node")],
    );
    finds(
        sound("").running("karpenter", NodeKind::Linux),
        &[(Error, NodeWithoutAccess, "ip-1")],
    );
    finds(
        sound("")
            .entry("auto", EntryType::Ec2, &[])
            .running("auto", NodeKind::AutoMode),
        &[(Error, NodeWithoutAccess, "no policy")],
    );
    finds(
        sound("").node_group("n").deleted("n"),
        &[(Error, NodeWithoutAccess, "no such role")],
    );
    let fargate = sound("")
        .entry("f", EntryType::Fargate, &[])
        .compute("f", NodeKind::Fargate);
    finds(fargate, &[(Note, FargateByEntryAlone, "Test a new pod")]);
}

#[test]
fn each_kind_of_node_gets_in_only_by_its_own_entry_and_is_advised_that_one() {
    use EntryType as Type;
    let api = || World::new("").mode(AuthMode::Api).admin("a").admin("b");
    for (kind, right, wrong, advice) in [
        (NodeKind::Linux, Type::Linux, Type::Ec2, "type EC2_LINUX"),
        (
            NodeKind::Windows,
            Type::Windows,
            Type::Linux,
            "type EC2_WINDOWS",
        ),
        (NodeKind::InstanceId, Type::Ec2, Type::Linux, "type EC2"),
        (
            NodeKind::Hybrid,
            Type::Hybrid,
            Type::Windows,
            "type HYBRID_LINUX",
        ),
        (
            NodeKind::AutoMode,
            Type::Ec2,
            Type::Linux,
            "type EC2 with AmazonEKSAutoNodePolicy",
        ),
    ] {
        let sound = api().running("n", kind).entry("n", right, &[]);
        finds(
            if kind == NodeKind::AutoMode {
                sound.policy("n", AUTO_NODE_POLICY)
            } else {
                sound
            },
            &[],
        );
        finds(
            api().running("n", kind),
            &[(Error, NodeWithoutAccess, advice)],
        );
        finds(
            api().running("n", kind).entry("n", wrong, &[]),
            &[(Error, NodeWithoutAccess, advice)],
        );
    }
}

#[test]
fn an_entry_for_instances_fails_the_login_of_a_hybrid_node() {
    let facts = sound("")
        .running("n", NodeKind::Hybrid)
        .entry("n", EntryType::Linux, &[])
        .facts();
    assert_eq!(
        Policy::default()
            .on(&facts)
            .resolve(&arn("n").key())
            .gets_in,
        Some(false)
    );
}

#[test]
fn admins_are_counted_by_what_works() {
    finds(World::new(&node("n")), &[(Error, NoAdmin, "rescue")]);
    finds(
        World::new(&node("n")).mode(AuthMode::ConfigMap),
        &[(Error, NoAdmin, "--creator-arn")],
    );
    finds(
        sound("").deleted("sre"),
        &[
            (Error, PrincipalMissing, ""),
            (Warning, SingleAdmin, "role/ops"),
        ],
    );
}

#[test]
fn a_map_that_is_broken_or_no_longer_counts() {
    finds(sound(&admin("team/ci")), &[(Error, MapDefect, "path")]);
    finds(sound(&admin("team/ops")), &[(Warning, MapDefect, "path")]);
    let switched = sound("").mode(AuthMode::Api).admin("ops").admin("sre");
    finds(
        switched,
        &[
            (Error, OnlyInMap, "role/nodes"),
            (Warning, MapNotCounted, ""),
        ],
    );
}

#[test]
fn aws_adds_to_the_judgement_of_a_write() {
    let before = sound("")
        .entry("nodes", EntryType::Linux, &[])
        .role("workers")
        .facts();
    let states = BeforeAfter::new(
        before.clone(),
        before.with_map(Some(map(&(node("wokrers") + &admin("ops"))))),
    );
    let gate = Gate {
        policy: &Policy::default(),
        approvals: None,
        exceptions: &Exceptions::default(),
        cluster_names: &[],
        caller: &Caller::default(),
        now: now(),
    };
    let judgement = gate.judge(&[Proposal {
        tool: Tool::Manifest,
        states,
        ..Proposal::default()
    }]);
    let rules: Vec<Rule> = judgement.findings.iter().map(|found| found.rule).collect();
    assert_eq!(
        rules,
        [Rule::WriteDenied, Rule::PrincipalMissing, Rule::SingleAdmin]
    );
    assert!(judgement.findings[1].message.contains("role/workers"));
    let losses = about_refused_losses(gate.policy, &judgement.writes[0]);
    assert!(losses[0].contains("role/nodes takes no access away"));
    assert!(losses[1].ends_with("role/sre has no access entry."));
}
