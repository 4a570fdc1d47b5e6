//! Adds entries to the text of a key and leaves the rest of it as it is. Each edit is a guess at
//! the text's layout, so none is given out before our own reader has confirmed it.

use super::reading::Reading;
use super::{Document, Key};
use crate::text::inert_json;

#[derive(Clone, Debug, PartialEq)]
pub struct NewEntry {
    pub arn: String,
    pub username: String,
    pub groups: Vec<String>,
}

impl NewEntry {
    fn fields(&self, key: Key, quote: fn(&str) -> String) -> [(&'static str, String); 3] {
        let groups: Vec<String> = self.groups.iter().map(|group| quoted(group)).collect();
        [
            (if key == Key::Roles { "rolearn" } else { "userarn" }, quote(&self.arn)),
            ("username", quote(&self.username)),
            ("groups", format!("[{}]", groups.join(", "))),
        ]
    }

    fn as_block(&self, key: Key, indent: &str) -> String {
        let [arn, username, groups] = self.fields(key, plain_or_quoted).map(|(name, value)| format!("{name}: {value}"));
        format!("{indent}- {arn}\n{indent}  {username}\n{indent}  {groups}\n")
    }

    fn as_json(&self, key: Key) -> String {
        format!("{{{}}}", self.fields(key, quoted).map(|(name, value)| format!("\"{name}\": {value}")).join(", "))
    }
}

fn quoted(text: &str) -> String {
    inert_json(&serde_json::Value::from(text).to_string())
}

/// YAML 1.1 takes many short words for booleans and numbers, and none of those has a colon.
fn plain_or_quoted(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.trim_end_matches(':').contains(':')
        && !text.ends_with(':')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || ":/_-+=.@{}".contains(c));
    if is_plain { text.to_owned() } else { quoted(text) }
}

/// Every entry in the order written, whether it counts or not. `None` if the text is unreadable.
fn entries(key: Key, text: &str) -> Option<Vec<NewEntry>> {
    let reading =
        Reading::of(&Document { data: [(key.name().to_owned(), text.to_owned())].into(), ..Document::default() });
    let entry = |entry: &super::Entry| NewEntry {
        arn: entry.arn.clone(),
        username: entry.username.clone(),
        groups: entry.groups.clone(),
    };
    reading.unreadable.is_empty().then(|| reading.entries.iter().map(entry).collect())
}

/// The text with `added` after its last entry. `None` if it is unreadable or has no place for them.
pub fn appended(key: Key, text: &str, added: &[NewEntry]) -> Option<String> {
    let wanted = [entries(key, text)?, added.to_vec()].concat();
    let dash_line = text.lines().map(|line| line.trim_start_matches('\u{feff}')).find(|line| {
        let start = line.trim();
        start == "-" || start.starts_with("- ")
    });
    let indent = dash_line.and_then(|line| line.split('-').next()).unwrap_or_default();
    let block: String = added.iter().map(|entry| entry.as_block(key, indent)).collect();
    let block = if text.contains("\r\n") { block.replace('\n', "\r\n") } else { block };
    let json = added.iter().map(|entry| entry.as_json(key)).collect::<Vec<_>>().join(", ");

    let as_block_at = |end: usize| {
        let (head, tail) = text.split_at_checked(end)?;
        Some(format!("{head}{}{block}{tail}", if head.is_empty() || head.ends_with('\n') { "" } else { "\n" }))
    };
    let in_brackets_at = |end: usize| {
        let (head, tail) = text.split_at_checked(end)?;
        Some(format!("{head}{}{json}{tail}", if head.trim_end().ends_with(['[', ',']) { "" } else { ", " }))
    };
    // Where the list may end: at a document marker, or at a line that is indented less.
    let line_starts = text.match_indices('\n').map(|(index, _)| index + 1);
    let early_ends = line_starts.filter(|&start| {
        let rest = text.get(start..).unwrap_or_default();
        rest.starts_with("---")
            || rest.starts_with("...")
            || !(rest.starts_with(indent) || rest.starts_with(['\r', '\n', '#']))
    });
    let is_blank = matches!(text.trim(), "" | "[]" | "``" | "\"\"" | "''" | "null" | "~");
    (is_blank.then(|| block.clone()).into_iter())
        .chain(as_block_at(text.len()))
        .chain(text.rmatch_indices(']').take(3).filter_map(|(end, _)| in_brackets_at(end)))
        .chain(early_ends.take(3).filter_map(as_block_at))
        .find(|candidate| entries(key, candidate).as_ref() == Some(&wanted))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_goes_into_any_layout_and_the_text_around_it_stays() {
        let added = [NewEntry { arn: "arn:new".into(), username: "yes".into(), groups: vec!["a: #b".into()] }];
        for (head, tail) in [
            ("", ""),
            ("# nobody yet", ""),
            ("- rolearn: a # ours\n", ""),
            ("\u{feff}  - rolearn: a\r\n", ""),
            ("---\n- rolearn: a\n", "---\n- rolearn: unread\n"),
            ("  - rolearn: a\n", "- rolearn: unread\n"),
            ("[{\"rolearn\":\"a\",\"groups\":[]}", "] # [sic]"),
            ("[\n  {rolearn: a},\n", "]\n"),
        ] {
            let edited = appended(Key::Roles, &format!("{head}{tail}"), &added).unwrap_or_else(|| panic!("{head}"));
            assert!(edited.starts_with(head) && edited.ends_with(tail), "{edited}");
            assert_eq!(entries(Key::Roles, &edited).unwrap().last(), added.last());
        }
        assert_eq!(appended(Key::Roles, "- [", &added), None);
    }
}
