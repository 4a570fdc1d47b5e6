//! Writes records as CSV.

use anyhow::Result;

use super::named_record::NamedRecord;
use super::text::with_omitted;
use crate::commands::fleet::Item;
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

/// One row for each record, and one for each cluster that could not be read.
pub fn of(items: &[Item<&NamedRecord>]) -> Result<String> {
    csv(&COLUMNS, items.iter().map(row))
}

fn row(item: &Item<&NamedRecord>) -> Vec<String> {
    let cells = item.report.map(record_cells).unwrap_or_default();
    let session = item
        .report
        .and_then(|named| named.record.session_name.clone());
    let mut row = vec![item.context.to_owned()];
    row.extend(cells);
    row.push(item.error.unwrap_or_default().to_owned());
    row.push(session.unwrap_or_default());
    row
}

/// The columns from `record` to `breakGlass`.
fn record_cells(NamedRecord { name, record }: &NamedRecord) -> [String; COLUMNS.len() - 3] {
    let or_empty = |value: &Option<String>| value.clone().unwrap_or_default();
    let reasons: Vec<_> = record.reasons.iter().map(|reason| reason.name()).collect();
    [
        name.clone(),
        format!("{:.0}", record.first_seen),
        format!("{:.0}", record.last_seen),
        record.count.to_string(),
        record.verdict.name().to_owned(),
        record.operation.clone(),
        or_empty(&record.object),
        or_empty(&record.user),
        or_empty(&record.iam_arn),
        or_empty(&record.field_manager),
        reasons.join(" "),
        record.summary.clone(),
        with_omitted(&record.changes, record.omitted_changes).join(" | "),
        or_empty(&record.overrides.allow_removal),
        or_empty(&record.overrides.allow_until),
        or_empty(&record.overrides.break_glass),
    ]
}
