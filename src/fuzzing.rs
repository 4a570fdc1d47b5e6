//! The bodies of the targets in `fuzz/`. They are built for tests too, which keep them compiling
//! and replay each input that once failed.

use jiff::Timestamp;

use crate::aws_auth::{Document, assert_an_edit_reads_the_same};
use crate::policy::{Decision, Pattern, Policy, Verdict, Write};
use crate::terraform::{self, Options};
use crate::text::shown_lines;
use crate::webhook::{Response, Review};

fn policy() -> Policy {
    Policy {
        protect: vec![Pattern::new("*/dev*")],
        node_managers: vec!["eks:node-manager".into()],
        ..Policy::default()
    }
}

fn assert_inert(decision: &Decision) {
    for warning in &decision.warnings {
        assert!(!warning.contains('\n') && shown_lines(warning) == *warning, "{warning:?}");
    }
    if let Some(denial) = &decision.denial {
        assert_eq!(shown_lines(&denial.message), denial.message);
    }
}

/// The text of a key. With two form feeds in it, what stands between them is also read as an edit.
pub fn loader(text: &str) {
    let with_text = |keys: &[&str], text: &str| Document {
        data: keys.iter().map(|&key| (key.to_owned(), text.to_owned())).collect(),
        ..Document::default()
    };
    if let [head, edit, tail] = text.splitn(3, '\x0c').collect::<Vec<_>>()[..] {
        let [short, long] =
            [[head, tail].concat(), [head, edit, tail].concat()].map(|text| with_text(&["mapRoles"], &text));
        assert_an_edit_reads_the_same(&short, &long);
        return assert_an_edit_reads_the_same(&long, &short);
    }
    let map = with_text(&["mapRoles", "mapUsers", "mapAccounts"], text);
    let judge = |old, new| policy().judge(&Write::between(old, new, Timestamp::UNIX_EPOCH));
    assert_eq!(
        judge(Some(&map), Some(&map)).verdict,
        Verdict::Allowed,
        "a defect that was there before caused a denial"
    );
    assert_inert(&judge(None, Some(&map)));
    assert_inert(&judge(Some(&map), None));
}

/// The body of a request.
pub fn review(body: &[u8]) {
    let Ok(Review { uid, attempt: Some(attempt) }) = Review::decode(body) else { return };
    let decision = policy().judge(&attempt.write(Timestamp::UNIX_EPOCH));
    assert_inert(&decision);
    let answer = Response::of(&uid, &decision, attempt.field_manager.as_deref()).into_json();
    assert!(serde_json::from_str::<serde_json::Value>(&answer).is_ok());
}

/// The output of `terraform show -json`.
pub fn plan(json: &[u8]) {
    let options =
        Options { policy: &policy(), live_map: None, allow_cluster_delete: false, now: Timestamp::UNIX_EPOCH };
    for finding in terraform::read(json).and_then(|plan| terraform::judge(&plan, &options)).unwrap_or_default() {
        assert_eq!(shown_lines(&finding.message), finding.message);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_kept_input_passes() {
        let inputs = |target: &str| {
            let folder = std::fs::read_dir(format!("{}/fuzz/seeds/{target}", env!("CARGO_MANIFEST_DIR"))).unwrap();
            let inputs: Vec<Vec<u8>> = folder.map(|file| std::fs::read(file.unwrap().path()).unwrap()).collect();
            assert!(!inputs.is_empty(), "{target}");
            inputs
        };
        inputs("loader").iter().for_each(|input| super::loader(std::str::from_utf8(input).unwrap()));
        inputs("review").iter().for_each(|input| super::review(input));
        inputs("plan").iter().for_each(|input| super::plan(input));
    }
}
