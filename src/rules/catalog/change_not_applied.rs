//! An edit that has no effect leaves its author believing that access has changed.

use super::Rule;
use crate::access::Circumstance;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::gate::ProposedChange;
use crate::rules::severity::Severity;
use crate::text::shown;

pub const RULE: Definition = Definition {
    name: "change_not_applied",
    family: Family::Change,
    severity: Severity::Warning,
    meaning: "An edit will not have the effect that it seems to have.",
    detail: "eksctl only adds, so it neither updates nor removes an access entry or a mapping. An \
        edit to the map has no effect for a principal who has an access entry.",
    remedy: "Make the change with the command that the finding names.",
    checks: &[
        Check::Change(by_the_tool),
        Check::ChangeInPlace(behind_an_entry),
    ],
};

fn by_the_tool(change: &ProposedChange) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (origin, circumstance) in &change.proposal.circumstances {
        if let Circumstance::NotApplied {
            principal,
            what,
            advice,
        } = circumstance
        {
            let mut finding = Finding::new(Rule::ChangeNotApplied, what)
                .at(origin)
                .remedied(advice);
            finding.arn = principal.as_ref().map(|arn| arn.as_str().to_owned());
            findings.push(finding);
        }
    }
    findings
}

fn behind_an_entry(change: &ProposedChange) -> Vec<Finding> {
    if !change.was_read_from_aws() || !change.write.after.map_may_count() {
        return Vec::new();
    }
    let mut findings = Vec::new();
    for (key, new) in change.after.principals() {
        let old = change.before.get(key);
        let is_edited = old.is_some_and(|old| !old.grants_the_same_as(new));
        if is_edited && change.will_be.resolve(key).entry().is_some() {
            let message = format!(
                "{} has an access entry, so its change in the map has no effect.",
                shown(&new.arn)
            );
            findings.push(
                Finding::new(Rule::ChangeNotApplied, message)
                    .about(&new.arn)
                    .remedied("Change its access entry instead."),
            );
        }
    }
    findings
}
