//! An admin by access entry stops being one.

use crate::access::{Facts, Lost, PrincipalDiff};
use crate::rules::comparison::Comparison;
use crate::rules::finding::Finding;
use crate::rules::list::Rule;
use crate::text::shown;

pub fn findings(comparison: &Comparison) -> Vec<Finding> {
    let Comparison {
        policy,
        write,
        will_be,
        shifts,
        ..
    } = comparison;
    let with_old_bindings = Facts {
        rbac: write.before.rbac.clone(),
        ..write.after.clone()
    };
    let findings = shifts.iter().filter_map(|shift @ PrincipalDiff { before, after }| {
        let old = before.entry().filter(|_| shift.loss_of(Lost::Admin).is_some())?;
        // A binding that goes, a role that goes under its entry, and a hidden admin each have a rule of their own.
        let is_told = policy.on(&with_old_bindings).resolve(&before.key).is_admin()
            || (after.entry().is_some()
                && (after.is_void() || after.mapped.is_some_and(|mapped| will_be.supposing(mapped).is_admin())));
        let message = format!(
            "{} is an admin by an access entry now, and the change does not show that it stays one.",
            shown(before.arn())
        );
        (!is_told).then(|| {
            comparison.weighed(
                before,
                Finding::new(Rule::AdminAccessEntryLost, message).at(&old.origin),
                "Check that another admin can get in.",
            )
        })
    });
    findings.collect()
}
