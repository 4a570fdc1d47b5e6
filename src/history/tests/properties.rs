//! What is open, and what `restore` does about it: sequences that once did harm, then random ones.

use std::collections::BTreeMap;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::subsequence;
use proptest::test_runner::{Config, RngSeed};

use super::simulation::{Simulation, approved, forced, key, roles};
use crate::access::Facts;
use crate::aws_auth::{AuthMap, Document, Key};
use crate::history::{EarlierGrant, Outcome};
use crate::repair::{LiveRbac, restoration};
use crate::rules::Policy;
use crate::rules::tests::{ROLE, admin, entry, map, node};

fn text(simulation: &Simulation) -> &str {
    simulation.live.as_ref().unwrap().text(Key::Roles).unwrap()
}

#[test]
fn an_earlier_loss_is_left_alone_until_it_is_asked_for() {
    let mut cluster = Simulation::new(roles("abmu"));
    cluster
        .write(roles("amu"))
        .write(roles("amuv"))
        .write(roles("av"))
        .write(roles("v"));
    assert_eq!(
        (cluster.restore(false).names(), cluster.open()),
        ("amuv".into(), "b".into())
    );
    assert_eq!(cluster.accept('b').restore(true).names(), "amuv");
    assert_eq!(
        cluster.write(roles("abmuv")).write(roles("amuv")).open(),
        "b",
        "a later loss is another one"
    );
}

#[test]
fn what_was_added_or_approved_since_stays_so() {
    let mut cluster = Simulation::new(roles("abmnuv"));
    cluster
        .write(approved(roles("A"), "bv"))
        .write(roles("Ao"))
        .write(roles("AoU"))
        .write(roles("Ao"));
    assert_eq!(
        cluster.restore(false).names(),
        "amno",
        "u was mended by hand, and then removed on purpose"
    );
    assert_eq!(
        cluster
            .write(roles("Amno"))
            .write(approved(roles("mno"), "a"))
            .open(),
        ""
    );
    assert_eq!(cluster.write_as("eks", Some(roles("mn"))).open(), "");
}

#[test]
fn an_old_entry_that_comes_back_does_not_break_the_node_that_it_has_become() {
    let mut cluster = Simulation::new(roles("abN"));
    cluster.write(roles("bn")).restore(true);
    assert_eq!((cluster.names(), cluster.open()), ("abn".into(), "".into()));
}

#[test]
fn an_earlier_loss_of_a_viewers_group_does_not_keep_a_lost_node_out() {
    let mut cluster = Simulation::new(roles("abN"));
    cluster.write(roles("bn")).write(roles("b")).restore(true);
    assert_eq!((cluster.names(), cluster.open()), ("abn".into(), "".into()));
}

#[test]
fn an_open_loss_outlives_any_number_of_harmless_writes() {
    let mut cluster = Simulation::new(roles("amn"));
    cluster
        .write(roles("a"))
        .write(roles("am"))
        .write(approved(roles("a"), "m"));
    for turn in 0..102 {
        cluster.write(roles(["au", "auv"][turn % 2]));
    }
    assert_eq!(
        (cluster.versions.len(), cluster.restore(false).names()),
        (5, "anuv".into())
    );
    assert_eq!(cluster.versions.len(), 3);
}

#[test]
fn break_glass_approves_only_a_write_that_was_judged_and_only_once() {
    let mut cluster = Simulation::new(roles("abcdm"));
    assert_eq!(cluster.write(forced(roles("abcm"), "incident")).open(), "");
    cluster
        .set_up(false)
        .write(forced(roles("abcmu"), "left over"))
        .write(forced(roles("abcu"), "left over"));
    assert_eq!(
        (cluster.open(), cluster.set_up(true).open()),
        ("m".into(), "m".into())
    );
    cluster
        .write(forced(roles("abcu"), "came and went"))
        .write(roles("abcu"));
    for names in ["abcuv", "abcu", "abcuv", "abcu"] {
        cluster.write(roles(names));
    }
    assert_eq!(
        cluster
            .write(forced(roles("abu"), "incident"))
            .write(forced(roles("au"), "came and went"))
            .open(),
        "mcb"
    );
}

#[test]
fn the_last_good_text_comes_back_byte_for_byte_and_other_text_stays() {
    let good = format!(
        "# ours\r\n  {}\n\n",
        (node("m") + &admin("a") + &admin("dead/entry"))
            .trim_end()
            .replace('\n', "\n  ")
    );
    let mut first = map(&good);
    first.data.extend([
        ("mapAccounts".to_owned(), "['444455556666']".to_owned()),
        ("note".to_owned(), "kept".to_owned()),
    ]);
    for damage in [
        None,
        Some(Document::default()),
        Some(Document {
            data: [("mapRoles".into(), "- [".into())].into(),
            ..first.clone()
        }),
    ] {
        let mut cluster = Simulation::new(first.clone());
        assert_eq!(
            cluster
                .write_as("pat", damage)
                .restore(false)
                .live
                .as_ref()
                .unwrap()
                .data,
            first.data
        );
    }
    let rescue = format!("# rescue\n{}", node("n"));
    let mut cluster = Simulation::new(first.clone());
    cluster
        .write_as("pat", None)
        .write(map(&rescue))
        .restore(false);
    assert!(
        text(&cluster).starts_with(&good)
            && text(&cluster).contains("# rescue")
            && cluster.names() == "amn"
    );

    let edited = format!(
        "# edited\n{}# about u\n{}",
        admin("a"),
        entry("u", "u", "view")
    );
    let mut cluster = Simulation::new(map(&good));
    assert!(text(cluster.write(map(&edited)).restore(false)).starts_with(&edited));
    let shadowed = format!(
        "{good}  {}",
        entry("a", "a", "view").replace("\n  ", "\n    ")
    );
    assert_eq!(
        text(
            Simulation::new(map(&good))
                .write(map(&shadowed))
                .restore(false)
        ),
        good
    );
    let as_json = format!(
        r#"[{{"rolearn":"{ROLE}a","groups":["view"]}},{{"rolearn":"{ROLE}v","groups":["view","audit"]}},{{"rolearn":"{ROLE}m"}}]"#
    );
    let mut cluster = Simulation::new(roles("amuv"));
    assert!(
        serde_json::from_str::<serde_json::Value>(text(
            cluster.write(map(&as_json)).restore(false)
        ))
        .is_ok()
    );
    assert_eq!(cluster.names(), "amuv");
}

#[test]
fn one_principal_comes_back_as_it_last_was() {
    let mut cluster = Simulation::new(roles("abuv"));
    assert_eq!(
        cluster
            .write(approved(roles("aV"), "b"))
            .restore_one('b')
            .names(),
        "abV"
    );
    let mut cluster = Simulation::new(roles("abuv"));
    assert_eq!(
        cluster
            .write(roles("abV"))
            .restore_one('v')
            .restore_one('a')
            .names(),
        "abv"
    );
}

#[test]
fn any_readable_layout_is_edited_and_is_rewritten_only_where_it_cannot_be_kept() {
    let (policy, shared) = (
        Policy::default(),
        format!(
            "- {{rolearn: '{ROLE}a', groups: &g [view]}}\n- {{rolearn: '{ROLE}u', groups: *g}}\n"
        ),
    );
    let (flow, had) = (
        format!("[{{rolearn: {ROLE}a, groups: [view]}}, {{rolearn: {ROLE}u}}]"),
        AuthMap::of(Some(&roles("a"))),
    );
    let mended = || EarlierGrant::Entry(had.get(&key('a')).unwrap().clone());
    for (text, had, is_rewritten) in [
        (
            shared.as_str(),
            EarlierGrant::NoEntry(format!("{ROLE}a")),
            true,
        ),
        (&flow, mended(), true),
        ("null # nobody", mended(), true),
        ("--- ~", mended(), true),
        ("null", mended(), false),
        (&flow.replace("role/a", "role/v"), mended(), false),
    ] {
        let facts = Facts::default().with_map(Some(map(text)));
        let map = restoration(
            policy.on(&facts),
            None,
            &[had.clone().into()],
            &LiveRbac::default(),
        )
        .unwrap()
        .map;
        let after = facts.with_map(Some(map.document));
        assert!(
            had.is_mended(false, policy.on(&after))
                && after.mapped().get(&key('u')).is_some() == text.contains("role/u")
        );
        assert_eq!(!map.rewritten.is_empty(), is_rewritten, "{text}");
    }
    assert_eq!(
        Simulation::new(roles("a"))
            .write(map(&shared))
            .restore(false)
            .names(),
        "aU"
    );
}

#[test]
fn a_create_is_matched_to_its_record_by_its_time() {
    let creator = crate::access::Caller {
        arn: Some(format!("{ROLE}u")),
        username: "u".into(),
        groups: vec!["system:masters".into()],
        session: None,
    };
    let mut cluster = Simulation::new(roles("v"));
    cluster
        .write(roles("vw"))
        .write_as("pat", None)
        .write_by(&creator, Some(roles("u")));
    let outcomes: Vec<Outcome> = cluster
        .versions
        .values()
        .map(|version| version.outcome)
        .collect();
    assert_eq!(
        outcomes,
        [Outcome::Harmless, Outcome::Harmless, Outcome::Warned]
    );
    assert_eq!(cluster.open(), "u");
}

#[derive(Clone, Debug)]
enum Event {
    Add(Vec<char>),
    Lose(Vec<char>),
    Weaken(Vec<char>),
    Approve(Vec<char>),
    Force(Vec<char>),
    Excuse(Vec<char>),
    Accept(Vec<char>),
    Delete,
    Break,
    ToggleOutage,
    Restore,
    /// The stored objects go back to how they were at the start, under a running guard.
    ReplaceStore,
}

fn step() -> impl Strategy<Value = Event> {
    let some = || subsequence("abcmnouv".chars().collect::<Vec<_>>(), 1..4);
    prop_oneof![
        4 => some().prop_map(Event::Add),
        3 => some().prop_map(Event::Lose),
        1 => some().prop_map(Event::Weaken),
        2 => some().prop_map(Event::Approve),
        1 => some().prop_map(Event::Force),
        1 => some().prop_map(Event::Excuse),
        1 => some().prop_map(Event::Accept),
        3 => proptest::sample::select(vec![Event::Delete, Event::Break, Event::ToggleOutage, Event::ToggleOutage, Event::Restore, Event::ReplaceStore]),
    ]
}

/// What must become of each principal, kept apart from the code under test.
#[derive(Default)]
struct Expected {
    /// True where it must come back, and false where it must not.
    fates: BTreeMap<char, bool>,
    /// The history sees only the sum of an outage.
    last_seen: String,
}

impl Expected {
    fn observe(&mut self, names: String, on_purpose: &[char]) {
        self.fates.retain(|&name, must_return| {
            !(names.contains(name) || (!*must_return && names.contains(name.to_ascii_uppercase())))
        });
        for name in self.last_seen.chars().filter(|&name| !names.contains(name)) {
            let own = name.to_ascii_lowercase();
            if on_purpose.contains(&own) && !names.contains(own) {
                self.fates.insert(own, false);
            } else if ('a'..='r').contains(&name) {
                self.fates.insert(name, true);
            }
        }
        self.last_seen = names;
    }
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn restoring_all_closes_every_loss_drops_nobody_and_undoes_no_approval(steps in vec(step(), 1..25)) {
        let (mut cluster, mut expected) = (Simulation::new(roles("abmnu")), Expected::default());
        let backup = cluster.clone();
        expected.observe(cluster.names(), &[]);
        for (turn, step) in steps.into_iter().enumerate() {
            let names = cluster.names();
            let without = |gone: &[char]| names.replace(|name: char| gone.contains(&name.to_ascii_lowercase()), "");
            let present = |some: &[char], range: std::ops::RangeInclusive<char>| -> Vec<char> {
                some.iter().copied().filter(|&name| names.contains(name) && range.contains(&name)).collect()
            };
            let mut on_purpose = Vec::new();
            match step {
                Event::Add(some) => cluster.write(roles(&(without(&some) + &String::from_iter(&some)))),
                Event::Lose(some) => cluster.write(roles(&without(&some))),
                Event::Weaken(some) => cluster.write(roles(&(without(&some) + &String::from_iter(present(&some, 'a'..='z')).to_uppercase()))),
                Event::Approve(some) if cluster.is_up => {
                    let (new, arns) = (roles(&without(&some)), String::from_iter(&some));
                    on_purpose = some;
                    cluster.write(approved(new.clone(), &arns)).write(new)
                }
                Event::Force(some) if cluster.is_up => {
                    on_purpose = present(&some, 'a'..='r');
                    cluster.write(forced(roles(&without(&on_purpose)), &format!("reason {turn}")))
                }
                Event::Approve(some) | Event::Force(some) => cluster.write(forced(roles(&without(&some)), "unseen")),
                Event::Excuse(some) => {
                    let nodes = present(&some, 'm'..='r');
                    on_purpose = nodes.iter().copied().filter(|_| cluster.is_up).collect();
                    cluster.write_as("eks", Some(roles(&without(&nodes))))
                }
                Event::Accept(some) => {
                    expected.observe(names.clone(), &[]);
                    if let Some(must_return) = expected.fates.get_mut(&some[0]) {
                        *must_return = false;
                    }
                    cluster.accept(some[0])
                }
                Event::Delete => cluster.write_as("pat", None),
                Event::Break => cluster.write(map("- [")),
                Event::ToggleOutage => cluster.set_up(!cluster.is_up),
                Event::Restore => cluster.restore(false),
                Event::ReplaceStore if cluster.is_up => cluster.replace_stored_objects(&backup),
                Event::ReplaceStore => &mut cluster,
            };
            if cluster.is_up {
                expected.observe(cluster.names(), &on_purpose);
            }
        }
        let before = cluster.names();
        expected.observe(before.clone(), &[]);
        let after = cluster.restore(true).names();
        prop_assert_eq!(cluster.set_up(true).open(), "");
        prop_assert!(before.chars().all(|name| after.contains([name, name.to_ascii_lowercase()])), "{before} became {after}");
        for (name, must_return) in expected.fates {
            prop_assert_eq!(after.contains(name), must_return, "{} in {} after {}", name, after, before);
        }
    }
}
