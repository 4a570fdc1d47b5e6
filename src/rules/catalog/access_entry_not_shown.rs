//! At the switch to API mode, some principals of the map may be left without an access entry.

use super::Rule;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::gate::ProposedChange;
use crate::rules::gate::api_switch::{SWITCH, gaps, switching_cluster};
use crate::rules::severity::Severity;
use crate::text::shown;
use crate::typed_text::{Text, text};

pub const RULE: Definition = Definition {
    name: "access_entry_not_shown",
    family: Family::Change,
    severity: Severity::Warning,
    meaning: "The mode goes to API, and nothing shows that a principal keeps its access.",
    detail: "It is an unprotected principal with no entry, or one whose entry EKS makes itself.",
    remedy: "Pass --aws, or check with migrate before you apply.",
    checks: &[Check::ChangeInPlace(findings)],
};

fn findings(change: &ProposedChange) -> Vec<Finding> {
    let Some(cluster) = switching_cluster(change) else {
        return Vec::new();
    };
    let command = Text::command("aws eks list-access-entries");
    let remedy = text!["Before you switch, check them with ", command, "."];
    let mut findings = Vec::new();
    for gap in gaps(change) {
        if !gap.is_protected_loss {
            let line = format!("{}: {}", shown(&gap.mapped.arn), gap.why);
            findings.push(
                Finding::new(Rule::AccessEntryNotShown, line)
                    .loss(&gap.mapped.arn, gap.lost)
                    .at(&cluster.origin)
                    .under(format!(
                        "{SWITCH} Nothing shows that these keep their access:"
                    ))
                    .remedied(remedy.clone()),
            );
        }
    }
    findings
}
