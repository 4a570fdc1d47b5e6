//! Runs the rules on one write, and gives the verdict. The webhook, `check`, `plan`, the history and
//! `restore` all call [`Policy::judge`], which looks at nothing that the webhook could not see.

mod cause;
mod denial;
pub mod map_losses;
mod warnings;

use super::catalog::Rule;
use super::comparison::Comparison;
use super::decide::{Subject, decide};
use super::decision::{Decision, Verdict};
use super::definition::Check;
use super::finding::{Finding, Outcome};
use super::overrides::break_glass;
use super::settings::Policy;
use super::write::Write;

impl Policy {
    pub fn judge(&self, write: &Write) -> Decision {
        self.compare_in_cluster(write, decision)
    }
}

fn decision(comparison: &Comparison) -> Decision {
    let mut findings = Vec::new();
    for check in Rule::ALL.iter().flat_map(|rule| rule.checks()) {
        if let Check::Write(check) = check {
            findings.extend(check(comparison));
        }
    }
    let violations = decide(findings, Subject::Write(comparison));

    let mut decision = Decision {
        verdict: verdict(&violations),
        violations: Vec::new(),
        denial: None,
        warnings: Vec::new(),
        notes: warnings::notes(comparison, &violations),
        break_glass: None,
    };
    if violations.iter().any(Finding::stands) {
        decision.denial = Some(denial::denial(comparison, &violations));
    }
    if decision.verdict != Verdict::Denied {
        decision.warnings = warnings::warnings(comparison, &violations);
    }
    if has_outcome(&violations, Outcome::BreakGlass) {
        decision.break_glass = break_glass(comparison.write).map(str::to_owned);
    }
    decision.violations = violations;
    decision
}

fn verdict(violations: &[Finding]) -> Verdict {
    let is_excused = |violation: &Finding| violation.outcome == Outcome::Excused;
    if violations.is_empty() {
        Verdict::Allowed
    } else if has_outcome(violations, Outcome::Stands) {
        Verdict::Denied
    } else if violations.iter().any(Finding::stands) {
        Verdict::Warned
    } else if violations.iter().all(is_excused) {
        Verdict::Excused
    } else {
        Verdict::Overridden
    }
}

fn has_outcome(violations: &[Finding], outcome: Outcome) -> bool {
    violations
        .iter()
        .any(|violation| violation.outcome == outcome)
}
