use super::Status::*;
use super::*;
use crate::access::EntryType;
use crate::rules::Policy;
use crate::rules::tests::{ROLE, admin, entry, node};
use crate::rules::world::{World, arn};

fn migration(world: World) -> Migration {
    Policy::default()
        .on(&world.facts())
        .migration(&MigrateOptions::default())
}

fn only_row(world: World) -> Row {
    let mut rows = migration(world).rows;
    assert_eq!(rows.len(), 1);
    rows.remove(0)
}

#[test]
fn the_duplicate_that_counts_moves_with_its_path_groups_and_username() {
    let roles = entry("ops", "first", "view")
        + &entry(
            "ops",
            "'ops:{{AccountID}}:{{SessionName}}'",
            "system:masters, audit",
        );
    let row = only_row(World::new(&roles).role("team/Ops"));
    let wanted = row.entry.unwrap();
    assert_eq!(
        (row.status, wanted.principal_arn, wanted.admin_policy),
        (Missing, format!("{ROLE}team/Ops"), true)
    );
    assert_eq!(
        (wanted.groups, wanted.username.unwrap()),
        (
            vec!["audit".into()],
            "ops:111122223333:{{SessionName}}".into()
        )
    );
}

#[test]
fn each_kind_of_node_gets_its_type_and_no_names() {
    let instance = "'system:node:{{EC2PrivateDNSName}}'";
    let session = "'system:node:{{SessionName}}'";
    for (username, groups, expected) in [
        (instance, "system:nodes", "EC2_LINUX"),
        (
            instance,
            "system:nodes, eks:kube-proxy-windows",
            "EC2_WINDOWS",
        ),
        (
            session,
            "system:nodes, system:node-proxier",
            "FARGATE_LINUX",
        ),
        (session, "system:nodes", "HYBRID_LINUX"),
    ] {
        let wanted = only_row(World::new(&entry("n", username, groups)))
            .entry
            .unwrap();
        assert_eq!(
            (
                wanted.entry_type.as_str(),
                wanted.groups.len(),
                wanted.username
            ),
            (expected, 0, None)
        );
    }
}

#[test]
fn what_would_be_weakened_or_refused_is_not_moved_and_says_why() {
    let instance = "'system:node:{{EC2PrivateDNSName}}'";
    for (roles, why) in [
        (
            entry("a", instance, "system:nodes, system:masters"),
            "both a node and an admin",
        ),
        (
            entry("a", instance, "system:nodes, extra"),
            "takes no groups",
        ),
        (entry("a", "static", "system:nodes"), "not a node's"),
        (
            node("a").replace("111122223333", "444455556666"),
            "own account",
        ),
        (entry("a", "'{{SessionName}}'", "dev"), "colon"),
        (entry("a", "'a:{{AccessKeyID}}'", "dev"), "no template but"),
        (entry("a", "a", "system:monitoring"), "system:monitoring"),
        (entry("a", "a", "'team-{{SessionName}}'"), "no templates"),
        (
            admin("AWSServiceRoleForAmazonEMRContainers"),
            "service-linked",
        ),
    ] {
        let row = only_row(World::new(&roles));
        assert!(
            row.status == CannotMove
                && row.blocks_switch
                && row.entry.is_none()
                && row.notes[0].contains(why),
            "{why}: {:?}",
            row.notes
        );
    }
    let matcher = "- {sso: {permissionSetName: Ops, accountID: '111122223333'}, username: a, groups: [system:masters]}";
    let row = only_row(World::new(matcher).role("sso/AWSReservedSSO_Ops_1"));
    assert!(row.blocks_switch && row.notes[1].ends_with("sso/AWSReservedSSO_Ops_1"));
}

#[test]
fn an_admin_moves_without_a_username_that_eks_refuses_and_that_is_reported() {
    let row = only_row(World::new(&entry(
        "a",
        "'{{SessionName}}'",
        "system:masters",
    )));
    assert!(row.entry.unwrap().username.is_none() && row.notes[0].contains("cannot be kept"));
}

#[test]
fn what_grants_nothing_today_neither_moves_nor_blocks() {
    for world in [
        World::new(&admin("team/a")),
        World::new(&admin("a")).deleted("a"),
    ] {
        let row = only_row(world);
        assert!(
            row.entry.is_none() && !row.blocks_switch && row.notes[0].contains("grants nothing")
        );
    }
}

#[test]
fn an_entry_that_differs_is_raised_only_when_asked_and_never_lowered() {
    let facts = World::new(&entry("a", "a", "system:masters, new"))
        .entry("a", EntryType::Standard, &["kept"])
        .facts();
    let row = |options: MigrateOptions| {
        Policy::default()
            .on(&facts)
            .migration(&options)
            .rows
            .remove(0)
    };
    let unasked = row(MigrateOptions::default());
    assert!(unasked.blocks_switch && !unasked.entry.unwrap().changes_anything());
    let accepted = row(MigrateOptions {
        accepted: vec![arn("a").key()],
        ..MigrateOptions::default()
    });
    assert!(!accepted.blocks_switch && !accepted.entry.unwrap().changes_anything());
    let row = row(MigrateOptions {
        raised: vec![arn("a").key()],
        ..MigrateOptions::default()
    });
    let wanted = row.entry.unwrap();
    assert!(
        row.status == Different && wanted.exists && wanted.needs_update && wanted.needs_policy()
    );
    assert_eq!(wanted.groups, ["kept", "new"]);
    assert!(
        only_row(World::new(&node("a")).entry("a", EntryType::Standard, &[]))
            .entry
            .is_none()
    );
}

#[test]
fn the_next_step_is_the_switch_only_once_nobody_would_lose_anything() {
    let start = || World::new(&(node("n") + &admin("a")));
    let moved = || start().entry("n", EntryType::Linux, &[]).admin("a");
    for (world, next) in [
        (start().mode(AuthMode::ConfigMap), NextStep::TurnOnEntries),
        (World::new("- a: [b"), NextStep::MendMap),
        (start().admin("a"), NextStep::CreateEntries),
        (moved().recreated("n"), NextStep::ResolveByHand),
        (
            start().without_entries_in_sight(),
            NextStep::CheckWhatWasNot,
        ),
        (
            World::new(&node("n")).entry("n", EntryType::Linux, &[]),
            NextStep::AddAdmin,
        ),
        (moved(), NextStep::Switch),
        (moved().mode(AuthMode::Api), NextStep::Done),
    ] {
        assert_eq!(migration(world).next, next);
    }
    assert!(
        only_row(
            World::new(&node("n"))
                .node_group("n")
                .mode(AuthMode::ConfigMap)
        )
        .entry
        .is_none(),
        "EKS makes it"
    );
}
