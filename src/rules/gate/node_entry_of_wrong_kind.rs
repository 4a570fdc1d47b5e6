//! EKS refuses a node group whose role has an entry of another type, or its nodes never join.

use std::collections::HashSet;

use crate::rules::comparison::Comparison;
use crate::rules::finding::Finding;
use crate::rules::list::Rule;
use crate::text::shown;

pub fn findings(
    Comparison {
        write,
        was,
        will_be,
        ..
    }: &Comparison,
) -> Vec<Finding> {
    let mut judged = HashSet::new();
    let findings = write.after.compute().filter_map(|compute| {
        let (key, kind) = (compute.role.as_ref()?.key(), compute.kind);
        let (then, now) = (was.resolve(&key), will_be.resolve(&key));
        let entry = now.entry().filter(|_| !now.is_void() && now.lets_in(kind) == Some(false))?;
        // Nodes that got in before have the rule about lost ways in, and a fault that was there is not this change's.
        let is_new_compute = !write.before.compute().any(|old| old.runs_as(&key) && old.kind == kind);
        let is_new_fault =
            is_new_compute || (entry.is_being_made() && then.entry().is_none() && then.lets_in(kind) != Some(true));
        (is_new_fault && judged.insert((key, kind))).then_some(())?;
        let message = format!(
            "{} is the role of {}, and its access entry has type {}, by which those nodes cannot join.",
            shown(now.arn()),
            shown(&compute.origin),
            entry.entry_type.as_ref()?
        );
        let finding = Finding::new(Rule::NodeEntryOfWrongKind, message)
            .remedied(format!("Replace the entry with one of type {kind}."));
        Some(finding.about(now.arn()).at(&compute.origin).at(&entry.origin))
    });
    findings.collect()
}
