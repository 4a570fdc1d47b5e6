//! Small clusters that pin down single answers of `resolve`.

use serde_json::{Value, json};

use super::*;
use crate::aws_auth::{Document, PrincipalKey};

const SSO_ADMIN: &str = "aws-reserved/sso.amazonaws.com/AWSReservedSSO_Cluster_Admin_0a1b2c3d";
const LINUX_NODES: &str = "username: 'system:node:{{EC2PrivateDNSName}}', groups: [system:nodes]";
const MASTERS: &str = "username: admin, groups: [system:masters]";

fn role(name: &str) -> IamArn {
    IamArn::new(format!("arn:aws:iam::111122223333:role/{name}"))
}

/// A cluster in `API_AND_CONFIG_MAP` mode, of which every entry and all of RBAC is known.
#[derive(Clone, Default)]
struct Example {
    map_roles: String,
    eks: Eks,
    iam: Iam,
}

impl Example {
    fn mapped(mut self, name: &str, fields: &str) -> Self {
        self.map_roles += &format!("- {{rolearn: '{}', {fields}}}\n", role(name).as_mapped());
        self
    }

    fn entry(mut self, arn: IamArn, entry_type: EntryType) -> Self {
        self.eks.add_entry(AccessEntry {
            freshness: Freshness::Stored,
            ..AccessEntry::new(arn, entry_type)
        });
        self
    }

    fn admin(mut self, arn: IamArn) -> Self {
        self.eks
            .add_association(Association::new(&arn, ADMIN_POLICY));
        self.entry(arn, EntryType::Standard)
    }

    fn compute(mut self, name: &str, kind: NodeKind) -> Self {
        self.eks.compute.push(Compute {
            origin: String::new(),
            kind,
            role: Some(role(name)),
        });
        self
    }

    fn in_iam(mut self, arn: IamArn) -> Self {
        let identity = Identity {
            origin: String::new(),
            arn: arn.clone(),
            life: Life::Exists,
            created: None,
        };
        self.iam.identities.insert(arn.key(), identity);
        self
    }

    fn trusting(mut self, name: &str, principal: Value) -> Self {
        let statement = json!({"Effect": "Allow", "Action": "sts:*", "Principal": principal});
        let trust = RoleTrust {
            origin: String::new(),
            policy: TrustPolicy::read(&json!({"Statement": statement})).unwrap(),
        };
        self.iam.trust.insert(role(name).key(), trust);
        self
    }

    fn permission_set(mut self, name: &str, action: PermissionSetAction) -> Self {
        self.iam.permission_sets.push(PermissionSetChange {
            origin: String::new(),
            name: Some(name.to_owned()),
            action,
        });
        self
    }

    fn facts(mut self) -> Facts {
        self.eks.has_every_entry = true;
        self.eks.cluster = Some(Cluster {
            mode: Some(AuthMode::Both),
            ..Cluster::default()
        });
        let document = Document {
            data: [("mapRoles".to_owned(), self.map_roles)].into(),
            ..Document::default()
        };
        Facts {
            map: Fact::whole(Map::of(Some(document))),
            eks: Fact::whole(self.eks),
            iam: Fact::partial(self.iam),
            rbac: Fact::of_cluster([]),
            nodes: Fact::of_nodes([]),
            ..Facts::default()
        }
    }
}

fn access(facts: &Facts) -> Access<'_> {
    static NOTHING_DECLARED: Declared = Declared {
        admin_groups: Vec::new(),
        creators: Vec::new(),
    };
    Access {
        facts,
        declared: &NOTHING_DECLARED,
    }
}

/// The certain losses of node or admin access between two states.
fn vital_losses(before: &Example, after: Example) -> Vec<Lost> {
    let states = BeforeAfter::new(before.clone(), after).map(Example::facts);
    let differences = access(&states.before).difference(access(&states.after));
    differences
        .iter()
        .flat_map(PrincipalDiff::losses)
        .filter(|loss| loss.is_vital() && loss.is_certain)
        .map(|loss| loss.of)
        .collect()
}

#[test]
fn nodes_are_lost_when_their_role_stops_trusting_their_service() {
    let by_map = Example::default().mapped("nodes", LINUX_NODES);
    let by_entry = Example::default().entry(role("nodes"), EntryType::Linux);
    for before in [by_map, by_entry] {
        let trusting = |principal| before.clone().trusting("nodes", principal);
        let services = json!({"Service": ["ec2.amazonaws.com", "ssm.amazonaws.com"]});
        assert_eq!(vital_losses(&before, trusting(services)), []);
        let account = json!({"AWS": "111122223333"});
        assert_eq!(vital_losses(&before, trusting(account)), [Lost::Node]);
    }
}

#[test]
fn a_role_can_lose_one_of_its_two_kinds_of_node() {
    let fields = "username: 'system:node:{{SessionName}}', \
                  groups: [system:nodes, system:node-proxier]";
    let before = Example::default()
        .mapped("nodes", fields)
        .compute("nodes", NodeKind::Fargate)
        .compute("nodes", NodeKind::InstanceId);
    let only_ec2 = json!({"Service": "ec2.amazonaws.com"});
    let after = before.clone().trusting("nodes", only_ec2);
    assert_eq!(vital_losses(&before, after), [Lost::Node]);
}

#[test]
fn an_admin_is_lost_only_when_its_role_trusts_nobody() {
    let before = Example::default().admin(role("ops"));
    let trusting = |principal| before.clone().trusting("ops", principal);
    assert_eq!(vital_losses(&before, trusting(json!("*"))), []);
    let after = trusting(json!({"AWS": []}));
    assert_eq!(vital_losses(&before, after.clone()), [Lost::Admin]);
    assert_eq!(
        access(&after.facts()).admin_presence(),
        AdminPresence::Absent
    );
}

#[test]
fn a_role_goes_with_its_permission_set_and_not_with_one_assignment() {
    use PermissionSetAction::{Destroyed, Replaced, Unassigned};
    let before = Example::default().admin(role(SSO_ADMIN));
    for (name, action, losses) in [
        ("Cluster_Admin", Destroyed, &[Lost::Admin][..]),
        ("Cluster_Admin", Replaced, &[Lost::Admin]),
        ("Cluster_Admin", Unassigned { account: None }, &[]),
        ("Cluster", Destroyed, &[]),
    ] {
        let after = before.clone().permission_set(name, action);
        assert_eq!(vital_losses(&before, after), losses, "{name}");
    }
}

#[test]
fn a_matcher_outlives_the_replacement_of_its_permission_set() {
    let matcher = PrincipalKey::of("sso:arn:aws:iam::111122223333:role/AWSReservedSSO_Admin_*");
    let is_gone = |action| {
        let example = Example::default().permission_set("Admin", action);
        example.iam.is_gone(&matcher)
    };
    assert!(is_gone(PermissionSetAction::Destroyed));
    assert!(!is_gone(PermissionSetAction::Replaced));
}

#[test]
fn an_unseen_access_entry_may_let_in_someone_whom_the_map_keeps_out() {
    let fields = "username: 'system:node:{{EC2PrivateDNSName}}', groups: [dev]";
    let mut facts = Example::default().mapped("dev", fields).facts();
    let gets_in = |facts: &Facts| access(facts).resolve(&role("dev").key()).gets_in;
    assert_eq!(gets_in(&facts), Some(false));
    facts.eks = Fact::partial(Eks::default());
    assert_eq!(gets_in(&facts), None);
}

#[test]
fn only_in_the_map_is_a_windows_entry_known_to_serve_linux_nodes() {
    let serves_linux = |example: Example| {
        let facts = example.facts();
        let nodes = access(&facts).resolve(&role("nodes").key());
        nodes.lets_in(NodeKind::Linux)
    };
    let fields = "username: 'system:node:{{EC2PrivateDNSName}}', \
                  groups: [system:nodes, eks:kube-proxy-windows]";
    let by_map = Example::default().mapped("nodes", fields);
    assert_eq!(serves_linux(by_map), Some(true));
    let by_entry = Example::default().entry(role("nodes"), EntryType::Windows);
    assert_eq!(serves_linux(by_entry), None);
}

#[test]
fn eks_refuses_a_node_group_whose_role_has_another_type_of_entry() {
    for (entry_type, is_refused) in [
        (EntryType::Linux, false),
        (EntryType::Windows, true),
        (EntryType::Standard, true),
    ] {
        let facts = Example::default()
            .entry(role("nodes"), entry_type)
            .compute("nodes", NodeKind::Linux)
            .facts();
        let group = facts.compute().next().unwrap();
        assert_eq!(facts.entry_that_refuses(group).is_some(), is_refused);
    }
}

#[test]
fn an_entry_for_an_earlier_path_does_not_hide_the_map() {
    let example = Example::default()
        .mapped("ops", MASTERS)
        .entry(role("old/ops"), EntryType::Standard);
    for (current, is_admin) in [("old/ops", false), ("new/ops", true)] {
        let facts = example.clone().in_iam(role(current)).facts();
        let ops = access(&facts).resolve(&role("ops").key());
        assert_eq!(ops.is_admin(), is_admin, "{current}");
    }
}

#[test]
fn an_admin_whose_arn_is_unknown_until_apply_is_an_admin() {
    let stand_in = IamArn::new(r#"${aws_eks_access_entry.this["new"].principal_arn}"#);
    let facts = Example::default().admin(stand_in).facts();
    assert_eq!(access(&facts).admin_presence(), AdminPresence::Seen);
}

#[test]
fn a_logical_id_is_a_principal_only_if_the_change_declares_it() {
    let id = IamArn::new("NodeRoleA097D252");
    let mut undeclared = Example::default();
    undeclared
        .eks
        .add_entry(AccessEntry::new(id.clone(), EntryType::Linux));
    let declared = undeclared.clone().in_iam(id.clone()).facts();
    let nodes = access(&declared).resolve(&id.key());
    assert!(nodes.is_node());
    assert_eq!(nodes.arn(), "NodeRoleA097D252");
    assert!(!access(&undeclared.facts()).resolve(&id.key()).is_node());
}
