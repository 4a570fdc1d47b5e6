use jiff::Timestamp;
use serde_json::Value;

use super::*;
use crate::access::Caller;
use crate::aws_auth::{Document, Snapshot};
use crate::rules::{Policy, Write};
use crate::server::reconcilers::event;

fn admins(names: impl IntoIterator<Item = impl std::fmt::Display>) -> Document {
    let entry = |name| {
        format!("- {{rolearn: arn:aws:iam::111122223333:role/{name}, groups: [system:masters]}}\n")
    };
    Document {
        data: [("mapRoles".into(), names.into_iter().map(entry).collect())].into(),
        ..Document::default()
    }
}

pub fn denial_by(username: &str, lost: usize) -> Occurrence {
    let (old, caller) = (
        admins(0..lost),
        Caller {
            username: username.into(),
            ..Caller::default()
        },
    );
    let states = crate::rules::tests::states(Some(&old), None);
    let write = Write {
        caller: &caller,
        ..Write::between(&states, Timestamp::now())
    };
    Occurrence::reviewed(
        &Policy::default(),
        &write,
        &Policy::default().judge(&write),
        None,
    )
    .unwrap()
}

fn snapshot(document: Option<Document>) -> Snapshot {
    Snapshot {
        document,
        ..Snapshot::default()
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
    assert!(
        message.len() <= 1024 && message.contains("and 13999 more") && !message.contains('\u{1b}'),
        "{message}"
    );
}

#[test]
fn the_worst_escaped_megabyte_fits_in_etcd_and_comes_back() {
    let document = Document {
        data: [("mapRoles".into(), "\u{1}<".repeat(1 << 19))].into(),
        ..Document::default()
    };
    let version = Version::first(
        1,
        "here",
        &snapshot(Some(document.clone())),
        Timestamp::now(),
    )
    .packed()
    .unwrap();
    assert!(serde_json::to_vec(&version).unwrap().len() < 1 << 20);
    assert!(version.document().unwrap().unwrap().data == document.data);
}

#[test]
fn what_a_later_release_wrote_is_skipped_or_kept_whole() {
    let sample: Value =
        serde_json::from_str(include_str!("../../tests/stored/format-1/record.json")).unwrap();
    let with = |pointer: &str, value: Value| {
        let mut spec = sample["spec"].clone();
        *spec.pointer_mut(pointer).unwrap() = value;
        spec
    };
    for mut unknown in [
        with("/format", 2.into()),
        with("/reasons/0", "new".into()),
        with("/findings/0/liftedBy", "new".into()),
    ] {
        let before = unknown.clone();
        assert!(
            super::collection::decode::<Record>(&unknown).is_err()
                && super::collection::amend_spec(&mut unknown, |_: &mut Record| ()).is_none()
        );
        assert_eq!(unknown, before);
    }
    let mut extended = sample["spec"].clone();
    (extended["later"], extended["findings"][0]["later"]) = ("kept".into(), "kept".into());
    let mut expected = extended.clone();
    expected["count"] = 2.into();
    super::collection::amend_spec(&mut extended, |record: &mut Record| record.count += 1).unwrap();
    assert_eq!(extended, expected);
}

fn occurrence(old: &Document, new: &Document) -> Option<Occurrence> {
    let (states, policy) = (
        crate::rules::tests::states(Some(old), Some(new)),
        Policy::default(),
    );
    let write = Write::between(&states, Timestamp::now());
    Occurrence::reviewed(&policy, &write, &policy.judge(&write), None)
}

#[test]
fn records_fold_by_the_change_in_access() {
    let name = |old: &str, new: &str| {
        occurrence(&admins(old.chars()), &admins(new.chars()))
            .unwrap()
            .name
    };
    assert_eq!(name("abcd", "ab"), name("dcba", "ba"));
    assert_eq!(name("abcd", "ab"), name("abcdx", "xba"));
    assert_ne!(name("abcd", "ab"), name("abcd", "ac"));
}

#[test]
fn an_allowed_write_is_recorded_only_if_it_arms_grants_or_removes() {
    use crate::rules::tests::{admin, approving, entry, map, node};
    let (base, viewer) = (admin("ops"), entry("dev", "dev", "view"));
    let summary = |old: Document, new: Document| {
        occurrence(&old, &new).map(|occurrence| occurrence.record.summary)
    };
    let armed = approving(map(&base), "@ops", None);
    assert_eq!(
        summary(map(&base), armed.clone()).unwrap(),
        "armed role/ops"
    );
    let swapped = summary(
        map(&(viewer.clone() + &base)),
        map(&(node("a") + &admin("b") + &base)),
    );
    assert_eq!(
        swapped.unwrap(),
        "gave admin access to role/b; gave node access to role/a; removed role/dev"
    );
    assert_eq!(
        summary(map(&viewer), map(&admin("dev"))).unwrap(),
        "gave admin access to role/dev"
    );
    assert_eq!(summary(armed.clone(), armed.clone()), None);
    assert_eq!(
        summary(armed, map(&(viewer.clone() + &base))).unwrap(),
        "gave access to role/dev"
    );
    assert_eq!(summary(map(&viewer), map(&entry("dev", "dev", ""))), None);
}
