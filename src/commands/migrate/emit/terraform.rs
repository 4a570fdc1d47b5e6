//! Access entries as resources of the `aws` provider, with an import for each that exists.

use super::comments::{comment, remarks};
use super::script::commands;
use crate::access::{ADMIN_POLICY, IamArn, policy_arn};
use crate::digest::digest;
use crate::repair::migration::{Row, Wanted};
use crate::sources::aws::Place;
use crate::text::shown;

const ENTRY: &str = "aws_eks_access_entry";
const ASSOCIATION: &str = "aws_eks_access_policy_association";

pub fn resources(entries: &[(&Row, &Wanted)], place: &Place) -> String {
    let mut text = String::new();
    let policy = policy_arn(place.partition(), ADMIN_POLICY);
    // Terraform works in parallel, and two admins must never be without rights at once.
    let mut last_policy: Option<String> = None;
    for (row, entry) in entries {
        let (label, arn) = (label(&entry.principal()), &entry.principal_arn);
        let after = last_policy
            .as_ref()
            .filter(|_| entry.needs_policy())
            .map(|other| format!("[{ASSOCIATION}.{other}]"));
        let attributes = [
            &[("cluster_name", Some(quoted(&place.name)))][..],
            &attributes_of(entry),
            &[("depends_on", after)],
        ]
        .concat();
        text += &format!("\n{}", remarks("", row));
        if entry.exists {
            text += &import(
                &format!("{ENTRY}.{label}"),
                &format!("{}:{arn}", place.name),
            );
        }
        let keeps_tags = if entry.exists {
            "\n  lifecycle {\n    ignore_changes = [tags]\n  }\n"
        } else {
            ""
        };
        text += &block(
            &format!("resource \"{ENTRY}\" \"{label}\""),
            &attributes,
            keeps_tags,
        );
        if !entry.admin_policy {
            continue;
        }
        text.push('\n');
        if entry.policy_exists {
            text += &import(
                &format!("{ASSOCIATION}.{label}"),
                &format!("{}#{arn}#{policy}", place.name),
            );
        }
        let attributes = [
            ("cluster_name", Some(quoted(&place.name))),
            (
                "principal_arn",
                Some(format!("{ENTRY}.{label}.principal_arn")),
            ),
            ("policy_arn", Some(quoted(&policy))),
        ];
        // The policy goes with its entry, and Terraform would not make it again until the next apply.
        let scope = &format!(
            "\n  access_scope {{\n    type = \"cluster\"\n  }}\n\n  lifecycle {{\n    replace_triggered_by = [{ENTRY}.{label}.access_entry_arn]\n  }}\n"
        );
        text += &block(
            &format!("resource \"{ASSOCIATION}\" \"{label}\""),
            &attributes,
            scope,
        );
        last_policy = entry.needs_policy().then_some(label).or(last_policy);
    }
    text
}

/// The module would fail on an entry that exists, so those are left out.
pub fn module_input(entries: &[(&Row, &Wanted)], place: &Place) -> String {
    let mut text = comment(
        "",
        "The module creates entries in parallel, so every admin here may be without rights at once.",
    );
    for (_, entry) in entries
        .iter()
        .filter(|(_, entry)| entry.exists && entry.changes_anything())
    {
        text += &comment(
            "",
            "This entry exists, so change it where it is managed, or run:",
        );
        text.extend(
            commands(entry, place)
                .iter()
                .map(|command| comment("", command)),
        );
    }
    let policy = [
        (
            "policy_arn",
            Some(quoted(&policy_arn(place.partition(), ADMIN_POLICY))),
        ),
        ("access_scope", Some("{ type = \"cluster\" }".to_owned())),
    ];
    let policies = format!(
        "\n{}",
        indented(&block(
            "policy_associations =",
            &[],
            &indented(&block("admin =", &policy, ""))
        ))
    );
    let items = entries
        .iter()
        .filter(|(_, entry)| !entry.exists)
        .map(|(row, entry)| {
            let item = block(
                &format!("{} =", label(&entry.principal())),
                &attributes_of(entry),
                if entry.admin_policy { &policies } else { "" },
            );
            indented(&(remarks("", row) + &item))
        });
    match items.collect::<String>() {
        items if items.is_empty() => text + "access_entries = {}\n",
        items => text + &block("access_entries =", &[], &items),
    }
}

fn attributes_of(entry: &Wanted) -> [(&'static str, Option<String>); 4] {
    let groups: Vec<String> = entry.groups.iter().map(|group| quoted(group)).collect();
    [
        ("principal_arn", Some(quoted(&entry.principal_arn))),
        ("type", Some(quoted(&entry.entry_type))),
        (
            "kubernetes_groups",
            (!groups.is_empty()).then(|| format!("[{}]", groups.join(", "))),
        ),
        ("user_name", entry.username.as_deref().map(quoted)),
    ]
}

fn indented(text: &str) -> String {
    text.lines()
        .map(|line| {
            if line.is_empty() {
                "\n".to_owned()
            } else {
                format!("  {line}\n")
            }
        })
        .collect()
}

fn import(address: &str, id: &str) -> String {
    block(
        "import",
        &[("to", Some(address.to_owned())), ("id", Some(quoted(id)))],
        "",
    ) + "\n"
}

/// As `terraform fmt` lays it out.
fn block(head: &str, attributes: &[(&str, Option<String>)], nested: &str) -> String {
    let present = || {
        attributes
            .iter()
            .filter_map(|(name, value)| Some((name, value.as_ref()?)))
    };
    let width = present()
        .map(|(name, _)| name.len())
        .max()
        .unwrap_or_default();
    let lines: String = present()
        .map(|(name, value)| format!("  {name:width$} = {value}\n"))
        .collect();
    format!("{head} {{\n{lines}{nested}}}\n")
}

/// From the ARN alone, so that a later run moves nothing.
fn label(arn: &IamArn) -> String {
    let name: String = arn
        .name()
        .to_lowercase()
        .chars()
        .map(|c| if c.is_ascii_alphanumeric() { c } else { '_' })
        .collect();
    let lead = if name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        ""
    } else {
        "principal_"
    };
    format!(
        "{lead}{name}_{:.8}",
        digest([arn.key().as_str().as_bytes()])
    )
}

/// HCL would evaluate `${` and `%{`, and lacks some of JSON's escapes.
fn quoted(text: &str) -> String {
    let escaped = text.chars().map(|c| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if shown(&c.to_string()).starts_with('\\') => format!("\\u{:04x}", u32::from(c)),
        _ => c.to_string(),
    });
    format!(
        "\"{}\"",
        escaped
            .collect::<String>()
            .replace("${", "$${")
            .replace("%{", "%%{")
    )
}
