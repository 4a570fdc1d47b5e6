//! Slips in the map that parse well. Each gets the same answer from the webhook and from `check`.

use serde_json::{Value, json};

use crate::server::Server;
use crate::support::{ROLE, admin, check, config_map, entry, manifest, node, review, run};

const CREATOR: &str = "--creator-arn=arn:aws:iam::111122223333:role/Creator";

/// Each row has the verdict, and words of the denial or the warnings. No words means no warning.
fn assert_verdicts(rows: impl IntoIterator<Item = (Value, Value, &'static str, &'static str)>) {
    let server = Server::start(&[CREATOR]);
    for (old, new, verdict, said) in rows {
        let response = server.review(&review(old.clone(), new.clone()));
        let checked = check(
            &old.to_string(),
            &new.to_string(),
            &[CREATOR, "--strict", "--output=json"],
        );
        let context = format!("{old} {new} {response} {checked:?}");
        assert_eq!(
            [
                &response["auditAnnotations"]["verdict"],
                &checked.json()["verdict"]
            ],
            [verdict; 2],
            "{context}"
        );
        assert!(
            response.to_string().contains(said) && checked.stdout.contains(said),
            "{context}"
        );
        assert_eq!(
            (
                checked.code == 0,
                response["warnings"].is_null() && verdict == "allowed"
            ),
            (said.is_empty(), said.is_empty()),
            "{context}"
        );
    }
}

fn node_named(username: &str) -> Value {
    config_map(&entry(
        "nodes",
        &format!("'{username}'"),
        "system:bootstrappers, system:nodes",
    ))
}

#[test]
fn a_node_username_that_works_may_not_change_and_a_broken_one_may() {
    let sound = "system:node:{{EC2PrivateDNSName}}";
    assert_verdicts(
        [
            (
                "system:node:{{SessionNameRaw}}",
                sound,
                "denied",
                "loses node access",
            ),
            (
                "system:node:a-{{SessionName}}",
                "system:node:b-{{SessionName}}",
                "denied",
                "loses node access",
            ),
            (
                sound,
                "system:node:{{ec2PrivateDNSName}}",
                "denied",
                "is broken",
            ),
            ("system:node:{{ EC2PrivateDNSName }}", sound, "allowed", ""),
            (
                "system:node:{{AccountID}}-{{Session}}",
                sound,
                "allowed",
                "",
            ),
            ("system:node:", sound, "allowed", ""),
            ("node:{{SessionName}}", sound, "allowed", ""),
        ]
        .map(|(old, new, verdict, said)| (node_named(old), node_named(new), verdict, said)),
    );
}

#[test]
fn the_instance_template_fails_a_login_from_a_group_too() {
    let with_group = |old: String, group: &str| {
        (
            config_map(&old),
            config_map(&old.replace(']', &format!(", '{group}']"))),
        )
    };
    let fargate = entry(
        "pods",
        "system:node:{{SessionName}}",
        "system:nodes, system:node-proxier",
    );
    assert_verdicts(
        [
            (
                admin("ops"),
                "on:{{EC2PrivateDNSName}}",
                "denied",
                "a group gains",
            ),
            (
                fargate,
                "on:{{EC2PrivateDNSName}}",
                "denied",
                "a group gains",
            ),
            (admin("ops"), "as:{{SessionName}}", "allowed", ""),
            (node("nodes"), "on:{{EC2PrivateDNSName}}", "allowed", ""),
        ]
        .map(|(old, group, verdict, said)| {
            let (old, new) = with_group(old, group);
            (old, new, verdict, said)
        }),
    );
}

#[test]
fn twins_in_map_users_are_picked_at_random() {
    let users = |entries: &[&str]| {
        let user = |entry: &&str| {
            let (name, group) = entry.split_once(' ').unwrap();
            json!({"userarn": format!("arn:aws:iam::111122223333:user/{name}"), "groups": [group]})
        };
        let mut map = config_map("");
        map["data"]["mapUsers"] = json!(entries.iter().map(user).collect::<Value>().to_string());
        map
    };
    let (strong, weak) = ("pat system:masters", "Pat view");
    let roles = |text: String| config_map(&text);
    assert_verdicts([
        (
            users(&[strong]),
            users(&[weak, strong]),
            "denied",
            "at random",
        ),
        (
            users(&[strong]),
            users(&[strong, weak]),
            "denied",
            "at random",
        ),
        (
            users(&[strong, weak]),
            users(&[weak]),
            "denied",
            "loses admin access",
        ),
        (
            users(&[strong]),
            users(&["Pat system:masters", strong]),
            "allowed",
            "",
        ),
        (
            users(&[strong]),
            users(&[weak, "Pat system:masters", strong]),
            "allowed",
            "is shadowed",
        ),
        (
            users(&[weak, strong]),
            users(&[strong, weak]),
            "allowed",
            "",
        ),
        (users(&[weak, strong]), users(&[strong]), "allowed", ""),
        (
            roles(admin("ops")),
            roles(entry("Ops", "a", "view") + &admin("ops")),
            "allowed",
            "is shadowed",
        ),
    ]);
}

#[test]
fn a_new_entry_that_cannot_work_is_a_warning_and_a_defect() {
    let matcher = "- sso: {permissionSetName: A, accountID: '111122223333', partition: aws}\n";
    let rows = [
        (node("new").replace("}}", "}"), "is broken"),
        (
            entry("new", "system:node:worker", "system:nodes"),
            "its username must be",
        ),
        (
            node("new").replace("system:nodes", "System:Nodes"),
            "exactly system:nodes",
        ),
        (
            node("new").replace(", system:nodes", " system:nodes"),
            "exactly system:nodes",
        ),
        (
            node("new").replace(", system:nodes", ""),
            "not in system:nodes",
        ),
        (matcher.to_owned(), "without a partition"),
        (matcher.replace(", partition: aws", ""), ""),
        (entry("new", "viewer", "system:node-proxier, nodes"), ""),
    ];
    for (added, said) in &rows {
        let defects =
            run(&["show", "-", "--output=json"], manifest(added)).json()["defects"].take();
        assert!(
            defects.to_string().contains(said) && (defects == json!([])) == said.is_empty(),
            "{added}{defects}"
        );
    }
    assert_verdicts(rows.map(|(added, said)| {
        (
            config_map(&admin("ops")),
            config_map(&(admin("ops") + &added)),
            "allowed",
            said,
        )
    }));
}

#[test]
fn an_account_may_hide_only_a_creator_of_its_own_that_has_no_entry() {
    let with_account = |roles: &str, account: &str| {
        let mut map = config_map(roles);
        map["data"]["mapAccounts"] = json!(format!("- '{account}'"));
        map
    };
    let (own, mapped) = (with_account("", "111122223333"), admin("creator"));
    run(&["show", "-", CREATOR], own.to_string())
        .ends(0, &format!("{ROLE}Creator: its account is in mapAccounts"));
    assert_verdicts([
        (
            config_map(""),
            own.clone(),
            "allowed",
            "role/Creator: its account",
        ),
        (own.clone(), own, "allowed", ""),
        (
            config_map(""),
            with_account("", "444455556666"),
            "allowed",
            "",
        ),
        (
            config_map(""),
            with_account(&mapped, "111122223333"),
            "allowed",
            "",
        ),
    ]);
}

#[test]
fn a_denial_names_the_dead_entry_that_was_meant_to_replace_the_lost_one() {
    let old = || config_map(&admin("AWSReservedSSO_Admin_0a1b"));
    let session =
        "- {rolearn: 'arn:aws:sts::111122223333:assumed-role/AWSReservedSSO_Admin_0a1b/pat'}";
    assert_verdicts([
        (
            old(),
            config_map(&admin("AWSReservedSSO_Admin_*")),
            "denied",
            "Admin_*: the entry at mapRoles line 1 can never match",
        ),
        (
            old(),
            config_map(&admin("AWSReservedSSO_Admin_${SUFFIX}")),
            "denied",
            "${SUFFIX}: the entry",
        ),
        (old(), config_map(session), "denied", "it names a session"),
        (
            old(),
            config_map(&admin("team/unrelated")),
            "denied",
            "removed from mapRoles",
        ),
    ]);
}

#[test]
fn max_removals_counts_whoever_goes_without_approval() {
    let teams = |count: usize| {
        config_map(
            &(0..count)
                .map(|n| entry(&format!("team-{n}"), "dev", "view"))
                .collect::<String>(),
        )
    };
    let (limited, unlimited) = (Server::start(&["--max-removals=2"]), Server::start(&[]));
    let verdict = |server: &Server, left: usize, approved: &str, user: &str| {
        let mut review = review(teams(9), teams(left));
        review["request"]["object"]["metadata"]["annotations"] =
            json!({"aws-auth-guard.io/allow-removal": approved.replace('@', ROLE)});
        review["request"]["userInfo"]["username"] = json!(user);
        server.review(&review)["auditAnnotations"]["verdict"].take()
    };
    assert_eq!(verdict(&unlimited, 0, "", "pat"), "allowed");
    assert_eq!(verdict(&limited, 7, "", "pat"), "allowed");
    assert_eq!(verdict(&limited, 6, "", "pat"), "denied");
    assert_eq!(verdict(&limited, 5, "@team-8", "pat"), "denied");
    assert_eq!(
        verdict(&limited, 6, "@team-6 @team-7 @team-8", "pat"),
        "overridden"
    );
    assert_eq!(verdict(&limited, 0, "", "eks:node-manager"), "excused");
    assert_eq!(
        limited.metric("blocked_changes_total{reason=\"mass_access_lost\"}"),
        2.0
    );
}
