//! An access entry may be all that lets a role's nodes in, and nothing in the cluster guards it.

use super::wording::SUPPLY_THE_MAP;
use crate::access::{AccessEntry, Lost, NodeKind, PrincipalDiff, Topic};
use crate::rules::comparison::Comparison;
use crate::rules::finding::Finding;
use crate::rules::list::{Rule, Severity};
use crate::text::shown;

const KEEP: &str = "Keep the entry until those nodes are gone.";

pub fn findings(comparison: &Comparison) -> Vec<Finding> {
    comparison
        .shifts
        .iter()
        .filter_map(|shift| finding(comparison, shift))
        .collect()
}

fn finding(comparison: &Comparison, shift: &PrincipalDiff) -> Option<Finding> {
    let (PrincipalDiff { before, after }, facts) = (shift, comparison.write.after);
    // A role that goes or is made again has a finding of its own.
    let old = before.entry().filter(|_| !after.is_void())?;
    let by_unknown_mode = before.is_node() && after.map_entry().is_some() && facts.mode().is_none();
    let doubt =
        |rest: &str, advice: &str| (false, format!("is destroyed{rest}"), advice.to_owned());
    let may_serve =
        |entry: &AccessEntry| entry.entry_type.is_none() || entry.entry_type == old.entry_type;
    let (is_certain, fate, advice) = match (shift.loss_of(Lost::Node), after.entry()) {
        (None, _) if by_unknown_mode => doubt(
            ", and aws-auth helps only if the mode is not API",
            "To show the mode, pass --aws or add an aws_eks_cluster data source.",
        ),
        (None, _) => return None,
        (Some(loss), Some(_)) if !loss.is_certain => (
            false,
            "changes to one that is not known to serve them".to_owned(),
            KEEP.to_owned(),
        ),
        // The rule about hidden entries reports it.
        (Some(_), Some(_))
            if after
                .mapped
                .is_some_and(|mapped| comparison.will_be.supposing(mapped).is_node()) =>
        {
            return None;
        }
        (Some(loss), Some(_)) => (
            true,
            format!("changes, so that {}", loss.words),
            KEEP.to_owned(),
        ),
        _ if facts.accepted_entries(None).any(may_serve) => doubt(
            ", though a new entry whose principal is unknown until apply may replace it",
            "Apply that one first.",
        ),
        _ if after.unseen.contains(&Topic::Map) && before.node_kind() != NodeKind::AutoMode => {
            doubt(", though aws-auth may still let them in", SUPPLY_THE_MAP)
        }
        _ => (
            true,
            "is destroyed, and nothing else lets them in".to_owned(),
            KEEP.to_owned(),
        ),
    };
    let message = format!(
        "The nodes of {} get in by its {} access entry. That {fate}.",
        shown(before.arn()),
        old.entry_type.as_ref()?
    );
    let finding = Finding::new(Rule::NodeAccessEntryLost, message)
        .at(&old.origin)
        .rated(Severity::error_if(is_certain));
    Some(comparison.weighed(before, finding, &advice))
}
