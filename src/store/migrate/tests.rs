use serde_json::{Value, json};

use super::admins::{self, EarlierAdmins};
use super::versions::{EarlierVersion, EarlierVersions};
use super::{ledger, wrong_cluster};
use crate::access::{AuthMode, Fact, Facts};
use crate::history::{Conversion, Inputs, Ledger, Position, Source, StoredLedger, Versions};
use crate::repair::{LiveRbac, restoration};
use crate::rules::Policy;
use crate::store::collection::decode;
use crate::store::stored_formats::sample;

pub fn version_rewritten(spec: &Value) -> Value {
    json!(decode::<EarlierVersion>(spec).unwrap())
}

pub fn admins_rewritten(spec: &Value) -> Value {
    json!(decode::<EarlierAdmins>(spec).unwrap())
}

fn open(ledger: &Ledger, source: Source) -> Vec<String> {
    let mut names: Vec<String> = ledger
        .open_principals(source)
        .iter()
        .map(|key| key.name().to_owned())
        .collect();
    names.sort();
    names
}

fn through_the_store(mut ledger: Ledger) -> Ledger {
    ledger.trim_for_storing().unwrap().current().unwrap()
}

fn converted_sample() -> Ledger {
    let stored: StoredLedger = decode(&sample("format-1-history/access.json")["spec"]).unwrap();
    ledger::convert(&stored).unwrap()
}

fn versions(specs: &[Value]) -> EarlierVersions {
    let all = specs
        .iter()
        .map(|spec| decode::<EarlierVersion>(spec).unwrap());
    EarlierVersions {
        by_number: all
            .map(|earlier| (earlier.version.number, earlier))
            .collect(),
        ..EarlierVersions::default()
    }
}

/// The first release's sample, which grants nodes, ops and spot, and a version after it with only nodes.
fn first_release(outcome: &str) -> [Value; 2] {
    let mut first = sample("format-1/version.json")["spec"].take();
    first.as_object_mut().unwrap().remove("later");
    let mut second = first.clone();
    let nodes = first["data"]["mapRoles"]
        .as_str()
        .unwrap()
        .split("- rolearn: arn:aws:iam::111122223333:role/ops")
        .next();
    second["data"]["mapRoles"] = json!(nodes);
    (second["number"], second["revision"], second["outcome"]) =
        (json!(2), json!(300), json!(outcome));
    [first, second]
}

fn replayed(specs: &[Value]) -> Ledger {
    let (mut ledger, versions, policy) = (Ledger::default(), versions(specs), Policy::default());
    versions.replay(&mut ledger, &[], &policy);
    versions.apply_acceptances(&mut ledger);
    through_the_store(folded(ledger, &Versions::new()))
}

fn folded(mut ledger: Ledger, versions: &Versions) -> Ledger {
    let policy = &Policy::default();
    ledger.state = ledger.folded(Inputs {
        policy,
        versions,
        has_more_versions: false,
        records: &[],
        overdue: Position::END,
        current_aws: None,
    });
    ledger
}

#[test]
fn the_first_releases_outcomes_say_what_is_open() {
    assert_eq!(
        open(&replayed(&first_release("unguarded")), Source::Map),
        ["ops", "spot"]
    );
    assert_eq!(
        open(&replayed(&first_release("warned")), Source::Map),
        ["ops", "spot"]
    );
    assert_eq!(
        open(&replayed(&first_release("approved")), Source::Map),
        [""; 0]
    );

    let [first, second] = first_release("unguarded");
    let mut repaired = first.clone();
    (repaired["number"], repaired["revision"]) = (json!(9), json!(400));
    assert_eq!(
        open(&replayed(&[first, second.clone(), repaired]), Source::Map),
        [""; 0]
    );
    assert_eq!(replayed(&[second]).state.unknowable, [2]);
}

#[test]
fn a_versions_own_list_of_losses_counts_for_more_than_a_new_judgement() {
    let with_accepted = sample("format-1-additions/version-with-accepted-loss.json")["spec"].take();
    let deleted = sample("format-1-additions/version-deleted.json")["spec"].take();
    let ledger = replayed(&[with_accepted, deleted]);
    // Only the list says that oncall was an admin, by a binding, and that sre was none.
    assert_eq!(open(&ledger, Source::Map), ["nodes", "oncall", "ops"]);
    assert_eq!(ledger.to_restore(true).returning.len(), 4);
    assert_eq!(
        ledger.needed().records,
        ["unguarded-caad2f05ea6e147a".to_owned()].into()
    );

    let [first, mut second] = first_release("unguarded");
    second["accepted"] = json!(["d7981fae1db45808"]);
    assert_eq!(open(&replayed(&[first, second]), Source::Map), ["spot"]);
}

#[test]
fn a_binding_that_an_earlier_release_saw_lost_is_open_and_can_be_restored() {
    let (mut ledger, policy) = (Ledger::default(), Policy::default());
    let earlier: EarlierAdmins = decode(&sample("format-1-additions/admins.json")["spec"]).unwrap();
    ledger.state.incidents =
        admins::start_ledger(&mut ledger, Some(&earlier), &Fact::Unknown, &[], &policy, 0);
    let ledger = through_the_store(ledger);
    assert_eq!(open(&ledger, Source::Rbac), ["sre"]);

    let facts = Facts {
        rbac: Fact::of_cluster([]),
        ..Facts::default()
    }
    .with_map(None);
    let live = LiveRbac {
        role_bindings: Some(Vec::new()),
        ..LiveRbac::default()
    };
    let restored = restoration(
        policy.on(&facts),
        None,
        &ledger.to_restore(true).returning,
        &live,
    )
    .unwrap();
    let names: Vec<String> = restored
        .rbac
        .repairs
        .iter()
        .map(|repair| repair.object.to_string())
        .collect();
    assert_eq!(
        names,
        ["ClusterRole cluster-admin", "ClusterRoleBinding sre"]
    );
    assert!(restored.map.document.data["mapRoles"].contains("role/sre"));
}

#[test]
fn a_ledger_of_format_1_keeps_an_open_loss_of_each_source_and_every_fact() {
    let mut ledger = converted_sample();
    let old = &sample("format-1-history/access.json")["spec"]["ledger"];
    let new = &json!(ledger.trim_for_storing().unwrap())["ledger"];
    for field in [
        "assessed",
        "steps",
        "rbac",
        "aws",
        "revisions",
        "keptFrom",
        "rbacSeenWith",
    ] {
        assert_eq!(new[field], old[field], "{field}");
    }
    let ledger = through_the_store(ledger);
    for (source, name) in [
        (Source::Map, "ops"),
        (Source::Rbac, "oncall"),
        (Source::Aws, "sre"),
    ] {
        assert_eq!(open(&ledger, source), [name]);
    }
    let facts = ledger.latest_facts();
    assert_eq!(
        (facts.mode(), facts.eks.seen().unwrap().entries().count()),
        (Some(AuthMode::Both), 2)
    );
}

#[test]
fn forgetting_the_wrong_cluster_judges_the_versions_again() {
    let mut ledger = converted_sample();
    ledger.conversion = Some(Conversion {
        at: jiff::Timestamp::MAX,
        through_version: 2,
    });
    // The other cluster's mode made the second version look harmless.
    ledger
        .state
        .incidents
        .retain(|incident| incident.source != Source::Map);
    let earlier = versions(&first_release("harmless"));
    wrong_cluster::rewind(&mut ledger, &earlier);
    let all = earlier
        .by_number
        .into_iter()
        .map(|(number, earlier)| (number, earlier.version))
        .collect();
    let ledger = through_the_store(folded(ledger, &all));
    assert_eq!(open(&ledger, Source::Map), ["ops", "spot"]);
    assert_eq!(open(&ledger, Source::Rbac), ["oncall"]);
    assert!(open(&ledger, Source::Aws).is_empty() && ledger.mode().is_none());
}
