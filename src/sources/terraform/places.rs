//! Tells the clusters of a plan apart, by their names and regions.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use super::kind::ResourceKind;
use super::resource::{Resource, text};

/// What is known of which cluster something belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClusterPlace<'a> {
    pub name: Option<&'a str>,
    pub region: Option<&'a str>,
    /// The provider configuration, where nothing else tells two clusters of one name apart.
    pub provider: Option<&'a str>,
}

impl<'a> ClusterPlace<'a> {
    /// Reads the name that the AWS CLI or eksctl gives to a cluster or a context in a kubeconfig.
    /// Any other name is the user's own, and shows nothing.
    pub fn of_context(context: &'a str) -> Option<Self> {
        let (name, region) = if let Some(host) = context.strip_suffix(".eksctl.io") {
            host.rsplit('@').next()?.rsplit_once('.')?
        } else {
            match context.split(':').collect::<Vec<_>>()[..] {
                ["arn", _, "eks", region, _, resource] => {
                    (resource.strip_prefix("cluster/")?, region)
                }
                _ => return None,
            }
        };
        Some(Self {
            name: Some(name),
            region: Some(region),
            provider: None,
        })
    }

    /// Whether nothing that both know tells them apart.
    pub fn may_be(&self, other: &Self) -> bool {
        let agree = |first: Option<&str>, second: Option<&str>| {
            first.is_none() || second.is_none() || first == second
        };
        agree(self.name, other.name)
            && agree(self.region, other.region)
            && agree(self.provider, other.provider)
    }

    pub fn described(&self) -> Option<String> {
        let name = self.name?;
        Some(match self.region.or(self.provider) {
            Some(detail) => format!("{name} ({detail})"),
            None => name.to_owned(),
        })
    }
}

/// A resource of the EKS API, and the cluster that it belongs to.
pub struct Placed<'a> {
    pub resource: &'a Resource,
    pub place: ClusterPlace<'a>,
}

pub fn locate<'a>(resources: &[&'a Resource]) -> Vec<Placed<'a>> {
    let region_by_provider: HashMap<&str, &str> = resources
        .iter()
        .filter_map(|resource| Some((resource.provider.as_deref()?, stated_region(resource)?)))
        .collect();
    let shared_names = names_of_several_clusters(resources);
    let mut placed = Vec::new();
    for &resource in resources {
        let name = cluster_name(resource);
        let provider = resource.provider.as_deref();
        let place = ClusterPlace {
            name,
            region: stated_region(resource).or_else(|| region_by_provider.get(provider?).copied()),
            provider: if shared_names.contains(&name) {
                provider
            } else {
                None
            },
        };
        placed.push(Placed { resource, place });
    }
    placed
}

/// Lists the clusters that the plan manages something of. Where several places may be one cluster,
/// the best described stands for them.
pub fn distinct_clusters<'a>(placed: &[Placed<'a>]) -> Vec<ClusterPlace<'a>> {
    let managed: BTreeSet<ClusterPlace> = placed
        .iter()
        .filter(|item| !item.resource.is_data_source)
        .map(|item| item.place)
        .collect();
    let mut distinct: Vec<ClusterPlace> = Vec::new();
    for place in managed.into_iter().rev() {
        if !distinct.iter().any(|other| other.may_be(&place)) {
            distinct.push(place);
        }
    }
    distinct.reverse();
    distinct
}

fn cluster_name(resource: &Resource) -> Option<&str> {
    let pointer = if resource.kind == ResourceKind::Cluster {
        "/name"
    } else {
        "/cluster_name"
    };
    text(&resource.change.before, pointer).or(text(&resource.change.after, pointer))
}

/// From version 6, the provider shows the region on each resource. Before that, only ARNs and the
/// provider's own configuration do.
fn stated_region(resource: &Resource) -> Option<&str> {
    region_in(&resource.change.before)
        .or_else(|| region_in(&resource.change.after))
        .or(resource.provider_region.as_deref())
}

fn region_in(values: &Value) -> Option<&str> {
    let in_arn = |pointer| text(values, pointer)?.split(':').nth(3);
    text(values, "/region")
        .or_else(|| in_arn("/arn"))
        .or_else(|| in_arn("/access_entry_arn"))
        .filter(|region| !region.is_empty())
}

/// Two providers cannot both make one cluster, or one principal's entry in it. Where they seem to,
/// two clusters share that name.
fn names_of_several_clusters<'a>(resources: &[&'a Resource]) -> BTreeSet<Option<&'a str>> {
    let mut makers: HashMap<_, BTreeSet<&str>> = HashMap::new();
    for resource in resources {
        let is_unique_in_eks = matches!(
            resource.kind,
            ResourceKind::Cluster | ResourceKind::AccessEntry
        );
        if is_unique_in_eks && !resource.is_data_source && !resource.change.after.is_null() {
            let principal = text(&resource.change.after, "/principal_arn");
            makers
                .entry((cluster_name(resource), principal))
                .or_default()
                .extend(resource.provider.as_deref());
        }
    }
    makers
        .into_iter()
        .filter(|(_, providers)| providers.len() > 1)
        .map(|((name, _), _)| name)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::ClusterPlace;

    #[test]
    fn only_names_that_aws_tools_generate_show_a_cluster() {
        let read = |context| ClusterPlace::of_context(context)?.described();
        for context in [
            "arn:aws:eks:eu-west-1:111122223333:cluster/prod",
            "prod.eu-west-1.eksctl.io",
            "pat@example.com@prod.eu-west-1.eksctl.io",
        ] {
            assert_eq!(read(context).as_deref(), Some("prod (eu-west-1)"));
        }
        assert_eq!(read("prod"), None);
    }
}
