//! `--protect` holds for a principal's access entry as it does for its entry in the map.

use crate::access::{Lost, PrincipalDiff, Topic};
use crate::rules::comparison::Comparison;
use crate::rules::finding::Finding;
use crate::rules::list::{Rule, Severity};
use crate::text::shown;

pub fn findings(comparison: &Comparison) -> Vec<Finding> {
    let Comparison {
        policy,
        write,
        shifts,
        ..
    } = comparison;
    let findings = shifts
        .iter()
        .filter_map(|shift @ PrincipalDiff { before, after }| {
            let (old, pattern) = (before.entry()?, policy.pinned_by(before)?);
            let loss = shift
                .losses()
                .into_iter()
                .find(|loss| matches!(loss.of, Lost::Login | Lost::Groups | Lost::Policies))?;
            // Groups that the map gives too are for the rule about hidden entries.
            let is_told = loss.of == Lost::Groups
                && after.entry().is_some()
                && after.mapped.is_some_and(|mapped| {
                    comparison
                        .will_be
                        .supposing(mapped)
                        .losses(after)
                        .iter()
                        .any(|own| own.of == Lost::Groups)
                });
            let may_be_kept = after.entry().is_none()
                && (after.unseen.contains(&Topic::Map)
                    || write.after.accepted_entries(None).next().is_some());
            let what = if after.entry().is_none() {
                "its access entry goes".to_owned()
            } else {
                loss.words
            };
            let message = format!(
                "{} is protected by --protect {}, and {what}.",
                shown(before.arn()),
                shown(pattern.as_str())
            );
            let finding = Finding::new(Rule::ProtectedAccessLost, message)
                .at(&old.origin)
                .rated(Severity::error_if(loss.is_certain && !may_be_kept));
            (!is_told).then(|| comparison.weighed(before, finding, "Keep the entry as it is."))
        });
    findings.collect()
}
