use jiff::Timestamp;
use serde_json::Value;

use super::version::Outcome;
use super::*;
use crate::aws_auth::Document;
use crate::cluster::live::Snapshot;
use crate::policy::{Caller, Policy, Write};

fn admins(names: impl IntoIterator<Item = impl std::fmt::Display>) -> Document {
    let entry = |name| format!("- {{rolearn: arn:aws:iam::111122223333:role/{name}, groups: [system:masters]}}\n");
    Document { data: [("mapRoles".into(), names.into_iter().map(entry).collect())].into(), ..Document::default() }
}

pub fn denial_by(username: &str, lost: usize) -> Occurrence {
    let (old, caller) = (admins(0..lost), Caller { username: username.into(), ..Caller::default() });
    let states = crate::policy::tests::states(Some(&old), None);
    let write = Write { caller: &caller, ..Write::between(&states, Timestamp::now()) };
    Occurrence::reviewed(&write, &Policy::default().judge(&write), None)
}

fn snapshot(document: Option<Document>) -> Snapshot {
    Snapshot { document, ..Snapshot::default() }
}

/// These files are what a release stored. Never edit them; add the next format beside them.
#[test]
fn format_1_opens_whole() {
    fn reopened<Spec: Clone + serde::Serialize + serde::de::DeserializeOwned>(json: &str) -> Spec {
        let stored: Stored<Spec> = serde_json::from_str(json).unwrap();
        assert_eq!(serde_json::to_value(&stored.spec).unwrap(), serde_json::from_str::<Value>(json).unwrap()["spec"]);
        stored.spec
    }
    let record: Record = reopened(include_str!("../../tests/stored/format-1/record.json"));
    assert_eq!((record.verdict, record.count), (RecordVerdict::Overridden, 1));
    for json in [
        include_str!("../../tests/stored/format-1/version.json"),
        include_str!("../../tests/stored/format-1/version-packed.json"),
    ] {
        let document = reopened::<Version>(json).final_document().unwrap().unwrap();
        assert!(document.data["mapRoles"].contains("arn:aws:iam::111122223333:role/nodes"));
    }
}

#[test]
fn a_batch_that_is_sent_again_counts_once() {
    let (mut record, mut retry) = (denial_by("pat", 1).record, denial_by("pat", 1).record);
    retry.batches = vec!["a".into()];
    record.absorb(&retry);
    record.absorb(&retry);
    assert_eq!((record.count, record.last_seen), (2, retry.last_seen));
}

#[test]
fn the_loss_of_a_full_map_fits_in_a_record_and_an_event() {
    let Occurrence { name, record, .. } = denial_by(&"\u{1b}".repeat(100_000), 14_000);
    assert_eq!(record.findings.len() + record.omitted_findings, 14_000);
    assert_eq!(record.changes.len() + record.omitted_changes, 14_000);
    assert!(serde_json::to_vec(&record).unwrap().len() < 200_000);
    let message = event::message(&name, &record);
    assert!(message.len() <= 1024 && message.contains("and 13999 more") && !message.contains('\u{1b}'), "{message}");
}

#[test]
fn the_worst_escaped_megabyte_fits_in_etcd_and_comes_back() {
    let document = Document { data: [("mapRoles".into(), "\u{1}<".repeat(1 << 19))].into(), ..Document::default() };
    let version = Version::after(None, &snapshot(Some(document.clone())), Timestamp::now()).unwrap();
    assert!(serde_json::to_vec(&version).unwrap().len() < 1 << 20);
    assert!(version.document().unwrap().unwrap().data == document.data);
}

#[test]
fn restore_goes_back_to_before_the_earliest_open_loss() {
    use Outcome::{Approved, Harmless, Unguarded, Warned};
    let last_good = |history: &[(&str, Outcome)], live: Option<&str>| {
        let mut versions: Vec<Version> = Vec::new();
        for &(names, outcome) in history {
            let version =
                Version::after(versions.last(), &snapshot(Some(admins(names.chars()))), Timestamp::now()).unwrap();
            versions.push(version);
            versions.last_mut().unwrap().outcome = outcome;
        }
        let live = snapshot(live.map(|names| admins(names.chars())));
        recovery::last_good(&versions, &live, &Default::default(), Timestamp::now())
            .unwrap()
            .map(|version| version.number)
    };
    assert_eq!(last_good(&[("abc", Harmless), ("ab", Unguarded), ("a", Unguarded)], Some("a")), Some(1));
    assert_eq!(last_good(&[("abc", Harmless), ("ab", Approved), ("a", Warned)], Some("a")), Some(2));
    assert_eq!(
        last_good(&[("abc", Harmless), ("ab", Unguarded), ("abc", Harmless), ("bc", Unguarded)], Some("bc")),
        Some(3)
    );
    assert_eq!(last_good(&[("ab", Harmless), ("a", Unguarded), ("ab", Harmless), ("a", Approved)], Some("a")), None);
    assert_eq!(last_good(&[("abc", Harmless), ("", Unguarded), ("a", Harmless)], Some("a")), Some(1), "half repaired");
    assert_eq!(last_good(&[("ab", Harmless), ("a", Unguarded)], Some("ab")), None, "repaired while the guard was down");
    assert_eq!(last_good(&[("a", Harmless), ("ab", Harmless)], None), Some(2), "deleted while the guard was down");
}
