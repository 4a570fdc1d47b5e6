//! Generates whole clusters for seeded properties.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{Config, RngSeed};

use super::tests::entry;
use super::world::World;
use crate::access::{
    AUTO_NODE_POLICY, AuthMode, EntryType, Fact, Facts, NodeKind, RbacObject, binding,
};

pub const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];

pub fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

#[derive(Clone, Debug)]
pub struct Cluster {
    mode: AuthMode,
    binds_ops: bool,
    roles: Vec<Role>,
}

#[derive(Clone, Debug)]
struct Role {
    mapped: Option<(&'static str, &'static str)>,
    entry: Option<(EntryType, Vec<&'static str>, bool)>,
    runs: Option<NodeKind>,
    fate: &'static str,
}

fn role() -> impl Strategy<Value = Role> {
    use {EntryType as Type, NodeKind as Kind};
    let (instance, session) = (
        "'system:node:{{EC2PrivateDNSName}}'",
        "'system:node:{{SessionName}}'",
    );
    let mapped = select(vec![
        ("pat", "system:masters"),
        ("'pat:{{SessionName}}'", "ops, dev"),
        ("'{{SessionName}}'", "dev"),
        ("pat", ""),
        (instance, "system:masters"),
        (instance, "system:nodes"),
        (instance, "system:nodes, system:node-proxier"),
        (instance, "system:nodes, eks:kube-proxy-windows"),
        (session, "system:nodes"),
    ]);
    let types = select(vec![
        Type::Standard,
        Type::Standard,
        Type::Standard,
        Type::Linux,
        Type::Hybrid,
        Type::Ec2,
    ]);
    let entry = (types, subsequence(vec!["ops", "dev"], 0..=2), any::<bool>());
    let runs = select(vec![
        Kind::Linux,
        Kind::Linux,
        Kind::Windows,
        Kind::Fargate,
        Kind::AutoMode,
    ]);
    let fate = prop_oneof![8 => Just("kept"), 1 => Just("deleted"), 1 => Just("recreated")];
    use proptest::option::weighted;
    (
        weighted(0.75, mapped),
        weighted(0.4, entry),
        weighted(0.25, runs),
        fate,
    )
        .prop_map(|(mapped, entry, runs, fate)| Role {
            mapped,
            entry,
            runs,
            fate,
        })
}

pub fn cluster() -> impl Strategy<Value = Cluster> {
    let mode = select(vec![
        AuthMode::ConfigMap,
        AuthMode::Both,
        AuthMode::Both,
        AuthMode::Api,
    ]);
    (mode, any::<bool>(), vec(role(), NAMES.len())).prop_map(|(mode, binds_ops, roles)| Cluster {
        mode,
        binds_ops,
        roles,
    })
}

impl Cluster {
    pub fn facts(&self) -> Facts {
        let roles = || NAMES.into_iter().zip(&self.roles);
        let map: String = roles()
            .filter_map(|(name, role)| role.mapped.map(|(user, groups)| entry(name, user, groups)))
            .collect();
        let mut world = World::new(&map).mode(self.mode);
        world.facts.rbac = Fact::of_cluster([RbacObject::cluster_admin().into()]).changed(
            [],
            self.binds_ops
                .then(|| binding("ops", "cluster-admin", "Group", "ops")),
        );
        for (name, role) in roles() {
            let entry = if self.mode == AuthMode::ConfigMap {
                None
            } else {
                role.entry.clone()
            };
            world = match entry {
                Some((EntryType::Standard, groups, true)) => world
                    .entry(name, EntryType::Standard, &groups)
                    .admin_policy(name, &[]),
                Some((EntryType::Standard, groups, false)) => {
                    world.entry(name, EntryType::Standard, &groups)
                }
                Some((EntryType::Ec2, _, true)) => world
                    .entry(name, EntryType::Ec2, &[])
                    .policy(name, AUTO_NODE_POLICY),
                Some((for_nodes, ..)) => world.entry(name, for_nodes, &[]),
                None => world.role(name),
            };
            world = role
                .runs
                .into_iter()
                .fold(world, |world, kind| world.compute(name, kind));
            world = match role.fate {
                "deleted" => world.deleted(name),
                "recreated" => world.recreated(name),
                _ => world,
            };
        }
        world.facts()
    }
}
