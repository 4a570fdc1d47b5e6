//! Width and colour, decided once. A pipe gets the text as it is.

use std::io::IsTerminal;
use std::sync::LazyLock;

use anstyle::{AnsiColor, Style};
use textwrap::core::{Word, display_width};
use textwrap::wrap_algorithms::wrap_first_fit;

use super::pasteable::{is_arn, words};

/// Tells a fleet's member, which writes to a pipe, how wide its tables may be.
pub const WIDTH_VARIABLE: &str = "AWS_AUTH_GUARD_FLEET_WIDTH";
const USUAL_WIDTH: usize = 80;
const NARROWEST: usize = 30;

/// How a line starts where it matters. The first match counts.
const LEADS: [(AnsiColor, &[&str]); 4] = [
    (
        AnsiColor::Red,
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
        AnsiColor::Yellow,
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
    (AnsiColor::Cyan, &["NOTE"]),
    (
        AnsiColor::Green,
        &["Passed", "Protected", "allowed", "Ready"],
    ),
];

pub static STDOUT: LazyLock<Screen> = LazyLock::new(|| Screen::of(std::io::stdout()));
pub static STDERR: LazyLock<Screen> = LazyLock::new(|| Screen::of(std::io::stderr()));

pub struct Screen {
    /// `None` for a pipe.
    pub width: Option<usize>,
    has_colour: bool,
}

pub fn table_width() -> Option<usize> {
    STDOUT
        .width
        .or_else(|| std::env::var(WIDTH_VARIABLE).ok()?.parse().ok())
}

impl Screen {
    fn of(stream: impl IsTerminal) -> Self {
        let columns =
            || terminal_size::terminal_size().map_or(USUAL_WIDTH, |(width, _)| width.0.into());
        let width = stream.is_terminal().then(|| columns().max(NARROWEST));
        let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        let has_colour = width.is_some()
            && !is_dumb
            && !anstyle_query::no_color()
            && anstyle_query::windows::enable_ansi_colors() != Some(false);
        Self { width, has_colour }
    }

    /// `text` must hold no escape codes of its own.
    pub fn fit(&self, text: &str) -> String {
        let Some(width) = self.width else {
            return text.to_owned();
        };
        text.lines()
            .map(|line| self.coloured(wrapped(line, width)))
            .collect::<Vec<_>>()
            .join("\n")
    }

    fn coloured(&self, line: String) -> String {
        let mut leads = LEADS
            .iter()
            .flat_map(|(colour, leads)| leads.iter().map(move |lead| (colour, lead)));
        let found = leads.find_map(|(colour, lead)| Some((colour, lead, line.strip_prefix(lead)?)));
        match found.filter(|_| self.has_colour) {
            Some((colour, lead, rest)) => {
                let style = Style::new().bold().fg_color(Some((*colour).into()));
                format!("{style}{lead}{style:#}{rest}")
            }
            None => line,
        }
    }
}

fn wrapped(line: &str, width: usize) -> String {
    if display_width(line) <= width {
        return line.to_owned();
    }
    let text = line.trim_start();
    let indent = " ".repeat((line.len() - text.len()).min(width / 2));
    let hanging = match text.split_once(' ') {
        // It stays a comment when it is pasted.
        Some(("#", _)) => format!("{indent}# "),
        Some(("-" | "+" | "~", _)) => format!("{indent}  "),
        _ => indent.clone(),
    };
    let room = width - hanging.len();
    let pieces: Vec<Word> = words(text)
        .into_iter()
        .flat_map(|(word, is_command)| match Word::from(word) {
            whole if is_command || is_arn(word) => vec![whole],
            other => other.break_apart(room).collect(),
        })
        .collect();
    let lines = wrap_first_fit(&pieces, &[(width - indent.len()) as f64, room as f64])
        .into_iter()
        .map(|line| {
            line.iter()
                .flat_map(|piece| [piece.word, piece.whitespace])
                .collect::<String>()
                .trim_end()
                .to_owned()
        });
    let lines = lines.collect::<Vec<_>>();
    // A sign stays beside an ARN that fills its line.
    let (sign, rest) = lines.split_at(usize::from(
        lines.first().is_some_and(|first| first.len() == 1),
    ));
    format!(
        "{indent}{}{}",
        sign.iter().flat_map(|sign| [sign, " "]).collect::<String>(),
        rest.join(&format!("\n{hanging}"))
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    const ARN: &str = "arn:aws:iam::111122223333:role/a-long-name";

    #[test]
    fn prose_wraps_under_its_own_indent() {
        assert_eq!(
            wrapped("  - one two three four five six seven eight", 30),
            "  - one two three four five\n    six seven eight"
        );
        assert_eq!(
            wrapped("# one two three four five six seven", 30),
            "# one two three four five six\n# seven"
        );
    }

    #[test]
    fn only_an_arn_or_a_command_may_be_too_wide() {
        assert_eq!(
            wrapped(&format!("+ {ARN}  is new"), 30),
            format!("+ {ARN}\n  is new")
        );
        assert_eq!(
            wrapped(&"x".repeat(35), 30),
            format!("{}\nxxxxx", "x".repeat(30))
        );
        assert_eq!(
            wrapped(&"名".repeat(16), 30),
            format!("{}\n名", "名".repeat(15))
        );
        let command = "aws-auth-guard restore --arn 'a. b' --dry-run";
        assert_eq!(
            wrapped(&format!("To mend it: {command}"), 30),
            format!("To mend it:\n{command}")
        );
    }

    #[test]
    fn a_pipe_gets_the_text_as_it_is_and_a_terminal_gets_colour() {
        let text = format!("BLOCKED {}", "word ".repeat(30));
        assert_eq!(
            Screen {
                width: None,
                has_colour: false
            }
            .fit(&text),
            text
        );
        let screen = Screen {
            width: Some(80),
            has_colour: true,
        };
        assert_eq!(
            screen.fit("BLOCKED x\n  BLOCKED"),
            "\x1b[1m\x1b[31mBLOCKED\x1b[0m x\n  BLOCKED"
        );
    }
}
