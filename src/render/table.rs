//! Aligned columns, or on a terminal that is too narrow for them, a paragraph for each row.

use textwrap::core::display_width;

use super::terminal::table_width;
use crate::text::shown;

const GAP: &str = "  ";

pub fn table<const COLUMNS: usize>(
    header: [&str; COLUMNS],
    rows: impl IntoIterator<Item = [String; COLUMNS]>,
) -> String {
    table_of(&header, rows.into_iter().map(Vec::from))
}

pub fn table_of(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let rows: Vec<Vec<String>> = rows
        .map(|row| row.iter().map(|text| shown(text)).collect())
        .collect();
    let columns = aligned(header, &rows);
    match table_width().filter(|width| columns.lines().any(|line| display_width(line) > *width)) {
        Some(width) => rows.iter().map(|row| stacked(header, row, width)).collect(),
        None => columns,
    }
}

/// An empty cell shows as `-`.
fn aligned(header: &[&str], rows: &[Vec<String>]) -> String {
    let rows = rows.iter().map(|row| {
        row.iter()
            .map(|cell| if cell.is_empty() { "-" } else { cell })
            .collect()
    });
    let lines: Vec<Vec<&str>> = [header.to_vec()].into_iter().chain(rows).collect();
    let mut widths = vec![0; header.len()];
    for line in &lines {
        for (width, cell) in widths.iter_mut().zip(line) {
            *width = display_width(cell).max(*width);
        }
    }
    let padded = |line: &Vec<&str>| {
        let cells = line
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell}{}{GAP}", " ".repeat(width - display_width(cell))));
        format!("{}\n", cells.collect::<String>().trim_end())
    };
    lines.iter().map(padded).collect()
}

/// The first cell, then the others by name, as many to a line as fit.
fn stacked(header: &[&str], row: &[String], width: usize) -> String {
    let mut lines = Vec::<String>::new();
    for (name, cell) in header
        .iter()
        .zip(row)
        .skip(1)
        .filter(|(_, cell)| !cell.is_empty())
    {
        let pair = format!("{GAP}{}: {cell}", name.to_lowercase());
        match lines
            .last_mut()
            .filter(|line| display_width(line) + display_width(&pair) <= width)
        {
            Some(line) => *line += &pair,
            None => lines.push(pair),
        }
    }
    row.first()
        .into_iter()
        .chain(&lines)
        .map(|line| format!("{line}\n"))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_characters_stay_in_their_columns() {
        let rows = [
            vec!["名前".to_owned(), String::new()],
            vec!["a".to_owned(), "b".to_owned()],
        ];
        assert_eq!(aligned(&["A", "B"], &rows), "A     B\n名前  -\na     b\n");
    }

    #[test]
    fn a_stacked_row_names_each_cell_that_is_filled() {
        let row = ["first", "one", "", "three", "four"].map(str::to_owned);
        assert_eq!(
            stacked(&["A", "B", "C", "D", "E"], &row, 20),
            "first\n  b: one  d: three\n  e: four\n"
        );
    }
}
