//! Commands that are given the same facts agree about every principal, on generated clusters.

use proptest::prelude::*;
use serde_json::{Value, json, to_value};

use crate::access::{AuthMode, BeforeAfter, Caller, Facts, Proposal};
use crate::commands::check::manifests::ManifestChange;
use crate::commands::check::report::ManifestReport;
use crate::commands::flags::input::Input;
use crate::commands::gate::{LiveCluster, Terms};
use crate::commands::show::report::show;
use crate::render::views::ways_in;
use crate::repair::migration::{MigrateOptions, NextStep};
use crate::rules::gate::{Gate, Judgement};
use crate::rules::tests::now;
use crate::rules::world::arn;
use crate::rules::worlds::{NAMES, cluster, seeded};
use crate::rules::{ClusterState, Exceptions, Policy, Rule, Severity, Verdict, Write};
use crate::sources::manifest::Placeholders;

fn plan(states: BeforeAfter) -> Judgement {
    let gate = Gate {
        policy: &Policy::default(),
        approvals: None,
        exceptions: &Exceptions::default(),
        cluster_names: &[],
        caller: &Caller::default(),
        now: now(),
    };
    gate.judge(&[Proposal {
        states,
        ..Proposal::default()
    }])
}

fn row(rows: &Value, name: &str) -> Option<Value> {
    rows.as_array()
        .unwrap()
        .iter()
        .find(|row| row["arn"] == arn(name).as_str())
        .cloned()
}

fn standing(row: &Value) -> Value {
    json!([
        row["by"],
        row["admin"],
        row["node"],
        row["groups"],
        row["policies"]
    ])
}

/// What `doctor` prints of one who gets in.
fn by_doctor(facts: &Facts, name: &str) -> Option<Value> {
    let rows = to_value(ways_in(Policy::default().on(facts))).unwrap();
    row(&rows, name)
        .filter(|row| row["works"] != false)
        .map(|row| standing(&row))
}

fn changes_agree_with_doctor(changes: &Value, states: &BeforeAfter) -> Result<(), TestCaseError> {
    for name in NAMES {
        let expected = [&states.before, &states.after].map(|facts| by_doctor(facts, name));
        if expected[0] != expected[1] {
            let change = row(changes, name).unwrap_or_default();
            prop_assert_eq!(
                ["before", "after"].map(|side| change.get(side).map(standing)),
                expected,
                "{}",
                name
            );
        }
    }
    Ok(())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn plan_lists_what_doctor_says_before_and_after(before in cluster(), after in cluster()) {
        let after = after.facts();
        let states = BeforeAfter::new(before.facts().in_mode(after.mode().unwrap()), after);
        let changes = to_value(plan(states.clone()).changes).unwrap();
        let acted = Policy::default().on(&states.after).once_eks_has_acted(&states.before);
        changes_agree_with_doctor(&changes, &BeforeAfter::new(states.before.clone(), acted))?;
    }

    #[test]
    fn check_says_what_the_webhook_and_doctor_do(live in cluster(), other in cluster()) {
        let (policy, live) = (Policy::default(), live.facts());
        let new = other.facts().document().cloned().unwrap();
        let object = json!({"kind": "ConfigMap", "metadata": {"name": "aws-auth", "namespace": "kube-system"}, "data": new.data});
        let file = Input { path: "new.json".into(), text: Some(object.to_string()) };
        let change = ManifestChange::read(None, &file, false).unwrap();
        let cluster = LiveCluster::of(ClusterState { facts: live.clone(), ..ClusterState::default() });
        let form = change.form();
        let report = Terms::default().judge_offline(change, &cluster, None).unwrap();
        let report = to_value(ManifestReport::new(report, &policy, &form).json()).unwrap();
        let states = BeforeAfter::new(live.clone(), live.with_map(Some(new)));
        let in_cluster = states.as_ref().map(Facts::without_aws);
        prop_assert_eq!(&report["allowed"], policy.judge(&Write::between(&in_cluster, now())).verdict != Verdict::Denied);
        changes_agree_with_doctor(&report["changes"], &states)?;
    }

    #[test]
    fn show_and_doctor_agree_and_the_webhook_protects_whom_they_count(cluster in cluster()) {
        let (policy, facts) = (Policy::default(), cluster.facts());
        let shown = to_value(show(policy.on(&facts), &Placeholders::default())).unwrap();
        let (doctor, wipe) = (to_value(ways_in(policy.on(&facts))).unwrap(), BeforeAfter::new(facts.without_aws(), facts.without_aws().with_map(None)));
        prop_assert_eq!(&shown["access"], &doctor);
        let denied = policy.judge(&Write::between(&wipe, now())).violations;
        for (name, way) in NAMES.into_iter().filter_map(|name| Some((name, row(&doctor, name).filter(|way| way["by"] == "map")?))) {
            for (kind, rule) in [("admin", Rule::AdminAccessLost), ("node", Rule::NodeAccessLost)] {
                let is_shown = row(&shown["principals"], name).unwrap()["protectedAs"].to_string().contains(&format!("\"kind\":\"{kind}\""));
                prop_assert_eq!(is_shown, denied.iter().any(|loss| loss.rule == rule && loss.key_without_path() == Some(arn(name).key())));
                prop_assert!(is_shown || way[kind] == false);
            }
        }
    }

    #[test]
    fn plan_passes_the_switch_that_migrate_calls_ready_and_blocks_one_that_costs_a_node_or_an_admin(cluster in cluster()) {
        let (policy, facts) = (Policy::default(), cluster.facts());
        prop_assume!(facts.mode() == Some(AuthMode::Both));
        let switched = facts.in_mode(AuthMode::Api);
        let is_blocked = plan(BeforeAfter::new(facts.clone(), switched.clone())).findings.iter().any(|finding| finding.severity == Severity::Error);
        let is_ready = policy.on(&facts).migration(&MigrateOptions::default()).next == NextStep::Switch;
        let is_vital = |facts, name| by_doctor(facts, name).is_some_and(|way| way[1] == true || way[2] == true);
        let costs = NAMES.iter().any(|name| is_vital(&facts, name) && !is_vital(&switched, name));
        prop_assert!(!(is_ready && is_blocked) && (is_blocked || !costs));
    }
}
