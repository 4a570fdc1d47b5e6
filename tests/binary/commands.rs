//! Runs the cases in `cases/` that give a command line, its files and the expected result.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::support::run_among;

#[derive(Deserialize)]
struct Case {
    name: String,
    args: Vec<String>,
    files: BTreeMap<String, String>,
    status: i32,
    mentions: Vec<String>,
    never: Vec<String>,
}

#[test]
fn every_case_gets_its_status_and_says_what_it_must() {
    run_cases(include_str!("../cases/commands.jsonl"), 53);
}

#[test]
fn so_does_every_case_about_access_entries() {
    run_cases(include_str!("../cases/entries.jsonl"), 21);
}

#[test]
fn so_does_every_case_about_a_doubt() {
    run_cases(include_str!("../cases/doubts.jsonl"), 18);
}

#[test]
fn so_does_every_change_from_a_public_report() {
    run_cases(include_str!("../cases/changes.jsonl"), 22);
}

#[test]
fn so_does_every_case_about_the_list_and_the_settings_file() {
    run_cases(include_str!("../cases/settings.jsonl"), 11);
}

pub fn run_cases(lines: &str, count: usize) {
    let cases: Vec<Case> = lines
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(cases.len(), count);
    let failures = cases.iter().filter_map(|case| {
        let files: Vec<_> = case
            .files
            .iter()
            .map(|(name, text)| (name.as_str(), text.as_str()))
            .collect();
        let ran = run_among(
            &files,
            &case.args.iter().map(String::as_str).collect::<Vec<_>>(),
        );
        let output = format!("{}{}", ran.stdout, ran.stderr).to_lowercase();
        let says = |text: &String| output.contains(&text.to_lowercase());
        let passes = ran.code == case.status
            && case.mentions.iter().all(says)
            && !case.never.iter().any(says);
        (!passes).then(|| format!("{}: {ran:?}", case.name))
    });
    assert_eq!(failures.collect::<Vec<_>>(), [""; 0]);
}
