//! Properties over generated maps, from a fixed seed.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use serde_json::json;

use super::tests::{ROLE, judge, map, now, states};
use super::*;
use crate::aws_auth::Document;
use crate::pattern::Pattern;

#[derive(Clone, Debug)]
struct Mapping {
    arn: String,
    username: &'static str,
    groups: Vec<&'static str>,
}

fn mapping() -> impl Strategy<Value = Mapping> {
    let roles = select(vec!["a", "A", "b", "a,b", "a,", "c", "pinned", "with/path"])
        .prop_map(|name| format!("{ROLE}{name}"));
    let users = select(vec![
        "it's", "$(false)", "`false`", "\"\\", "*", "x,arn:y", "!!;&",
    ])
    .prop_map(|path| format!("arn:aws:iam::111122223333:user/{path}/pat"));
    let usernames = vec![
        "system:node:{{EC2PrivateDNSName}}",
        "system:node:{{SessionName}}",
        "pat",
    ];
    let groups = vec![
        "system:nodes",
        "system:bootstrappers",
        "system:masters",
        "view",
    ];
    (
        prop_oneof![roles, users],
        select(usernames),
        subsequence(groups, 0..=4),
    )
        .prop_map(|(arn, username, groups)| Mapping {
            arn,
            username,
            groups,
        })
}

const SPELLINGS: usize = 6;

fn spelt(mappings: &[Mapping], spelling: usize) -> Document {
    let values = mappings
        .iter()
        .map(|m| json!({"rolearn": m.arn, "username": m.username, "groups": m.groups}));
    let values: serde_json::Value = values.collect();
    let block = serde_yaml::to_string(&values).unwrap();
    map(&match spelling {
        0 => block,
        1 => values.to_string(),
        2 => format!("{values:#}"),
        3 => format!("\u{feff}---\n# access\n{block}").replace('\n', "\r\n"),
        4 => block
            .lines()
            .map(|line| format!("    {line}  \n"))
            .collect(),
        _ => block
            .replace("rolearn", "roleARN")
            .replace("groups", "\"Groups\"")
            .replace(":iam:", ":IAM:"),
    })
}

fn policy() -> Policy {
    Policy {
        protect: vec![Pattern::new("*/pinned")],
        ..Policy::default()
    }
}

/// Runs the command in a real shell, with a `kubectl` that prints its arguments, and applies it.
fn annotate(command: &str, map: &mut Document) {
    let script = format!("kubectl() {{ printf '%s\\n' \"$@\"; }}\n{command}");
    let output = std::process::Command::new("sh")
        .args(["-ec", &script])
        .output()
        .unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{output:?}"
    );
    let stdout = String::from_utf8(output.stdout).unwrap();
    let pairs = stdout
        .lines()
        .filter_map(|word| word.split_once('='))
        .map(|(k, v)| (k.to_owned(), v.to_owned()));
    map.annotations = crate::aws_auth::Annotations::pick(&pairs.collect());
}

proptest! {
    #![proptest_config(super::worlds::seeded())]

    #[test]
    fn respelling_never_changes_a_verdict(old in vec(mapping(), 0..6), new in vec(mapping(), 0..6), a in 0..SPELLINGS, b in 0..SPELLINGS) {
        let outcome = |decision: Decision| {
            let violations: Vec<_> = decision.violations.iter().map(|f| (f.rule, f.principal_key())).collect();
            (decision.verdict, violations, decision.warnings.len())
        };
        let plain = outcome(judge(&policy(), &spelt(&old, 0), &spelt(&new, 0)));
        prop_assert_eq!(outcome(judge(&policy(), &spelt(&old, a), &spelt(&new, b))), plain);
        prop_assert_eq!(outcome(judge(&policy(), &spelt(&old, a), &spelt(&old, b))), (Verdict::Allowed, vec![], 0));
    }

    #[test]
    fn adding_a_sound_entry_is_never_denied(old in vec(mapping(), 0..6), added in mapping(), at in 0..6usize, spelling in 0..SPELLINGS) {
        let mut new = old.clone();
        new.insert(at.min(old.len()), Mapping { arn: format!("{ROLE}new"), ..added });
        prop_assert_eq!(judge(&policy(), &spelt(&old, 0), &spelt(&new, spelling)).verdict, Verdict::Allowed);
    }

    #[test]
    fn the_printed_command_makes_the_same_write_pass(old in vec(mapping(), 1..8), new in vec(mapping(), 0..3), deletes: bool, keeps_annotations: bool) {
        // A node that nothing else names and nothing approves, so that every case has a denial to test.
        let doomed = Mapping { arn: format!("{ROLE}doomed"), username: "pat", groups: vec!["system:nodes"] };
        let (approved_before, mut old, mut new) = (old[0].arn.clone(), spelt(&[old, vec![doomed]].concat(), 0), spelt(&new, 0));
        old.annotations.allow_removal = Some(approved_before);
        let mut attempt = |old: &Document| {
            if keeps_annotations {
                new.annotations = old.annotations.clone();
            }
            policy().judge(&Write::between(&states(Some(old), (!deletes).then_some(&new)), now()))
        };
        annotate(attempt(&old).denial.unwrap().message().lines().last().unwrap(), &mut old);
        prop_assert_eq!(attempt(&old).verdict, Verdict::Overridden);
        // And it approves nothing else.
        let lost: Vec<_> = attempt(&old).violations.iter().filter_map(Finding::principal_key).collect();
        let wipe = policy().judge(&Write::between(&states(Some(&old), None), now()));
        for violation in wipe.violations {
            prop_assert_eq!(violation.stands(), !lost.contains(&violation.principal_key().unwrap()));
        }
    }
}
