//! Builds the facts of a cluster for tests.

use jiff::{SignedDuration, Timestamp};

use super::tests::{ROLE, map, now};
use crate::access::*;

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
        let facts = Facts {
            rbac: Fact::of_cluster([]),
            nodes: Fact::of_nodes([]),
            ..Facts::default()
        };
        let (mut eks, facts) = (Eks::default(), facts.with_map(Some(map(roles))));
        let account = Some("111122223333".to_owned());
        eks.cluster = Some(Cluster {
            origin: "prod".into(),
            mode: Some(AuthMode::Both),
            account,
            ..Cluster::default()
        });
        eks.has_every_entry = true;
        let names: Vec<String> = facts
            .named_principals()
            .filter_map(|arn| Some(arn.as_str().strip_prefix(ROLE)?.to_owned()))
            .collect();
        names.iter().fold(
            Self {
                facts,
                eks,
                iam: Iam {
                    listed: vec![ROLE.into()],
                    ..Iam::default()
                },
            },
            |world, name| world.role(name),
        )
    }

    fn role_from(mut self, name: &str, created: Timestamp) -> Self {
        let identity = Identity {
            origin: String::new(),
            arn: arn(name),
            life: Life::Exists,
            created: Some(created),
        };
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

    fn with_entry(
        mut self,
        name: &str,
        entry_type: EntryType,
        username: &str,
        groups: &[&str],
    ) -> Self {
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
            policy_arn: Some(policy_arn("aws", ADMIN_POLICY)),
            is_cluster_wide: Some(namespaces.is_empty()),
            namespaces: namespaces.iter().map(ToString::to_string).collect(),
            freshness: Freshness::Stored,
        });
        self
    }

    pub fn admin(self, name: &str) -> Self {
        self.entry(name, EntryType::Standard, &[])
            .admin_policy(name, &[])
    }

    pub fn compute(mut self, name: &str, kind: NodeKind) -> Self {
        self.eks.compute.push(Compute {
            origin: format!("node group {name}"),
            kind,
            role: Some(arn(name)),
        });
        self.role(name)
    }

    pub fn policy(mut self, name: &str, policy: &str) -> Self {
        self.eks.add_association(Association {
            freshness: Freshness::Stored,
            ..Association::new(&arn(name), policy)
        });
        self
    }

    pub fn node_group(self, name: &str) -> Self {
        self.compute(name, NodeKind::Linux)
    }

    pub fn running(mut self, name: &str, kind: NodeKind) -> Self {
        self.facts.nodes = Fact::of_nodes([Node {
            name: "ip-1",
            role: Some(&arn(name).key()),
            is_ready: true,
            is_managed: false,
            kind: Some(kind),
        }]);
        self.role(name)
    }

    pub fn without_entries_in_sight(mut self) -> Self {
        self.eks.has_every_entry = false;
        self
    }

    pub fn facts(self) -> Facts {
        let is_whole = self.eks.has_every_entry;
        Facts {
            eks: Fact::new(self.eks, is_whole),
            iam: Fact::whole(self.iam),
            ..self.facts
        }
    }
}
