//! What a user copies out of a message, and so must never be broken across lines.
//!
//! A command that starts a line or follows a colon runs to the end of the line. Any other ends with its clause.

use crate::typed_text::{Kind, Text, Tone};

/// How a line starts where it matters. The first match counts.
const LEADS: [(Tone, &[&str]); 4] = [
    (
        Tone::Bad,
        &[
            "BLOCKED",
            "ERROR",
            "Blocked",
            "blocked",
            "denied",
            "Failed",
            "Refused",
            "NOT protected",
            "Not ready",
            "aws-auth-guard:",
        ],
    ),
    (
        Tone::Warning,
        &[
            "WARNING",
            "Warnings",
            "warned",
            "Defects",
            "Passed with warnings",
            "NOT proved",
            "Not known",
            "Not checked",
            "Not guarded",
        ],
    ),
    (Tone::Note, &["NOTE"]),
    (Tone::Good, &["Passed", "Protected", "allowed", "Ready"]),
];

/// Guesses the types in a line from a caller that does not build a `Text` yet.
pub fn with_guessed_types(line: Text) -> Text {
    let [(Kind::Prose, mut rest)] = line.pieces()[..] else {
        return line;
    };
    let mut typed = Text::default();
    for (tone, leads) in LEADS {
        for lead in leads {
            if let Some(after) = rest.strip_prefix(lead)
                && typed.is_empty()
            {
                typed += Text::label(tone, *lead);
                rest = after;
            }
        }
    }
    for (word, is_command) in words(rest) {
        if is_command {
            typed += Text::command(word.trim_end());
            typed += word.strip_prefix(word.trim_end()).unwrap_or_default();
        } else {
            typed += word;
        }
    }
    typed
}

const PROGRAMS: [(&str, &str); 6] = [
    (
        "aws-auth-guard",
        "add allow audit check doctor explain history migrate plan rescue restore serve show status watch",
    ),
    ("aws", "cloudtrail configure eks iam sso sts"),
    ("curl", "--insecure"),
    ("helm", "install rollback template uninstall upgrade"),
    (
        "kubectl",
        "annotate apply auth config create delete describe edit get kustomize logs patch replace rollout",
    ),
    ("terraform", "apply import plan show state"),
];

pub fn starts_with_a_command(text: &str) -> bool {
    // Some that we print capture another's output.
    let text = ["update=$(", "eval \"$(", "while [ \"$("]
        .iter()
        .find_map(|lead| text.strip_prefix(lead))
        .unwrap_or(text);
    let mut words = text
        .split(' ')
        .map(|word| word.trim_matches(['(', ')', '`', '.', ',', ';']));
    let (program, verb) = (words.next(), words.next().unwrap_or_default());
    PROGRAMS
        .iter()
        .any(|(own, verbs)| program == Some(own) && verbs.split(' ').any(|own| own == verb))
}

/// Each word with the spaces after it, and whether it is a whole command.
pub fn words(line: &str) -> Vec<(&str, bool)> {
    let (mut words, mut rest) = (Vec::<(&str, bool)>::new(), line);
    while !rest.is_empty() {
        let is_command = starts_with_a_command(rest);
        let end = match is_command {
            true if words
                .last()
                .is_none_or(|(word, _)| word.trim_end().ends_with(':')) =>
            {
                None
            }
            true => [". ", ", ", "; ", ") ", "` "]
                .iter()
                .filter_map(|end| rest.find(end))
                .min()
                .map(|at| at + 1),
            false => rest.find(' '),
        };
        let after = rest
            .get(end.unwrap_or(rest.len())..)
            .unwrap_or_default()
            .trim_start_matches(' ');
        words.push((rest.strip_suffix(after).unwrap_or(rest), is_command));
        rest = after;
    }
    words
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn a_command_in_a_sentence_ends_with_its_clause() {
        let expected = [
            ("Run ", false),
            ("aws-auth-guard restore --all, ", true),
            ("then  ", false),
            ("rest.", false),
        ];
        assert_eq!(
            words("Run aws-auth-guard restore --all, then  rest."),
            expected
        );
        assert_eq!(words("aws-auth-guard is down").len(), 3);
    }

    #[test]
    fn each_of_our_own_commands_is_known() {
        for command in crate::commands::Command::command()
            .get_subcommands()
            .filter(|own| own.get_name() != "completions")
        {
            assert!(
                starts_with_a_command(&format!("aws-auth-guard {}", command.get_name())),
                "{command}"
            );
        }
    }
}
