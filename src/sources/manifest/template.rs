//! Tells a Helm or Terraform template from a broken manifest, once the text has failed to parse.

use anyhow::{Result, bail};

use crate::text::{clipped, shown};

const GO_KEYWORDS: [&str; 12] = [
    "if", "else", "end", "range", "with", "include", "template", "define", "toYaml", "tpl",
    "printf", "required",
];

/// Fails if a line starts with template syntax, or if the line that could not be parsed holds some.
pub fn refuse(text: &str, failed_line: Option<usize>, place: &str) -> Result<()> {
    let marked = (1..).zip(text.lines()).find_map(|(number, line)| {
        let line = line.trim();
        let start = syntax_in(line)?;
        (start == 0 || Some(number) == failed_line).then_some((number, line.get(start..)?))
    });
    match marked {
        Some((number, syntax)) => bail!(
            "it is a template: line {number}{place} holds {}. Render it first, with helm template, envsubst or \
             Terraform's templatefile",
            shown(&clipped(syntax, 60))
        ),
        None => Ok(()),
    }
}

/// The authenticator's own `{{SessionName}}` is none, however it is misspelt.
fn syntax_in(line: &str) -> Option<usize> {
    let is_go = |start: &usize| {
        let action = line.get(start + 2..).unwrap_or_default().trim_start();
        let word = action
            .split(|c: char| !c.is_ascii_alphabetic())
            .next()
            .unwrap_or_default();
        action.starts_with(['-', '.', '$', '/', '"', '('])
            || GO_KEYWORDS.contains(&word)
            || action.contains(" .")
    };
    let go = line
        .match_indices("{{")
        .map(|(start, _)| start)
        .take(16)
        .find(is_go);
    [go, line.find("%{"), line.find("${"), line.find("{%")]
        .into_iter()
        .flatten()
        .min()
}
