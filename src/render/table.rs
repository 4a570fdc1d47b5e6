//! Tables as plain strings, for callers that do not build a `Text` yet.

use super::terminal::table_width;
use crate::table::Table;

pub fn table<const COLUMNS: usize>(
    header: [&str; COLUMNS],
    rows: impl IntoIterator<Item = [String; COLUMNS]>,
) -> String {
    table_of(&header, rows.into_iter().map(Vec::from))
}

pub fn table_of(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    Table::new(header, rows).fitted(table_width().unwrap_or(usize::MAX))
}
