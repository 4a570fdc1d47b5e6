//! The bodies of the targets in `fuzz/`. They are built for tests too, which keep them compiling
//! and replay each input that once failed.

use jiff::Timestamp;

use crate::access::{Caller, Facts, Proposal};
use crate::aws_auth::{Document, assert_an_edit_reads_the_same};
use crate::pattern::Pattern;
use crate::rules::gate::{Gate, Judgement};
use crate::rules::{Decision, Exceptions, Policy, Verdict, Write};
use crate::server::webhook::{Response, Review};
#[cfg(fuzzing)]
pub use crate::sources::cloudformation::fuzzing::template;
use crate::sources::manifest::Manifest;
use crate::sources::terraform::{self, Live};
use crate::text::shown_lines;

fn policy() -> Policy {
    Policy {
        protect: vec![Pattern::new("*/dev*")],
        node_managers: vec!["eks:node-manager".into()],
        ..Policy::default()
    }
}

fn assert_inert(decision: &Decision) {
    for warning in &decision.warnings {
        assert!(
            !warning.contains('\n') && shown_lines(warning) == *warning,
            "{warning:?}"
        );
    }
    if let Some(denial) = &decision.denial {
        assert_eq!(shown_lines(&denial.message()), denial.message());
    }
}

/// The text of a key. With two form feeds in it, what stands between them is also read as an edit.
pub fn loader(text: &str) {
    let with_text = |keys: &[&str], text: &str| Document {
        data: keys
            .iter()
            .map(|&key| (key.to_owned(), text.to_owned()))
            .collect(),
        ..Document::default()
    };
    if let [head, edit, tail] = text.splitn(3, '\x0c').collect::<Vec<_>>()[..] {
        let [short, long] = [[head, tail].concat(), [head, edit, tail].concat()]
            .map(|text| with_text(&["mapRoles"], &text));
        assert_an_edit_reads_the_same(&short, &long);
        return assert_an_edit_reads_the_same(&long, &short);
    }
    let map = with_text(&["mapRoles", "mapUsers", "mapAccounts"], text);
    let judge = |old: Option<&Document>, new: Option<&Document>| {
        policy().judge(&Write::between(
            &Facts::default().around_write(old.cloned(), new.cloned()),
            Timestamp::UNIX_EPOCH,
        ))
    };
    assert_eq!(
        judge(Some(&map), Some(&map)).verdict,
        Verdict::Allowed,
        "a defect that was there before caused a denial"
    );
    assert_inert(&judge(None, Some(&map)));
    assert_inert(&judge(Some(&map), None));
}

/// The body of a request. Gives whether it was judged.
pub fn review(body: &[u8]) -> bool {
    let Ok(Review {
        uid,
        attempt: Some(mut attempt),
    }) = Review::decode(body)
    else {
        return false;
    };
    let states = attempt.take_states(&Facts::default(), false, &Default::default());
    let decision = policy().judge(&attempt.write(&states, Timestamp::UNIX_EPOCH));
    assert_inert(&decision);
    let answer = Response::of(&uid, &decision, attempt.field_manager.as_deref(), &[]).into_json();
    assert!(serde_json::from_str::<serde_json::Value>(&answer).is_ok());
    true
}

/// The output of `terraform show -json`. Gives whether anything was found in it.
pub fn plan(json: &[u8]) -> bool {
    let proposals = terraform::read(json).and_then(|plan| {
        plan.proposals(
            &Live {
                facts: &Facts::default(),
                place: None,
            },
            Timestamp::UNIX_EPOCH,
        )
    });
    let judgement = judge_and_assert_inert(&proposals.unwrap_or_default());
    !judgement.findings.is_empty()
}

fn judge_and_assert_inert(proposals: &[Proposal]) -> Judgement {
    let gate = Gate {
        policy: &policy(),
        approvals: None,
        exceptions: &Exceptions::default(),
        cluster_names: &[],
        caller: &Caller::default(),
        now: Timestamp::UNIX_EPOCH,
    };
    let judgement = gate.judge(proposals);
    for finding in &judgement.findings {
        assert_eq!(shown_lines(&finding.in_words()), finding.in_words());
    }
    judgement
}

/// A file for `check`, as both OLD and NEW. Gives whether it was judged.
pub fn manifest(text: &str) -> bool {
    let judged = || {
        let base = Manifest::read(text)?.into_base()?;
        let proposal = Manifest::read(text)?.applied_to(&base, false)?.proposal;
        let mut writes = judge_and_assert_inert(&[proposal]).writes;
        anyhow::Ok(writes.pop())
    };
    let Ok(write) = judged() else {
        return false;
    };
    let is_allowed = write.is_none_or(|write| write.decision.verdict == Verdict::Allowed);
    assert!(is_allowed, "a file differs from itself");
    true
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_kept_input_reaches_its_checks_and_passes() {
        let replay = |target: &str, run: fn(&str) -> bool| {
            let folder = std::fs::read_dir(format!(
                "{}/fuzz/seeds/{target}",
                env!("CARGO_MANIFEST_DIR")
            ))
            .unwrap();
            let files: Vec<_> = folder.map(|file| file.unwrap().path()).collect();
            assert!(!files.is_empty(), "{target}");
            for file in files {
                assert!(run(&std::fs::read_to_string(&file).unwrap()), "{file:?}");
            }
        };
        replay("loader", |text| {
            super::loader(text);
            true
        });
        replay("review", |text| super::review(text.as_bytes()));
        replay("plan", |text| super::plan(text.as_bytes()));
        replay("manifest", super::manifest);
    }
}
