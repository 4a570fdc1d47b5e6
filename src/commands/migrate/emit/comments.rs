//! Comments for the emitted code. Every format has `#` comments that end with the line.

use crate::repair::migration::Row;
use crate::text::shown_lines;

/// One line of comment. A newline in `text` cannot break out of it.
pub fn comment(text: &str) -> String {
    format!("# {}\n", shown_lines(text).replace('\n', " "))
}

pub fn notes_of(row: &Row) -> String {
    row.notes
        .iter()
        .map(|note| comment(&format!("Note: {note}.")))
        .collect()
}
