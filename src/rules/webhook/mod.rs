//! From one write to a verdict. The webhook, `check`, `plan`, the history and `restore` all call
//! [`Policy::judge`], which looks at nothing that the webhook could not see.

mod cause;
mod creator_demoted;
mod denial;
mod entry_admin_unbound;
mod immutable;
pub mod lost_access;
mod mass_removal;
mod unreadable;
mod warnings;

use super::comparison::Comparison;
use super::decision::{Decision, Verdict};
use super::finding::{Exemption, Finding};
use super::overrides::break_glass;
use super::settings::{BindingsMode, Mode, Policy};
use super::write::Write;

const RULES: [fn(&Comparison) -> Vec<Finding>; 6] = [
    unreadable::findings,
    immutable::findings,
    lost_access::findings,
    entry_admin_unbound::findings,
    creator_demoted::findings,
    mass_removal::findings,
];

impl Policy {
    pub fn judge(&self, write: &Write) -> Decision {
        self.compare_in_cluster(write, |comparison| {
            let found = RULES.iter().flat_map(|rule| rule(comparison));
            let violations: Vec<Finding> = found
                .map(|found| Finding {
                    lifted_by: comparison.lift(&found),
                    ..found
                })
                .collect();
            let verdict = self.verdict(&violations);
            let used_break_glass = violations
                .iter()
                .any(|violation| violation.lifted_by == Some(Exemption::BreakGlass));
            Decision {
                verdict,
                denial: violations
                    .iter()
                    .any(Finding::stands)
                    .then(|| denial::denial(comparison, &violations)),
                warnings: if verdict == Verdict::Denied {
                    Vec::new()
                } else {
                    warnings::warnings(comparison, &violations)
                },
                notes: warnings::notes(comparison, &violations),
                break_glass: break_glass(write)
                    .filter(|_| used_break_glass)
                    .map(str::to_owned),
                violations,
            }
        })
    }

    fn enforces(&self, violation: &Finding) -> bool {
        self.mode == Mode::Enforce
            && (violation.binding.is_none() || self.bindings_mode == BindingsMode::Enforce)
    }

    fn verdict(&self, violations: &[Finding]) -> Verdict {
        if violations.is_empty() {
            Verdict::Allowed
        } else if violations
            .iter()
            .all(|violation| violation.lifted_by == Some(Exemption::NodeManager))
        {
            Verdict::Excused
        } else if !violations.iter().any(Finding::stands) {
            Verdict::Overridden
        } else if violations
            .iter()
            .any(|violation| violation.stands() && self.enforces(violation))
        {
            Verdict::Denied
        } else {
            Verdict::Warned
        }
    }
}
