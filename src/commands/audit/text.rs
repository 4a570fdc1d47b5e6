//! Writes records for a person to read.

use super::named_record::NamedRecord;
use crate::commands::history::cloudtrail;
use crate::store::{IN_AWS, Record};
use crate::text::{listed, shown};
use crate::typed_text::{Text, text};

const COLUMNS: [&str; 7] = [
    "RECORD",
    "LAST SEEN",
    "COUNT",
    "VERDICT",
    "USER",
    "FIELD MANAGER",
    "AFFECTS",
];
const LABEL_WIDTH: usize = 15;

/// The records of one cluster.
pub fn list(records: &[NamedRecord]) -> Text {
    let mut text = table(&COLUMNS, records.iter().map(row).collect());
    let last_in_aws = records.iter().rev().find_map(|named| lookup(&named.record));
    if let Some(command) = last_in_aws {
        text += text![
            "To see who made the last change in AWS, in EKS and in IAM:\n",
            command,
            "\n"
        ];
    }
    text
}

/// The records of several clusters, each with its context.
pub fn timeline(records: &[(&str, NamedRecord)]) -> Text {
    let header = [&["CONTEXT"], COLUMNS.as_slice()].concat();
    let rows = records
        .iter()
        .map(|(context, named)| [vec![context.to_string()], row(named)].concat());
    table(&header, rows.collect())
}

fn table(header: &[&str], rows: Vec<Vec<String>>) -> Text {
    if rows.is_empty() {
        return "No records.\n".into();
    }
    Text::table(header, rows)
}

fn row(NamedRecord { name, record }: &NamedRecord) -> Vec<String> {
    vec![
        name.clone(),
        format!("{:.0}", record.last_seen),
        record.count.to_string(),
        record.verdict.name().to_owned(),
        record.user.clone().unwrap_or_default(),
        record.field_manager.clone().unwrap_or_default(),
        record.summary.clone(),
    ]
}

/// How to find the author of a change that was made in AWS, where only CloudTrail knows it.
fn lookup(record: &Record) -> Option<Text> {
    if record.object.as_deref() != Some(IN_AWS) {
        return None;
    }
    Some(cloudtrail::lookups(
        record.first_seen,
        record.last_seen,
        record.eks_cluster.as_deref(),
    ))
}

/// Every field of one record. The caller prints the record's manifest after it.
pub fn in_full(NamedRecord { name, record }: &NamedRecord) -> Text {
    let mut text = field("Record", name);
    text += field("Verdict", record.verdict.name());
    if !record.reasons.is_empty() {
        let rules = record.reasons.iter().map(|reason| reason.name());
        text += field("Rules", &listed(rules, usize::MAX));
    }
    if !record.activity.is_empty() {
        text += field("Activity", &record.summary);
    }
    text += field("Operation", &record.operation);
    text += optional_field("Object", &record.object);
    text += field("First seen", &format!("{:.0}", record.first_seen));
    text += field("Last seen", &format!("{:.0}", record.last_seen));
    text += field("Count", &record.count.to_string());
    text += optional_field("User", &record.user);
    text += optional_field("IAM ARN", &record.iam_arn);
    text += optional_field("Session", &record.session_name);
    if let Some(commands) = lookup(record) {
        for command in commands.typed_lines() {
            text += labelled("Who", command);
        }
    }
    text += optional_field("Field manager", &record.field_manager);
    text += optional_field("allow-removal", &record.overrides.allow_removal);
    text += optional_field("allow-until", &record.overrides.allow_until);
    text += optional_field("break-glass", &record.overrides.break_glass);
    text += Text::section(
        "Findings",
        with_omitted(&record.findings, record.omitted_findings),
    );
    text += Text::section(
        "Access",
        with_omitted(&record.changes, record.omitted_changes),
    );
    if record.manifest.is_some() {
        text += "\nThe object as it was. To recreate it, pass this to ";
        text += Text::command("kubectl apply -f -");
    }
    text
}

fn labelled(label: &str, value: impl Into<Text>) -> Text {
    text![format!("{:LABEL_WIDTH$}", format!("{label}:")), value, "\n"]
}

fn field(label: &str, value: &str) -> Text {
    labelled(label, shown(value))
}

fn optional_field(label: &str, value: &Option<String>) -> Text {
    match value {
        Some(value) => field(label, value),
        None => Text::default(),
    }
}

/// The items that a record kept, and then a count of those that it had no room for.
pub fn with_omitted(items: &[impl ToString], omitted: usize) -> Vec<String> {
    let mut lines: Vec<String> = items.iter().map(ToString::to_string).collect();
    if omitted > 0 {
        lines.push(format!("and {omitted} more"));
    }
    lines
}
