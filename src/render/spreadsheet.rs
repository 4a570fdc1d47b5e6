//! Writes CSV in which a spreadsheet takes no cell for a formula.
//!
//! Anyone who can write to the map chooses much of the text in these cells.

use anyhow::Result;

use crate::text::escaped;

const FORMULA_SIGNS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

pub fn csv(columns: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Result<String> {
    let mut sheet = csv::Writer::from_writer(Vec::new());
    sheet.write_record(columns)?;
    for row in rows {
        sheet.write_record(row.iter().map(|cell| inert(cell)))?;
    }
    Ok(String::from_utf8(sheet.into_inner()?)?)
}

/// In much of Europe a spreadsheet starts a new cell at each semicolon, so each part is guarded.
fn inert(text: &str) -> String {
    let parts: Vec<String> = escaped(text).split(';').map(as_literal).collect();
    parts.join(";")
}

/// A leading apostrophe makes a spreadsheet take the rest as text.
fn as_literal(part: &str) -> String {
    let start = part.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
    if start.starts_with(FORMULA_SIGNS) {
        format!("'{part}")
    } else {
        part.to_owned()
    }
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
            (
                "arn:aws:iam::111122223333:role/a=b",
                "arn:aws:iam::111122223333:role/a=b",
            ),
        ] {
            assert_eq!(inert(text), cell);
        }
    }
}
