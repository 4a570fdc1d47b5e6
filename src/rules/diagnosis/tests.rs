use jiff::{SignedDuration, Timestamp};

use super::{Kind, Severity};
use crate::access::*;
use crate::rules::settings::Policy;
use crate::rules::tests::{ROLE, admin, entry, map, node, now};
use crate::rules::write::Write;

pub fn arn(name: &str) -> IamArn {
    IamArn::new(format!("{ROLE}{name}"))
}

/// A cluster with both modes on, everything in sight, and every role that its map names in IAM.
pub struct World {
    pub facts: Facts,
    pub eks: Eks,
    pub iam: Iam,
}

impl World {
    pub fn new(roles: &str) -> Self {
        let facts = Facts { rbac: Fact::of_cluster([]), nodes: Fact::of_nodes([]), ..Facts::default() };
        let (mut eks, facts) = (Eks::default(), facts.with_map(Some(map(roles))));
        let account = Some("111122223333".to_owned());
        eks.cluster = Some(Cluster {
            origin: "prod".into(),
            mode: Some(AuthMode::Both),
            account,
            creator_is_admin: None,
            is_new: false,
        });
        eks.has_every_entry = true;
        let names: Vec<String> =
            facts.named_principals().filter_map(|arn| Some(arn.as_str().strip_prefix(ROLE)?.to_owned())).collect();
        names
            .iter()
            .fold(Self { facts, eks, iam: Iam { listed: vec![ROLE.into()], ..Iam::default() } }, |world, name| {
                world.role(name)
            })
    }

    fn role_from(mut self, name: &str, created: Timestamp) -> Self {
        let identity = Identity { origin: String::new(), arn: arn(name), life: Life::Exists, created: Some(created) };
        self.iam.identities.insert(arn(name).key(), identity);
        self
    }

    pub fn role(self, name: &str) -> Self {
        self.role_from(name, now())
    }

    pub fn recreated(self, name: &str) -> Self {
        self.role_from(name, now() + SignedDuration::from_secs(1))
    }

    pub fn deleted(mut self, name: &str) -> Self {
        self.iam.identities.remove(&arn(name).key());
        self
    }

    pub fn mode(mut self, mode: AuthMode) -> Self {
        self.eks.cluster.as_mut().unwrap().mode = Some(mode);
        self
    }

    fn with_entry(mut self, name: &str, entry_type: EntryType, username: &str, groups: &[&str]) -> Self {
        self.eks.add_entry(AccessEntry {
            origin: String::new(),
            principal: Some(arn(name)),
            entry_type: Some(entry_type),
            groups: Some(groups.iter().map(ToString::to_string).collect()),
            username: Some(username.into()),
            freshness: Freshness::Stored,
            created: Some(now()),
        });
        self.role(name)
    }

    pub fn entry(self, name: &str, entry_type: EntryType, groups: &[&str]) -> Self {
        self.with_entry(name, entry_type, "arn:default", groups)
    }

    pub fn named_entry(self, name: &str, username: &str, groups: &[&str]) -> Self {
        self.with_entry(name, EntryType::Standard, username, groups)
    }

    pub fn admin_policy(mut self, name: &str, namespaces: &[&str]) -> Self {
        self.eks.add_association(Association {
            origin: String::new(),
            principal: Some(arn(name)),
            policy_arn: Some(admin_policy_arn("aws")),
            is_cluster_wide: Some(namespaces.is_empty()),
            namespaces: namespaces.iter().map(ToString::to_string).collect(),
            freshness: Freshness::Stored,
        });
        self
    }

    pub fn admin(self, name: &str) -> Self {
        self.entry(name, EntryType::Standard, &[]).admin_policy(name, &[])
    }

    fn compute(mut self, name: &str, kind: ComputeKind, is_windows: bool) -> Self {
        self.eks.compute.push(Compute {
            origin: format!("node group {name}"),
            kind,
            role: Some(arn(name)),
            is_windows,
        });
        self.role(name)
    }

    pub fn node_group(self, name: &str) -> Self {
        self.compute(name, ComputeKind::NodeGroup, false)
    }

    fn running(mut self, name: &str) -> Self {
        self.facts.nodes =
            Fact::of_nodes([Node { name: "ip-1", role: Some(&arn(name).key()), is_ready: true, is_managed: false }]);
        self.role(name)
    }

    pub fn without_entries_in_sight(mut self) -> Self {
        self.eks.has_every_entry = false;
        self
    }

    pub fn facts(self) -> Facts {
        let is_whole = self.eks.has_every_entry;
        Facts { eks: Fact::new(self.eks, is_whole), iam: Fact::whole(self.iam), ..self.facts }
    }
}

fn sound(more: &str) -> World {
    World::new(&(node("nodes") + &admin("ops") + &admin("sre") + more))
}

#[track_caller]
fn finds(world: World, expected: &[(Severity, Kind, &str)]) {
    let problems = Policy::default().on(&world.facts()).diagnosis();
    let is_as_expected = problems.len() == expected.len()
        && problems.iter().zip(expected).all(|(problem, (severity, kind, words))| {
            (problem.severity, problem.kind) == (*severity, *kind) && problem.message.contains(words)
        });
    assert!(is_as_expected, "{problems:#?}");
}

use Kind::*;
use Severity::{Error, Note, Warning};

#[test]
fn a_sound_cluster_has_nothing_to_report() {
    finds(sound("").node_group("nodes").running("nodes"), &[]);
    finds(
        World::new("").mode(AuthMode::Api).admin("a").admin("b").entry("n", EntryType::Linux, &[]).node_group("n"),
        &[],
    );
}

#[test]
fn a_principal_that_iam_lacks_is_named_with_its_near_miss() {
    let sso = "AWSReservedSSO_Admin_0123456789abcdef";
    let renewed = "aws-reserved/sso.amazonaws.com/AWSReservedSSO_Admin_fedcba9876543210";
    let other_set = "AWSReservedSSO_Admin_Read_0123456789abcdef";
    finds(sound(&admin(sso)).deleted(sso).role(other_set).role(renewed), &[(Error, PrincipalMissing, renewed)]);
    finds(sound(&node("wokrers")).deleted("wokrers").role("workers"), &[(Error, PrincipalMissing, "role/workers")]);
    let (old, new) = ("ng-20240101120000000000000001", "ng-2025060709100000000000000a");
    finds(sound(&node(old)).deleted(old).role(new), &[(Error, PrincipalMissing, new)]);
    finds(
        sound(&entry("qa", "qa", "view")).deleted("qa").role("ci"),
        &[(Warning, PrincipalMissing, "principal. Correct")],
    );
    finds(sound("").admin("gone").deleted("gone"), &[(Error, PrincipalMissing, "an access entry names")]);
}

#[test]
fn what_cannot_be_seen_is_neither_missing_nor_fine() {
    let foreign = |name| admin(name).replace("111122223333", "444455556666");
    let unconfirmed = [
        (Warning, AdminNotConfirmed, ""),
        (Note, PrincipalNotChecked, "role/a"),
        (Note, PrincipalNotChecked, "role/b"),
    ];
    finds(World::new(&(foreign("a") + &foreign("b"))), &unconfirmed);
    finds(
        World::new("").node_group("n").without_entries_in_sight(),
        &[(Warning, NodeWithoutAccess, "not checked"), (Warning, AdminNotConfirmed, "")],
    );
    let mut world = World::new(&entry("a", "a", "sre"));
    world.facts.rbac = Fact::Unknown;
    finds(world, &[(Warning, AdminNotConfirmed, "")]);
}

#[test]
fn an_access_entry_that_looks_sound_and_is_not() {
    finds(sound("").admin("ci").recreated("ci"), &[(Error, EntryOlderThanPrincipal, "create it again")]);
    finds(sound("").recreated("ops"), &[]);
    finds(sound(&admin("ci")).entry("ci", EntryType::Standard, &[]), &[(Error, EntryHidesMap, "neither")]);
    finds(
        sound(&entry("qa", "", "a, b")).entry("qa", EntryType::Standard, &["a"]),
        &[(Warning, EntryHidesMap, "groups b")],
    );
    finds(sound("").entry("nodes", EntryType::Standard, &[]), &[(Error, NodeRoleWithStandardEntry, "EC2_LINUX")]);
    finds(sound("").entry("n", EntryType::Standard, &[]).node_group("n"), &[(Error, NodeRoleWithStandardEntry, "")]);
    finds(sound("").named_entry("me", "guard-rescue:me", &[]), &[(Warning, RescueEntryLeft, "delete")]);
}

#[test]
fn nodes_whose_role_has_no_way_in() {
    finds(
        sound("").node_group("eks/n"),
        &[(Error, NodeWithoutAccess, "add arn:aws:iam::111122223333:role/n --as node")],
    );
    finds(sound("").compute("f", ComputeKind::FargateProfile, false), &[(Error, NodeWithoutAccess, "--as fargate")]);
    finds(sound("").compute("nodes", ComputeKind::NodeGroup, true), &[(Error, NodeWithoutAccess, "--as windows-node")]);
    finds(sound("").running("karpenter"), &[(Error, NodeWithoutAccess, "ip-1")]);
    finds(
        sound("").entry("auto", EntryType::AutoMode, &[]).running("auto"),
        &[(Error, NodeWithoutAccess, "no policy")],
    );
    finds(sound("").node_group("n").deleted("n"), &[(Error, NodeWithoutAccess, "no such role")]);
    let fargate = sound("").entry("f", EntryType::Fargate, &[]).compute("f", ComputeKind::FargateProfile, false);
    finds(fargate, &[(Note, FargateByEntryAlone, "Test a new pod")]);
}

#[test]
fn admins_are_counted_by_what_works() {
    finds(World::new(&node("n")), &[(Error, NoAdmin, "rescue")]);
    finds(World::new(&node("n")).mode(AuthMode::ConfigMap), &[(Error, NoAdmin, "--creator-arn")]);
    finds(sound("").deleted("sre"), &[(Error, PrincipalMissing, ""), (Warning, SingleAdmin, "role/ops")]);
}

#[test]
fn a_map_that_is_broken_or_no_longer_counts() {
    finds(sound(&admin("team/ci")), &[(Error, MapDefect, "path")]);
    finds(sound(&admin("team/ops")), &[(Warning, MapDefect, "path")]);
    let switched = sound("").mode(AuthMode::Api).admin("ops").admin("sre");
    finds(switched, &[(Error, OnlyInMap, "role/nodes"), (Warning, MapNotCounted, "")]);
}

#[test]
fn aws_adds_to_the_judgement_of_a_write() {
    let before = sound("").entry("nodes", EntryType::Linux, &[]).role("workers").facts();
    let states = [before.clone(), before.with_map(Some(map(&(node("wokrers") + &admin("ops")))))];
    let (policy, write) = (Policy::default(), Write::between(&states, now()));
    let warnings = policy.warnings_from_aws(&write);
    assert!(
        warnings.len() == 2 && warnings[0].contains("role/workers") && warnings[1].contains("only admin"),
        "{warnings:?}"
    );
    let losses = policy.losses_seen_from_aws(&before, &policy.judge(&write));
    assert!(
        losses[0].contains("role/nodes takes no access away") && losses[1].ends_with("role/sre has no access entry.")
    );
}
