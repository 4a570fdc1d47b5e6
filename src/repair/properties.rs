//! A repair changes nobody but those whom it names, on generated clusters.

use std::cell::Cell;
use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::TestRunner;

use super::map::repaired;
use super::migration::{MigrateOptions, NextStep};
use crate::access::{AuthMode, Facts, IamArn};
use crate::history::EarlierGrant;
use crate::rules::Policy;
use crate::rules::world::arn;
use crate::rules::worlds::{NAMES, cluster, seeded};

/// Lists what a role can do. This avoids `difference`, on which the repairs base their proofs.
fn rights(facts: &Facts, name: &str) -> BTreeSet<String> {
    let policy = Policy::default();
    let role = policy.on(facts).resolve(&arn(name).key());
    let node = role.is_node().then(|| "node".to_owned());
    let groups = role
        .groups
        .into_iter()
        .flatten()
        .filter(|group| !group.contains(':'))
        .cloned();
    match role.gets_in {
        Some(false) => BTreeSet::new(),
        _ if role.is_admin() => BTreeSet::from(["everything".to_owned()]),
        _ => groups.chain(node).chain(["login".to_owned()]).collect(),
    }
}

fn changed(before: &Facts, after: &Facts) -> BTreeSet<&'static str> {
    NAMES
        .into_iter()
        .filter(|name| rights(before, name) != rights(after, name))
        .collect()
}

fn keeps_all(before: &Facts, after: &Facts, name: &str) -> bool {
    rights(after, name).contains("everything")
        || rights(before, name).is_subset(&rights(after, name))
}

/// Runs a property that gives whether the case reached its checks, and requires that enough did.
fn check<S: Strategy>(cases: S, property: impl Fn(S::Value) -> bool) {
    let reached = Cell::new(0);
    let outcome = TestRunner::new(seeded()).run(&cases, |case| {
        reached.set(reached.get() + usize::from(property(case)));
        Ok(())
    });
    outcome.unwrap();
    assert!(reached.get() >= 10, "{} cases were checked", reached.get());
}

#[test]
fn what_migrate_emits_changes_only_those_who_are_raised() {
    let cases = (cluster(), subsequence(&NAMES, 0..2));
    check(cases, |(cluster, raised)| {
        let policy = Policy::default();
        let before = policy.on(&cluster.facts()).with_entries_on();
        if !before.map_may_count() {
            return false;
        }
        let options = MigrateOptions {
            raised: raised.iter().map(|name| arn(name).key()).collect(),
            ..MigrateOptions::default()
        };
        let state = policy.on(&before);
        let after = state.migrated(&state.migration(&options).rows);
        for name in changed(&before, &after) {
            assert!(raised.contains(&name) && keeps_all(&before, &after, name));
        }
        true
    });
}

#[test]
fn ready_means_that_the_switch_costs_nobody_anything_and_leaves_an_admin() {
    check(cluster(), |cluster| {
        let policy = Policy::default();
        let options = MigrateOptions::default();
        let found = cluster.facts();
        let state = policy.on(&found);
        let before = state.migrated(&state.migration(&options).rows);
        if policy.on(&before).migration(&options).next != NextStep::Switch {
            return false;
        }
        let after = before.in_mode(AuthMode::Api);
        assert!(NAMES.iter().all(|name| keeps_all(&before, &after, name)));
        let is_admin = |name: &&str| rights(&after, name).contains("everything");
        assert!(NAMES.iter().any(is_admin));
        true
    });
}

#[test]
fn rescue_makes_one_admin_and_names_whom_else_it_costs() {
    check((cluster(), select(&NAMES)), |(cluster, name)| {
        let policy = Policy::default();
        let before = cluster.facts();
        let Ok(plan) = policy.on(&before).rescue(&arn(name)) else {
            return false;
        };
        let after = policy.on(&before).rescued(&arn(name));
        assert!(rights(&after, name).contains("everything"));
        assert!(before.compute_with(&arn(name).key()).is_none());

        let mut others = changed(&before, &after);
        others.remove(name);
        for other in others {
            // Only the entries that EKS itself makes, as entries are turned on, may change others.
            assert_eq!(before.mode(), Some(AuthMode::ConfigMap), "{other}");
            assert!(before.compute_with(&arn(other).key()).is_some(), "{other}");
            let is_named = plan.cautions.concat().contains(arn(other).as_str());
            assert!(is_named || keeps_all(&before, &after, other), "{other}");
        }
        true
    });
}

#[test]
fn restore_changes_only_those_who_return() {
    let cases = (cluster(), cluster(), subsequence(&NAMES, 1..3));
    check(cases, |(earlier, live, names)| {
        let policy = Policy::default();
        let earlier = earlier.facts();
        let live = live.facts();
        let entries = names
            .iter()
            .filter_map(|name| earlier.mapped().get(&arn(name).key()));
        let returning = Vec::from_iter(entries.cloned().map(EarlierGrant::Entry));
        let map = repaired(policy.on(&live), earlier.document(), &returning).unwrap();
        let after = live.with_map(Some(map.document));
        for name in changed(&live, &after) {
            assert!(names.contains(&name));
        }
        for had in &returning {
            assert!(after.mapped().get(&IamArn::new(had.name()).key()).is_some());
        }
        !returning.is_empty()
    });
}
