//! A cluster is its name and its region.

use std::collections::{BTreeSet, HashMap};

use super::aws::cluster_name;
use super::resource::{Resource, ResourceKind, text};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClusterPlace<'a> {
    pub name: Option<&'a str>,
    pub region: Option<&'a str>,
    /// Only where no region is shown, and nothing else tells two clusters of one name apart.
    pub provider: Option<&'a str>,
}

impl ClusterPlace<'_> {
    /// Whether nothing that both know tells them apart.
    pub fn may_be(&self, other: &Self) -> bool {
        let agrees = |own: Option<&str>, theirs: Option<&str>| {
            own.zip(theirs).is_none_or(|(own, theirs)| own == theirs)
        };
        agrees(self.name, other.name)
            && agrees(self.region, other.region)
            && agrees(self.provider, other.provider)
    }

    pub fn described(&self) -> Option<String> {
        Some(
            self.region
                .or(self.provider)
                .map_or(self.name?.to_owned(), |region| {
                    format!("{} ({region})", self.name.unwrap_or_default())
                }),
        )
    }
}

/// The provider shows it on each resource from version 6. Before that, only ARNs and its own configuration do.
fn own_region(resource: &Resource) -> Option<&str> {
    let shown_by = |values| {
        let in_arn = |pointer| text(values, pointer)?.split(':').nth(3);
        text(values, "/region")
            .or_else(|| in_arn("/arn"))
            .or_else(|| in_arn("/access_entry_arn"))
            .filter(|region| !region.is_empty())
    };
    shown_by(&resource.change.before)
        .or_else(|| shown_by(&resource.change.after))
        .or(resource.provider_region.as_deref())
}

/// Each resource's, and then the distinct clusters that the plan manages something of.
pub fn places<'a>(resources: &[&'a Resource]) -> (Vec<ClusterPlace<'a>>, Vec<ClusterPlace<'a>>) {
    let by_provider: HashMap<&str, &str> = resources
        .iter()
        .filter_map(|own| Some((own.provider.as_deref()?, own_region(own)?)))
        .collect();
    let mut makers: HashMap<_, BTreeSet<&str>> = HashMap::new();
    for own in resources.iter().filter(|own| {
        matches!(own.kind, ResourceKind::Cluster | ResourceKind::AccessEntry) && !own.is_data_source
    }) {
        makers
            .entry((cluster_name(own), text(&own.change.after, "/principal_arn")))
            .or_default()
            .extend(
                own.provider
                    .as_deref()
                    .filter(|_| !own.change.after.is_null()),
            );
    }
    let made_twice: BTreeSet<Option<&str>> = makers
        .iter()
        .filter(|(_, providers)| providers.len() > 1)
        .map(|((name, _), _)| *name)
        .collect();
    let place = |resource: &&'a Resource| {
        let (name, provider) = (cluster_name(resource), resource.provider.as_deref());
        let region = own_region(resource).or_else(|| by_provider.get(provider?).copied());
        ClusterPlace {
            name,
            region,
            provider: provider.filter(|_| made_twice.contains(&name)),
        }
    };
    let each: Vec<ClusterPlace> = resources.iter().map(place).collect();
    let managed: BTreeSet<ClusterPlace> = each
        .iter()
        .zip(resources)
        .filter(|(_, resource)| !resource.is_data_source)
        .map(|(place, _)| *place)
        .collect();
    // The best described of those that may be one cluster stands for them.
    let mut distinct: Vec<ClusterPlace> = Vec::new();
    for place in managed.into_iter().rev() {
        if !distinct.iter().any(|other| other.may_be(&place)) {
            distinct.insert(0, place);
        }
    }
    (each, distinct)
}
