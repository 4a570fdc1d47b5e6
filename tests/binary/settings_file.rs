//! `aws-auth-guard.yaml`: where it is found, what it says, and what a mistake in it does.

use std::fs;

use serde_json::{Value, json};

use crate::planned::{access_entry, admin_policy, cluster, plan};
use crate::support::{ROLE, Ran, admin, entry, finish, guard, manifest, node, run_among};

const FILE: &str = "aws-auth-guard.yaml";
const ONLY_OPS: &str = "rules:\n  allowedAdmins: ['*/ops']\n";

/// A cluster in API mode whose admin ops stays.
fn with_ops(changes: &[Value]) -> String {
    let kept = [
        cluster("API").kept(),
        access_entry("ops", "STANDARD").kept(),
        admin_policy("ops").kept(),
    ];
    plan(&[&kept, changes].concat()).to_string()
}

fn sre_comes() -> String {
    with_ops(&[
        access_entry("sre", "STANDARD").created(),
        admin_policy("sre").created(),
    ])
}

fn sre_goes() -> String {
    with_ops(&[
        access_entry("sre", "STANDARD").destroyed(),
        admin_policy("sre").destroyed(),
    ])
}

fn judge(settings: &str, plan: &str, flags: &[&str]) -> Ran {
    run_among(
        &[(FILE, settings), ("plan", plan)],
        &[&["plan", "plan"], flags].concat(),
    )
}

/// `check` of a map that loses these node roles.
fn check_loss_of(roles: &[&str], settings: &str, flags: &[&str]) -> Ran {
    let kept = node("nodes") + &admin("ops");
    let old = manifest(&(kept.clone() + &String::from_iter(roles.iter().map(|role| node(role)))));
    let files = [(FILE, settings), ("old", &old), ("new", &manifest(&kept))];
    run_among(&files, &[&["check", "old", "new"], flags].concat())
}

fn approval(role: &str, more: &str) -> String {
    format!("gate:\n  approvals:\n  - {{arn: '{ROLE}{role}', reason: it moved, {more}}}\n")
}

#[test]
fn the_nearest_file_counts_up_to_the_root_of_the_repository() {
    let top = tempfile::tempdir().unwrap();
    let (repository, working) = (top.path().join("repo"), top.path().join("repo/envs/prod"));
    fs::create_dir_all(&working).unwrap();
    fs::write(working.join("plan"), sre_comes()).unwrap();
    // A worktree has a file of this name, and not a folder.
    fs::write(repository.join(".git"), "gitdir: elsewhere").unwrap();
    let used = |flags: &[&str]| {
        let ran = finish(
            guard()
                .args(["plan", "plan", "-ojson"])
                .args(flags)
                .current_dir(&working),
            "",
        );
        (ran.code, ran.json()["settingsFile"].clone())
    };

    fs::write(top.path().join(FILE), ONLY_OPS).unwrap();
    assert_eq!(used(&[]), (0, Value::Null));
    fs::write(repository.join(FILE), ONLY_OPS).unwrap();
    assert_eq!(used(&[]), (1, json!("../../aws-auth-guard.yaml")));
    fs::write(working.join(FILE), "rules: {allowedAdmins: ['*']}").unwrap();
    assert_eq!(used(&[]), (0, json!(FILE)));
    assert_eq!(used(&["--config=../../aws-auth-guard.yaml"]).0, 1);
    assert_eq!(used(&["--config=/dev/null"]), (0, json!("/dev/null")));
}

#[test]
fn a_file_that_cannot_be_read_is_never_taken_for_no_file() {
    judge(ONLY_OPS, &sre_comes(), &["--config=missing.yaml"]).could_not_run("missing.yaml");
    judge(ONLY_OPS, &sre_comes(), &["--config=-"]).could_not_run("not standard input");
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink("gone", folder.path().join(FILE)).unwrap();
    finish(
        guard().args(["plan", "-"]).current_dir(&folder),
        sre_comes(),
    )
    .could_not_run(FILE);
    let misnamed = run_among(
        &[("aws-auth-guard.yml", ONLY_OPS), ("plan", &sre_comes())],
        &["plan", "plan"],
    );
    assert!(
        misnamed.stderr.contains("aws-auth-guard.yml is not read"),
        "{misnamed:?}"
    );
}

#[test]
fn every_form_of_a_report_names_the_file() {
    for output in ["-otext", "-ojson", "-omarkdown"] {
        judge(ONLY_OPS, &sre_comes(), &[output]).ends(1, FILE);
        check_loss_of(&[], ONLY_OPS, &[output]).ends(0, FILE);
    }
    let files = [(FILE, ONLY_OPS), ("map", &manifest(&admin("ops")))];
    for output in ["-otext", "-ojson"] {
        run_among(&files, &["show", "map", output]).ends(0, FILE);
    }
    assert!(
        run_among(&files, &["show", "map", "-ocsv"])
            .stderr
            .contains(FILE)
    );
}

#[test]
fn a_flag_adds_to_a_list_and_overrides_a_single_value() {
    judge(ONLY_OPS, &sre_comes(), &["--allowed-admin=*/sre"]).ends(0, "Passed");
    judge(
        "rules: {allowedAdmins: ['*/sre']}",
        &sre_comes(),
        &["--allowed-admin=*/qa"],
    )
    .ends(0, "Passed");

    let empty_entry = with_ops(&[access_entry("dev", "STANDARD").created()]);
    judge("gate: {strict: true}", &empty_entry, &[]).ends(1, "--strict");
    judge("gate: {strict: true}", &empty_entry, &["--strict=false"]).ends(0, "with warnings");
    judge("gate: {strict: false}", &empty_entry, &["--strict"]).ends(1, "--strict");
    let fail_on = "gate: {failOn: [access_entry_grants_nothing]}";
    judge(fail_on, &empty_entry, &["--fail-on=partial_plan"])
        .ends(1, "names access_entry_grants_nothing");
}

#[test]
fn each_of_the_charts_rules_counts_as_its_flag_does() {
    let old = manifest(&(admin("ops") + &entry("dev", "dev", "platform")));
    let new = manifest(&admin("ops"));
    let check = |rules: &str, flags: &[&str]| {
        let files = [
            (FILE, &*format!("rules: {rules}")),
            ("old", &old),
            ("new", &new),
        ];
        run_among(&files, &[&["check", "old", "new"], flags].concat())
    };
    let defaults = "{adminGroups: [], protect: [], allowedAdmins: [], creatorArns: [], nodeManagers: [], maxRemovals: null, bindingsMode: off}";
    check(defaults, &[]).ends(0, "allowed");
    check("{protect: ['*/dev']}", &[]).ends(1, "protected_access_lost");
    check("{adminGroups: [platform]}", &[]).ends(1, "admin_access_lost");
    check("{maxRemovals: 0}", &[]).ends(1, "mass_access_lost");
    check("{maxRemovals: 0}", &["--max-removals=1"]).ends(0, "allowed");
    let creator = format!("rules: {{creatorArns: ['{ROLE}boss']}}");
    let files = [
        (FILE, &*creator),
        ("old", &new),
        (
            "new",
            &manifest(&(admin("ops") + &entry("boss", "boss", "dev"))),
        ),
    ];
    run_among(&files, &["check", "old", "new"]).ends(1, "creator_demoted");
}

#[test]
fn the_charts_warn_mode_for_bindings_does_not_soften_the_gate() {
    let map = manifest(&(admin("ops") + &entry("sre", "sre", "sre")));
    let bound = map.clone()
        + "---\n{kind: ClusterRoleBinding, metadata: {name: sre}, roleRef: {name: cluster-admin}, subjects: [{kind: Group, name: sre}]}";
    let files = [
        (FILE, "rules: {bindingsMode: warn}"),
        ("old", &bound),
        ("new", &map),
    ];
    assert_eq!(run_among(&files, &["check", "old", "new"]).code, 1);
    assert_eq!(
        run_among(&files, &["check", "old", "new", "--bindings-mode=warn"]).code,
        0
    );
}

#[test]
fn an_approval_counts_only_in_its_cluster_and_until_its_end() {
    let of_sre = |more: &str| judge(&approval("team/sre", more), &sre_goes(), &[]);
    of_sre("until: 2999-01-31, cluster: prod").ends(0, "counts through 2999-01-31 (it moved)");
    of_sre("until: 2020-01-31").ends(1, "ended on 2020-01-31");
    of_sre("until: 2999-01-31, cluster: staging")
        .ends(1, "is for the cluster staging, and this is prod");
    let renewed = approval("sre", "until: 2020-01-31")
        + &format!("  - {{arn: '{ROLE}sre', reason: again, until: 9999-12-31}}");
    judge(&renewed, &sre_goes(), &[]).ends(0, "(again)");
    // It ends by itself, so unlike a line of --approvals it may stay when its principal comes back.
    judge(&approval("sre", "until: 2999-01-31"), &sre_comes(), &[]).ends(0, "Passed");
    judge(
        &(approval("sre", "until: 2999-01-31") + ONLY_OPS),
        &sre_comes(),
        &[],
    )
    .ends(1, "admin_not_allowed");
}

#[test]
fn an_approval_by_a_bare_name_approves_nothing_and_the_finding_says_why() {
    let by_name = approval("spot", "until: 2999-01-31").replace(ROLE, "");
    check_loss_of(&["spot"], &by_name, &[]).ends(1, "needs the whole ARN");
}

#[test]
fn a_manifest_shows_no_cluster_so_the_user_must_name_it() {
    let in_prod = approval("spot", "until: 2999-01-31, cluster: prod");
    check_loss_of(&["spot"], &in_prod, &[]).ends(1, "nothing shows which cluster this is");
    check_loss_of(&["spot"], &in_prod, &["--context=prod"]).ends(0, "approved by name");
    let context = "--context=arn:aws:eks:eu-west-1:111122223333:cluster/prod";
    check_loss_of(&["spot"], &in_prod, &[context]).ends(0, "approved by name");
    check_loss_of(&["spot"], &in_prod, &["--context=staging"]).ends(1, "this is staging");
    check_loss_of(&["spot"], &approval("spot", "until: 2020-01-31"), &[])
        .ends(1, "ended on 2020-01-31");
    // What the plan itself says counts for more.
    let in_staging = approval("sre", "until: 2999-01-31, cluster: staging");
    assert_eq!(
        judge(&in_staging, &sre_goes(), &["--context=staging"]).code,
        1
    );
}

#[test]
fn each_cluster_of_a_plan_gets_its_own_approvals() {
    let in_staging = |thing: crate::planned::Thing| thing.with("cluster_name", json!("staging"));
    let both = with_ops(&[
        access_entry("sre", "STANDARD").destroyed(),
        admin_policy("sre").destroyed(),
        in_staging(access_entry("ops", "STANDARD")).kept(),
        in_staging(admin_policy("ops")).kept(),
        in_staging(access_entry("sre", "STANDARD")).destroyed(),
        in_staging(admin_policy("sre")).destroyed(),
    ]);
    let ran = judge(
        &approval("sre", "until: 2999-01-31, cluster: staging"),
        &both,
        &["-ojson"],
    );
    assert_eq!(
        ran.kinds(),
        "blocked:admin_access_entry_lost note:loss_approved"
    );
    assert_eq!(
        ran.json()["findings"][0]["resources"][0],
        "aws_eks_access_entry.r3"
    );
}

#[test]
fn the_approvals_of_the_file_and_of_the_flag_add_up() {
    let kept = node("nodes") + &admin("ops");
    let files = [
        (FILE, &*approval("a", "until: 2999-01-31")),
        ("lines", &format!("{ROLE}b")),
        ("old", &manifest(&(kept.clone() + &node("a") + &node("b")))),
        ("new", &manifest(&kept)),
    ];
    assert_eq!(run_among(&files, &["check", "old", "new"]).code, 1);
    assert_eq!(
        run_among(&files, &["check", "old", "new", "--approvals=lines"]).code,
        0
    );
}

#[test]
fn an_ignore_covers_only_its_principal_its_cluster_and_its_time() {
    let ignoring = |scope: &str| {
        format!("gate: {{ignore: [{{rule: node_access_lost, reason: known, {scope}}}]}}")
    };
    let of_a = ignoring(&format!("arn: '{ROLE}a'"));
    check_loss_of(&["a"], &of_a, &[]).ends(0, "Ignored by aws-auth-guard.yaml (known).");
    check_loss_of(&["a", "b"], &of_a, &[]).ends(1, "denied");
    check_loss_of(&["a", "b"], &ignoring("arn: '*:role/*'"), &[]).ends(0, "Ignored");
    check_loss_of(&["a", "b"], &ignoring(""), &[]).ends(0, "Ignored");
    check_loss_of(&["a"], &ignoring("until: 2020-01-31"), &[])
        .ends(1, "Its ignore in aws-auth-guard.yaml ended on 2020-01-31.");
    check_loss_of(&["a"], &ignoring("cluster: dev"), &["--context=prod"])
        .ends(1, "is for the cluster dev");
}

#[test]
fn a_mistake_is_exit_2_with_its_line() {
    let approving = |line: &str| {
        format!(
            "gate:\n  approvals:\n  - arn: {ROLE}sre\n    reason: gone\n    until: 2999-01-31\n    {line}\n"
        )
    };
    let ignoring = |line: &str| {
        format!("gate:\n  ignore:\n  - rule: partial_plan\n    reason: known\n    {line}\n")
    };
    let mistakes = [
        (
            "# policy\nrule:\n  protect: []".to_owned(),
            2,
            "the nearest is `rules`",
        ),
        (
            "rules:\n  protect: []\n  allowedAdmin: []".into(),
            3,
            "the nearest is `allowedAdmins`",
        ),
        (
            "rules:\n  allowed_admins: []".into(),
            2,
            "the nearest is `allowedAdmins`",
        ),
        (
            "rules: {}\nallowedAdmins: ['*/ops']".into(),
            2,
            "unknown key `allowedAdmins`; it belongs under `rules`",
        ),
        ("rules:\n  strict: true".into(), 2, "belongs under `gate`"),
        (
            "gate:\n  failOn: [] # failOn: see the docs\n  failOn: []".into(),
            3,
            "given twice",
        ),
        (
            "  # note\n---\nrules: {}\n---\ngate: {}".into(),
            4,
            "more than one document",
        ),
        ("replicaCount: 3".into(), 1, "a file of their own"),
        (
            "gate: {}\nrules:\n#  protect: []".into(),
            2,
            "it has no value",
        ),
        (
            "rules:\n  adminGroups:\n  - sre, ops".into(),
            3,
            "several names",
        ),
        (
            "rules:\n  adminGroups:\n  - sre\n    - ops".into(),
            3,
            "several names",
        ),
        (
            "gate:\n  ignore:\n  - {rule: partial_plan, reason: known, for now}".into(),
            3,
            "a value with a comma",
        ),
        (
            ignoring("").replace("known", "see: OPS-1"),
            4,
            "holds a colon",
        ),
        (
            "gate:\n  failOn:\n  - partial_plan\n  - known_after_aply".into(),
            4,
            "the nearest is `known_after_apply`",
        ),
        (
            "rules:\n  allowedAdmins: ['*/ops']\n  allowedAdmins: []".into(),
            3,
            "`allowedAdmins` is given twice",
        ),
        (
            "rules: {protect: ['*/ci']}\ngate: {}\nrules: {}".into(),
            3,
            "`rules` is given twice",
        ),
        (
            "rules: {}\n---\nrules: {protect: ['*/ci']}".into(),
            2,
            "more than one document",
        ),
        (
            "rules:\n  allowedAdmins:\n  # - '*/ops'\n".into(),
            2,
            "it has no value",
        ),
        (
            "rules:\n  allowedAdmins: '*/ops'".into(),
            2,
            "expected a list",
        ),
        (
            "rules:\n  allowedAdmins:\n  - '*/ops'\n  - ops".into(),
            4,
            "`ops` is not valid",
        ),
        ("rules:\n  allowedAdmins:\n  - */ops".into(), 3, "quote"),
        (
            "rules:\n  protect:\n  - arn:aws:iam::11112222333:role/ci".into(),
            3,
            "12 digits",
        ),
        (
            format!("rules:\n  protect:\n  - {ROLE}a*\n    {ROLE}b"),
            3,
            "one pattern",
        ),
        (
            "rules:\n  maxRemovals: -1".into(),
            2,
            "maxRemovals: invalid type: integer `-1`, expected a whole number",
        ),
        (
            "rules:\n  bindingsMode: enforced".into(),
            2,
            "enforce, warn or off",
        ),
        ("rules:\n\tprotect: []".into(), 2, "no tabs"),
        ("gate:\n  strict: ture".into(), 2, "true or false"),
        ("gate:\n  strict:\n".into(), 2, "true or false"),
        ("- rules".into(), 1, "the keys rules and gate"),
        (approving("clutser: prod"), 6, "the nearest is `cluster`"),
        (approving("cluster:"), 6, "it has no value"),
        (approving("cluster: prod, staging"), 6, "one cluster's name"),
        (
            approving("").replace("2999-01-31", "31/01/2999"),
            5,
            "a day such as",
        ),
        (
            approving("").replace("2999-01-31", "2999-02-30"),
            5,
            "a day such as",
        ),
        (
            approving("").replace("2999-01-31", "2999-01-31T09:00"),
            5,
            "a day such as",
        ),
        (
            approving("").replace("    until: 2999-01-31\n", ""),
            3,
            "`until` is missing",
        ),
        (
            approving("").replace("    reason: gone\n", ""),
            3,
            "`reason` is missing",
        ),
        (approving("").replace("/sre", "/*"), 3, "* is no wildcard"),
        (ignoring("arn:"), 5, "it has no value"),
        (ignoring("until: ~"), 5, "it has no value"),
        (ignoring("\"\\e[2J\": x"), 5, "unknown key `\\u{1b}[2J`"),
    ];
    let mut wrong = Vec::new();
    for (settings, line, words) in mistakes {
        let ran = judge(&settings, &sre_goes(), &[]);
        let has_its_line = ran.stderr.contains(&format!("{FILE}: line {line}: "));
        if !(ran.code == 2 && ran.stdout.is_empty() && has_its_line && ran.stderr.contains(words)) {
            wrong.push((settings, ran));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_file_past_a_limit_is_refused() {
    judge(&"# padding\n".repeat(110_000), &sre_goes(), &[]).could_not_run("1 MiB");
    let nested = format!("rules: {}", "[".repeat(100_000));
    judge(&nested, &sre_goes(), &[]).could_not_run("16 levels");
}

#[test]
fn the_example_is_valid_and_the_readme_shows_it() {
    let example = include_str!("../../examples/aws-auth-guard.yaml");
    judge(example, &sre_comes(), &[]).ends(1, "admin_not_allowed");
    let (_, shown) = include_str!("../../README.md")
        .split_once("```yaml\n")
        .unwrap();
    assert!(example.contains(shown.split("```").next().unwrap()));
}
