//! `check` and `show` on eksctl's and ACK's access entries, and on formats that are not read.

use serde_json::{Value, json};

use crate::support::{ROLE, admin, check, manifest, node, run, yaml};

fn stated(name: &str, entry_type: &str) -> Value {
    json!({"principalARN": format!("{ROLE}{name}"), "type": entry_type})
}

fn stated_admin(name: &str) -> Value {
    let policy = "arn:aws:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy";
    json!({"principalARN": format!("{ROLE}{name}"), "accessPolicies": [{"policyARN": policy, "accessScope": {"type": "cluster"}}]})
}

fn eksctl(mode: &str, entries: &[Value]) -> String {
    let access = json!({"authenticationMode": mode, "accessEntries": entries});
    yaml(
        &json!({"apiVersion": "eksctl.io/v1alpha5", "kind": "ClusterConfig", "metadata": {"name": "prod"}, "accessConfig": access}),
    )
}

fn ack(entries: &[Value]) -> String {
    let objects = entries.iter().enumerate().map(|(index, spec)| {
        let mut spec = spec.clone();
        spec["clusterName"] = json!("prod");
        let metadata = json!({"name": format!("entry-{index}")});
        yaml(&json!({"apiVersion": "eks.services.k8s.aws/v1alpha1", "kind": "AccessEntry", "metadata": metadata, "spec": spec}))
    });
    objects.collect::<Vec<_>>().join("---\n")
}

#[test]
fn eksctl_adds_entries_and_switches_the_mode() {
    let (old, both) = (
        manifest(&(node("nodes") + &admin("ops"))),
        "API_AND_CONFIG_MAP",
    );
    let sound = [stated("nodes", "EC2_LINUX"), stated_admin("ops")];
    check(&old, &eksctl(both, &sound), &["--strict"]).ends(0, "by access entry");
    check(
        &old,
        &eksctl(both, &sound).replace("arn:aws:", "arn:${AWS_PARTITION}:"),
        &["--strict"],
    )
    .ends(0, "by access entry");
    check(&old, &eksctl(both, &[stated("nodes", "STANDARD")]), &[]).ends(1, "access_entry_demotes");
    check(&old, &eksctl("API", &sound[..1]), &[]).ends(1, "role/ops");
    check(&old, &eksctl("api", &sound), &[]).could_not_run("authenticationMode");
    check(&eksctl("API", &sound), &eksctl("API", &sound[1..]), &[]).ends(0, "stays in EKS");
    check(&eksctl("API", &sound), &eksctl(both, &sound), &[]).ends(1, "mode_change_refused");
    run(&["show", "-"], eksctl("API", &sound)).ends(0, "EC2_LINUX");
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
            "CloudFormation",
            "Resources:\n  Ops:\n    Type: AWS::EKS::AccessEntry\n    Properties: {PrincipalArn: !Ref Role}\n",
        ),
        (
            "CDK",
            r#"{"Resources": {"Auth": {"Type": "Custom::AWSCDK-EKS-KubernetesResource"}}}"#,
        ),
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
