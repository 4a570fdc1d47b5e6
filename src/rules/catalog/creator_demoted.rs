//! The cluster's creator is an admin that the map does not show, so its first entry replaces that
//! access.

use std::iter::once;

use super::Rule;
use crate::access::{AuthSource, Loss, Lost, PrincipalDiff};
use crate::aws_auth::arn::mentioned_in;
use crate::aws_auth::{Defect, DefectKind, Entry, Key};
use crate::rules::comparison::Comparison;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::protection::Protection;
use crate::rules::severity::Severity;

pub const RULE: Definition = Definition {
    name: "creator_demoted",
    family: Family::Write,
    severity: Severity::Error,
    meaning: "The cluster's creator gets its first entry in the map, and that is not a working \
        admin.",
    detail: "The creator is an admin that the map does not show, until the map has an entry for \
        it. The guard knows the creator from --creator-arn, or as a caller in system:masters \
        who has no entry.",
    remedy: "Give that entry an admin group, or leave the creator out of the map.",
    checks: &[Check::Write(findings)],
};

fn findings(comparison: &Comparison) -> Vec<Finding> {
    comparison
        .diffs()
        .iter()
        .filter(|diff| matches!(diff.before.source, AuthSource::Creator))
        .filter_map(|diff| finding(comparison, diff))
        .collect()
}

fn finding(comparison: &Comparison, diff: &PrincipalDiff) -> Option<Finding> {
    let creator = &diff.before;
    let is_weaker = |entry: &&Entry| {
        let losses = creator.losses(&comparison.will_be.supposing(entry));
        losses.iter().any(Loss::is_vital)
    };
    let entry = once(diff.after.map_entry()?)
        .chain(comparison.after.twins(&creator.key))
        .find(is_weaker)?;
    if was_behind_broken_text(comparison, entry) {
        return None;
    }
    let message = "loses the admin access that it has as the cluster's creator";
    let cause = format!(
        "its first entry, at {} line {}, is not a working admin",
        entry.key, entry.line
    );
    let finding = Finding::new(Rule::CreatorDemoted, message);
    Some(finding.loss(&entry.arn, Lost::Admin).because(cause))
}

/// Such an entry is not a first one, and the write that brings it back is a repair.
fn was_behind_broken_text(comparison: &Comparison, entry: &Entry) -> bool {
    let was_broken = comparison.before.defects.iter().any(|defect| {
        let hides_entries = matches!(
            defect.kind,
            DefectKind::Unreadable(_) | DefectKind::NeverRead { .. }
        );
        defect.key == entry.key && hides_entries
    });
    let old_text = comparison
        .write
        .old_map()
        .and_then(|old| old.text(entry.key));
    was_broken
        && mentioned_in(old_text.unwrap_or_default())
            .any(|arn| arn.eq_ignore_ascii_case(entry.principal.as_str()))
}

impl Protection<'_> {
    /// Gives a defect for each creator whose admin access `mapAccounts` may hide.
    pub fn hidden_creators(self) -> Vec<Defect> {
        let mut defects = Vec::new();
        for arn in self.creators() {
            let creator = self.resolve(&arn.key());
            if matches!(creator.source, AuthSource::Creator)
                && creator.obstacle.is_none()
                && !creator.is_admin()
            {
                defects.push(Defect {
                    key: Key::Accounts,
                    line: None,
                    arn: Some(creator.arn().into()),
                    kind: DefectKind::MayHideCreator,
                });
            }
        }
        defects.dedup_by_key(|defect| defect.arn.clone());
        defects
    }
}
