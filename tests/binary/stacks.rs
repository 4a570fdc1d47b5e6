//! `check` and `show` on CloudFormation templates and `cdk.out` folders.

use crate::commands::run_cases;

#[test]
fn every_case_gets_its_status_and_says_what_it_must() {
    run_cases(include_str!("../cases/stacks.jsonl"), 26);
}
