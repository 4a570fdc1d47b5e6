//! Names a file that is in a form which is not read, and says how to render it.
//!
//! These checks run only once a file has failed to parse, or has turned out to hold nothing to judge.

use anyhow::{Result, bail};
use serde_json::Value;

use crate::sources::foreign::{self, CHECK_A_PLAN, with_command};
use crate::text::{clipped, shown};

pub const GET_THE_MAP: &str = "kubectl get configmap aws-auth -n kube-system -o yaml";
const GO_KEYWORDS: [&str; 12] = [
    "if", "else", "end", "range", "with", "include", "template", "define", "toYaml", "tpl",
    "printf", "required",
];

/// Fails if a line shows what the text is.
pub fn refuse_text(text: &str) -> Result<()> {
    foreign::refuse(text)?;
    let has_line = |starts: &[&str]| {
        text.lines()
            .any(|line| starts.iter().any(|start| line.starts_with(start)))
    };
    if has_line(&["<<<<<<< "]) {
        bail!("it holds a merge conflict. Resolve that first");
    }
    if has_line(&["diff --git ", "@@ -"]) {
        bail!("it is a diff. Pass both whole files; git show main:FILE gives the old one");
    }
    if has_line(&["resource \"", "module \"", "terraform {", "locals {"]) {
        bail!(with_command("it is Terraform code. Run", CHECK_A_PLAN));
    }
    if has_line(&["Name: "]) && has_line(&["===="]) {
        bail!(with_command(
            "it is the output of kubectl describe. Run",
            GET_THE_MAP
        ));
    }
    Ok(())
}

/// Fails if a document with no `kind` shows what it is.
pub fn refuse_kindless(object: &Value) -> Result<()> {
    let has = |field| object.get(field).is_some();
    if has("op") && has("path") {
        bail!(with_command(
            "it is a JSON patch, and --patch takes only a merge patch. Render it first",
            "kubectl patch --local -f OLD --type json --patch-file PATCH -o yaml"
        ));
    }
    if has("format_version") || has("terraform_version") {
        bail!(with_command("it is Terraform's JSON. Run", CHECK_A_PLAN));
    }
    if has("resources") || has("patches") || has("configMapGenerator") {
        bail!(with_command(
            "it looks like a kustomization.yaml. Render it first",
            "kubectl kustomize FOLDER"
        ));
    }
    if has("apiVersion") && has("name") && has("version") {
        bail!(with_command(
            "it is a Helm chart's Chart.yaml. Render the chart first",
            "helm template FOLDER"
        ));
    }
    Ok(())
}

/// Fails if a line starts with template syntax, or if the line that could not be parsed holds some.
/// `place` follows the line's number in the message.
pub fn refuse_template(text: &str, failed_line: Option<usize>, place: &str) -> Result<()> {
    for (number, line) in (1..).zip(text.lines()) {
        let line = line.trim();
        if let Some(start) = template_syntax_in(line)
            && (start == 0 || Some(number) == failed_line)
        {
            bail!(
                "it is a template: line {number}{place} holds {}. Render it first, with helm \
                 template, envsubst or Terraform's templatefile",
                shown(&clipped(line.get(start..).unwrap_or_default(), 60))
            );
        }
    }
    Ok(())
}

/// Finds where Go, Terraform or Jinja syntax starts. The authenticator's own `{{SessionName}}` is
/// none of those, however it is misspelt.
fn template_syntax_in(line: &str) -> Option<usize> {
    let is_go_action = |start: &usize| {
        let action = line.get(start + 2..).unwrap_or_default().trim_start();
        let word = action
            .split(|c: char| !c.is_ascii_alphabetic())
            .next()
            .unwrap_or_default();
        action.starts_with(['-', '.', '$', '/', '"', '('])
            || GO_KEYWORDS.contains(&word)
            || action.contains(" .")
    };
    // Each test reads the rest of the line, so a line of nothing but braces must not get them all.
    let go_action = line
        .match_indices("{{")
        .map(|(start, _)| start)
        .take(16)
        .find(is_go_action);
    [go_action, line.find("%{"), line.find("${"), line.find("{%")]
        .into_iter()
        .flatten()
        .min()
}
