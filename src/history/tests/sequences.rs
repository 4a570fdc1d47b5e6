//! Losses that take several steps, across the map, RBAC and AWS.

use serde_json::json;

use super::simulation::{Simulation, approved, binding, key, role, roles};
use crate::access::{AuthMode, Caller, EntryType};
use crate::aws_auth::Document;
use crate::history::{CloseReason, LossState, Moment, Outcome, Position};
use crate::rules::tests::{ROLE, admin, entry, map};
use crate::rules::world::World;

/// `a` is an admin, and each other letter has the group that follows it.
fn grouped(pairs: &[(char, &str)]) -> Document {
    map(&pairs.iter().fold(admin("a"), |text, (name, groups)| {
        text + &entry(&name.to_string(), "pat", groups)
    }))
}

fn with_sre() -> Simulation {
    let mut cluster = Simulation::new(grouped(&[('b', "sre")]));
    cluster.apply(binding("sre", "cluster-admin", &["sre"]));
    cluster
}

#[test]
fn an_entry_and_then_its_binding_go_and_both_come_back() {
    for is_up in [true, false] {
        let mut cluster = with_sre();
        assert_eq!(
            cluster
                .set_up(is_up)
                .write(grouped(&[]))
                .unbind("sre")
                .set_up(true)
                .open(),
            "b"
        );
        assert_eq!(
            cluster.write(grouped(&[('b', "sre")])).open(),
            "b",
            "the entry alone makes no admin"
        );
        assert_eq!(
            (
                cluster.write(grouped(&[])).restore(false).admins(),
                cluster.open()
            ),
            ("ab".into(), "".into())
        );
    }
}

#[test]
fn a_binding_goes_and_then_the_entrys_group_changes() {
    let mut cluster = with_sre();
    assert_eq!(
        cluster.unbind("sre").write(grouped(&[('b', "dev")])).open(),
        "b"
    );
    assert_eq!(
        (cluster.restore(false).admins(), cluster.open()),
        ("ab".into(), "".into())
    );
    assert_eq!(
        cluster.facts().mapped().get(&key('b')).unwrap().groups,
        ["dev", "sre"]
    );
}

#[test]
fn a_leaver_stays_out_whichever_went_first() {
    let mut cluster = with_sre();
    assert_eq!(
        cluster
            .unbind("sre")
            .write(approved(grouped(&[]), "b"))
            .open(),
        ""
    );
    assert_eq!(
        (cluster.restore(true).admins(), cluster.objects.len()),
        ("a".into(), 1)
    );
    let mut cluster = with_sre();
    assert_eq!(
        cluster
            .write(grouped(&[]))
            .write(approved(grouped(&[]), "b"))
            .unbind("sre")
            .open(),
        ""
    );
}

#[test]
fn an_approval_that_was_used_or_withdrawn_approves_no_later_loss() {
    for is_up in [true, false] {
        let mut cluster = Simulation::new(approved(roles("ab"), "b"));
        assert_eq!(
            cluster
                .set_up(is_up)
                .write(roles("ab"))
                .write(roles("a"))
                .set_up(true)
                .open(),
            "b"
        );

        let (mut cluster, plain) = (with_sre(), binding("sre", "cluster-admin", &["sre"]));
        let mut armed = plain.clone();
        armed["metadata"]["annotations"] =
            json!({"aws-auth-guard.io/allow-removal": format!("{ROLE}b")});
        assert_eq!(cluster.apply(armed.clone()).unbind("sre").open(), "");
        assert_eq!(
            cluster
                .apply(armed)
                .set_up(is_up)
                .apply(plain)
                .unbind("sre")
                .set_up(true)
                .open(),
            "b"
        );
    }
}

#[test]
fn a_narrowed_role_raises_nobody_who_was_bound_to_it_meanwhile() {
    let robot = json!({"kind": "ClusterRoleBinding", "metadata": {"name": "ci"}, "roleRef": {"name": "all"}, "subjects": [{"kind": "ServiceAccount", "name": "ci"}]});
    for meanwhile in [
        None,
        Some(binding("dev", "all", &["dev"])),
        Some(binding("sre", "all", &["sre", "dev"])),
        Some(robot),
    ] {
        let mut cluster = Simulation::new(grouped(&[('b', "sre"), ('c', "dev")]));
        cluster
            .apply(role("all", "*"))
            .apply(binding("sre", "all", &["sre"]))
            .apply(role("all", "get"));
        let is_shared = meanwhile.map(|object| cluster.apply(object)).is_some();
        assert_eq!(
            (cluster.restore(false).admins(), cluster.open()),
            ("ab".into(), "".into())
        );
        assert_eq!(
            cluster.facts().rbac.seen().unwrap().is_all_powerful("all"),
            !is_shared
        );
    }
}

#[test]
fn a_group_that_someone_else_has_is_not_bound_again() {
    let mut cluster = with_sre();
    assert_eq!(
        cluster
            .unbind("sre")
            .write(grouped(&[('b', "sre"), ('c', "sre")]))
            .restore(false)
            .admins(),
        "ab"
    );
}

#[test]
fn two_losses_that_need_a_twin_both_come_back() {
    let mut cluster = Simulation::new(grouped(&[('b', "sre"), ('c', "ops")]));
    cluster
        .apply(binding("team", "cluster-admin", &["sre", "ops", "oidc"]))
        .apply(binding("team", "cluster-admin", &["ops", "oidc"]));
    cluster
        .unbind("team")
        .apply(binding("team", "view", &["ops"]));
    assert_eq!(
        (
            cluster.restore_one('c').restore(true).admins(),
            cluster.open()
        ),
        ("abc".into(), "".into())
    );
    let subjects = cluster.objects["ClusterRoleBinding team-restored"]["subjects"]
        .as_array()
        .unwrap()
        .iter();
    assert_eq!(
        subjects
            .map(|subject| subject["name"].as_str().unwrap())
            .collect::<Vec<_>>(),
        ["ops", "oidc", "sre"]
    );
}

#[test]
fn two_bindings_that_go_at_once_leave_an_open_loss() {
    let mut cluster = with_sre();
    cluster
        .apply(binding("twin", "cluster-admin", &["sre"]))
        .objects
        .retain(|name, _| !name.contains("Binding"));
    assert_eq!(
        (cluster.set_up(true).open(), cluster.restore(false).admins()),
        ("b".into(), "ab".into())
    );
}

#[test]
fn the_creators_own_write_is_judged_as_the_webhook_did_however_late_its_record() {
    let creator = Caller {
        username: "kubernetes-admin".into(),
        groups: vec!["system:masters".into()],
        arn: Some(format!("{ROLE}u")),
        session: None,
    };
    for is_late in [false, true] {
        let mut cluster = Simulation::new(roles("a"));
        let (ledger, versions) = (cluster.ledger.clone(), cluster.versions.clone());
        cluster.write_by(&creator, Some(roles("au")));
        if is_late {
            let records = std::mem::take(&mut cluster.records);
            (cluster.ledger, cluster.versions) = (ledger, versions);
            assert_eq!(cluster.set_up(true).open(), "");
            cluster.records = records;
        }
        assert_eq!(
            (cluster.set_up(true).open(), cluster.versions[&2].outcome),
            ("u".into(), Outcome::Warned)
        );
        assert_eq!(
            (cluster.restore(false).names(), cluster.open()),
            ("a".into(), "".into())
        );
    }
}

#[test]
fn a_loss_is_pending_until_its_record_comes_or_is_overdue() {
    let mut cluster = Simulation::new(roles("amn"));
    let before = cluster.clone();
    cluster.write_as("eks", Some(roles("am")));
    let records = std::mem::take(&mut cluster.records);
    (cluster.ledger, cluster.versions) = (before.ledger, before.versions);
    let state = |cluster: &Simulation, overdue| {
        cluster
            .assessed_through(overdue)
            .0
            .state
            .incidents
            .last()
            .unwrap()
            .losses[0]
            .state
    };
    assert_eq!(state(&cluster, Position::END), LossState::Open);
    assert_eq!(state(&cluster, Position::default()), LossState::Pending);

    (cluster.ledger, cluster.versions) = cluster.assessed_through(Position::default());
    cluster.ledger = cluster
        .ledger
        .trim_for_storing()
        .unwrap()
        .current()
        .unwrap();
    cluster.records = records;
    assert_eq!(
        state(&cluster, Position::default()),
        LossState::Closed(CloseReason::Excused)
    );
}

#[test]
fn an_approval_with_no_end_is_used_up_once_the_access_is_back() {
    for is_up in [true, false] {
        let with = |names| approved(roles(names), "bc");
        let mut cluster = Simulation::new(with("abc"));
        assert_eq!(cluster.write(with("ac")).write(with("abc")).open(), "");
        assert_eq!(
            cluster
                .clone()
                .set_up(is_up)
                .write(with("a"))
                .set_up(true)
                .open(),
            "b",
            "c has not used it"
        );

        let mut until_tomorrow = with("ac");
        until_tomorrow.annotations.allow_until = Some("2999-01-01T00:00:00Z".into());
        assert_eq!(
            cluster.clone().write(until_tomorrow).open(),
            "",
            "an end makes it count"
        );
        assert_eq!(
            cluster
                .write(approved(roles("abc"), "c"))
                .write(with("abc"))
                .write(with("ac"))
                .open(),
            "",
            "it was given anew"
        );
    }
}

#[test]
fn an_approval_that_comes_back_with_its_binding_is_used_up() {
    let mut annotated = binding("sre", "cluster-admin", &["sre"]);
    annotated["metadata"]["annotations"] =
        json!({"aws-auth-guard.io/allow-removal": format!("{ROLE}b")});
    let mut cluster = with_sre();
    assert_eq!(cluster.apply(annotated.clone()).unbind("sre").open(), "");
    assert_eq!(cluster.apply(annotated).unbind("sre").open(), "b");
}

#[test]
fn what_is_stored_grows_with_the_losses_and_not_with_their_binding() {
    let growth = |size: usize| {
        let groups: Vec<String> = (0..size).map(|n| format!("team-{n}")).collect();
        let groups: Vec<&str> = groups.iter().map(String::as_str).collect();
        let mut cluster = Simulation::new(grouped(
            &('b'..='k').zip(groups.clone()).collect::<Vec<_>>(),
        ));
        let mut bytes = |from: usize| {
            serde_json::to_vec(
                &cluster
                    .apply(binding("all", "cluster-admin", &groups[from..]))
                    .ledger,
            )
            .unwrap()
            .len()
        };
        let sizes: Vec<usize> = (0..=10).map(&mut bytes).collect();
        assert_eq!(cluster.open().len(), 10);
        sizes[10] - sizes[0]
    };
    assert_eq!(growth(400), growth(20));
}

#[test]
fn the_past_has_the_bindings_and_the_entries_of_its_time() {
    let mut cluster = with_sre();
    let world = || World::new("").role("a").role("b").role("c").role("e");
    cluster
        .set_aws(world().admin("e").facts())
        .write(grouped(&[('b', "sre"), ('c', "dev")]));
    cluster
        .unbind("sre")
        .set_aws(world().facts())
        .write(grouped(&[('b', "sre")]));
    let admins = |number| {
        let (past, policy) = (
            cluster
                .ledger
                .past(Moment::Version(number), &cluster.versions)
                .unwrap(),
            crate::rules::Policy::default(),
        );
        "abe".replace(
            |name| !policy.on(&past.facts).resolve(&key(name)).is_admin(),
            "",
        )
    };
    assert_eq!([admins(2), admins(3)], ["abe", "a"]);
    let too_early = cluster
        .ledger
        .past(Moment::Time(jiff::Timestamp::UNIX_EPOCH), &cluster.versions);
    assert!(
        too_early
            .err()
            .unwrap()
            .to_string()
            .contains("does not reach back")
    );
}

#[test]
fn a_loss_in_aws_is_open_unless_it_was_meant() {
    let api = || World::new("").mode(AuthMode::Api);
    let both = || {
        api()
            .admin("e")
            .admin("f")
            .entry("m", EntryType::Linux, &[])
    };
    let open = |before: World, after: World, approval: &str| {
        Simulation::new(approved(roles(""), approval))
            .set_aws(before.facts())
            .set_aws(after.facts())
            .open()
    };
    assert_eq!(open(both(), api().admin("e").role("f").role("m"), ""), "fm");
    assert_eq!(open(both(), api().admin("e").role("f").role("m"), "f"), "m");
    assert_eq!(open(both(), both().recreated("m"), ""), "m");
    assert_eq!(
        open(both(), api().admin("e"), ""),
        "fm",
        "deleting a role approves nothing"
    );
    assert_eq!(
        open(both().node_group("m"), api().admin("e").admin("f"), ""),
        "",
        "its node group went too"
    );
    assert_eq!(
        open(both(), both().deleted("e").deleted("f"), ""),
        "ef",
        "they were the last admins"
    );
    assert_eq!(
        open(
            both().node_group("m"),
            both().node_group("m").deleted("m"),
            ""
        ),
        "m",
        "it is in use"
    );
    assert_eq!(
        open(
            both().node_group("m"),
            api().admin("e").admin("f").role("m"),
            ""
        ),
        "",
        "it went with its node group"
    );
}

#[test]
fn an_entry_ends_a_loss_by_the_map_and_the_switch_may_cause_one() {
    let (mut cluster, world) = (Simulation::new(roles("abm")), || {
        World::new("").role("a").role("b").role("m")
    });
    assert_eq!(
        cluster.set_aws(world().facts()).write(roles("am")).open(),
        "b"
    );
    assert_eq!(cluster.set_aws(world().admin("b").facts()).open(), "");
    assert_eq!(
        cluster
            .set_aws(world().admin("b").mode(AuthMode::Api).facts())
            .write(roles(""))
            .open(),
        "am"
    );
}

#[test]
fn a_binding_whose_removal_was_approved_comes_back_by_name_for_its_own_admins_alone() {
    let before = [('b', "sre"), ('c', "ops"), ('d', "dev")];
    let mut cluster = Simulation::new(grouped(&before));
    cluster
        .apply(binding("team", "cluster-admin", &["sre", "ops", "qa"]))
        .write(approved(grouped(&before), "bc"))
        .unbind("team");
    assert_eq!(cluster.restore(true).admins(), "a");
    // d joins a group that was bound only before it came, so it never was an admin.
    cluster.write(grouped(&[('b', "sre"), ('c', "ops"), ('d', "qa")]));
    assert_eq!(cluster.restore_one('d').admins(), "a");
    assert_eq!(cluster.restore_one('b').admins(), "ab");
    assert_eq!(cluster.restore_one('b').restore_one('c').admins(), "abc");
}
