//! Records as CSV.

use anyhow::Result;

use super::records::Named;
use crate::render::spreadsheet::csv;

const COLUMNS: [&str; 19] = [
    "context",
    "record",
    "firstSeen",
    "lastSeen",
    "count",
    "verdict",
    "operation",
    "object",
    "user",
    "iamArn",
    "fieldManager",
    "reasons",
    "summary",
    "changes",
    "allowRemoval",
    "allowUntil",
    "breakGlass",
    "error",
    "sessionName",
];

/// Each line is a context, with a record or with why the cluster could not be read.
pub fn of<'a>(
    lines: impl Iterator<Item = (&'a str, Result<&'a Named, &'a str>)>,
) -> Result<String> {
    let rows = lines.map(|(context, line)| {
        let session = line.ok().and_then(|own| own.record.session_name.as_deref());
        let last = [line.err(), session].map(|cell| cell.unwrap_or_default().to_owned());
        [
            &[context.to_owned()][..],
            &line.map(cells).unwrap_or_default(),
            &last,
        ]
        .concat()
    });
    csv(&COLUMNS, rows)
}

fn cells(Named { name, record }: &Named) -> [String; COLUMNS.len() - 3] {
    let text = |value: &Option<String>| value.clone().unwrap_or_default();
    let omitted =
        (record.omitted_changes > 0).then(|| format!("and {} more", record.omitted_changes));
    [
        name.clone(),
        format!("{:.0}", record.first_seen),
        format!("{:.0}", record.last_seen),
        record.count.to_string(),
        record.verdict.name().to_owned(),
        record.operation.clone(),
        text(&record.object),
        text(&record.user),
        text(&record.iam_arn),
        text(&record.field_manager),
        record
            .reasons
            .iter()
            .map(|reason| reason.name())
            .collect::<Vec<_>>()
            .join(" "),
        record.summary.clone(),
        record
            .changes
            .iter()
            .map(ToString::to_string)
            .chain(omitted)
            .collect::<Vec<_>>()
            .join(" | "),
        text(&record.overrides.allow_removal),
        text(&record.overrides.allow_until),
        text(&record.overrides.break_glass),
    ]
}
