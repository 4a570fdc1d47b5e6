//! Fills in what EKS holds for one cluster: its mode, its access entries and its managed compute.

use serde_json::Value;

use super::deployment::Resource;
use super::lifecycle::Fate;
use super::names::Names;
use super::resource_type::{ResourceType, flag, items, property};
use super::unknown::{Doubt, is_known};
use crate::access::{
    AccessEntry, Association, AuthMode, AutoMode, Circumstance, Cluster, Compute, EntryType,
    Freshness, IamArn, NodeKind,
};
use crate::aws_auth::arn::is_account;
use crate::sources::eks_calls::{self, CallOrder, Declaration, EksResource, Lifecycle, Outcome};

const KEEP_THE_ENTRY: &str = "Keep the entry's logical ID and its Type, or the stack will roll back. \
    In CDK, keep the construct's ID, or call overrideLogicalId.";

/// The share of one cluster that these resources account for. `live` is what `--aws` read.
pub fn share(fates: &[Fate], names: &Names, live: Option<&Cluster>) -> Outcome {
    let entries = fates
        .iter()
        .filter(|fate| fate.resource().resource_type == ResourceType::AccessEntry)
        .map(|fate| entry_resource(*fate, names));
    let mut outcome = eks_calls::apply(entries.collect(), CallOrder::CreatesFirst);
    // With creates first, the only collision is a new entry for a principal who still has one.
    for (_, circumstance) in &mut outcome.circumstances {
        if let Circumstance::NotApplied { advice, .. } = circumstance {
            KEEP_THE_ENTRY.clone_into(advice);
        }
    }
    let eks = &mut outcome.eks;
    let is_new = is_new_cluster(fates);
    for fate in fates {
        if let Some(old) = fate.before() {
            eks.before.compute.extend(compute(old, names));
            if old.resource_type.is_cluster() {
                eks.before.cluster = Some(cluster(old));
            }
        }
        if let Some(new) = fate.after() {
            eks.after.compute.extend(compute(new, names));
            if new.resource_type.is_cluster() {
                eks.after.cluster = Some(Cluster {
                    is_new,
                    ..cluster(new)
                });
            }
        }
    }

    // A mode that neither template states may have been changed outside the stack.
    let states_mode = fates
        .iter()
        .flat_map(|fate| [fate.before(), fate.after()])
        .flatten()
        .any(|resource| {
            resource
                .resource_type
                .mode_property()
                .is_some_and(|path| !resource.property(path).is_null())
        });
    let has_entries = eks.before.entries().next().is_some();
    if !states_mode && (live.is_some() || has_entries) {
        for cluster in [&mut eks.before.cluster, &mut eks.after.cluster]
            .into_iter()
            .flatten()
        {
            if !cluster.is_new {
                cluster.mode = None;
            }
        }
    }
    outcome
}

/// Whether the change creates the cluster. One that anything was deployed in can only be imported.
pub fn is_new_cluster(fates: &[Fate]) -> bool {
    let declares_it = |fate: &Fate| fate.resource().resource_type.is_cluster();
    fates.iter().any(declares_it) && fates.iter().all(|fate| fate.before().is_none())
}

fn cluster(resource: &Resource) -> Cluster {
    let (creator_flag, public_flag, public_ranges) = match resource.resource_type {
        ResourceType::CdkCluster => (
            "Config.accessConfig.bootstrapClusterCreatorAdminPermissions",
            "Config.resourcesVpcConfig.endpointPublicAccess",
            "Config.resourcesVpcConfig.publicAccessCidrs",
        ),
        _ => (
            "AccessConfig.BootstrapClusterCreatorAdminPermissions",
            "ResourcesVpcConfig.EndpointPublicAccess",
            "ResourcesVpcConfig.PublicAccessCidrs",
        ),
    };
    let flag_or_true = |path| match resource.property(path) {
        Value::Null => Some(true),
        value => flag(value),
    };
    let mode_property = resource.resource_type.mode_property().unwrap_or_default();
    let account = resource.environment.split('/').next().unwrap_or_default();
    Cluster {
        origin: resource.origin.clone(),
        mode: match resource.text(mode_property) {
            Some(name) => AuthMode::parse(name),
            None => Some(AuthMode::ConfigMap),
        },
        account: is_account(account).then(|| account.to_owned()),
        creator_is_admin: flag_or_true(creator_flag),
        auto_mode: auto_mode(resource),
        public_ranges: match flag_or_true(public_flag) {
            Some(true) => open_ranges(resource.property(public_ranges)),
            Some(false) => Some(Vec::new()),
            None => None,
        },
        ..Cluster::default()
    }
}

/// Where a public endpoint takes calls from. `None` if that is not known.
fn open_ranges(ranges: &Value) -> Option<Vec<String>> {
    if ranges.is_null() || ranges.as_array().is_some_and(Vec::is_empty) {
        return Some(vec!["0.0.0.0/0".to_owned()]);
    }
    let known = |range: &Value| range.as_str().filter(|it| is_known(it)).map(str::to_owned);
    ranges.as_array()?.iter().map(known).collect()
}

fn auto_mode(cluster: &Resource) -> AutoMode {
    let pools = cluster.property("ComputeConfig.NodePools");
    if flag(cluster.property("ComputeConfig.Enabled")) != Some(true) {
        AutoMode::Off
    } else if items(pools).is_empty() && !pools.is_string() {
        AutoMode::WithoutPools
    } else {
        AutoMode::WithPools
    }
}

fn principal(resource: &Resource, names: &Names) -> Option<IamArn> {
    let arn = resource.text(resource.resource_type.principal_property()?)?;
    Some(names.principal(arn))
}

fn compute(resource: &Resource, names: &Names) -> Option<Compute> {
    let mut origin = resource.origin.clone();
    let is_windows = resource
        .text("AmiType")
        .is_some_and(|ami| ami.starts_with("WINDOWS"));
    let kind = match resource.resource_type {
        ResourceType::Nodegroup if is_windows => NodeKind::Windows,
        ResourceType::Nodegroup => NodeKind::Linux,
        ResourceType::FargateProfile | ResourceType::CdkFargateProfile => NodeKind::Fargate,
        ResourceType::Cluster if auto_mode(resource) == AutoMode::WithPools => {
            origin.insert_str(0, "Auto Mode in ");
            NodeKind::AutoMode
        }
        _ => return None,
    };
    Some(Compute {
        origin,
        kind,
        role: principal(resource, names),
    })
}

fn entry_resource(fate: Fate, names: &Names) -> EksResource {
    let mut declared = fate.sides().map(|side| match side {
        Some(resource) => declaration(resource, names),
        None => Declaration::default(),
    });
    if let (Some(old), Some(new)) = (&declared.before.entry, &mut declared.after.entry)
        && (old.groups != new.groups || old.username != new.username)
    {
        new.freshness = Freshness::Updated;
    }
    EksResource {
        declared,
        lifecycle: Lifecycle::InPlace,
    }
}

fn declaration(resource: &Resource, names: &Names) -> Declaration {
    let is_readable = |value: &Value| names.doubtful(value, Doubt::Input).is_none();
    let strings = |list: &Value| -> Vec<String> {
        let texts = items(list).iter().filter_map(Value::as_str);
        texts.map(|text| names.spell(text)).collect()
    };
    // An entry that may not exist must not pass for an admin who remains.
    let surely_exists = resource.existence.open_conditions.is_empty();
    let groups = resource.property("KubernetesGroups");
    let username = resource.property("Username");
    let entry = AccessEntry {
        origin: resource.origin.clone(),
        principal: principal(resource, names),
        entry_type: match resource.text("Type") {
            Some(name) => is_known(name).then(|| EntryType::parse(name)),
            None => Some(EntryType::Standard),
        },
        groups: (is_readable(groups) && !groups.is_string()).then(|| strings(groups)),
        username: is_readable(username).then(|| names.spell(username.as_str().unwrap_or_default())),
        freshness: Freshness::Stored,
        created: None,
    };

    let association = |policy: &Value| {
        let arn = property(policy, "PolicyArn");
        let scope = property(policy, "AccessScope.Type").as_str();
        Association {
            origin: resource.origin.clone(),
            principal: entry.principal.clone(),
            policy_arn: match arn.as_str() {
                Some(text) if is_readable(arn) => Some(names.spell(text)),
                _ => None,
            },
            is_cluster_wide: match scope {
                Some(scope) if is_known(scope) && surely_exists => Some(scope == "cluster"),
                _ => None,
            },
            namespaces: strings(property(policy, "AccessScope.Namespaces")),
            freshness: Freshness::Stored,
        }
    };
    let policies = match resource.property("AccessPolicies") {
        unknown @ Value::String(_) => vec![association(unknown)],
        policies => items(policies).iter().map(association).collect(),
    };
    Declaration {
        entry: Some(entry),
        policies,
    }
}
