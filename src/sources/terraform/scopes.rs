//! Sorts a plan's resources by the cluster that they belong to.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::aws::block;
use super::places::{ClusterPlace, places};
use super::rbac::manages_rbac;
use super::resource::{Resource, ResourceKind, text};
use super::writer::Writer;
use crate::text::{listed, shown};

/// One cluster's share of a plan.
#[derive(Default)]
pub struct Scope<'a> {
    pub in_aws: Vec<&'a Resource>,
    pub writers: Vec<Writer<'a>>,
    pub rbac: Vec<&'a Resource>,
    /// Whether it is the cluster that `--live` or `--aws-auth` describes.
    pub is_supplied: bool,
    pub name: Option<String>,
    provider: Option<String>,
}

/// At least one.
pub fn scopes<'a>(
    resources: &'a [Resource],
    has_live_facts: bool,
    live: Option<ClusterPlace>,
) -> Result<Vec<Scope<'a>>> {
    let mut scopes = writers_by_provider(resources);
    ensure!(
        !has_live_facts || scopes.len() <= 1,
        "it writes aws-auth through {} provider configurations, and --live, --aws or --aws-auth describes one cluster; plan each with -target",
        scopes.len()
    );
    let writing = scopes.len();
    add_rbac(&mut scopes, resources);
    if has_live_facts {
        if writing == 0 && scopes.len() != 1 {
            scopes.insert(0, Scope::default());
        }
        scopes
            .iter_mut()
            .take(1)
            .for_each(|scope| scope.is_supplied = true);
    }
    add_clusters(&mut scopes, resources, live)?;
    if scopes.is_empty() {
        scopes.push(Scope::default());
    }
    Ok(scopes)
}

/// A provider configuration stands for a cluster, and `kubernetes.x` and `kubectl.x` for the same one.
fn provider(resource: &Resource) -> Option<String> {
    resource
        .provider
        .as_ref()
        .map(|provider| provider.replacen("kubectl", "kubernetes", 1))
}

fn writers_by_provider(resources: &[Resource]) -> Vec<Scope<'_>> {
    let mut groups: BTreeMap<Option<String>, Vec<Writer>> = BTreeMap::new();
    for writer in resources.iter().filter_map(Writer::of) {
        groups
            .entry(provider(writer.resource))
            .or_default()
            .push(writer);
    }
    // A resource that has left the configuration names no provider.
    let orphans = groups.remove(&None).unwrap_or_default();
    let scope = |(provider, writers)| Scope {
        provider,
        writers,
        ..Scope::default()
    };
    let mut scopes: Vec<Scope> = groups.into_iter().map(scope).collect();
    match scopes.as_mut_slice() {
        [] if !orphans.is_empty() => scopes.push(scope((None, orphans))),
        [only] => only.writers.extend(orphans),
        _ => scopes.extend(
            orphans
                .into_iter()
                .map(|orphan| scope((None, vec![orphan]))),
        ),
    }
    scopes
}

fn add_rbac<'a>(scopes: &mut Vec<Scope<'a>>, resources: &'a [Resource]) {
    let mut managing: Vec<&Resource> = resources
        .iter()
        .filter(|resource| manages_rbac(resource))
        .collect();
    managing.sort_by_key(|resource| resource.provider.is_none());
    for resource in managing {
        let (provider, is_alone) = (provider(resource), scopes.len() == 1);
        let is_home = |scope: &&mut Scope| {
            scope.provider == provider
                || (is_alone && (provider.is_none() || scope.provider.is_none()))
        };
        match scopes.iter_mut().find(is_home) {
            Some(scope) => {
                scope.provider = scope.provider.take().or(provider);
                scope.rbac.push(resource);
            }
            None => scopes.push(Scope {
                provider,
                rbac: vec![resource],
                ..Scope::default()
            }),
        }
    }
}

fn add_clusters<'a>(
    scopes: &mut Vec<Scope<'a>>,
    resources: &'a [Resource],
    live: Option<ClusterPlace>,
) -> Result<()> {
    let in_eks: Vec<&Resource> = resources
        .iter()
        .filter(|resource| resource.kind.is_eks())
        .collect();
    let managed = || in_eks.iter().filter(|resource| !resource.is_data_source);
    let (each, clusters) = places(&in_eks);
    if let Some(live) = live.filter(|_| !clusters.is_empty()) {
        let (all, read) = (
            listed(clusters.iter().filter_map(ClusterPlace::described), 5),
            shown(&live.described().unwrap_or_default()),
        );
        let matching = clusters.iter().filter(|place| place.may_be(&live)).count();
        ensure!(
            matching > 0,
            "it is for the cluster {all}, and --aws read {read}; pass --cluster and --region"
        );
        ensure!(
            matching == 1,
            "it does not show which of {all} is {read}, which --aws read; plan each with -target"
        );
    }
    let is_switch = |resource: &&Resource| {
        let is_api = |values| {
            block(values, "access_config").and_then(|access| text(access, "/authentication_mode"))
                == Some("API")
        };
        resource.kind == ResourceKind::Cluster
            && resource.change.does("update")
            && is_api(&resource.change.after)
            && !is_api(&resource.change.before)
    };
    let switches = managed().filter(|resource| is_switch(resource)).count();
    let in_kubernetes = scopes.len();
    for place in &clusters {
        let is_own = |(resource, own): &(&&Resource, &ClusterPlace)| {
            own.may_be(place) && (own.name.is_some() || !resource.is_data_source)
        };
        let in_aws: Vec<&Resource> = in_eks
            .iter()
            .zip(&each)
            .filter(is_own)
            .map(|(resource, _)| *resource)
            .collect();
        let (name, is_live) = (
            place.described(),
            live.is_some_and(|live| place.may_be(&live)),
        );
        let cluster = in_aws
            .iter()
            .find(|resource| resource.kind == ResourceKind::Cluster && !resource.is_data_source);
        let is_only_switch = switches == 1 && cluster.is_some_and(is_switch);
        let is_home = |scope: &&mut Scope| {
            if live.is_some() && name.is_some() && (scope.is_supplied || is_live) {
                return scope.is_supplied && is_live;
            }
            let first = scope
                .writers
                .first()
                .map(|writer| writer.resource)
                .or(scope.rbac.first().copied());
            let module = first
                .map(Resource::top_module)
                .filter(|module| !module.is_empty());
            let is_obvious = clusters.len() == 1 && (in_kubernetes == 1 || scope.is_supplied);
            scope.in_aws.is_empty()
                && (is_obvious
                    || (scope.is_supplied && is_only_switch)
                    || (module.is_some() && module == cluster.map(|cluster| cluster.top_module())))
        };
        match scopes.iter_mut().take(in_kubernetes).find(is_home) {
            Some(scope) => (scope.in_aws, scope.name) = (in_aws, name),
            None => scopes.push(Scope {
                in_aws,
                name,
                ..Scope::default()
            }),
        }
    }
    Ok(())
}
