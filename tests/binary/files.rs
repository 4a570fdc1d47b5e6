//! `check` on files as users keep them.

use serde_json::json;

use crate::support::{ROLE, admin, check, entry, manifest, node, run, run_among};

const BINDING: &str = "\
kind: ClusterRoleBinding
metadata: {name: sre}
roleRef: {name: cluster-admin}
subjects: [{kind: Group, name: sre}]
---
";
const ROLE_OBJECT: &str = "\
kind: ClusterRole
metadata: {name: all}
rules: [{apiGroups: ['*'], resources: ['*'], verbs: ['*']}]
---
";

fn good() -> String {
    manifest(&(node("nodes") + &admin("ops")))
}

#[test]
fn a_pass_claims_only_what_it_saw() {
    let removal = check(
        &manifest(&(admin("ops") + &entry("dev", "dev", "dev"))),
        &manifest(&admin("ops")),
        &[],
    );
    removal
        .ends(0, "may make it an admin")
        .ends(0, "Not checked: the cluster's RBAC,");
    assert!(!removal.stdout.contains("is not a node"));
    assert_eq!(
        check(&good(), &good(), &["-o=json"]).json()["notChecked"],
        json!(["rbac", "access_entries", "iam", "nodes"])
    );
    assert_eq!(
        run(&["show", "-", "-o=json"], admin("ops")).json()["notChecked"][0],
        "map"
    );
    check(&good(), &manifest(""), &[]).ends(1, "Not checked:");
}

#[test]
fn rbac_beside_the_map_decides_who_is_an_admin_on_each_side() {
    let map = |group| manifest(&(entry("sre", "sre", group) + &admin("ops")));
    let old = BINDING.to_owned() + &map("sre");
    let custom_role = BINDING.replace("cluster-admin", "all") + &map("sre");
    check(&old, &map("sre"), &[]).ends(1, "ClusterRoleBinding sre no longer makes it one");
    check(&old, &map("sre"), &["--bindings-mode=warn"]).ends(0, "ClusterRoleBinding sre");
    check(&old, &map("sre"), &["--bindings-mode=warn", "--strict"]).ends(1, "--strict");
    check(&old, &map("sre"), &["--mode=warn"]).ends(0, "warned");
    check(&old, &map("sre"), &["--bindings-mode=off", "--strict"]).ends(0, "allowed");
    check(&old, &map("sre"), &["--admin-group=sre", "--strict"]).ends(0, "allowed");
    check(&old, &map("sre"), &["--patch", "--strict"]).ends(0, "allowed");
    check(&old, &map("dev"), &[]).ends(1, "changed at mapRoles line 1");
    check(
        &old,
        &(BINDING.replace("name: sre}]", "name: oncall}]") + &map("oncall")),
        &["--strict"],
    )
    .ends(0, "allowed");
    check(
        &old,
        &old.replace("{name: sre}", "{name: renamed}"),
        &["--strict"],
    )
    .ends(0, "allowed");
    let with_role = ROLE_OBJECT.to_owned() + &custom_role;
    check(
        &with_role,
        &with_role.replace("verbs: ['*']", "verbs: [get]"),
        &["--strict"],
    )
    .ends(1, "loses admin access");
    check(&custom_role, &map("sre"), &["--strict"]).ends(0, "Not checked: the cluster's RBAC");
}

#[test]
fn objects_without_the_map_delete_it_and_nothing_at_all_is_no_verdict() {
    check(&good(), BINDING, &[])
        .ends(1, "the map is deleted")
        .ends(1, "only kind \"ClusterRoleBinding\"");
    check(&good(), &good().replace("kube-system", "default"), &[]).ends(1, "in namespace default");
    check(&good(), BINDING, &["--patch", "--strict"]).ends(0, "allowed");
    for nothing in ["", "---\n# Source: chart\n---\n", "kind: List\nitems: []\n"] {
        check(&good(), nothing, &[]).could_not_run("no ConfigMap named aws-auth");
    }
    check(BINDING, &good(), &[]).could_not_run("old: it holds no ConfigMap");
}

#[test]
fn the_live_map_fills_in_what_the_old_file_lacks_and_is_never_pruned() {
    let config =
        |mode: &str| format!("kind: ClusterConfig\naccessConfig: {{authenticationMode: {mode}}}\n");
    let old = config("API_AND_CONFIG_MAP");
    let check_with_map = |new: &str| {
        let files = [("old", &*old), ("new", new), ("live", &good())];
        run_among(
            &files,
            &["check", "old", "new", "--aws-auth=live", "--strict"],
        )
    };
    check_with_map(&old).ends(0, "allowed");
    check_with_map(&config("API")).ends(1, "role/nodes: it has no access entry");
}

#[test]
fn a_patch_keeps_what_it_leaves_out_and_null_removes() {
    let patch = |patch: serde_json::Value| check(&good(), &patch.to_string(), &["--patch"]);
    patch(json!({"metadata": {"labels": {"a": "b"}}})).ends(0, "allowed");
    patch(json!({"data": {"mapUsers": null}})).ends(0, "allowed");
    patch(json!({"data": {"mapRoles": null}})).ends(1, "removed with the whole mapRoles key");
    patch(json!({"data": null})).ends(1, "role/nodes");
    patch(json!({"immutable": true})).ends(1, "immutable");
    let approval =
        json!({"annotations": {"aws-auth-guard.io/allow-removal": format!("{ROLE}nodes")}});
    patch(json!({"metadata": approval, "data": {"mapRoles": admin("ops")}})).ends(0, "overridden");
    patch(json!({"$patch": "delete"})).could_not_run("$patch");
    patch(json!({"mapRoles": ""})).could_not_run("under data");
    check(&good(), "data: {mapUsers: '[]'}", &[]).could_not_run("--patch");
    assert!(
        !check(&good(), &manifest(&admin("ops")), &[])
            .ends(1, "role/nodes")
            .stdout
            .contains("--patch")
    );
}

#[test]
fn eksctl_appends_its_mappings() {
    let config = |mapping: String| {
        format!(
            "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\niamIdentityMappings:\n- {{{mapping}}}\n"
        )
    };
    let as_cdk = manifest(
        &json!([{"rolearn": format!("{ROLE}ops"), "groups": ["system:masters"]}]).to_string(),
    );
    for old in [good(), as_cdk] {
        let apply = |mapping: String| check(&old, &config(mapping), &["--strict"]);
        apply(format!("arn: '{ROLE}dev', groups: [view]")).ends(0, &format!("+ {ROLE}dev"));
        apply("arn: 'arn:aws:iam::111122223333:user/pat', username: pat".into())
            .ends(0, "+ arn:aws:iam::111122223333:user/pat");
        apply("account: '444455556666'".into()).ends(0, "+ account 444455556666");
        apply(format!("arn: '{ROLE}ops', groups: [view]")).ends(1, "is shadowed");
        apply(format!(
            "arn: '{ROLE}ops', groups: [view], noDuplicateARNs: true"
        ))
        .ends(1, "eksctl fails on this mapping");
    }
    check(
        &good(),
        "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\n",
        &["--strict"],
    )
    .ends(0, "allowed");
}

#[test]
fn bare_text_is_read_as_its_key_and_leaves_the_others() {
    let users =
        "# people\n- userarn: arn:aws:iam::111122223333:user/pat\n  groups: [system:masters]\n";
    check(&good(), users, &["--strict"]).ends(0, "+ arn:aws:iam::111122223333:user/pat");
    check(&good(), &admin("ops"), &[]).ends(1, "role/nodes");
    check(&node("nodes"), &(node("nodes") + " - ["), &[]).ends(1, "mapRoles becomes unreadable");
    check(users, "[]\n", &[]).ends(1, "removed from mapUsers");
    check(&good(), "[]\n", &[]).could_not_run("mapRoles or mapUsers");
    run(
        &["show", "-"],
        json!([{"rolearn": format!("{ROLE}ops")}]).to_string(),
    )
    .ends(0, "mapRoles:1");
}

#[test]
fn a_placeholder_of_the_old_file_stands_for_one_value() {
    let with = |text: String, account: &str| text.replace("111122223333", account);
    let old = with(good(), "${ID}");
    check(&old, &with(good(), "$ID"), &["--strict"]).ends(0, "taken for one valid value");
    check(&old, &with(good(), "${OTHER}"), &[]).ends(1, "arn:aws:iam::${ID}:role/nodes loses");
    for placeholder in ["$NODE_ROLE", "NODE_ROLE", "<NODE_ROLE>"] {
        let whole = manifest(&node("nodes").replace(&format!("{ROLE}nodes"), placeholder));
        check(&whole, &manifest(""), &[]).ends(1, "${NODE_ROLE} loses node access");
    }
    for account in ["<ACCOUNT_ID>", "ACCOUNT_ID"] {
        let without_nodes = with(manifest(&admin("ops")), account);
        check(&with(good(), account), &without_nodes, &[]).ends(1, "role/nodes loses node access");
    }
    check(&good(), &old, &[]).ends(1, "not 12 digits");
    let stored = old.replace("metadata:\n", "metadata:\n  resourceVersion: '7'\n");
    check(&stored, &good(), &["--strict"]).ends(0, &format!("+ {ROLE}nodes"));
    let files = [
        ("old", &*old),
        ("new", &with(manifest(&admin("ops")), "$ID")),
        ("ok", "arn:aws:iam::$ID:role/nodes"),
    ];
    run_among(
        &files,
        &["check", "old", "new", "--approvals=ok", "--strict"],
    )
    .ends(0, "approved by name");
}

#[test]
fn a_template_is_told_from_a_typo() {
    for template in [
        format!("{{{{- if .Values.enabled }}}}\n{}{{{{- end }}}}\n", good()),
        good().replace("name: aws-auth", "name: {{ include \"name\" . }}"),
        manifest(&(node("nodes") + "{{- range .Values.roles }}\n")),
        manifest(&(node("nodes") + "%{ if admin }\n" + &admin("ops"))),
        manifest("${yamlencode(roles)}"),
        node("nodes") + "${extra_roles}\n- rolearn: a\n",
    ] {
        check(&good(), &template, &[]).could_not_run("it is a template");
        check(&template, &good(), &[]).could_not_run("Render it first");
    }
    check(
        &good(),
        &manifest(&entry("a", "{{ SessionName }}", "")),
        &[],
    )
    .ends(1, "becomes unreadable");
    let stored = manifest("${roles}").replace("metadata:\n", "metadata:\n  resourceVersion: '7'\n");
    check(&stored, &good(), &[]).ends(0, "allowed");
}

#[test]
fn a_form_that_is_not_read_is_named_with_the_command_that_renders_it() {
    for (text, said) in [
        (
            r#"[{"op": "remove", "path": "/data/mapRoles"}]"#,
            "JSON patch",
        ),
        (
            "- {op: remove, path: /data/mapRoles}\n- {op: test, path: /a}",
            "kubectl patch --local",
        ),
        ("resources: [aws-auth.yaml]", "kubectl kustomize"),
        (
            "kind: Kustomization\nresources: [aws-auth.yaml]",
            "kubectl kustomize",
        ),
        (
            "apiVersion: v2\nname: auth\nversion: 1.0.0",
            "helm template",
        ),
        ("awsAuth: {mapRoles: []}", "chart's values"),
        (
            "kind: HelmRelease\nspec: {values: {mapRoles: []}}",
            "helm template",
        ),
        (
            "resource \"aws_eks_access_entry\" \"a\" {\n}",
            "terraform show -json",
        ),
        (r#"{"format_version": "1.2"}"#, "aws-auth-guard plan"),
        (
            "Name:  aws-auth\n\nData\n====\nmapRoles:\n----",
            "kubectl describe",
        ),
        ("diff --git a/x b/x\n--- a/x\n+++ b/x\n", "it is a diff"),
        (&(good() + "sops: {version: 3}"), "sops --decrypt"),
    ] {
        check(text, &good(), &[]).could_not_run(said);
        check(&good(), text, &[]).could_not_run(said);
        check(&good(), text, &["--patch"]).could_not_run(said);
    }
}

#[test]
fn what_kubectl_accepts_in_another_object_is_ignored() {
    for flaw in [
        "{a: 1, a: 2}",
        "{8080: x, true: y}",
        "{a: !Ref b}",
        "{a: 123456789012345678901234567890, b: .nan}",
        "{a: '{{ $labels.x }}'}",
    ] {
        check(
            &good(),
            &format!(
                "kind: ConfigMap\nmetadata: {{name: other}}\ndata: {flaw}\n---\n{}",
                good()
            ),
            &["--strict"],
        )
        .ends(0, "allowed");
    }
    check(
        &good(),
        &good().replace("data:\n", "data:\n  mapRoles: ''\n"),
        &[],
    )
    .could_not_run("duplicate key mapRoles");
    let merged = format!(
        "x: &x {}\nkind: ConfigMap\nmetadata: {{name: aws-auth}}\ndata: {{<<: *x}}\n",
        json!({"mapRoles": admin("ops")})
    );
    run(&["show", "-"], merged).ends(0, "role/ops");
}

#[test]
fn an_approvals_file_holds_arns_and_comments_only() {
    let old = manifest(&(node("nodes") + &entry("dev", "d", "")));
    let new = manifest("");
    let approving = |text: &str| {
        run_among(
            &[("old", &old), ("new", &new), ("ok", text)],
            &["check", "old", "new", "--strict", "--approvals=ok"],
        )
    };
    approving(&format!(
        "\u{feff}# why\r\n\r\n  {ROLE}eks/NODES# ticket a/b\r{ROLE}dev"
    ))
    .ends(0, "Notes:\n  approved by name");
    approving(&format!("{ROLE}nodes")).ends(1, "role/dev loses its access");
    approving("# nobody").ends(1, "--approvals");
    for line in [
        "*",
        "true",
        "- arn",
        &format!("{ROLE}*"),
        &format!("{ROLE}a {ROLE}b"),
        &format!("{ROLE}a,{ROLE}b"),
    ] {
        approving(&format!("# first\n{line}\n")).could_not_run("ok: line 2 is not one ARN");
    }
    let utf16: Vec<u8> = good().encode_utf16().flat_map(u16::to_le_bytes).collect();
    run(&["show", "-"], utf16).could_not_run("save the file as UTF-8");
}

#[test]
fn in_markdown_users_text_stays_inside_a_fence() {
    let hostile = "````\\n# @team <img src=x> [a](b) \\e[2J";
    let new =
        manifest(&(node("nodes") + &admin("ops") + &entry("dev", &format!("\"{hostile}\""), "")));
    let report = check(&good(), &new, &["--output=markdown"]);
    let outside: String = report
        .ends(0, "@team")
        .stdout
        .split("\n`````")
        .step_by(2)
        .collect();
    assert!(
        outside.contains("Passed")
            && outside.contains("Not checked")
            && !outside.contains(['@', '<', '[', '`']),
        "{report:?}"
    );
    assert!(!report.stdout.contains('\u{1b}'));
    check(&good(), &manifest(""), &["--output=markdown"])
        .ends(1, "**Denied**\n\n```text\nthis write would harm");
}
