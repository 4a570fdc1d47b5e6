//! A repair changes nobody but those whom it names, on generated clusters.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use super::map::repaired;
use super::migration::{MigrateOptions, NextStep};
use crate::access::{AuthMode, Facts, IamArn};
use crate::history::EarlierGrant;
use crate::rules::Policy;
use crate::rules::world::arn;
use crate::rules::worlds::{NAMES, cluster, seeded};

/// What a role can do, whatever its way in. It does not use the difference that the repairs' own proofs use.
fn rights(facts: &Facts, name: &str) -> BTreeSet<String> {
    let policy = Policy::default();
    let own = policy.on(facts).resolve(&arn(name).key());
    let node = own.is_node().then(|| "node".to_owned());
    let groups = own
        .groups
        .into_iter()
        .flatten()
        .filter(|group| !group.contains(':'))
        .cloned();
    match own.gets_in {
        Some(false) => BTreeSet::new(),
        _ if own.is_admin() => BTreeSet::from(["everything".to_owned()]),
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

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn what_migrate_emits_changes_only_those_who_are_raised(cluster in cluster(), raised in subsequence(&NAMES, 0..2)) {
        let (policy, found) = (Policy::default(), cluster.facts());
        let before = policy.on(&found).with_entries_on();
        prop_assume!(before.map_may_count());
        let wishes = MigrateOptions { raised: raised.iter().map(|name| arn(name).key()).collect(), ..MigrateOptions::default() };
        let after = policy.on(&before).migrated(&policy.on(&before).migration(&wishes).rows);
        prop_assert!(changed(&before, &after).iter().all(|name| raised.contains(name) && keeps_all(&before, &after, name)));
    }

    #[test]
    fn ready_means_that_the_switch_costs_nobody_anything_and_leaves_an_admin(cluster in cluster()) {
        let (policy, found) = (Policy::default(), cluster.facts());
        let before = policy.on(&found).migrated(&policy.on(&found).migration(&MigrateOptions::default()).rows);
        if policy.on(&before).migration(&MigrateOptions::default()).next == NextStep::Switch {
            let after = before.in_mode(AuthMode::Api);
            prop_assert!(NAMES.iter().all(|name| keeps_all(&before, &after, name)));
            prop_assert!(NAMES.iter().any(|name| rights(&after, name).contains("everything")));
        }
    }

    #[test]
    fn rescue_makes_one_admin_and_names_whom_else_it_costs(cluster in cluster(), name in select(&NAMES)) {
        let (policy, before) = (Policy::default(), cluster.facts());
        if let Ok(plan) = policy.on(&before).rescue(&arn(name)) {
            let after = policy.on(&before).rescued(&arn(name));
            prop_assert!(rights(&after, name).contains("everything") && before.compute_with(&arn(name).key()).is_none());
            for other in changed(&before, &after).into_iter().filter(|other| *other != name) {
                let is_named = plan.cautions.iter().any(|caution| caution.contains(arn(other).as_str()));
                let is_by_eks = before.mode() == Some(AuthMode::ConfigMap) && before.compute_with(&arn(other).key()).is_some();
                prop_assert!(is_by_eks && (is_named || keeps_all(&before, &after, other)), "{other}");
            }
        }
    }

    #[test]
    fn restore_changes_only_those_who_return(earlier in cluster(), live in cluster(), names in subsequence(&NAMES, 1..3)) {
        let (policy, earlier, live) = (Policy::default(), earlier.facts(), live.facts());
        let entries = names.iter().filter_map(|name| earlier.mapped().get(&arn(name).key()));
        let returning: Vec<_> = entries.cloned().map(EarlierGrant::Entry).collect();
        let after = live.with_map(Some(repaired(policy.on(&live), earlier.document(), &returning).unwrap().document));
        prop_assert!(changed(&live, &after).iter().all(|name| names.contains(name)));
        prop_assert!(returning.iter().all(|had| after.mapped().get(&IamArn::new(had.name()).key()).is_some()));
    }
}
