//! `check` and `show` on files.

use serde_json::json;

use crate::support::{ROLE, admin, config_map, entry, file, node, run, yaml};

#[test]
fn check_passes_blocks_and_reports_as_json() {
    let old = file(yaml(&config_map(&(node("nodes") + &admin("ops")))));
    let check = |roles: &str, flags: &[&str]| {
        run(
            &[&["check", old.to_str().unwrap(), "-"], flags].concat(),
            yaml(&config_map(roles)),
        )
    };
    let added = check(&(node("nodes") + &admin("ops") + &node("spot")), &[]);
    assert!(
        added.code == 0 && added.stdout.contains(&format!("+ {ROLE}spot")),
        "{added:?}"
    );
    let dropped = check(&admin("ops"), &[]);
    assert!(
        dropped.code == 1
            && dropped
                .stdout
                .lines()
                .last()
                .unwrap()
                .starts_with("kubectl annotate"),
        "{dropped:?}"
    );
    let report = check(&admin("ops"), &["--output", "json"]).json();
    assert_eq!(
        (&report["allowed"], &report["findings"][0]["reason"]),
        (&json!(false), &json!("node_access_lost"))
    );
    assert_eq!(check(&admin("ops"), &["--mode", "warn"]).code, 0);
}

#[test]
fn show_prints_an_aligned_table_and_the_defects() {
    let roles = node("nodes") + &entry("dev", "\"\\e[2J\"", "view") + &admin("a/b") + &admin("ops");
    assert_eq!(
        run(
            &["show", "-", "--protect", "*/dev"],
            yaml(&config_map(&roles))
        )
        .stdout,
        r"PRINCIPAL                             USERNAME                           GROUPS                              PROTECTED AS                 LINE
arn:aws:iam::111122223333:role/nodes  system:node:{{EC2PrivateDNSName}}  system:bootstrappers, system:nodes  node                         mapRoles:1
arn:aws:iam::111122223333:role/dev    \u{1b}[2J                          view                                protected (--protect */dev)  mapRoles:4
arn:aws:iam::111122223333:role/ops    admin                              system:masters                      admin                        mapRoles:10

Defects:
  arn:aws:iam::111122223333:role/a/b: the entry at mapRoles line 7 can never match: a role's ARN must leave out its path

Not checked: the cluster's RBAC, the access entries in EKS, the roles in IAM, which nodes use a role.
"
    );
    assert_eq!(run(&["show", "-"], yaml(&config_map("- ["))).code, 1);
}

#[test]
fn a_manifest_reads_the_same_however_it_is_saved() {
    let map = config_map(&(node("nodes") + &admin("ops")));
    let other =
        json!({"kind": "ConfigMap", "metadata": {"name": "coredns"}, "data": {"mapRoles": "- ["}});
    let secret = json!({"kind": "Secret", "metadata": map["metadata"]});
    let windows = format!("\u{feff}{}", yaml(&map).replace('\n', "\r\n"));
    let expected = run(&["show", "-"], yaml(&map)).stdout;
    assert!(expected.contains("role/ops"));
    let json_with_tabs = format!("{map:#}")
        .replace("  ", "\t")
        .replace("\\n\t", "\\n  ");
    let item_without_kind = json!({"metadata": map["metadata"], "data": map["data"]});
    let typed_list = json!({"kind": "ConfigMapList", "items": [item_without_kind]});
    let rendered_chart = format!(
        "---\n# Source: chart\n---\n{}---\n{}---\n",
        yaml(&other),
        yaml(&map)
    );
    for saved in [
        json_with_tabs.replace('/', "\\/").into_bytes(),
        format!("{other}\n{map}").into_bytes(),
        json!([other, map]).to_string().into_bytes(),
        typed_list.to_string().into_bytes(),
        yaml(&json!({"kind": "List", "items": [other, secret, map]})).into_bytes(),
        rendered_chart.into_bytes(),
        yaml(&map)
            .replace("  namespace: kube-system\n", "")
            .into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.into_bytes(),
    ] {
        let shown = run(&["show", "-"], &saved);
        assert_eq!(
            shown.stdout,
            expected,
            "{}\n{shown:?}",
            String::from_utf8_lossy(&saved)
        );
    }
}

#[test]
fn a_file_that_cannot_be_judged_names_the_cause() {
    let good = yaml(&config_map(&admin("ops")));
    for (text, cause) in [
        (String::new(), "no ConfigMap named aws-auth"),
        ("- a\n".to_owned(), "no ConfigMap named aws-auth"),
        (
            good.replace("mapRoles: |", "mapRoles:"),
            "the | is missing after \"mapRoles:\"",
        ),
        (
            good.replace("mapRoles: |", "mapRoles:")
                .replace("admin", "a: b"),
            "is the | missing",
        ),
        (
            good.replace("data:\n  mapRoles", "mapRoles"),
            "must be indented under data",
        ),
        (
            good.replace("ConfigMap", "Configmap"),
            "only kind \"Configmap\" named \"aws-auth\"",
        ),
        (good.replace("kube-system", "default"), "namespace default"),
        (format!("{good}---\n{good}"), "2 aws-auth ConfigMaps"),
        (
            format!("{good}  annotations: {{a: true}}\n"),
            "quote its value",
        ),
        (format!("{good}a: [\n"), "not valid YAML or JSON"),
        ("[".repeat(1 << 20), "limit of 128 levels"),
        (" ".repeat(33 << 20), "limit of 32 MiB"),
    ] {
        run(&["show", "-"], text).could_not_run(cause);
    }
    run(&["show", "-"], b"# caf\xe9\n")
        .could_not_run("line 1 is not UTF-8 text; save the file as UTF-8");
    run(&["check", "missing.yaml", "-"], &good).could_not_run("missing.yaml");
    run(&["check", "-", "-"], &good).could_not_run("only one");
    run(&["check", "-"], &good).could_not_run("--kubeconfig");
}
