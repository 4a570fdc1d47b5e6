//! While both are on, an access entry hides the map's entry for the same principal, at once.

use crate::access::{Freshness, IN_EKS, Lost};
use crate::aws_auth::Entry;
use crate::rules::comparison::Comparison;
use crate::rules::finding::Finding;
use crate::rules::list::{Rule, Severity};
use crate::text::shown;

pub fn findings(comparison: &Comparison) -> Vec<Finding> {
    let after = comparison.write.after;
    let applies = after.map_may_count() && !after.cluster().is_some_and(|cluster| cluster.is_new);
    comparison
        .mapped_at_any_time()
        .filter(|_| applies)
        .filter_map(|mapped| hidden(comparison, mapped))
        .collect()
}

fn hidden(comparison: &Comparison, mapped: &Entry) -> Option<Finding> {
    let Comparison {
        policy,
        write,
        was,
        will_be,
        ..
    } = comparison;
    let now = will_be.resolve(&mapped.principal);
    let entry = now.entry().filter(|_| !now.is_void())?;
    let (then, is_stored) = (
        was.resolve(&mapped.principal),
        entry.freshness == Freshness::Stored,
    );
    // A binding that goes costs the map's entry as much as one that is there already.
    let had = if is_stored {
        will_be.supposing(mapped)
    } else {
        was.supposing(mapped)
    };
    let loss = had
        .real_losses(&now)
        .into_iter()
        .min_by_key(|loss| (!loss.is_vital(), !loss.is_certain))?;
    let earlier = then
        .entry()
        .map(|_| had.real_losses(&then))
        .unwrap_or_default();
    let is_no_worse = earlier
        .iter()
        .any(|earlier| earlier.of == loss.of && earlier.is_certain);
    let (rule, severity, why) = match (loss.is_vital(), loss.is_certain) {
        // Nothing changes, and an entry that does not concern this change is for `doctor`.
        _ if entry.origin == IN_EKS && is_no_worse => return None,
        (true, true) => (
            Rule::AccessEntryDemotes,
            Severity::error_if(!is_no_worse),
            loss.words,
        ),
        _ if is_stored && then.has_the_same_as(&now) => return None,
        (true, false) => (
            Rule::AccessEntryDemotes,
            Severity::Warning,
            "it is not known to grant as much".to_owned(),
        ),
        (false, false) => (
            Rule::AccessEntryHides,
            Severity::Warning,
            "its groups or its username are unknown until apply".to_owned(),
        ),
        _ if is_stored || earlier.contains(&loss) => return None,
        _ if loss.of == Lost::Groups && policy.pinned_by(&now).is_some() => {
            (Rule::AccessEntryDemotes, Severity::Error, loss.words)
        }
        _ => (Rule::AccessEntryHides, Severity::Warning, loss.words),
    };
    let standing = match (had.node.is_granted(), had.admin.is_granted()) {
        (true, _) => ", which makes it a node,",
        (false, true) => ", which makes it an admin,",
        (false, false) => ",",
    };
    let (lead, origin, advice) = match write
        .after
        .cluster()
        .filter(|_| entry.freshness == Freshness::ByEks)
    {
        Some(cluster) => (
            "The access entry that EKS makes",
            &cluster.origin,
            "Give whoever needs the rest a role of their own first.",
        ),
        None => (
            "An access entry",
            &entry.origin,
            "Give the access entry the same rights.",
        ),
    };
    let message = format!(
        "{lead} hides the aws-auth entry of {}{standing} and {why}.",
        shown(&mapped.arn)
    );
    Some(comparison.weighed(
        &had,
        Finding::new(rule, message).at(origin).rated(severity),
        advice,
    ))
}
