//! Reports for a pull request. Users' text goes only into fenced blocks, where nothing renders,
//! links or mentions anyone.

use crate::text::{fitted, shown_lines};

/// GitHub takes 65,536 characters in a comment.
const MAX_BYTES: usize = 60_000;
const MAX_BLOCK_BYTES: usize = 20_000;

pub struct Markdown {
    text: String,
    /// The number of blocks that did not fit.
    omitted: usize,
}

impl Markdown {
    /// The heading and the verdict must be the program's own words.
    pub fn new(heading: &str, verdict: &str) -> Self {
        Self {
            text: format!("### {heading}\n\n{verdict}\n"),
            omitted: 0,
        }
    }

    /// The title must be the program's own words. Nothing is added if there are no lines.
    pub fn block(
        mut self,
        title: &str,
        language: &str,
        lines: impl IntoIterator<Item = impl ToString>,
    ) -> Self {
        let lines: Vec<String> = lines
            .into_iter()
            .map(|line| shown_lines(&line.to_string()))
            .collect();
        let body = fitted(lines.iter(), MAX_BLOCK_BYTES).join("\n");
        if body.is_empty() {
            return self;
        }
        // The fence must be longer than any run of backticks inside it.
        let longest_run = body
            .split(|c| c != '`')
            .map(str::len)
            .max()
            .unwrap_or_default();
        let fence = "`".repeat(longest_run.max(2) + 1);
        let block = format!("\n**{title}**\n\n{fence}{language}\n{body}\n{fence}\n");
        if self.text.len() + block.len() > MAX_BYTES {
            self.omitted += 1;
        } else {
            self.text += &block;
        }
        self
    }

    pub fn finish(mut self, closing: Option<String>) -> String {
        if self.omitted > 0 {
            let omitted = self.omitted;
            self.text += &format!("\n{omitted} more did not fit; the text output has them all.\n");
        }
        if let Some(closing) = closing {
            self.text += &format!("\n{closing}\n");
        }
        self.text
    }
}
