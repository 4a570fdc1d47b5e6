//! Rows of cells, laid out as aligned columns or as one paragraph for each row.

use serde::{Deserialize, Serialize};
use textwrap::core::display_width;

use crate::text::shown;

const GAP: &str = "  ";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Table {
    header: Vec<String>,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new<Row: Into<Vec<String>>>(
        header: &[&str],
        rows: impl IntoIterator<Item = Row>,
    ) -> Self {
        let escape_cells = |row: Row| row.into().iter().map(|cell| shown(cell)).collect();
        Self {
            header: header.iter().map(|name| name.to_string()).collect(),
            rows: rows.into_iter().map(escape_cells).collect(),
        }
    }

    /// Columns if they fit in `width`, and paragraphs if they do not.
    pub fn fitted(&self, width: usize) -> String {
        let aligned = self.aligned();
        if aligned.lines().all(|line| display_width(line) <= width) {
            return aligned;
        }
        self.rows
            .iter()
            .map(|row| self.paragraph(row, width))
            .collect()
    }

    /// Columns that are as wide as their widest cell. An empty cell shows as `-`.
    pub fn aligned(&self) -> String {
        let lines = || std::iter::once(&self.header).chain(&self.rows);
        let mut widths = vec![0; self.header.len()];
        for line in lines() {
            for (width, cell) in widths.iter_mut().zip(line) {
                *width = display_width(or_dash(cell)).max(*width);
            }
        }
        let mut output = String::new();
        for line in lines() {
            let mut padded = String::new();
            for (width, cell) in widths.iter().zip(line) {
                let cell = or_dash(cell);
                padded += cell;
                padded += &" ".repeat(width - display_width(cell));
                padded += GAP;
            }
            output += padded.trim_end();
            output += "\n";
        }
        output
    }

    /// The first cell as a heading, and then each filled cell with its column's name.
    fn paragraph(&self, row: &[String], width: usize) -> String {
        let Some(heading) = row.first() else {
            return String::new();
        };
        let mut lines = Vec::<String>::new();
        for (name, cell) in self.header.iter().zip(row).skip(1) {
            if cell.is_empty() {
                continue;
            }
            let field = format!("{GAP}{}: {cell}", name.to_lowercase());
            match lines.last_mut() {
                Some(line) if display_width(line) + display_width(&field) <= width => {
                    *line += &field;
                }
                _ => lines.push(field),
            }
        }
        lines.insert(0, heading.clone());
        lines.join("\n") + "\n"
    }
}

fn or_dash(cell: &str) -> &str {
    if cell.is_empty() { "-" } else { cell }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_characters_stay_in_their_columns() {
        let rows = [["名前", ""], ["a", "b"]].map(|row| row.map(str::to_owned));
        let table = Table::new(&["A", "B"], rows);
        assert_eq!(table.aligned(), "A     B\n名前  -\na     b\n");
    }

    #[test]
    fn a_row_that_is_too_wide_names_each_cell_that_is_filled() {
        let row = ["first", "one", "", "three", "four"].map(str::to_owned);
        let table = Table::new(&["A", "B", "C", "D", "E"], [row]);
        assert_eq!(table.fitted(20), "first\n  b: one  d: three\n  e: four\n");
    }
}
