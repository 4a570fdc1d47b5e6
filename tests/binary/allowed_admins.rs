//! The list of who may be an admin, in `check`, `plan` and `show`.

use serde_json::{Value, json};

use crate::planned::{Thing, access_entry, admin_policy, cluster, expect, map_data};
use crate::support::{ROLE, admin, check, config_map, entry, manifest, node, run_among, yaml};

const ONLY_OPS: &str = "--allowed-admin=arn:aws:iam::111122223333:role/ops";
const BLOCKED: &str = "blocked:admin_not_allowed";

fn sound() -> String {
    node("nodes") + &admin("ops")
}

fn binding(kind: &str, name: &str) -> String {
    let subjects = json!([{"kind": kind, "name": name}]);
    let binding = json!({"kind": "ClusterRoleBinding", "metadata": {"name": "wide"}, "roleRef": {"name": "cluster-admin"}, "subjects": subjects});
    format!("---\n{}", yaml(&binding))
}

fn tf_binding(group: &str) -> Thing {
    let subjects = json!([{"kind": "Group", "name": group}]);
    Thing(
        "kubernetes_cluster_role_binding_v1",
        json!({"metadata": [{"name": "wide"}], "role_ref": [{"name": "cluster-admin"}], "subject": subjects}),
    )
}

fn annotated(roles: &str, name: &str, value: &str) -> Value {
    let mut map = config_map(roles);
    map["metadata"]["annotations"] = json!({format!("aws-auth-guard.io/{name}"): value});
    map
}

/// The principals that `check` refuses as admins.
fn refused(old: &str, new: &str, list: &[&str]) -> Vec<String> {
    let ran = check(old, new, &[list, &["-ojson"]].concat());
    let report = ran.json();
    let findings = report["findings"].as_array().unwrap();
    assert_eq!(ran.code, i32::from(!findings.is_empty()), "{ran:?}");
    let name = |finding: &Value| {
        assert_eq!(finding["reason"], "admin_not_allowed");
        finding["arn"]
            .as_str()
            .unwrap_or("everyone")
            .replace(ROLE, "")
    };
    findings.iter().map(name).collect()
}

#[test]
fn only_a_new_admin_who_is_not_listed_is_refused() {
    let old = sound() + &admin("legacy") + &entry("dev", "dev", "dev");
    let with = |roles: String| refused(&manifest(&old), &manifest(&roles), &[ONLY_OPS]);
    assert_eq!(with(old.clone() + &admin("intern")), ["intern"]);
    assert_eq!(with(old.replace("[dev]", "[dev, system:masters]")), ["dev"]);
    assert_eq!(
        with(old.clone() + &entry("qa", "qa", "qa") + &node("spot")),
        [""; 0]
    );
    assert_eq!(
        with(old.replace("username: admin", "username: root")),
        [""; 0]
    );
}

#[test]
fn a_pattern_ignores_case_and_a_roles_path_and_covers_an_sso_entry() {
    let sso = "- sso: {permissionSetName: Admin, accountID: '111122223333'}\n  username: sso\n  groups: [system:masters]\n";
    let (old, new) = (
        manifest(&sound()),
        manifest(&(sound() + &admin("SRE") + sso)),
    );
    let with = |patterns: [&str; 2]| {
        let flags = patterns.map(|pattern| format!("--allowed-admin={ROLE}{pattern}"));
        refused(&old, &new, &[&flags[0], &flags[1]]).len()
    };
    assert_eq!(with(["team/sre", "AWSReservedSSO_Admin_*"]), 0);
    assert_eq!(with(["s*", "AWSReservedSSO_*"]), 0);
    let as_iam_shows_it = "aws-reserved/sso.amazonaws.com/*/AWSReservedSSO_Admin_*";
    assert_eq!(with(["sre", as_iam_shows_it]), 0);
    assert_eq!(with(["sre", "AWSReservedSSO_Admin_0123*"]), 1);
    assert_eq!(with(["sre2", "AWSReservedSSO_Viewer_*"]), 2);
}

#[test]
fn a_refusal_names_the_pattern_that_fails_by_its_path() {
    let (old, new) = (manifest(&sound()), manifest(&(sound() + &admin("sre"))));
    let with = |pattern: &str| check(&old, &new, &[&format!("--allowed-admin={ROLE}{pattern}")]);
    with("team/s*").ends(1, "role/team/s* cannot match it");
    assert!(!with("team/q*").ends(1, "denied").stdout.contains("path"));
}

#[test]
fn no_route_through_the_map_gets_round_the_list() {
    let viewer = sound() + &entry("dev", "dev", "dev");
    let old = manifest(&viewer);
    // The authenticator may pick either of two spellings, even the one that comes first.
    let user = |name: &str, group: &str| entry(name, "pat", group).replace("role", "user");
    let mut twins = config_map(&viewer);
    twins["data"]["mapUsers"] = json!(user("PAT", "system:masters") + &user("pat", "dev"));
    assert_eq!(
        refused(&old, &yaml(&twins), &[ONLY_OPS]),
        ["arn:aws:iam::111122223333:user/PAT"]
    );
    assert_eq!(
        refused(&old, &(old.clone() + &binding("User", "dev")), &[ONLY_OPS]),
        ["dev"]
    );

    let by_arn = binding("User", &format!("{ROLE}Guest"));
    let mut open = config_map(&viewer);
    open["data"]["mapAccounts"] = json!("- '111122223333'\n");
    let (old, new) = (old + &by_arn, yaml(&open) + &by_arn);
    assert_eq!(refused(&old, &new, &[ONLY_OPS]), ["Guest"]);

    let declared = manifest(&(sound() + &entry("sre", "sre", "platform")));
    assert_eq!(
        refused(
            &manifest(&sound()),
            &declared,
            &[ONLY_OPS, "--admin-group=platform"]
        ),
        ["sre"]
    );
}

#[test]
fn everyone_as_an_admin_is_refused_with_any_list_and_a_warning_with_none() {
    let old = manifest(&sound());
    for (kind, name) in [
        ("Group", "system:authenticated"),
        ("Group", "system:unauthenticated"),
        ("User", "system:anonymous"),
    ] {
        let new = old.clone() + &binding(kind, name);
        assert_eq!(refused(&old, &new, &["--allowed-admin=*"]), ["everyone"]);
        check(&old, &new, &[]).ends(0, &format!("{name}, so every such caller becomes an admin"));
        assert_eq!(check(&old, &new, &["--strict"]).code, 1);
        assert_eq!(check(&new, &new, &[ONLY_OPS, "--strict"]).code, 0);
        assert_eq!(check(&new, &old, &[ONLY_OPS, "--strict"]).code, 0);
    }
    let created = [tf_binding("system:authenticated").created()];
    expect(&created, None, &[ONLY_OPS], BLOCKED);
    expect(&created, None, &[], "warning:admin_not_allowed");
}

#[test]
fn an_approval_does_not_lift_it_and_break_glass_does() {
    let (old, roles) = (manifest(&sound()), sound() + &admin("intern"));
    let approved = annotated(&roles, "allow-removal", &format!("{ROLE}intern"));
    check(&old, &yaml(&approved), &[ONLY_OPS]).ends(1, "No approval lifts this");
    let forced = annotated(&roles, "break-glass", "outage");
    check(&old, &yaml(&forced), &[ONLY_OPS]).ends(0, "forced by break-glass");
    let failing_on_it = [ONLY_OPS, "--fail-on=admin_not_allowed"];
    check(&old, &yaml(&forced), &failing_on_it).ends(1, "names admin_not_allowed");
    check(
        &old,
        &manifest(&roles),
        &[ONLY_OPS, "--ignore=admin_not_allowed"],
    )
    .ends(0, "Ignored");
    check(&old, &manifest(&roles), &[ONLY_OPS, "--bindings-mode=off"]).ends(1, "denied");

    let whole = |map: Value| {
        let values = json!({"metadata": [map["metadata"]], "data": map["data"]});
        Thing("kubernetes_config_map_v1", values)
    };
    let before = whole(config_map(&sound()));
    expect(
        &[before.updated_to(&whole(approved))],
        None,
        &[ONLY_OPS],
        &format!("{BLOCKED} warning:write_allowed"),
    );
    let forcing = before.updated_to(&whole(forced));
    expect(
        std::slice::from_ref(&forcing),
        None,
        &[ONLY_OPS],
        "warning:admin_not_allowed",
    );
    // It is on the map, so it says nothing of an access entry.
    let by_entry = [
        access_entry("sre", "STANDARD").created(),
        admin_policy("sre").created(),
        forcing,
    ];
    expect(
        &by_entry,
        None,
        &[ONLY_OPS],
        &format!("{BLOCKED} warning:admin_not_allowed"),
    );
}

#[test]
fn a_plan_is_blocked_once_for_each_new_admin_by_any_route() {
    let (old, new) = (sound(), sound() + &admin("intern"));
    let ran = expect(
        &[map_data(&old).updated_to(&map_data(&new))],
        Some(&old),
        &[ONLY_OPS],
        BLOCKED,
    );
    assert_eq!(ran.json()["findings"][0]["arn"], format!("{ROLE}intern"));

    let with_dev = sound() + &entry("dev", "dev", "dev");
    expect(
        &[tf_binding("dev").created()],
        Some(&with_dev),
        &[ONLY_OPS],
        BLOCKED,
    );
    expect(&[tf_binding("dev").created()], Some(&with_dev), &[], "");
    // The entry may be in another state.
    expect(
        &[cluster("API").kept(), admin_policy("intern").created()],
        None,
        &[ONLY_OPS],
        &format!("{BLOCKED} warning:access_entry_refused"),
    );
}

#[test]
fn an_admin_who_moves_from_the_map_to_an_entry_is_not_new() {
    let moved = [
        access_entry("legacy", "STANDARD").created(),
        admin_policy("legacy").created(),
    ];
    expect(&moved, Some(&(sound() + &admin("legacy"))), &[ONLY_OPS], "");
    expect(&moved, Some(&sound()), &[ONLY_OPS], BLOCKED);
}

#[test]
fn an_admin_who_cannot_be_matched_against_the_list_does_not_pass() {
    let unknown = |thing: Thing| thing.with("principal_arn", json!("?")).created();
    let api = cluster("API").kept();
    let both = [
        api.clone(),
        unknown(access_entry("a", "STANDARD")),
        unknown(admin_policy("a")),
    ];
    // The stand-in for its ARN holds the address, which must match no pattern by chance.
    expect(&both, None, &["--allowed-admin=*aws_eks*"], BLOCKED)
        .ends(1, "Its ARN is not known yet");
    expect(&both, None, &["--allowed-admin=*"], "");
    expect(&both, None, &[], "");
    expect(
        &[api.clone(), unknown(admin_policy("a"))],
        None,
        &[ONLY_OPS],
        BLOCKED,
    );

    let some_policy = |role| admin_policy(role).with("policy_arn", json!("?")).created();
    let kept = |role| access_entry(role, "STANDARD").kept();
    expect(
        &[api.clone(), kept("dev"), some_policy("dev")],
        None,
        &[ONLY_OPS],
        BLOCKED,
    );
    expect(
        &[api, kept("ops"), some_policy("ops")],
        None,
        &[ONLY_OPS],
        "",
    );
    expect(
        &[tf_binding("dev").created()],
        None,
        &[ONLY_OPS],
        "warning:admin_not_allowed",
    )
    .ends(0, "--live");
}

#[test]
fn a_template_is_held_to_the_list() {
    let policy = json!({"PolicyArn": "arn:aws:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy", "AccessScope": {"Type": "cluster"}});
    let entry = |name: &str| {
        let properties = json!({"ClusterName": "prod", "PrincipalArn": format!("{ROLE}{name}"), "AccessPolicies": [policy]});
        json!({"Type": "AWS::EKS::AccessEntry", "Properties": properties})
    };
    let old = json!({"Resources": {"Ops": entry("ops")}}).to_string();
    let new = json!({"Resources": {"Ops": entry("ops"), "Intern": entry("intern")}}).to_string();
    check(&old, &new, &[ONLY_OPS]).ends(1, "BLOCKED admin_not_allowed at Intern");
    check(&old, &new, &[ONLY_OPS, "--allowed-admin=*/intern"]).ends(0, "Passed");
}

#[test]
fn show_fails_for_each_admin_who_is_not_listed() {
    let map = manifest(&(sound() + &admin("legacy")));
    let show = |flags: &[&str]| run_among(&[("map", &map)], &[&["show", "map"], flags].concat());
    show(&[ONLY_OPS]).ends(1, "ERROR admin_not_allowed");
    assert_eq!(
        show(&[ONLY_OPS, "-ojson"]).kinds(),
        "error:admin_not_allowed"
    );
    show(&[ONLY_OPS, "-ocsv"]).ends(1, "admin_not_allowed");
    assert_eq!(show(&[ONLY_OPS, "--allowed-admin=*/legacy"]).code, 0);
    assert_eq!(show(&["-ojson"]).kinds(), "");
}
