//! Works out who lacks an access entry when a cluster switches to `API` mode. The switch turns the
//! map off for good, so whoever has no entry by then is out.

use super::proposed::ProposedChange;
use crate::access::{
    AccessEntry, AuthMode, Cluster, Freshness, Loss, Lost, NodeKind, Obstacle, Principal,
};
use crate::aws_auth::Entry;

pub const SWITCH: &str = "The mode goes to API, which switches aws-auth off and cannot be undone.";

/// What one principal of the map lacks at the switch.
pub struct Gap<'a> {
    pub mapped: &'a Entry,
    pub lost: Lost,
    /// It is false if the principal is not protected, or if EKS makes its entry unasked.
    pub is_protected_loss: bool,
    pub why: String,
}

/// The cluster, if it exists already and this change switches it to `API`.
pub fn switching_cluster<'a>(change: &ProposedChange<'a>) -> Option<&'a Cluster> {
    let before = change.write.before;
    let after = change.write.after;
    if before.cluster().is_some() && before.map_may_count() && !after.map_may_count() {
        after.cluster()
    } else {
        None
    }
}

/// An entry that leaves the map in the same change counts too, since destroying the map proves
/// nothing about it.
pub fn gaps<'a>(change: &ProposedChange<'a>) -> Vec<Gap<'a>> {
    change
        .mapped_at_any_time()
        .filter_map(|mapped| gap(change, mapped))
        .collect()
}

fn gap<'a>(change: &ProposedChange<'a>, mapped: &'a Entry) -> Option<Gap<'a>> {
    let key = &mapped.principal;
    let by_map = change.was.supposing(mapped);
    if by_map.is_seen_to_fail() || change.retires_node_role(key) {
        return None;
    }
    let now = change.was.resolve(key);
    let afterwards = change.will_be.resolve(key);
    let is_protected = change.policy.protects(&by_map);
    let gap = |is_protected_loss: bool, why: &str| Gap {
        mapped,
        lost: change.policy.at_stake(&by_map).unwrap_or(Lost::Login),
        is_protected_loss,
        why: why.to_owned(),
    };

    if afterwards.obstacle == Some(Obstacle::EntryIsOlder) {
        let why = "its access entry is older than the principal, so it lets nobody in";
        return Some(gap(is_protected, why));
    }
    let entry = afterwards
        .entry()
        .filter(|entry| entry.freshness != Freshness::ByEks);
    let losses = by_map.real_losses(&afterwards);
    if entry.is_some()
        && let Some(loss) = certain_vital_loss(&losses)
    {
        return Some(gap(true, &loss.words));
    }

    let lacks_an_entry_now =
        now.entry().is_none() || certain_vital_loss(&by_map.real_losses(&now)).is_some();
    let entry_comes_too_late = change.proposal.updates_cluster_first
        && change.before.get(key).is_some()
        && (lacks_an_entry_now || entry.is_some_and(AccessEntry::is_being_made));
    if entry.is_some() && !entry_comes_too_late {
        // An entry that is known to grant less has hidden the map's since it was made, so the switch
        // changes nothing for it.
        let doubt = losses.iter().find(|loss| !loss.is_certain)?;
        let is_protected_loss = change.policy.guards_against(&by_map, doubt.of);
        let why = "what its access entry grants is not known";
        return Some(gap(is_protected_loss, why));
    }

    if let Some(why) = why_eks_makes_the_entry(change, &by_map) {
        return Some(gap(false, why));
    }
    let why = why_it_has_no_entry(change, &by_map, entry, entry_comes_too_late);
    if is_protected {
        return Some(gap(true, &why));
    }
    let why = format!("{why}; it is not known to be a node or an admin");
    Some(gap(false, &why))
}

fn certain_vital_loss(losses: &[Loss]) -> Option<&Loss> {
    losses
        .iter()
        .find(|loss| loss.is_vital() && loss.is_certain)
}

fn why_eks_makes_the_entry(change: &ProposedChange, by_map: &Principal) -> Option<&'static str> {
    let before = change.write.before;
    // With entries on and all of them in sight, one that EKS made would be among them.
    if !before.may_have_unseen_entries() && before.mode() != Some(AuthMode::ConfigMap) {
        return None;
    }
    // Only EKS writes Fargate's entries into the map, so their shape is proof enough.
    let is_managed = by_map.lets_in(NodeKind::Fargate) == Some(true)
        || change.write.after.compute_with(&by_map.key).is_some();
    if is_managed && !by_map.is_admin() {
        Some("EKS makes entries for managed node groups and Fargate profiles on its own")
    } else if change.was.creator(&by_map.key).is_some() {
        Some("EKS makes the creator's entry on its own")
    } else {
        None
    }
}

fn why_it_has_no_entry(
    change: &ProposedChange,
    by_map: &Principal,
    entry: Option<&AccessEntry>,
    entry_comes_too_late: bool,
) -> String {
    if entry.is_none() {
        let eks = change.write.after.eks.seen();
        let declared = eks.map_or(&[][..], |eks| eks.entries_of(Some(&by_map.key)));
        if declared.iter().any(|new| new.freshness == Freshness::New) {
            return "EKS will refuse its access entry".to_owned();
        }
        if change.unknown_entries.is_empty() {
            return format!("it has no {}", change.vocabulary().access_entry);
        }
        if !entry_comes_too_late {
            return "no access entry is known to be its own".to_owned();
        }
    }
    if change.write.before.mode() == Some(AuthMode::ConfigMap) {
        return "it has no access entry yet".to_owned();
    }
    "its access entry, or that entry's policy, does not exist yet, and the change updates the cluster first".to_owned()
}
