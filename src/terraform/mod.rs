//! Judges a Terraform or OpenTofu plan offline.

mod access_entries;
mod cluster;
mod map_writes;
mod migration;
mod owners;
mod reader;
mod report;
mod resource;
mod writer;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use jiff::Timestamp;

pub use reader::{Plan, read};
pub use report::{Finding, Severity};

use crate::aws_auth::Document;
use crate::policy::{Mode, Policy};
use map_writes::Map;
use migration::Migration;
use resource::{Kind, Resource, text};
use writer::Writer;

pub struct Options<'a> {
    pub policy: &'a Policy,
    pub live_map: Option<&'a Document>,
    pub allow_cluster_delete: bool,
    pub now: Timestamp,
}

/// Most severe first.
pub fn judge(plan: &Plan, options: &Options) -> Result<Vec<Finding>> {
    // Judged as `enforce` would, so that the messages are the same in either mode.
    let policy = &Policy { mode: Mode::Enforce, ..options.policy.clone() };
    let groups = writers_by_cluster(&plan.resources);
    ensure!(
        options.live_map.is_none() || groups.len() <= 1,
        "it writes aws-auth through {} provider configurations, and --aws-auth describes one cluster; plan each with -target",
        groups.len()
    );
    let mut findings = Vec::new();
    let mut maps = Vec::new();
    for group in groups {
        let (sources, writers): (Vec<Writer>, Vec<Writer>) =
            group.into_iter().partition(|writer| writer.resource.is_data_source);
        let live_map = options.live_map.or_else(|| sources.iter().find_map(|source| source.refreshed.as_ref()));
        let mut map = Map::before_plan(&writers, live_map);
        findings.extend(owners::conflicts(&writers));
        findings.extend(map.play(&writers, policy, options.now));
        maps.push(map);
    }
    if maps.is_empty() && options.live_map.is_some() {
        maps.push(Map::before_plan(&[], options.live_map));
    }

    let clusters: Vec<&Resource> =
        plan.resources.iter().filter(|resource| resource.kind == Kind::Cluster && !resource.is_data_source).collect();
    for cluster in &clusters {
        findings.extend(cluster::deletion(cluster, options.allow_cluster_delete));
        findings.extend(cluster::perpetual_tags(cluster));
    }
    for migration in migrations(plan, &clusters, &maps, options.live_map.is_some(), policy) {
        findings.extend(migration.findings(options.now));
    }
    if !plan.is_complete {
        let message = "The plan is partial (-target or deferred changes). Only what it holds was judged.";
        findings.push(Finding::new(Severity::Note, "partial_plan", [""; 0], message));
    }
    if options.policy.mode == Mode::Warn {
        findings.iter_mut().for_each(|finding| finding.severity = finding.severity.max(Severity::Warning));
    }
    findings.sort_by_key(|finding| finding.severity);
    Ok(findings)
}

/// A provider configuration stands for a cluster, and `kubernetes.x` and `kubectl.x` for the same one.
fn writers_by_cluster(resources: &[Resource]) -> Vec<Vec<Writer<'_>>> {
    let mut groups: BTreeMap<Option<String>, Vec<Writer>> = BTreeMap::new();
    for writer in resources.iter().filter_map(Writer::of) {
        let provider = writer.resource.provider.as_ref().map(|provider| provider.replacen("kubectl", "kubernetes", 1));
        groups.entry(provider).or_default().push(writer);
    }
    // A resource that has left the configuration names no provider.
    let orphans = groups.remove(&None).unwrap_or_default();
    let mut groups: Vec<Vec<Writer>> = groups.into_values().collect();
    match groups.as_mut_slice() {
        [] if !orphans.is_empty() => groups.push(orphans),
        [only] => only.extend(orphans),
        _ => groups.extend(orphans.into_iter().map(|orphan| vec![orphan])),
    }
    groups
}

fn cluster_name(resource: &Resource) -> Option<&str> {
    let pointer = if resource.kind == Kind::Cluster { "/name" } else { "/cluster_name" };
    text(&resource.change.before, pointer).or(text(&resource.change.after, pointer))
}

fn migrations<'a>(
    plan: &'a Plan,
    clusters: &[&'a Resource],
    maps: &'a [Map],
    is_supplied: bool,
    policy: &'a Policy,
) -> Vec<Migration<'a>> {
    let in_aws: Vec<&Resource> =
        plan.resources.iter().filter(|resource| !resource.kind.is_kubernetes() && !resource.is_data_source).collect();
    let names: BTreeSet<&str> = in_aws.iter().filter_map(|resource| cluster_name(resource)).collect();
    let switching = clusters.iter().filter(|cluster| cluster::switches_aws_auth_off(cluster)).count();
    let migration = |name: &str| {
        let cluster = clusters.iter().copied().find(|cluster| cluster_name(cluster) == Some(name));
        let is_only_switch = switching == 1 && cluster.is_some_and(cluster::switches_aws_auth_off);
        let map = match maps {
            [only] if names.len() == 1 || (is_supplied && is_only_switch) => Some(only),
            _ => maps.iter().find(|map| {
                !map.top_module.is_empty() && cluster.is_some_and(|cluster| cluster.top_module() == map.top_module)
            }),
        };
        let own: Vec<&Resource> =
            in_aws.iter().copied().filter(|resource| cluster_name(resource).is_none_or(|own| own == name)).collect();
        Migration::new(cluster, &own, map, policy)
    };
    names.iter().copied().map(migration).collect()
}
