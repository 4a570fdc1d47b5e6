//! Writes the report of `migrate` for a person to read.

use super::report::Report;
use crate::repair::migration::{Row, Status};
use crate::text::shown;
use crate::typed_text::{Text, text};

pub const FLEET_COLUMNS: [&str; 7] = [
    "READY",
    "MODE",
    "COVERED",
    "MISSING",
    "DIFFERENT",
    "CANNOT MOVE",
    "NOT CHECKED",
];

pub fn fleet_cells(report: &Report) -> [String; FLEET_COLUMNS.len()] {
    let count = |status| report.count(status).to_string();
    [
        if report.ready { "yes" } else { "NO" }.to_owned(),
        report.mode.unwrap_or("unknown").to_owned(),
        count(Status::Covered),
        count(Status::Missing),
        count(Status::Different),
        count(Status::CannotMove),
        count(Status::NotChecked),
    ]
}

pub fn of(report: &Report) -> Text {
    let mut notes = Vec::new();
    for row in &report.principals {
        for note in &row.notes {
            notes.push(text![format!("{}: {note}.", shown(&row.arn))]);
        }
    }
    notes.extend(report.notes.clone());

    let mode = report.mode.unwrap_or("unknown");
    let mut text = text![
        format!("{}, authentication mode {mode}\n\n", report.cluster),
        Text::table(
            &["PRINCIPAL", "STATUS", "ACCESS ENTRY"],
            report.principals.iter().map(cells)
        ),
        Text::section("Notes", notes),
        "\n",
    ];
    if let Some(sentence) = report.not_checked.text() {
        text += text![sentence, "\n"];
    }
    text += &report.message;
    if let Some(command) = &report.command {
        text += text!["\n", Text::command(command)];
    }
    text
}

fn cells(row: &Row) -> [String; 3] {
    let status = if row.accepted {
        format!("{}, accepted", row.status)
    } else if row.status == Status::CannotMove && !row.blocks_switch {
        format!("{}, and need not", row.status)
    } else {
        row.status.to_string()
    };
    let entry = match &row.entry {
        Some(entry) if entry.admin_policy => format!("{}, cluster admin", entry.entry_type),
        Some(entry) => entry.entry_type.clone(),
        None => String::new(),
    };
    [row.arn.clone(), status, entry]
}
