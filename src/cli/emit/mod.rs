//! A migration's access entries, for the tool that the user manages the cluster with.

mod terraform;

use std::fmt::Write;

use crate::access::admin_policy_arn;
use crate::ops::migrate::Report;
use crate::repair::migration::{NextStep, Row, Status, Wanted};
use crate::sources::aws::Place;
use crate::sources::aws::commands::EntryFields;
use crate::text::{inert_json, shown};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Terraform,
    Eksctl,
    AwsCli,
}

/// What the entries leave out.
pub fn caveats(report: &Report) -> impl Iterator<Item = String> {
    let first = match report.next {
        NextStep::TurnOnEntries => Some(
            "access entries are off, so EKS refuses all of these. Turn them on, then print this again: EKS makes some itself.",
        ),
        NextStep::MendMap => Some("part of aws-auth is unreadable, and whoever is in that part is left out."),
        _ => None,
    };
    let left_out = report.principals.iter().filter(|row| row.entry.is_none() && row.status != Status::Covered);
    first
        .map(str::to_owned)
        .into_iter()
        .chain(left_out.map(|row| format!("{} is left out: {}.", shown(&row.arn), row.notes.join("; "))))
}

pub fn entries(format: Format, report: &Report, place: &Place) -> String {
    let lead = [
        format!("Access entries for {}, from aws-auth-guard migrate.", place.arn),
        "Each hides its principal's entry in aws-auth at once. Apply them in this order, then run migrate again."
            .to_owned(),
    ];
    let header: String = lead.into_iter().chain(caveats(report)).map(|line| comment("", &line)).collect();
    let entries = report.entries();
    match format {
        Format::Terraform => header + &terraform::resources(&entries, place),
        Format::Eksctl => header + &eksctl(&entries, place),
        Format::AwsCli => format!("#!/bin/sh\n{header}{}", aws_cli(&entries, place)),
    }
}

/// All three forms have `#` comments, which end with the line.
fn comment(indent: &str, text: &str) -> String {
    format!("{indent}# {}\n", crate::text::shown_lines(text).replace('\n', " "))
}

fn remarks(indent: &str, row: &Row) -> String {
    row.notes.iter().map(|note| comment(indent, &format!("Note: {note}."))).collect()
}

fn commands(entry: &Wanted, place: &Place) -> Vec<String> {
    let (principal, entry_type) = (entry.principal(), Some(entry.entry_type.as_str()));
    let fields = EntryFields { entry_type, groups: &entry.groups, username: entry.username.as_deref() };
    [
        (!entry.exists).then(|| place.create_entry(&principal, &fields)),
        entry.needs_update.then(|| place.update_entry(&principal, &fields)),
        entry.needs_policy().then(|| place.attach_admin_policy(&principal, &[])),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn aws_cli(entries: &[(&Row, &Wanted)], place: &Place) -> String {
    let changing = entries.iter().filter(|(_, entry)| entry.changes_anything());
    let blocks = changing.map(|(row, entry)| format!("\n{}{}\n", remarks("", row), commands(entry, place).join("\n")));
    format!("set -eu\nexport AWS_PAGER=\n{}", blocks.collect::<String>())
}

fn eksctl(entries: &[(&Row, &Wanted)], place: &Place) -> String {
    let quoted = |text: &str| inert_json(&serde_json::Value::from(text).to_string());
    let mut text = comment("", "eksctl create accessentry -f THIS-FILE");
    for (_, entry) in entries.iter().filter(|(_, entry)| entry.exists && entry.changes_anything()) {
        text += &comment("", "eksctl cannot change an entry that exists, so also run:");
        text.extend(commands(entry, place).iter().map(|command| comment("", command)));
    }
    let new: Vec<_> = entries.iter().filter(|(_, entry)| !entry.exists).collect();
    let _ = writeln!(
        text,
        "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\nmetadata:\n  name: {}\n  region: {}\naccessConfig:\n  accessEntries:{}",
        quoted(&place.name),
        quoted(&place.region),
        if new.is_empty() { " []" } else { "" }
    );
    for (row, entry) in new {
        let groups: Vec<String> = entry.groups.iter().map(|group| quoted(group)).collect();
        let policy = quoted(&admin_policy_arn(place.partition()));
        let fields = [
            Some(format!("type: {}", quoted(&entry.entry_type))),
            (!groups.is_empty()).then(|| format!("kubernetesGroups: [{}]", groups.join(", "))),
            entry.username.as_deref().map(|name| format!("kubernetesUsername: {}", quoted(name))),
            entry.admin_policy.then(|| {
                format!("accessPolicies:\n        - policyARN: {policy}\n          accessScope: {{type: cluster}}")
            }),
        ];
        let _ = writeln!(text, "{}    - principalARN: {}", remarks("    ", row), quoted(&entry.principal_arn));
        text.extend(fields.into_iter().flatten().map(|field| format!("      {field}\n")));
    }
    text
}
