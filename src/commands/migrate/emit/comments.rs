//! Notes beside what is printed.

use crate::repair::migration::Row;

/// Every form has `#` comments, which end with the line.
pub fn comment(indent: &str, text: &str) -> String {
    format!(
        "{indent}# {}\n",
        crate::text::shown_lines(text).replace('\n', " ")
    )
}

pub fn remarks(indent: &str, row: &Row) -> String {
    row.notes
        .iter()
        .map(|note| comment(indent, &format!("Note: {note}.")))
        .collect()
}
