//! An access entry may be all that lets a role's nodes in, and nothing in the cluster guards it.

use super::Rule;
use crate::access::{Lost, NodeKind, PrincipalDiff, Topic};
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::gate::{ProposedChange, unseen_map};
use crate::rules::remedy::Edit;
use crate::rules::severity::Severity;
use crate::text::shown;

pub const RULE: Definition = Definition {
    name: "node_access_entry_lost",
    family: Family::Change,
    severity: Severity::Error,
    meaning: "A node role loses the access entry or the policy that lets its nodes in.",
    detail: "The entry is destroyed or gets another type, or loses its Auto Mode policy. It \
        blocks until the map is seen to let the nodes in, and is a warning if the map does \
        and the mode is not known. A role that goes too is passed only if nothing uses it.",
    remedy: "Keep the entry until those nodes are gone, or approve the loss. --live and \
        --aws-auth show the map.",
    checks: &[Check::ChangeInPlace(findings)],
};

const KEEP: &str = "Keep the entry until those nodes are gone.";

fn findings(change: &ProposedChange) -> Vec<Finding> {
    change
        .diffs()
        .iter()
        .filter_map(|diff| finding(change, diff))
        .collect()
}

fn finding(change: &ProposedChange, diff: &PrincipalDiff) -> Option<Finding> {
    let PrincipalDiff { before, after } = diff;
    let entry = before.entry()?;
    let entry_type = entry.entry_type.as_ref()?;
    // Where the role goes or changes under an entry that stays, the entry is not the cause.
    let is_about_the_role = after.entry().is_some() && after.is_unusable();
    if is_about_the_role || change.retires_node_role(&before.key) {
        return None;
    }
    let that_entry = |fate: &str| {
        let message = format!(
            "The nodes of {} get in by its {entry_type} access entry. That {fate}.",
            shown(before.arn())
        );
        Finding::new(Rule::NodeAccessEntryLost, message)
            .loss(before.arn(), Lost::Node)
            .at(&entry.origin)
    };

    let Some(loss) = diff.loss_of(Lost::Node) else {
        let falls_back_on_the_map = before.is_node() && after.map_entry().is_some();
        if falls_back_on_the_map && change.write.after.mode().is_none() {
            let finding =
                that_entry("is destroyed, and aws-auth helps only if the mode is not API");
            return Some(
                finding
                    .rated(Severity::Warning)
                    .remedied(Edit::StateTheMode),
            );
        }
        return None;
    };
    let mut unknown_entries = change.unknown_entries.iter();
    let may_be_replaced =
        unknown_entries.any(|new| new.entry_type.is_none() || new.entry_type == entry.entry_type);
    // The map cannot give Auto Mode the policy that it needs.
    let map_may_help = unseen_map(after).is_some()
        && !after.is_unusable()
        && before.node_kind() != NodeKind::AutoMode;

    Some(if after.entry().is_some() && loss.is_certain {
        that_entry(&format!("changes, so that {}", loss.words)).remedied(KEEP)
    } else if after.entry().is_some() {
        that_entry("changes to one that is not known to serve them").remedied(KEEP)
    } else if may_be_replaced {
        that_entry("is destroyed, though a new entry whose principal is unknown until apply may replace it")
            .remedied("Apply that one first.")
    } else if map_may_help {
        that_entry("is destroyed, and aws-auth was not seen to let them in")
            .without_seeing([Topic::Map])
            .remedied(KEEP)
    } else {
        that_entry("is destroyed, and nothing else lets them in").remedied(KEEP)
    })
}
