//! What the shared cases, which run through the real server in `tests/binary/decisions.rs`, do not pin down.

use jiff::Timestamp;

use super::world::{World, arn};
use super::*;
use crate::access::{BeforeAfter, Caller, Declared, EntryType, Fact, Facts, IamArn, Node, binding};
use crate::aws_auth::{Annotations, Document, Key, Takeover};

pub const ROLE: &str = "arn:aws:iam::111122223333:role/";

pub fn now() -> Timestamp {
    "2026-01-01T00:00:00Z".parse().unwrap()
}

pub fn map(roles: &str) -> Document {
    let data = [("mapRoles".to_owned(), roles.to_owned())].into();
    Document {
        data,
        resource_version: Some("7".into()),
        ..Document::default()
    }
}

pub fn entry(name: &str, username: &str, groups: &str) -> String {
    format!("- rolearn: {ROLE}{name}\n  username: {username}\n  groups: [{groups}]\n")
}

pub fn node(name: &str) -> String {
    entry(
        name,
        "system:node:{{EC2PrivateDNSName}}",
        "system:bootstrappers, system:nodes",
    )
}

pub fn admin(name: &str) -> String {
    entry(name, "admin", "system:masters")
}

pub fn approving(mut map: Document, arns: &str, until: Option<&str>) -> Document {
    let (allow_removal, allow_until) = (Some(arns.replace('@', ROLE)), until.map(str::to_owned));
    map.annotations = Annotations {
        allow_removal,
        allow_until,
        break_glass: None,
    };
    map
}

pub fn judge(policy: &Policy, old: &Document, new: &Document) -> Decision {
    policy.judge(&Write::between(&states(Some(old), Some(new)), now()))
}

pub fn states(old: Option<&Document>, new: Option<&Document>) -> BeforeAfter {
    Facts::default().around_write(old.cloned(), new.cloned())
}

fn message(old: &Document, new: &Document) -> String {
    judge(&Policy::default(), old, new)
        .denial
        .expect("a denial")
        .message()
}

#[test]
fn a_denial_reads_as_written_here() {
    let (old, new) = (
        map(&(node("nodes") + &admin("ops"))),
        map(&(node("node") + &admin("ops") + &entry("ops", "a", "view"))),
    );
    let takeover = Some(&Takeover {
        key: Key::Roles,
        from: vec!["Terraform".into()],
    });
    let states = states(Some(&old), Some(&new));
    let write = Write {
        field_manager: Some("HashiCorp"),
        takeover,
        ..Write::between(&states, now())
    };
    assert_eq!(
        Policy::default()
            .judge(&write)
            .denial
            .unwrap()
            .message()
            .replace(ROLE, "@"),
        "this write would harm kube-system/aws-auth:\n\
         - @nodes loses node access (system:nodes): removed from mapRoles\n\
         - @ops loses admin access (system:masters): mapRoles line 4 is shadowed by line 7; the last entry for an ARN wins, so merge the two\n\
         This write by field manager \"HashiCorp\" takes mapRoles from field manager \"Terraform\". Two owners revert each other: keep every entry in one of them.\n\
         To keep this access, correct what you are writing so that each of these entries stays as it was.\n\
         To replace or correct an ARN, add the right entry now, keep the old one, and approve its removal later.\n\
         If the loss is intended, approve it for an hour, then repeat the write:\n\
         kubectl annotate configmap aws-auth -n kube-system --overwrite --resource-version=7 \
         aws-auth-guard.io/allow-removal='@nodes @ops' aws-auth-guard.io/allow-until=2026-01-01T01:00:00Z"
    );
}

#[test]
fn each_loss_names_its_cause() {
    let old = map(&admin("ops"));
    for (new, cause) in [
        (format!("[]\n{}", admin("ops")), "never read after line 1"),
        (admin("team/ops"), "must leave out its path"),
        (
            admin("ops").replace(":role/", ":instance-profile/"),
            "instance profile",
        ),
        (
            admin("ops").replace("rolearn", "role_arn"),
            "it has no rolearn",
        ),
        (
            admin("ops") + &admin("b").replace('-', " "),
            "is a dash missing?",
        ),
        (
            entry("ops", "a", "system:master"),
            "changed at mapRoles line 1",
        ),
    ] {
        assert!(
            message(&old, &map(&new)).contains(cause),
            "{cause}: {}",
            message(&old, &map(&new))
        );
    }
    let misspelt = Document {
        data: [("maproles".into(), admin("ops"))].into(),
        ..Document::default()
    };
    assert!(message(&old, &misspelt).contains("it must be spelt mapRoles"));
}

#[test]
fn a_typo_gets_its_position_and_no_command() {
    let message = message(&map(&admin("ops")), &map(&(admin("ops") + " - [")));
    assert!(
        message.contains("syntax error at line 4, column 2") && !message.contains("kubectl"),
        "{message}"
    );
}

#[test]
fn an_override_that_does_not_count_says_why() {
    for (arns, until, why) in [
        ("true", None, "\"true\" lifts nothing"),
        ("@other", None, "does not name arn:"),
        ("@ops", Some("2025-12-31T23:59:59Z"), "expired at"),
        ("@ops", Some("2026-01-01T01:00Z"), "not an RFC 3339 time"),
        ("@ops", Some(""), "not an RFC 3339 time"),
        ("@*", None, "at most 24 hours"),
        ("@*", Some("2026-01-02T00:00:01Z"), "at most 24 hours"),
        (
            &"a* ".repeat(65),
            Some("2026-01-01T01:00:00Z"),
            "limit of 64",
        ),
    ] {
        let message = message(&map(&admin("ops")), &approving(map(""), arns, until));
        assert!(message.contains(why), "{why}: {message}");
    }
}

#[test]
fn a_comma_in_a_name_does_not_split_it() {
    let old = map(&(admin("a,b") + &admin("a") + &admin("c,")));
    for (arns, still_lost) in [
        ("@a,b", 2),
        ("@a,b,@a", 1),
        ("@a,b, @A,\n@c,", 0),
        ("@c,,@a,b", 1),
        ("@a,,", 2),
    ] {
        let decision = judge(&Policy::default(), &old, &approving(map(""), arns, None));
        assert_eq!(decision.standing().count(), still_lost, "{arns}");
    }
}

#[test]
fn an_sso_matcher_is_a_principal_of_its_own() {
    let matcher = "- sso: {permissionSetName: Admin, accountID: '111122223333'}\n  groups: [system:masters]\n";
    let literal = admin("AWSReservedSSO_Admin_0a1b");
    assert!(message(&map(&literal), &map(matcher)).contains("AWSReservedSSO_Admin_0a1b loses"));
    let approved = approving(map(&literal), "sso:@awsreservedsso_admin_*", None);
    assert_eq!(
        judge(&Policy::default(), &map(matcher), &approved).verdict,
        Verdict::Overridden
    );
}

#[test]
fn bound_groups_and_usernames_are_admins_and_the_denial_names_the_binding() {
    let bindings = [
        binding("sre-admins", "cluster-admin", "Group", "sre"),
        binding("pat-admin", "cluster-admin", "User", "pat"),
    ];
    let facts = Facts {
        rbac: Fact::Unknown.changed([], bindings),
        ..Facts::default()
    };
    let old = map(&(entry("a", "x", "sre") + &entry("b", "pat", "")));
    let judge = |new: String| {
        Policy::default().judge(&Write::between(
            &facts.around_write(Some(old.clone()), Some(map(&new))),
            now(),
        ))
    };
    let message = judge(entry("b", "patricia", "")).denial.unwrap().message();
    assert!(
        message.contains("sre by ClusterRoleBinding sre-admins"),
        "{message}"
    );
    assert!(
        message.contains("username pat by ClusterRoleBinding pat-admin"),
        "{message}"
    );
    assert_eq!(
        judge(admin("a") + &entry("b", "y", "sre")).verdict,
        Verdict::Allowed
    );
}

#[test]
fn mending_broken_text_is_no_demotion_of_the_creator() {
    let policy = Policy {
        declared: Declared {
            creators: vec![IamArn::new(format!("{ROLE}creator"))],
            ..Declared::default()
        },
        ..Policy::default()
    };
    let sound = node("nodes") + &entry("creator", "c", "view");
    assert_eq!(
        judge(&policy, &map(&format!("{sound} - [")), &map(&sound)).verdict,
        Verdict::Allowed
    );
    assert_eq!(
        judge(&policy, &map(" - ["), &map(&sound)).verdict,
        Verdict::Denied
    );
    let created = policy.judge(&Write::between(&states(None, Some(&map(&sound))), now()));
    assert_eq!(
        created.denial.unwrap().command,
        None,
        "there is no map to annotate"
    );
}

#[test]
fn text_past_a_limit_is_never_let_in_unjudged() {
    let (broken, deep) = (map("- ["), map(&"[".repeat(100)));
    assert!(message(&broken, &deep).contains("limit of 64"));
    assert_eq!(
        judge(&Policy::default(), &deep, &deep).verdict,
        Verdict::Allowed
    );
    assert_eq!(
        judge(&Policy::default(), &deep, &map(&node("nodes"))).verdict,
        Verdict::Allowed
    );
}

#[test]
fn a_long_list_is_cut_and_approved_by_wildcard() {
    let nodes = |count: usize| map(&(0..count).map(|n| node(&n.to_string())).collect::<String>());
    assert!(message(&nodes(50), &map("")).contains(&format!(" {ROLE}49' ")));
    let message = message(&nodes(8000), &map(""));
    assert!(
        message.len() < 8000
            && message.contains(" more\n")
            && message.contains("allow-removal='*' "),
        "{message}"
    );
}

#[test]
fn an_old_defect_is_not_warned_about_again_when_lines_move() {
    let flawed = admin("team/ci") + "  note: x\n";
    let decision = judge(
        &Policy::default(),
        &map(&flawed),
        &map(&(node("nodes") + &flawed)),
    );
    assert_eq!(decision.warnings, Vec::<String>::new());
}

#[test]
fn a_leftover_end_voids_only_the_names_that_it_came_with() {
    let past = Some("2025-12-31T00:00:00Z");
    let old = approving(map(&(admin("a") + &admin("b"))), "@a", past);
    let verdict = |roles: String, arns| {
        judge(
            &Policy::default(),
            &old,
            &approving(map(&roles), arns, past),
        )
        .verdict
    };
    assert_eq!(verdict(admin("a"), "@a @b"), Verdict::Overridden);
    assert_eq!(verdict(admin("b"), "@a @b"), Verdict::Denied);
    assert_eq!(verdict(admin("a"), "*"), Verdict::Denied);
}

#[test]
fn an_approval_that_another_writer_set_after_the_end_stands_on_its_own() {
    let end_after = |operation: &str, time: &str, fields: &[&str]| {
        let fields: serde_json::Map<_, _> = fields
            .iter()
            .map(|name| (format!("f:{name}"), serde_json::json!({})))
            .collect();
        let manager = serde_json::json!({"operation": operation, "time": time, "fieldsV1": {"f:metadata": {"f:annotations": fields}}});
        let map = approving(map(""), "@a", Some("2025-06-01T00:00:00Z"));
        map.managed_by(vec![serde_json::from_value(manager).unwrap()])
            .annotations
            .end()
    };
    use crate::aws_auth::{ALLOW_REMOVAL, ALLOW_UNTIL};
    let (earlier, later) = ("2025-05-01T00:00:00Z", "2025-07-01T00:00:00Z");
    assert_eq!(end_after("Apply", later, &[ALLOW_REMOVAL, "other"]), None);
    assert_eq!(end_after("Update", later, &[ALLOW_REMOVAL]), None);
    assert!(
        end_after("Apply", earlier, &[ALLOW_REMOVAL]).is_some(),
        "the end was put on it"
    );
    assert!(
        end_after("Apply", later, &[ALLOW_REMOVAL, ALLOW_UNTIL]).is_some(),
        "the end is its own"
    );
    assert!(
        end_after("Update", later, &[ALLOW_REMOVAL, "other"]).is_some(),
        "it may have set only the other one"
    );
}

#[test]
fn a_binding_that_makes_an_admin_of_an_access_entry_may_not_be_deleted() {
    let sre_admins = binding("sre-admins", "cluster-admin", "Group", "sre");
    let mut facts = World::new("")
        .entry("sre", EntryType::Standard, &["sre"])
        .facts();
    facts.rbac = Fact::Unknown.changed([], [sre_admins.clone()]);
    let delete = RbacWrite::Delete(sre_admins);
    let judge = |policy: &Policy, facts: &Facts| {
        let states = delete.states(facts, false);
        policy.judge(&Write {
            object: Some(&delete),
            ..Write::between(&states, now())
        })
    };

    let decision = judge(&Policy::default(), &facts);
    assert_eq!(decision.verdict, Verdict::Denied);
    assert_eq!(
        decision.violations[0].binding.as_deref(),
        Some("sre-admins")
    );
    let message = decision.denial.unwrap().message();
    assert!(
        message.contains("who get in by access entries"),
        "{message}"
    );

    let in_mode = |bindings_mode| Policy {
        bindings_mode,
        ..Policy::default()
    };
    assert_eq!(
        judge(&in_mode(BindingsMode::Warn), &facts).verdict,
        Verdict::Warned
    );
    assert_eq!(
        judge(&in_mode(BindingsMode::Off), &facts).verdict,
        Verdict::Allowed
    );
    let approved = facts.with_map(Some(approving(map(""), "@sre", None)));
    assert_eq!(
        judge(&Policy::default(), &approved).verdict,
        Verdict::Overridden
    );
    assert_eq!(
        judge(&Policy::default(), &facts.without_aws()).verdict,
        Verdict::Allowed
    );
}

#[test]
fn eks_is_not_excused_while_a_ready_unmanaged_node_has_an_unknown_role() {
    let eks = Caller {
        username: "eks:node-manager".into(),
        ..Caller::default()
    };
    let judge = |nodes| {
        let facts = Facts {
            nodes,
            ..Facts::default()
        };
        let states = facts.around_write(Some(map(&node("nodes"))), Some(map("")));
        Settings::default().into_policy().judge(&Write {
            caller: &eks,
            ..Write::between(&states, now())
        })
    };
    let unknown = || Node {
        name: "ip-10-0-0-1",
        role: None,
        is_ready: true,
        is_managed: false,
        kind: None,
    };

    let denial = judge(Fact::of_nodes([unknown()])).denial.unwrap();
    assert!(denial.message().contains("ip-10-0-0-1"));
    assert!(denial.command.unwrap().contains("role/nodes"));

    let other_role = arn("other").key();
    for harmless in [
        Node {
            is_ready: false,
            ..unknown()
        },
        Node {
            is_managed: true,
            ..unknown()
        },
        Node {
            role: Some(&other_role),
            ..unknown()
        },
    ] {
        assert_eq!(judge(Fact::of_nodes([harmless])).verdict, Verdict::Excused);
    }
    assert_eq!(judge(Fact::Unknown).verdict, Verdict::Excused);
}

#[test]
fn an_approval_with_no_end_is_used_up_once_its_principal_has_come_back() {
    let facts = Facts {
        used_up_approvals: std::sync::Arc::new([arn("a").key()].into()),
        ..Facts::default()
    };
    let judge = |until: Option<&str>, kept: &str| {
        let old = approving(map(&(admin("a") + &admin("b"))), "@a @b", until);
        let new = approving(map(&admin(kept)), "@a @b", until);
        let states = facts.around_write(Some(old), Some(new));
        Policy::default().judge(&Write::between(&states, now()))
    };
    let message = judge(None, "b").denial.unwrap().message();
    assert!(message.contains("is used up for"), "{message}");
    assert_eq!(judge(None, "a").verdict, Verdict::Overridden);
    assert_eq!(
        judge(Some("2026-01-02T00:00:00Z"), "b").verdict,
        Verdict::Overridden
    );

    let annotations = approving(map(""), "@a @b", None).annotations;
    let approval = Approval::in_cluster(&annotations, &facts, now());
    assert!(!approval.covers(&arn("a").key()));
    assert!(approval.covers(&arn("b").key()));
}

#[test]
fn every_rule_is_stored_under_a_name_of_its_own() {
    for &rule in Rule::ALL {
        let stored = serde_json::to_value(rule).unwrap();
        assert_eq!(stored, rule.name());
        assert_eq!(serde_json::from_value::<Rule>(stored).unwrap(), rule);
    }
}
