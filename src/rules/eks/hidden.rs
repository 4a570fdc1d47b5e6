//! While both are on, an access entry hides the map's entry for the same principal, at once.

use crate::access::{Freshness, Life};
use crate::aws_auth::Entry;
use crate::rules::coverage::{Coverage, Shortfall};
use crate::rules::finding::{Finding, Kind, Severity};
use crate::rules::{Comparison, rules};
use crate::text::{listed, shown};

pub fn findings(comparison: &Comparison) -> Vec<Finding> {
    let after = comparison.write.after;
    let mut findings = Vec::new();
    if after.map_may_count() && !after.cluster().is_some_and(|cluster| cluster.is_new) {
        findings.extend(comparison.mapped_at_any_time().filter_map(|mapped| hidden(comparison, mapped)));
    }
    findings.extend(leaving_the_map(comparison));
    findings
}

fn hidden(comparison: &Comparison, mapped: &Entry) -> Option<Finding> {
    let Comparison { policy, write, was, will_be, .. } = comparison;
    let (key, was_admin) = (&mapped.principal, was.is_admin(mapped));
    let entry = write.after.access_entry(key)?;
    let earlier = was.coverage(mapped, was_admin);
    let demotes = |severity| (severity, Kind::AccessEntryDemotes);
    let hides = (Severity::Warning, Kind::AccessEntryHides);
    let ((severity, kind), why) = match will_be.coverage(mapped, was_admin) {
        Coverage::Covered | Coverage::Missing => return None,
        Coverage::Unknown if mapped.is_node() || was_admin => {
            (demotes(Severity::Warning), "what it grants is unknown until apply".to_owned())
        }
        Coverage::Unknown => (hides, "its groups or its username are unknown until apply".to_owned()),
        Coverage::Weak(Shortfall::NodeOrAdmin, why) => {
            let is_no_worse = matches!(earlier, Coverage::Weak(Shortfall::NodeOrAdmin, _));
            (demotes(if is_no_worse { Severity::Warning } else { Severity::Blocked }), why)
        }
        _ if entry.freshness == Freshness::Stored => return None,
        same if same == earlier => return None,
        Coverage::Weak(Shortfall::Groups, why) if policy.pinned_by(key).is_some() => (demotes(Severity::Blocked), why),
        Coverage::Weak(_, why) => (hides, why),
    };
    let standing = match (mapped.is_node(), was_admin) {
        (true, _) => ", which makes it a node,",
        (false, true) => ", which makes it an admin,",
        (false, false) => ",",
    };
    let facts = format!("An access entry hides the aws-auth entry of {}{standing} and {why}.", shown(&mapped.arn));
    Some(comparison.loss(key, severity, kind, &entry.origin, &facts, "Give the access entry the same rights."))
}

/// The webhook cannot see access entries, so it refuses these removals until they are approved.
fn leaving_the_map(comparison: &Comparison) -> Option<Finding> {
    let Comparison { write, before, was, will_be, .. } = comparison;
    write.after.access_entries().next()?;
    let lost = rules::lost_access(comparison).into_iter().filter(|violation| violation.binding.is_none());
    let mut lost: Vec<_> = lost
        .filter(|violation| comparison.lift(violation).is_none())
        .filter_map(|violation| violation.principal_key())
        .collect();
    lost.sort();
    lost.dedup();
    let (covered, uncovered): (Vec<&Entry>, Vec<&Entry>) =
        lost.iter().filter_map(|key| before.get(key)).partition(|mapped| {
            let life = write.after.iam.seen().and_then(|iam| iam.life(&mapped.principal));
            will_be.coverage(mapped, was.is_admin(mapped)) == Coverage::Covered
                && life.is_none_or(|life| life == Life::Exists)
        });
    let groups = [
        ("Covered by an access entry in this plan, so approve the removal once that entry exists", covered),
        ("Not covered by an access entry in this plan", uncovered),
    ];
    let lines = groups.iter().filter(|(_, entries)| !entries.is_empty());
    let lines: Vec<String> = lines
        .map(|(title, entries)| format!("{title}: {}", listed(entries.iter().map(|entry| &entry.arn), 50)))
        .collect();
    (!lines.is_empty()).then(|| Finding::new(Severity::Note, Kind::CoveredByAccessEntry, [""; 0], lines.join("\n")))
}
