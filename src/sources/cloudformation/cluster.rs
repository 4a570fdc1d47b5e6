//! Sorts resources by the cluster that they belong to, and makes one proposal for each cluster.

use std::collections::BTreeMap;

use anyhow::{Result, bail};

use super::deployment::Resource;
use super::lifecycle::{Departure, Fate};
use super::names::Names;
use super::resource_type::{ResourceType, flag};
use super::unknown::{Doubt, is_known};
use super::{eks, kubectl, not_read};
use crate::access::{BeforeAfter, Circumstance, Deletion, Fact, Facts, IamArn, Map, Proposal};
use crate::text::{listed, shown};

pub const GET_RESOURCES: &str = "Save the output of aws cloudformation list-stack-resources \
    --stack-name STACK, and pass it as --resources.";

/// One cluster, with all that the change does in it. The cluster itself may be in no template.
#[derive(Default)]
pub struct ClusterChange<'a> {
    /// This may hold markers.
    name: &'a str,
    fates: Vec<Fate<'a>>,
}

pub fn by_cluster<'a>(fates: &[Fate<'a>]) -> Vec<ClusterChange<'a>> {
    let mut clusters: BTreeMap<(&str, &str), ClusterChange> = BTreeMap::new();
    for &fate in fates {
        let resource = fate.resource();
        let is_idle_manifest = resource.resource_type == ResourceType::CdkManifest
            && !fate
                .sides()
                .iter()
                .flatten()
                .any(|side| side.manifest.bears_on_access());
        let name = match resource.resource_type.cluster_property() {
            _ if is_idle_manifest => continue,
            Some(path) => resource.text(path).unwrap_or_default(),
            None if resource.resource_type.is_cluster() => &resource.name,
            None => continue,
        };
        let cluster = clusters.entry((name, &resource.environment)).or_default();
        cluster.name = name;
        cluster.fates.push(fate);
    }
    clusters.into_values().collect()
}

impl<'a> ClusterChange<'a> {
    /// Its name, or its logical ID if CloudFormation chooses the name.
    pub fn label(&self, names: &Names) -> String {
        let cluster = match self.cluster_fates().next() {
            Some(fate) if !is_known(self.name) => fate.resource(),
            _ => return names.spell(self.name),
        };
        // The logical IDs of nested stacks are long, and say little.
        let mut label = match cluster.address.split_once('.') {
            Some((stack, _)) => format!("{stack}.{}", cluster.logical_id),
            None => cluster.logical_id.clone(),
        };
        if self.is_new() {
            label.push_str(" (new)");
        }
        label
    }

    pub fn known_name(&self) -> Option<&str> {
        is_known(self.name).then_some(self.name)
    }

    fn cluster_fates(&self) -> impl Iterator<Item = Fate<'a>> {
        let fates = self.fates.iter().copied();
        fates.filter(|fate| fate.resource().resource_type.is_cluster())
    }

    /// Whether this change creates it, and nothing had its name before.
    pub fn is_new(&self) -> bool {
        eks::is_new_cluster(&self.fates)
    }

    /// The facts hold no IAM yet, since that is the same for all clusters.
    pub fn proposal(&self, live: &Facts, names: &Names) -> Result<Proposal> {
        let is_deleted = self
            .cluster_fates()
            .any(|fate| matches!(fate, Fate::Deleted(_)));
        let fates = if is_deleted {
            self.fates
                .iter()
                .flat_map(|fate| in_a_deleted_cluster(*fate))
                .collect()
        } else {
            self.fates.clone()
        };
        let manifests: Vec<Fate> = fates
            .iter()
            .copied()
            .filter(|fate| fate.resource().resource_type == ResourceType::CdkManifest)
            .collect();

        let share = eks::share(&fates, names, live.cluster());
        let deployed_map = kubectl::deployed_map(&manifests, names);
        if live.map.is_whole() {
            let mapped = deployed_map
                .seen()
                .into_iter()
                .flat_map(|map| map.grants.principals());
            ensure_comparable(mapped.map(|(_, entry)| IamArn::new(&entry.arn)), names)?;
        }
        if live.eks.seen().is_some() {
            let entries = share.eks.before.entries().map(|entry| &entry.principal);
            let roles = share.eks.before.compute.iter().map(|compute| &compute.role);
            ensure_comparable(entries.chain(roles).flatten().cloned(), names)?;
        }
        let map = if self.is_new() {
            Fact::whole(Map::default())
        } else if live.map.is_whole() || deployed_map.seen().is_none() {
            live.map.clone()
        } else {
            deployed_map
        };
        let eks = live.eks.around(&share.eks);
        let rbac = kubectl::rbac(&live.rbac, &manifests);
        let side = |eks, rbac| Facts {
            map: map.clone(),
            eks,
            rbac,
            ..live.clone()
        };
        let mut states =
            BeforeAfter::new(side(eks.before, rbac.before), side(eks.after, rbac.after));

        let mut proposal = Proposal {
            cluster_name: self.known_name().map(str::to_owned),
            circumstances: self.deletions(names),
            // Whatever is made in a cluster refers to it, and so waits for its update.
            updates_cluster_first: true,
            ..Proposal::default()
        };
        if is_deleted {
            // What goes with the cluster is not lost apart from it.
            states.after.rbac = states.before.rbac.clone();
        } else {
            let changes = kubectl::play_map(&manifests, &mut states, names);
            proposal.writes = changes.writes;
            proposal.circumstances.extend(share.circumstances);
            proposal.circumstances.extend(changes.circumstances);
            proposal
                .circumstances
                .extend(self.unmatched_entries(&states.after, live, names));
        }
        proposal.states = states;
        Ok(proposal)
    }

    fn deletions(&self, names: &Names) -> Vec<(String, Circumstance)> {
        let mut deletions = Vec::new();
        for fate in self.cluster_fates() {
            let (Fate::Deleted(departure) | Fate::Retained(departure)) = fate else {
                continue;
            };
            let is_retained = matches!(fate, Fate::Retained(_));
            let has_namesake = self
                .cluster_fates()
                .any(|it| matches!(it, Fate::Created(_)));
            let reason = match departure.successor {
                None if is_retained => continue,
                _ if has_namesake => Some(
                    "The new cluster has the same name, so creating it will fail and the stack will roll back.",
                ),
                Some(_) if is_retained => Some(
                    "UpdateReplacePolicy keeps the old cluster, but the stack moves to a new, empty one.",
                ),
                Some(_) => None,
                None => {
                    Some("Its logical ID is no longer in the stack, so CloudFormation deletes it.")
                }
            };
            let deletion = Deletion {
                name: self.label(names),
                is_replacement: departure.successor.is_some(),
                forced_by: forcing_properties(departure),
                reason: reason.map(str::to_owned),
            };
            let origin = departure.resource.origin.clone();
            deletions.push((origin, Circumstance::ClusterDeleted(deletion)));
        }
        deletions
    }

    /// A new entry hides its principal's mapping. If we cannot tell who that is, we cannot tell
    /// what it hides.
    fn unmatched_entries(
        &self,
        after: &Facts,
        live: &Facts,
        names: &Names,
    ) -> Vec<(String, Circumstance)> {
        let mut found = Vec::new();
        if !after.map_may_count() || after.mapped().count() == 0 {
            return found;
        }
        for fate in &self.fates {
            let Fate::Created(entry) = fate else {
                continue;
            };
            let arn = entry.property("PrincipalArn");
            let principal = names.principal(arn.as_str().unwrap_or_default());
            if after.mapped().get(&principal.key()).is_some() {
                continue;
            }
            let advice = match names.doubtful(arn, Doubt::Input) {
                Some(unknown) if unknown.doubt == Doubt::Input => not_read::advice(unknown),
                None if live.map.is_whole() && names.lacks_deployed_arn(&principal) => {
                    GET_RESOURCES.to_owned()
                }
                _ => continue,
            };
            let circumstance = Circumstance::NotRead {
                what: format!(
                    "The ARN of {principal} is not known, so this entry may hide a mapping in aws-auth."
                ),
                advice: Some(advice),
            };
            found.push((entry.origin.clone(), circumstance));
        }
        found
    }
}

/// Nothing outlives its cluster, whatever its policies say.
fn in_a_deleted_cluster(fate: Fate) -> Option<Fate> {
    match fate {
        Fate::Created(new) if new.resource_type.is_cluster() => None,
        _ => fate.before().map(|resource| {
            Fate::Deleted(Departure {
                resource,
                successor: None,
            })
        }),
    }
}

/// Each replacing property that differs, with its old value if that is a flag.
fn forcing_properties(departure: Departure) -> Vec<(String, Option<bool>)> {
    let Some(successor) = departure.successor else {
        return Vec::new();
    };
    let resource_type = departure.resource.resource_type;
    let mut forcing = Vec::new();
    for path in resource_type.replacing_properties() {
        let value = |resource: &Resource| resource_type.replacing_value(&resource.properties, path);
        let old = value(departure.resource);
        if old != value(successor) {
            forcing.push(((*path).to_owned(), flag(&old)));
        }
    }
    forcing
}

/// The cluster knows its principals by ARN, so each one under a logical ID would seem to be lost.
fn ensure_comparable(deployed: impl Iterator<Item = IamArn>, names: &Names) -> Result<()> {
    let unmatched: Vec<IamArn> = deployed.filter(|it| names.lacks_deployed_arn(it)).collect();
    if unmatched.is_empty() {
        return Ok(());
    }
    let advice = if unmatched.iter().any(IamArn::is_logical_id) {
        GET_RESOURCES
    } else {
        "Pass --parameter AWS::AccountId=ACCOUNT."
    };
    bail!(
        "the templates do not give the ARN of {}, so they cannot be compared with the cluster. {advice}",
        listed(unmatched.iter().map(IamArn::as_str), 5)
    )
}

/// The position of the cluster that live facts describe. `name` is that cluster's, if it is known.
pub fn live_cluster(
    clusters: &[ClusterChange],
    name: Option<&str>,
    names: &Names,
) -> Result<Option<usize>> {
    let existing = || clusters.iter().enumerate().filter(|(_, it)| !it.is_new());
    if name.is_some()
        && let Some((position, _)) = existing().find(|(_, it)| it.known_name() == name)
    {
        return Ok(Some(position));
    }
    let labels = || listed(existing().map(|(_, cluster)| cluster.label(names)), 5);
    let candidates: Vec<usize> = existing()
        .filter(|(_, cluster)| name.is_none() || cluster.known_name().is_none())
        .map(|(position, _)| position)
        .collect();
    match (candidates.as_slice(), name) {
        ([only], _) => Ok(Some(*only)),
        ([], Some(name)) if existing().next().is_some() => bail!(
            "the templates are for the cluster {}, and the live facts are from {}",
            labels(),
            shown(name)
        ),
        ([], _) => Ok(None),
        _ => bail!(
            "the templates hold several clusters ({}), and nothing shows which one the live facts \
             are from. Check one stack's template at a time",
            labels()
        ),
    }
}
