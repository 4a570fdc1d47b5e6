use serde_json::{Value, json};

use super::reading::Reading;
use super::*;

const ARN: &str = "arn:aws:iam::111122223333:role/a";

fn roles(text: &str) -> Document {
    Document {
        data: [("mapRoles".into(), text.replace('@', ARN))].into(),
        ..Document::default()
    }
}

fn entries(reading: &Reading, key: Key) -> Value {
    let entries = reading.entries.iter().filter(|entry| entry.key == key);
    entries
        .map(|entry| json!({"arn": entry.arn, "username": entry.username, "groups": entry.groups}))
        .collect()
}

fn problem(text: &str) -> String {
    AuthMap::of(Some(&roles(text)))
        .defects
        .iter()
        .map(Defect::problem)
        .collect::<Vec<_>>()
        .join("\n")
}

#[test]
fn every_recorded_reading_agrees() {
    let mut count = 0;
    for line in include_str!("../../tests/cases/readings.jsonl").lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let data = serde_json::from_value(case["data"].clone()).unwrap();
        let reading = Reading::of(&Document {
            data,
            ..Document::default()
        });
        let logs_an_error = reading.defects.0.iter().any(|defect| {
            matches!(
                defect.kind,
                DefectKind::Unreadable(_) | DefectKind::Skipped(_) | DefectKind::WrongType { .. }
            )
        });
        assert_eq!(
            entries(&reading, Key::Roles),
            case["roles"],
            "{}",
            case["name"]
        );
        assert_eq!(
            entries(&reading, Key::Users),
            case["users"],
            "{}",
            case["name"]
        );
        assert_eq!(
            json!(reading.accounts),
            case["accounts"],
            "{}",
            case["name"]
        );
        assert_eq!(json!(!logs_an_error), case["clean"], "{}", case["name"]);
        count += 1;
    }
    assert_eq!(count, 342);
}

/// Expected values are go-yaml 2.4.0's.
#[test]
fn text_on_which_the_parser_and_go_yaml_differ_reads_as_in_go() {
    for (text, username) in [
        ("- rolearn: @\n  username: |\n    u", "u"),
        ("- rolearn: @\n  username: |\n    u\n  ", "u\n"),
        ("- rolearn: @\n  username: >+\n    u\n\n  ", "u\n\n"),
        (r#"- {rolearn: @, username: "it\'s"}"#, "it's"),
        (r#"- {rolearn: @, username: "a\\'b\\/"}"#, r"a\'b\/"),
        (r"- {rolearn: @, username: 'a\'}", r"a\"),
        ("- {username: u:, rolearn: @}", "u:"),
        ("- {rolearn: @, username: u:}", "u:"),
        ("- {username: 'hi !', rolearn: @}", "hi !"),
        ("- {username: !<tag:yaml.org,2002:str> 1, rolearn: @}", "1"),
        ("- {username: !!binary dQ==, rolearn: @}", "u"),
        (r#"- {rolearn: @, username: "!\U0010FFF0"}"#, "!\u{10fff0}"),
        ("- {uſername: u, rolearn: @}", "u"),
        ("- {x: .nan, x: 1, username: u, rolearn: @}", "u"),
    ] {
        let access = AuthMap::of(Some(&roles(text)));
        assert_eq!(
            access
                .get(&PrincipalKey::of(ARN))
                .map(|entry| entry.username.as_str()),
            Some(username),
            "{text}"
        );
    }
    for text in [
        "[!,]",
        "[!<a>,]",
        "[a?b]",
        "- \"a\\",
        "- ~: a",
        "- &a [*a]",
        "- !!int a",
        "- <<: [a]",
        "\u{fffd}",
        "- rolearn: @\n\u{feff} ",
    ] {
        assert!(
            AuthMap::of(Some(&roles(text)))
                .unreadable(Key::Roles)
                .is_some(),
            "{text}"
        );
    }
}

#[test]
fn defects_say_where_and_what() {
    for (text, expected) in [
        (
            "- rolearn: @\n\tgroups: []",
            "syntax error at line 2, column 1: a tab",
        ),
        (
            "- rolearn: @\n  username: \"u\n- rolearn: @b\n",
            "syntax error at line 2, column 13",
        ),
        (
            "- rolearn: @\n  username: a\x07",
            "syntax error at line 2, column 14: control",
        ),
        (
            "- rolearn: @\n  username: {{SessionName}}",
            "quote a value that starts with {{",
        ),
        ("  - rolearn: @\n\n- rolearn: @b", "never read after line 2"),
        (
            "- rolearn: @\n- rolearn: @\n  username: u",
            "line 1 is shadowed by line 2",
        ),
        ("- rolearn: @\n  rolearn: @b", "overwritten by line 2"),
        (
            "- rolearn: @\n  groups: a",
            "groups at mapRoles line 2 is a string, not a list",
        ),
        (
            "- rolearn: @\n  group: [a]",
            "unknown key \"group\" at mapRoles line 2",
        ),
        ("- rolearn: @/b", "must leave out its path"),
    ] {
        assert!(
            problem(text).contains(expected),
            "{text}: {}",
            problem(text)
        );
    }
    assert_eq!(problem("---\n- rolearn: @\n...\n# the end\n---\n"), "");
}

#[test]
fn text_past_a_limit_is_unreadable_and_names_the_limit() {
    let doubling: String = (1..40)
        .map(|n| format!("- &a{n} [*a{0}, *a{0}]\n", n - 1))
        .collect();
    let deepening: String = (1..70)
        .map(|n| format!("- &a{n} [*a{}]\n", n - 1))
        .collect();
    for (text, expected) in [
        ("[".repeat(1 << 20), "64 levels of nesting depth"),
        ("- ".repeat(1 << 19), "64 levels of nesting depth"),
        (
            format!("- &a0 x\n{deepening}"),
            "64 levels of nesting depth",
        ),
        (format!("- &a0 x\n{doubling}"), "alias expansion"),
        (
            format!("- &a [{}]\n{}", "x,".repeat(20), "- *a\n".repeat(8000)),
            "150000 values of alias expansion",
        ),
        (
            format!("- &a {}\n{}", "x".repeat(1 << 19), "- *a\n".repeat(9)),
            "4194304 bytes",
        ),
        (
            format!("[[{}]]", "x,".repeat(400_000)),
            "400000 YAML values",
        ),
        ("%TAG !a! b\n".repeat(101), "100 %TAG directives"),
    ] {
        assert!(
            problem(&text).contains(expected),
            "{expected}: {}",
            problem(&text)
        );
    }
}

#[test]
fn reading_only_the_edited_entries_gives_the_same_as_reading_all() {
    let edits = [
        "",
        "x",
        "\n",
        "- ",
        " ",
        "\"",
        "[",
        "#",
        "\r",
        "\u{85}",
        "é",
        "---\n",
        "...\n",
        "%",
        "&a ",
        "\u{7}",
        "|\n",
        "- rolearn: new\n",
        "  - rolearn: new\n",
        "  username: |+\n    u\n\n",
    ];
    for indent in ["", "  "] {
        let item = |n| format!("{indent}- rolearn: r{n}\n{indent}  groups: [g]\n");
        let old = format!("# head\n{}", (0..9).map(item).collect::<String>());
        for (at, edit, removed) in
            (0..=old.len()).flat_map(|at| edits.map(|edit| (at, edit, [0, 1, 0, 28, 0][at % 5])))
        {
            let new = [
                old.get(..at).unwrap(),
                edit,
                old.get(at + removed..).unwrap_or_default(),
            ]
            .concat();
            assert_an_edit_reads_the_same(&roles(&old), &roles(&new));
        }
        let layout = yaml::read_list(&old, |_| Ok(())).unwrap().layout.unwrap();
        let excerpt = layout.excerpt(&old, &old.replace("r4", "s4")).unwrap();
        assert_eq!(old.get(excerpt.range).unwrap(), item(4) + &item(5));
    }
}
