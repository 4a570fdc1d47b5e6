//! A change that wipes out entries which were not seen may take anyone's access away.

use super::Rule;
use crate::access::{Circumstance, Topic};
use crate::aws_auth::Key;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::gate::ProposedChange;
use crate::rules::gate::api_switch::{SWITCH, switching_cluster};
use crate::rules::severity::Severity;
use crate::text::{listed, shown};

pub const RULE: Definition = Definition {
    name: "live_map_not_known",
    family: Family::Change,
    severity: Severity::Error,
    meaning: "The change overwrites or switches off a map that was not seen.",
    detail: "It overwrites a key or switches an existing cluster to API, and does not show the \
        entries that are there now. It is a warning on a new cluster, in API mode, and where \
        a resource only shares a field manager.",
    remedy: "Pass --live, or the live map with --aws-auth FILE.",
    checks: &[
        Check::Change(when_written),
        Check::ChangeInPlace(when_switched_off),
    ],
};

fn when_written(change: &ProposedChange) -> Vec<Finding> {
    let write = change.write;
    // In these cases the map holds no entry that would still count afterwards.
    let map_is_moot = write.destroys_cluster()
        || !write.before.map_may_count()
        || write.after.cluster().is_some_and(|cluster| cluster.is_new);
    let mut findings = Vec::new();
    for (origin, circumstance) in &change.proposal.circumstances {
        let finding = match circumstance {
            Circumstance::OverwritesUnseen(keys) => {
                let message = format!(
                    "It overwrites {}, and the entries that are there now were not seen.",
                    listed(keys.iter().map(|key| key.name()), 2)
                );
                let is_grave = !map_is_moot && !is_all_unknown(change, origin, keys);
                Finding::new(Rule::LiveMapNotKnown, message)
                    .rated(Severity::error_if(is_grave))
                    .without_seeing([Topic::Map])
            }
            Circumstance::UnseenOwner { manager } => {
                let message = format!(
                    "It applies as field manager \"{}\", which wipes the map's data if another resource uses that name too.",
                    shown(manager)
                );
                let remedy =
                    "Give it a field_manager of its own, or pass --live to see who owns the data.";
                Finding::new(Rule::LiveMapNotKnown, message)
                    .rated(Severity::Warning)
                    .remedied(remedy)
            }
            _ => continue,
        };
        findings.push(finding.at(origin));
    }
    findings
}

/// Only the webhook can judge content that is unknown until apply, so seeing the map would not help.
fn is_all_unknown(change: &ProposedChange, resource: &str, overwritten: &[Key]) -> bool {
    let circumstances = change.proposal.circumstances.iter();
    circumstances
        .filter(|(origin, _)| origin == resource)
        .any(|(_, circumstance)| match circumstance {
            Circumstance::UnknownContent { keys, .. } => overwritten
                .iter()
                .all(|key| keys.iter().any(|unknown| unknown == key.name())),
            _ => false,
        })
}

fn when_switched_off(change: &ProposedChange) -> Vec<Finding> {
    let Some(cluster) = switching_cluster(change) else {
        return Vec::new();
    };
    let before = change.write.before;
    let unseen = match (before.knows(Key::Roles), before.knows(Key::Users)) {
        (true, true) => return Vec::new(),
        (true, false) => "mapUsers",
        (false, true) => "mapRoles",
        (false, false) => "The map",
    };
    let message = format!("{SWITCH} {unseen} was not seen, so anyone in it may lose access.");
    vec![
        Finding::new(Rule::LiveMapNotKnown, message)
            .at(&cluster.origin)
            .without_seeing([Topic::Map]),
    ]
}
