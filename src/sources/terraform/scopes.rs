//! Sorts a plan's resources by the cluster that they belong to.
//!
//! An EKS resource names its cluster. A Kubernetes resource names only its provider configuration,
//! so the two kinds are grouped apart, and then joined where the plan shows that they belong together.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::change::Action;
use super::instance::authentication_mode;
use super::places::{ClusterPlace, distinct_clusters, locate};
use super::rbac::manages_rbac;
use super::resource::Resource;
use super::writer::Writer;
use crate::access::AuthMode;
use crate::text::{listed, shown};

/// One cluster's share of a plan.
#[derive(Default)]
pub struct Scope<'a> {
    pub in_aws: Vec<&'a Resource>,
    pub writers: Vec<Writer<'a>>,
    pub rbac: Vec<&'a Resource>,
    /// This is the cluster that `--live`, `--aws` or `--aws-auth` describes.
    pub is_supplied: bool,
    /// A label for reports.
    pub name: Option<String>,
    pub name_in_eks: Option<&'a str>,
    provider: Option<String>,
}

impl Scope<'_> {
    /// The root module's call that holds its Kubernetes resources, if they are in a module.
    fn top_module(&self) -> Option<&str> {
        let first_writer = self.writers.first().map(|writer| writer.resource);
        first_writer.or(self.rbac.first().copied())?.top_module()
    }
}

/// Gives one scope for each cluster, and at least one.
pub fn scopes<'a>(
    resources: &'a [Resource],
    has_live_facts: bool,
    live_place: Option<ClusterPlace>,
) -> Result<Vec<Scope<'a>>> {
    let mut scopes = writers_by_provider(resources);
    ensure!(
        !has_live_facts || scopes.len() <= 1,
        "it writes aws-auth through {} provider configurations, and --live, --aws or --aws-auth \
         describes one cluster; plan each with -target",
        scopes.len()
    );
    let writes_the_map = !scopes.is_empty();
    add_rbac(&mut scopes, resources);
    if has_live_facts {
        if !writes_the_map && scopes.len() != 1 {
            scopes.insert(0, Scope::default());
        }
        if let Some(first) = scopes.first_mut() {
            first.is_supplied = true;
        }
    }
    add_clusters(&mut scopes, resources, live_place)?;
    if scopes.is_empty() {
        scopes.push(Scope::default());
    }
    Ok(scopes)
}

/// A provider configuration stands for a cluster, and `kubernetes.x` and `kubectl.x` stand for
/// the same one.
fn provider(resource: &Resource) -> Option<String> {
    let provider = resource.provider.as_ref()?;
    let (module, name) = provider.rsplit_once(':').unwrap_or(("", provider));
    let alias = name.split_once('.').map_or("", |(_, alias)| alias);
    Some(format!("{module}:{alias}"))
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
    let scope = |provider, writers| Scope {
        provider,
        writers,
        ..Scope::default()
    };
    let mut scopes: Vec<Scope> = groups
        .into_iter()
        .map(|(provider, writers)| scope(provider, writers))
        .collect();
    match scopes.as_mut_slice() {
        [] if !orphans.is_empty() => scopes.push(scope(None, orphans)),
        [only] => only.writers.extend(orphans),
        _ => scopes.extend(orphans.into_iter().map(|orphan| scope(None, vec![orphan]))),
    }
    scopes
}

fn add_rbac<'a>(scopes: &mut Vec<Scope<'a>>, resources: &'a [Resource]) {
    let mut managing: Vec<&Resource> = resources
        .iter()
        .filter(|resource| manages_rbac(resource))
        .collect();
    // Those that name no provider come last, so that they can join a scope that has one.
    managing.sort_by_key(|resource| resource.provider.is_none());
    for resource in managing {
        let provider = provider(resource);
        let is_only_scope = scopes.len() == 1;
        let home = scopes.iter_mut().find(|scope| {
            scope.provider == provider
                || (is_only_scope && (provider.is_none() || scope.provider.is_none()))
        });
        match home {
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
    live_place: Option<ClusterPlace>,
) -> Result<()> {
    let in_eks: Vec<&Resource> = resources
        .iter()
        .filter(|resource| resource.kind.is_eks())
        .collect();
    let placed = locate(&in_eks);
    let clusters = distinct_clusters(&placed);
    if let Some(live) = &live_place {
        ensure_one_is_live(&clusters, live)?;
    }
    let switch_count = in_eks
        .iter()
        .filter(|resource| switches_to_api(resource))
        .count();
    let kubernetes_scope_count = scopes.len();
    for place in &clusters {
        let in_aws: Vec<&Resource> = placed
            .iter()
            .filter(|item| item.place.may_be(place))
            .filter(|item| item.place.name.is_some() || !item.resource.is_data_source)
            .map(|item| item.resource)
            .collect();
        let name = place.described();
        let is_live = live_place.is_some_and(|live| place.may_be(&live));
        let cluster = in_aws.iter().find(|resource| resource.is_managed_cluster());
        // Whoever supplies a map with a plan that switches one cluster to API means that cluster.
        let is_only_switch = switch_count == 1 && cluster.is_some_and(|it| switches_to_api(it));
        let cluster_module = cluster.and_then(|cluster| cluster.top_module());

        let is_home = |scope: &Scope| {
            if live_place.is_some() && name.is_some() && (scope.is_supplied || is_live) {
                return scope.is_supplied && is_live;
            }
            let is_only_pair =
                clusters.len() == 1 && (kubernetes_scope_count == 1 || scope.is_supplied);
            let shares_module = cluster_module.is_some() && scope.top_module() == cluster_module;
            scope.in_aws.is_empty()
                && (is_only_pair || (scope.is_supplied && is_only_switch) || shares_module)
        };
        let mut kubernetes_scopes = scopes.iter_mut().take(kubernetes_scope_count);
        match kubernetes_scopes.find(|scope| is_home(scope)) {
            Some(scope) => {
                scope.in_aws = in_aws;
                scope.name = name;
                scope.name_in_eks = place.name;
            }
            None => scopes.push(Scope {
                in_aws,
                name,
                name_in_eks: place.name,
                ..Scope::default()
            }),
        }
    }
    Ok(())
}

fn ensure_one_is_live(clusters: &[ClusterPlace], live: &ClusterPlace) -> Result<()> {
    if clusters.is_empty() {
        return Ok(());
    }
    let planned = listed(clusters.iter().filter_map(ClusterPlace::described), 5);
    let read = shown(&live.described().unwrap_or_default());
    let matching = clusters.iter().filter(|place| place.may_be(live)).count();
    ensure!(
        matching > 0,
        "it is for the cluster {planned}, and the live cluster is {read}; pass --context, or with \
         --aws pass --cluster and --region"
    );
    ensure!(
        matching == 1,
        "it does not show which of {planned} is the live cluster, {read}; plan each with -target"
    );
    Ok(())
}

fn switches_to_api(resource: &Resource) -> bool {
    let is_api = |values| authentication_mode(values) == Some(AuthMode::Api);
    resource.is_managed_cluster()
        && resource.action() == Action::Update
        && is_api(&resource.change.after)
        && !is_api(&resource.change.before)
}
