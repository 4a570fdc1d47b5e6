//! Turns results into text, JSON, CSV and Markdown.

pub mod access_sheet;
pub mod findings;
pub mod markdown;
pub mod output;
pub mod spreadsheet;
pub mod terminal;
pub mod views;
