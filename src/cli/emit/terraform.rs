//! Access entries as resources of the `aws` provider, with an import for each that exists.

use std::collections::HashSet;

use super::remarks;
use crate::access::admin_policy_arn;
use crate::repair::migration::{Row, Wanted};
use crate::sources::aws::Place;
use crate::text::shown;

const ENTRY: &str = "aws_eks_access_entry";
const ASSOCIATION: &str = "aws_eks_access_policy_association";

pub fn resources(entries: &[(&Row, &Wanted)], place: &Place) -> String {
    let (mut text, mut labels) = (String::new(), HashSet::new());
    let policy = admin_policy_arn(place.partition());
    // Terraform works in parallel, and two admins must never be without rights at once.
    let mut last_policy: Option<String> = None;
    for (row, entry) in entries {
        let (label, arn) = (label(&entry.principal_arn, &mut labels), &entry.principal_arn);
        let groups: Vec<String> = entry.groups.iter().map(|group| quoted(group)).collect();
        let attributes = [
            ("cluster_name", Some(quoted(&place.name))),
            ("principal_arn", Some(quoted(arn))),
            ("type", Some(quoted(&entry.entry_type))),
            ("kubernetes_groups", (!groups.is_empty()).then(|| format!("[{}]", groups.join(", ")))),
            ("user_name", entry.username.as_deref().map(quoted)),
            (
                "depends_on",
                last_policy.as_ref().filter(|_| entry.needs_policy()).map(|other| format!("[{ASSOCIATION}.{other}]")),
            ),
        ];
        text += &format!("\n{}", remarks("", row));
        if entry.exists {
            text += &import(&format!("{ENTRY}.{label}"), &format!("{}:{arn}", place.name));
        }
        let keeps_tags = if entry.exists { "\n  lifecycle {\n    ignore_changes = [tags]\n  }\n" } else { "" };
        text += &block(&format!("resource \"{ENTRY}\" \"{label}\""), &attributes, keeps_tags);
        if !entry.admin_policy {
            continue;
        }
        text.push('\n');
        if entry.policy_exists {
            text += &import(&format!("{ASSOCIATION}.{label}"), &format!("{}#{arn}#{policy}", place.name));
        }
        let attributes = [
            ("cluster_name", Some(quoted(&place.name))),
            ("principal_arn", Some(format!("{ENTRY}.{label}.principal_arn"))),
            ("policy_arn", Some(quoted(&policy))),
        ];
        let scope = "\n  access_scope {\n    type = \"cluster\"\n  }\n";
        text += &block(&format!("resource \"{ASSOCIATION}\" \"{label}\""), &attributes, scope);
        last_policy = entry.needs_policy().then_some(label).or(last_policy);
    }
    text
}

fn import(address: &str, id: &str) -> String {
    block("import", &[("to", Some(address.to_owned())), ("id", Some(quoted(id)))], "") + "\n"
}

/// As `terraform fmt` lays it out.
fn block(head: &str, attributes: &[(&str, Option<String>)], nested: &str) -> String {
    let present = || attributes.iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
    let width = present().map(|(name, _)| name.len()).max().unwrap_or_default();
    let lines: String = present().map(|(name, value)| format!("  {name:width$} = {value}\n")).collect();
    format!("{head} {{\n{lines}{nested}}}\n")
}

fn label(arn: &str, taken: &mut HashSet<String>) -> String {
    let name = arn.rsplit(['/', ':']).next().unwrap_or_default().to_lowercase();
    let name: String = name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    let stem = if name.starts_with(|c: char| c.is_ascii_alphabetic()) { name } else { format!("principal_{name}") };
    let mut candidates = std::iter::once(stem.clone()).chain((2..).map(|number| format!("{stem}_{number}")));
    candidates.find(|label| taken.insert(label.clone())).unwrap_or_default()
}

/// HCL would evaluate `${` and `%{`, and lacks some of JSON's escapes.
fn quoted(text: &str) -> String {
    let escaped = text.chars().map(|c| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if shown(&c.to_string()).starts_with('\\') => format!("\\u{:04x}", u32::from(c)),
        _ => c.to_string(),
    });
    format!("\"{}\"", escaped.collect::<String>().replace("${", "$${").replace("%{", "%%{"))
}
