//! Histories that a backup has brought into another cluster, or back into their own.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::subsequence;

use super::simulation::{Simulation, binding, forced, roles};
use crate::rules::worlds::seeded;

/// A cluster whose records excuse the loss of each node role at every early resourceVersion.
pub fn with_many_approvals() -> Simulation {
    let mut cluster = Simulation::without_guard("elsewhere", roles("abmno"));
    cluster.set_up(true);
    for _ in 0..8 {
        cluster
            .write_as("eks", Some(roles("ab")))
            .write(roles("abmno"));
    }
    cluster
}

#[test]
fn an_approval_from_another_cluster_closes_no_loss_here() {
    let mut cluster = Simulation::without_guard("here", roles("abmno"));
    cluster
        .restore_backup_of(&with_many_approvals())
        .set_up(true);
    assert_eq!(
        cluster.set_up(false).write(roles("ab")).set_up(true).open(),
        "mno"
    );
}

#[test]
fn the_open_losses_and_the_last_state_of_another_cluster_open_nothing_here() {
    let mut old = Simulation::new(roles("abcm"));
    old.apply(binding("sre", "cluster-admin", &["view"]))
        .write(roles("acmu"));
    assert_eq!(old.open(), "b");
    let mut cluster = Simulation::without_guard("here", roles("an"));
    assert_eq!(cluster.restore_backup_of(&old).set_up(true).open(), "");
    assert_eq!(
        cluster.write_as("eks", Some(roles("a"))).open(),
        "",
        "an excused write raises no alert"
    );
    assert_eq!(cluster.restore(true).names(), "a");
}

#[test]
fn an_earlier_backup_neither_opens_an_approved_loss_nor_hides_the_next() {
    let mut cluster = Simulation::new(roles("abcm"));
    let backup = cluster.clone();
    cluster
        .write(forced(roles("acm"), "b has left"))
        .write(roles("am"));
    assert_eq!(cluster.replace_stored_objects(&backup).open(), "c");
    assert_eq!(cluster.write(roles("a")).open(), "cm");
}

/// The principals that stay, and whether the guard is up for that write.
fn writes() -> impl Strategy<Value = Vec<(String, bool)>> {
    let names = subsequence(vec!['a', 'b', 'm', 'n', 'o'], 0..=5).prop_map(String::from_iter);
    vec((names, any::<bool>()), 1..8)
}

fn play(cluster: &mut Simulation, writes: &[(String, bool)]) -> String {
    cluster.set_up(true);
    for (names, is_up) in writes {
        cluster.set_up(*is_up).write_as("eks", Some(roles(names)));
    }
    cluster.set_up(true).open()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, ..seeded() })]

    #[test]
    fn a_restored_backup_changes_nothing_about_what_is_open(earlier in writes(), later in writes()) {
        let mut old = Simulation::without_guard("elsewhere", roles("abmno"));
        play(&mut old, &earlier);
        let mut fresh = Simulation::without_guard("here", roles("abmno"));
        let mut restored = fresh.clone();
        prop_assert_eq!(play(restored.restore_backup_of(&old), &later), play(&mut fresh, &later));
    }
}
