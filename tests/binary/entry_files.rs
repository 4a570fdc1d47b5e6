//! `check` and `show` on eksctl's config and ACK's objects, and on objects and formats that are not read.

use serde_json::{Value, json};

use crate::support::{ROLE, admin, check, manifest, node, run, yaml};

const ACK: &str = "eks.services.k8s.aws/v1alpha1";
const BOTH: &str = "API_AND_CONFIG_MAP";

fn stated(name: &str, entry_type: &str) -> Value {
    json!({"principalARN": format!("{ROLE}{name}"), "type": entry_type})
}

fn stated_admin(name: &str) -> Value {
    let policy = json!({
        "policyARN": "arn:aws:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy",
        "accessScope": {"type": "cluster"},
    });
    json!({"principalARN": format!("{ROLE}{name}"), "accessPolicies": [policy]})
}

fn eksctl(mode: &str, entries: &[Value]) -> String {
    yaml(&json!({
        "apiVersion": "eksctl.io/v1alpha5",
        "kind": "ClusterConfig",
        "metadata": {"name": "prod"},
        "accessConfig": {"authenticationMode": mode, "accessEntries": entries},
    }))
}

/// One YAML document, with the separator that lets another follow it.
fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> String {
    let object =
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec});
    yaml(&object) + "---\n"
}

fn ack(entries: &[Value]) -> String {
    let mut objects = String::new();
    for (index, spec) in entries.iter().enumerate() {
        let mut spec = spec.clone();
        spec["clusterName"] = json!("prod");
        objects += &object(ACK, "AccessEntry", &format!("entry-{index}"), spec);
    }
    objects
}

/// A map with nodes and an admin, to which other documents can be appended.
fn map() -> String {
    manifest(&(node("nodes") + &admin("ops"))) + "---\n"
}

#[test]
fn eksctl_adds_entries_and_switches_the_mode() {
    let old = map();
    let sound = [stated("nodes", "EC2_LINUX"), stated_admin("ops")];
    check(&old, &eksctl(BOTH, &sound), &["--strict"]).ends(0, "by access entry");
    check(
        &old,
        &eksctl(BOTH, &sound).replace("arn:aws:", "arn:${AWS_PARTITION}:"),
        &["--strict"],
    )
    .ends(0, "by access entry");
    check(&old, &eksctl(BOTH, &[stated("nodes", "STANDARD")]), &[]).ends(1, "access_entry_demotes");
    check(&old, &eksctl("API", &sound[..1]), &[]).ends(1, "role/ops");
    check(&old, &eksctl("api", &sound), &[]).could_not_run("authenticationMode");
    check(&eksctl("API", &sound), &eksctl("API", &sound[1..]), &[]).ends(0, "stays in EKS");
    check(&eksctl("API", &sound), &eksctl(BOTH, &sound), &[]).ends(1, "mode_change_refused");
    run(&["show", "-"], eksctl("API", &sound)).ends(0, "EC2_LINUX");
}

#[test]
fn eksctl_never_edits_or_removes() {
    let viewer = eksctl("API", &[stated_admin("ops"), stated("sre", "STANDARD")]);
    let promoted = eksctl("API", &[stated_admin("ops"), stated_admin("sre")]);
    for (old, new) in [(&viewer, &promoted), (&promoted, &viewer)] {
        let edit = check(old, new, &[]);
        edit.ends(0, "eksctl will not apply this edit");
        assert!(!edit.stdout.contains("ADMIN"), "{edit:?}");
    }
    let reordered = eksctl("API", &[stated_admin("sre"), stated_admin("ops")]);
    check(&promoted, &reordered, &["--strict"]).ends(0, "allowed");

    let mapped = |mode| {
        let mappings =
            format!("[{{arn: '{ROLE}sre', groups: [system:masters]}}, {{account: 444455556666}}]");
        format!("{}iamIdentityMappings: {mappings}\n", eksctl(mode, &[]))
    };
    check(&mapped(BOTH), &mapped(BOTH), &["--strict"]).ends(0, "allowed");
    check(&mapped("API"), &mapped("API"), &["--strict"]).ends(0, "allowed");
    check(&mapped(BOTH), &eksctl(BOTH, &[]), &[])
        .ends(0, "role/sre leaves the file, but stays in aws-auth")
        .ends(0, "444455556666 leaves the file");
    check(&eksctl("API", &[]), &mapped("API"), &["--strict"]).ends(1, "API mode ignores aws-auth");
    check(&mapped(BOTH), &mapped(BOTH).replace("prod", "lab"), &[])
        .could_not_run("one cluster at a time");
}

#[test]
fn eksctl_shows_which_roles_nodes_run_as() {
    let with = |entries: &[Value], section: &str| format!("{}{section}\n", eksctl("API", entries));
    let group = format!("[{{name: a, iam: {{instanceRoleARN: '{ROLE}nodes'}}}}]");
    for (section, right_type) in [
        (format!("nodeGroups: {group}"), "EC2_LINUX"),
        (
            format!("remoteNetworkConfig: {{iam: {{roleARN: '{ROLE}nodes'}}}}"),
            "HYBRID_LINUX",
        ),
    ] {
        let old = with(&[], &section);
        check(&old, &with(&[stated_admin("nodes")], &section), &[]).ends(1, right_type);
        check(
            &old,
            &with(&[stated("nodes", right_type)], &section),
            &["--strict"],
        )
        .ends(0, "allowed");
    }
    let auto_mode = format!("autoModeConfig: {{enabled: true, nodeRoleARN: '{ROLE}nodes'}}");
    check(
        &with(&[], &auto_mode),
        &with(&[stated("nodes", "EC2_LINUX")], &auto_mode),
        &[],
    )
    .ends(1, "node_entry_of_wrong_kind");

    let shared = format!("managedNodeGroups: {group}\nnodeGroups: {group}");
    let self_managed = format!("nodeGroups: {group}");
    check(&with(&[], &shared), &with(&[], &self_managed), &[]).ends(1, "shared_node_role");
    let plain = with(&[], "managedNodeGroups: [{name: a}]");
    check(&with(&[], ""), &plain, &["--strict"]).ends(0, "allowed");
    check(&plain, &with(&[], ""), &["--strict"]).ends(0, "allowed");
    check(&plain, &with(&[], "nodeGroups: {name: a}"), &[])
        .could_not_run("nodeGroups is not as eksctl expects");
}

#[test]
fn only_a_managed_group_keeps_its_default_role_through_the_switch() {
    let old =
        manifest(&(node("eksctl-prod-nodegroup-a-NodeInstanceRole-AB12CD34EF56") + &admin("ops")));
    let switch =
        |groups: &str| check(&old, &(eksctl("API", &[stated_admin("ops")]) + groups), &[]).code;
    assert_eq!(switch("managedNodeGroups: [{name: a}]"), 0);
    assert_eq!(switch("managedNodeGroups: [{name: b}]"), 1);
    assert_eq!(switch("nodeGroups: [{name: a}]"), 1);
}

#[test]
fn a_cluster_beside_the_map_counts() {
    let by_eksctl = |mode| map() + &eksctl(mode, &[]);
    let by_ack = |mode| {
        let spec = json!({"name": "prod", "accessConfig": {"authenticationMode": mode}});
        map() + &object(ACK, "Cluster", "main", spec)
    };
    for (old, new) in [
        (by_eksctl(BOTH), by_eksctl("API")),
        (by_ack(BOTH), by_ack("API")),
    ] {
        check(&old, &old, &["--strict"]).ends(0, "allowed");
        check(&old, &new, &[]).ends(1, "role/nodes: it has no access entry");
    }
    check(&by_ack(BOTH), &map(), &[]).ends(1, "cluster_destroyed");

    let referring_to = |cluster: &str| {
        let mut spec = stated_admin("sre");
        spec["clusterRef"] = json!({"from": {"name": cluster}});
        by_ack(BOTH) + &object(ACK, "AccessEntry", "sre", spec)
    };
    check(&by_ack(BOTH), &referring_to("main"), &["--strict"]).ends(0, "role/sre");
    check(&by_ack(BOTH), &referring_to("lab"), &[]).could_not_run("one cluster at a time");
}

#[test]
fn an_object_that_is_not_read_blocks_when_it_differs() {
    let patch = json!({"target": {"kind": "ConfigMap", "name": "aws-auth"}, "patch": "VALUE"});
    let wrapped = json!({"kind": "ClusterRoleBinding", "subjects": "VALUE"});
    for (api_version, kind, spec) in [
        (
            "eks.aws.upbound.io/v1beta1",
            "AccessPolicyAssociation",
            json!({"forProvider": "VALUE"}),
        ),
        (
            "kubernetes.crossplane.io/v1alpha2",
            "Object",
            json!({"manifest": wrapped}),
        ),
        (
            "kustomize.toolkit.fluxcd.io/v1",
            "Kustomization",
            json!({"patches": [patch]}),
        ),
        (
            "helm.toolkit.fluxcd.io/v2",
            "HelmRelease",
            json!({"values": {"mapRoles": "VALUE"}}),
        ),
        (
            "argoproj.io/v1alpha1",
            "Application",
            json!({"source": {"path": "VALUE/aws-auth"}}),
        ),
        (
            "iamauthenticator.k8s.aws/v1alpha1",
            "IAMIdentityMapping",
            json!({"arn": "VALUE"}),
        ),
    ] {
        let with = map() + &object(api_version, kind, "thing", spec);
        check(&with, &with, &["--strict"]).ends(0, "allowed");
        for (old, new, difference) in [
            (&map(), &with, "added"),
            (&with, &with.replace("VALUE", "other"), "changed"),
            (&with, &map(), "removed"),
        ] {
            check(old, new, &[])
                .ends(1, "not_read")
                .ends(1, &format!("{kind} thing is {difference}"));
        }
    }
}

#[test]
fn other_objects_of_those_tools_block_only_where_they_reach_a_principal() {
    let role = |name: &str| {
        let spec = json!({"name": name, "assumeRolePolicyDocument": "VALUE"});
        object("iam.services.k8s.aws/v1alpha1", "Role", "role", spec)
    };
    let flux = |spec| {
        object(
            "kustomize.toolkit.fluxcd.io/v1",
            "Kustomization",
            "auth",
            spec,
        )
    };
    let substituting = |name: &str| flux(json!({"postBuild": {"substitute": {name: "VALUE"}}}));
    for (other, code) in [
        (
            object(
                "s3.aws.upbound.io/v1beta1",
                "Bucket",
                "logs",
                json!("VALUE"),
            ),
            0,
        ),
        (
            object(
                "helm.toolkit.fluxcd.io/v2",
                "HelmRelease",
                "guard",
                json!({"chart": "aws-auth-guard", "version": "VALUE"}),
            ),
            0,
        ),
        (flux(json!({"path": "./aws-auth", "interval": "VALUE"})), 0),
        (role("unrelated"), 0),
        (role("nodes"), 1),
        (substituting("REGION"), 0),
        (substituting("ACCOUNT"), 1),
    ] {
        let old = map().replace("111122223333", "${ACCOUNT}") + &other;
        let ran = check(&old, &old.replace("VALUE", "other"), &["--strict"]);
        assert_eq!(ran.code, code, "{other}{ran:?}");
    }
}

#[test]
fn ack_prunes_what_leaves_the_file() {
    let all = [
        stated_admin("ops"),
        stated_admin("sre"),
        stated("nodes", "EC2_LINUX"),
    ];
    check(&ack(&all), &ack(&all), &["--strict"]).ends(0, "allowed");
    check(&ack(&all[..2]), &ack(&all), &["--strict"]).ends(0, &format!("+ {ROLE}nodes"));
    check(&ack(&all), &ack(&all[..2]), &["--strict"]).ends(1, "node_access_entry_lost");
    check(&ack(&all), &ack(&all[..2]), &["--strict", "--patch"]).ends(0, "allowed");
    check(&ack(&all), &ack(&all[2..]), &["--strict"]).ends(1, "last_admin_lost");
    check(&ack(&all), &ack(&all).replacen("prod", "dev", 1), &[])
        .could_not_run("one cluster at a time");
    check(
        &ack(&all),
        &ack(&[json!({"principalArn": "misspelt"})]),
        &[],
    )
    .could_not_run("principalARN");
}

#[test]
fn a_format_that_is_not_read_never_passes() {
    let old = manifest(&admin("ops"));
    for (name, text) in [
        (
            "Pulumi",
            r#"{"steps": [{"op": "delete", "urn": "urn:pulumi:prod::eks::aws:eks/accessEntry:AccessEntry::ops"}]}"#,
        ),
        (
            "Crossplane",
            "apiVersion: eks.aws.upbound.io/v1beta1\nkind: AccessEntry\nmetadata: {name: ops}\n",
        ),
    ] {
        check(&old, text, &[]).could_not_run(name);
        check(&old, text, &["--patch"]).could_not_run(name);
        run(&["show", "-"], text).could_not_run(name);
        run(&["plan", "-"], text).could_not_run(name);
    }
}

#[test]
fn a_template_is_compared_only_with_another_template() {
    for (name, resource_type) in [
        ("CloudFormation", "AWS::EKS::AccessEntry"),
        ("CDK", "Custom::AWSCDK-EKS-KubernetesResource"),
    ] {
        let template = json!({"Resources": {"Auth": {"Type": resource_type}}}).to_string();
        check(&manifest(&admin("ops")), &template, &[]).could_not_run("template");
        let as_plan = run(&["plan", "-"], &template);
        as_plan.could_not_run(name);
        as_plan.could_not_run("check OLD NEW");
    }
}
