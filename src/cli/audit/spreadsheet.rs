//! Records as CSV. Whoever writes to the map chooses much of the text.

use anyhow::Result;

use crate::ops::audit::Named;
use crate::text::escaped;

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
const FORMULA_SIGNS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// Each line is a context, with a record or with why the cluster could not be read.
pub fn of<'a>(lines: impl Iterator<Item = (&'a str, Result<&'a Named, &'a str>)>) -> Result<String> {
    let mut sheet = csv::Writer::from_writer(Vec::new());
    sheet.write_record(COLUMNS)?;
    for (context, line) in lines {
        let (record, session) =
            (line.map(cells).unwrap_or_default(), line.ok().and_then(|own| own.record.session_name.as_deref()));
        let row = [context]
            .into_iter()
            .chain(record.iter().map(String::as_str))
            .chain([line.err(), session].map(Option::unwrap_or_default));
        sheet.write_record(row.map(inert))?;
    }
    Ok(String::from_utf8(sheet.into_inner()?)?)
}

fn cells(Named { name, record }: &Named) -> [String; COLUMNS.len() - 3] {
    let text = |value: &Option<String>| value.clone().unwrap_or_default();
    let omitted = (record.omitted_changes > 0).then(|| format!("and {} more", record.omitted_changes));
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
        record.reasons.iter().map(|reason| reason.name()).collect::<Vec<_>>().join(" "),
        record.summary.clone(),
        record.changes.iter().map(ToString::to_string).chain(omitted).collect::<Vec<_>>().join(" | "),
        text(&record.overrides.allow_removal),
        text(&record.overrides.allow_until),
        text(&record.overrides.break_glass),
    ]
}

/// In much of Europe a spreadsheet starts a new cell at each semicolon.
fn inert(text: &str) -> String {
    let quoted = |part: &str| {
        let is_formula = part.trim_start_matches(|c: char| c.is_whitespace() || c == '"').starts_with(FORMULA_SIGNS);
        format!("{}{part}", if is_formula { "'" } else { "" })
    };
    escaped(text).split(';').map(quoted).collect::<Vec<_>>().join(";")
}

#[cfg(test)]
mod tests {
    use super::inert;

    #[test]
    fn no_cell_starts_a_formula() {
        for (text, cell) in [
            ("=1+1", "'=1+1"),
            (" @SUM(A1)", "' @SUM(A1)"),
            ("-2", "'-2"),
            ("＋1", "'＋1"),
            ("a;=1;\"+2", "a;'=1;'\"+2"),
            ("\t=1\r\n=2", "\\t=1\\r\\n=2"),
            ("arn:aws:iam::111122223333:role/a=b", "arn:aws:iam::111122223333:role/a=b"),
        ] {
            assert_eq!(inert(text), cell);
        }
    }
}
