//! Adds entries to the text of a key, or removes some, and leaves the rest of the text as it is.
//!
//! YAML has many layouts, so each function builds a few candidate texts. It returns one only if
//! reading it back gives exactly the wanted entries.

use std::collections::{BTreeSet, HashSet};

use serde_json::value::RawValue;

use super::key::Key;
pub use super::new_entry::NewEntry;
use super::new_entry::quoted;
use super::reading::Reading;

/// Each candidate costs a full parse, so only this many places of each kind are tried.
const MAX_PLACES: usize = 3;
const BYTE_ORDER_MARK: char = '\u{feff}';

/// The text with `added` after its last entry. `None` if it is unreadable or has no place for them.
pub fn appended(key: Key, text: &str, added: &[NewEntry]) -> Option<String> {
    let wanted = [entries(key, text)?, added.to_vec()].concat();
    let indent = list_indent(text);
    let mut block: String = added
        .iter()
        .map(|entry| entry.as_block(key, indent))
        .collect();
    if text.contains("\r\n") {
        block = block.replace('\n', "\r\n");
    }
    let json: Vec<String> = added.iter().map(|entry| entry.as_json(key)).collect();
    let json = json.join(", ");

    let mut candidates = Vec::new();
    if matches!(text.trim(), "" | "[]" | "``" | "\"\"" | "''" | "null" | "~") {
        candidates.push(block.clone());
    }
    candidates.push(followed_by(text, &block));
    for (bracket, _) in text.rmatch_indices(']').take(MAX_PLACES) {
        let (head, tail) = text.split_at_checked(bracket)?;
        let comma = if head.trim_end().ends_with(['[', ',']) {
            ""
        } else {
            ", "
        };
        candidates.push(format!("{head}{comma}{json}{tail}"));
    }
    for end in early_ends_of_list(text, indent).take(MAX_PLACES) {
        let (head, tail) = text.split_at_checked(end)?;
        candidates.push(followed_by(head, &block) + tail);
    }
    candidates
        .into_iter()
        .find(|candidate| reads_as(key, candidate, &wanted))
}

/// The offsets at which a block list may end: a document marker, or a line that is indented less.
fn early_ends_of_list<'a>(text: &'a str, indent: &'a str) -> impl Iterator<Item = usize> + 'a {
    let line_starts = text.match_indices('\n').map(|(index, _)| index + 1);
    line_starts.filter(move |&start| {
        let rest = text.get(start..).unwrap_or_default();
        let is_marker = rest.starts_with("---") || rest.starts_with("...");
        let is_inside_list = rest.starts_with(indent) || rest.starts_with(['\r', '\n', '#']);
        is_marker || !is_inside_list
    })
}

/// `first`, followed by the entries and comments of `second`. `None` if they cannot be joined.
pub fn joined(key: Key, first: &str, second: &str) -> Option<String> {
    let added = entries(key, second)?;
    if added.is_empty() {
        return Some(first.to_owned());
    }
    let wanted = [entries(key, first)?, added.clone()].concat();
    let old_indent = list_indent(second);
    let new_indent = list_indent(first);
    let reindented: String = second
        .split_inclusive('\n')
        .map(|line| {
            format!(
                "{new_indent}{}",
                line.strip_prefix(old_indent).unwrap_or(line)
            )
        })
        .collect();
    let candidate = followed_by(first, &reindented);
    if reads_as(key, &candidate, &wanted) {
        return Some(candidate);
    }
    // Writing the entries afresh would lose the comments, and whatever the authenticator skips.
    if second.contains('#') || !Reading::of_key(key, second).defects.0.is_empty() {
        return None;
    }
    appended(key, first, &added)
}

/// The text without the entries that `is_removed` picks. Comments on lines of their own stay.
///
/// `None` if the text is unreadable or they cannot be cut out, as when one of them holds an anchor.
pub fn without(key: Key, text: &str, is_removed: &dyn Fn(&NewEntry) -> bool) -> Option<String> {
    let reading = Reading::of_key(key, text);
    if !reading.unreadable.is_empty() {
        return None;
    }
    let mut wanted = Vec::new();
    let mut removed_lines = HashSet::new();
    for entry in &reading.entries {
        let candidate = NewEntry::from(entry);
        if is_removed(&candidate) {
            removed_lines.insert(entry.line as usize);
        } else {
            wanted.push(candidate);
        }
    }
    if removed_lines.is_empty() {
        return Some(text.to_owned());
    }
    let candidates = [
        without_json_items(key, text, is_removed),
        Some(without_block_items(text, &removed_lines)),
    ];
    candidates
        .into_iter()
        .flatten()
        .find(|candidate| reads_as(key, candidate, &wanted))
}

/// `None` if the text is not a JSON array.
fn without_json_items(
    key: Key,
    text: &str,
    is_removed: &dyn Fn(&NewEntry) -> bool,
) -> Option<String> {
    let mut items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
    items.retain(|item| {
        let entries = entries(key, &format!("[{item}]")).unwrap_or_default();
        !entries.iter().any(is_removed)
    });
    serde_json::to_string(&items).ok()
}

/// Removes the items of a block list whose entries start on `first_lines`, counted from 1.
fn without_block_items(text: &str, first_lines: &HashSet<usize>) -> String {
    let indent = list_indent(text);
    let mut kept = String::new();
    let mut is_in_removed_item = false;
    for (number, line) in (1..).zip(text.split_inclusive('\n')) {
        let content = line.trim();
        if content.is_empty() || content.starts_with('#') {
            kept += line;
            continue;
        }
        let continues_item = line
            .strip_prefix(indent)
            .is_some_and(|rest| rest.starts_with(' '));
        if !continues_item {
            // If the dash stands alone, the entry starts on the next line.
            let entry_line = if content == "-" { number + 1 } else { number };
            is_in_removed_item = starts_item(line) && first_lines.contains(&entry_line);
        }
        if !is_in_removed_item {
            kept += line;
        }
    }
    kept
}

/// Writes the key afresh as a plain list, for a text that cannot be edited in place.
///
/// Comments are lost, and so is whatever the authenticator skips. `None` if the text is unreadable.
pub fn rewritten(
    key: Key,
    text: &str,
    is_removed: &dyn Fn(&NewEntry) -> bool,
    added: &[NewEntry],
) -> Option<String> {
    let mut wanted = entries(key, text)?;
    wanted.retain(|entry| !is_removed(entry));
    wanted.extend_from_slice(added);
    let candidate: String = wanted.iter().map(|entry| entry.as_block(key, "")).collect();
    reads_as(key, &candidate, &wanted).then_some(candidate)
}

/// The text of `mapAccounts`, with any of `accounts` that it lacks added at the end.
///
/// If they cannot be added to this text, the result is a new list of `accounts` alone.
pub fn with_accounts(text: &str, accounts: &BTreeSet<String>) -> String {
    let missing = accounts - &accounts_in(text);
    let extended = followed_by(text, &account_list(&missing, list_indent(text)));
    if accounts_in(&extended).is_superset(accounts) {
        extended
    } else {
        account_list(accounts, "")
    }
}

fn accounts_in(text: &str) -> BTreeSet<String> {
    BTreeSet::from_iter(Reading::of_key(Key::Accounts, text).accounts)
}

fn account_list(accounts: &BTreeSet<String>, indent: &str) -> String {
    accounts
        .iter()
        .map(|account| format!("{indent}- {}\n", quoted(account)))
        .collect()
}

/// Every entry in the order written, whether it counts or not. `None` if the text is unreadable.
fn entries(key: Key, text: &str) -> Option<Vec<NewEntry>> {
    let reading = Reading::of_key(key, text);
    if !reading.unreadable.is_empty() {
        return None;
    }
    Some(reading.entries.iter().map(NewEntry::from).collect())
}

fn reads_as(key: Key, text: &str, wanted: &[NewEntry]) -> bool {
    entries(key, text).is_some_and(|entries| entries == wanted)
}

fn starts_item(line: &str) -> bool {
    let content = line.trim_start_matches(BYTE_ORDER_MARK).trim();
    content == "-" || content.starts_with("- ")
}

/// The white space before the first dash of a block list.
fn list_indent(text: &str) -> &str {
    let first_item = text
        .lines()
        .find(|line| starts_item(line))
        .unwrap_or_default();
    first_item
        .trim_start_matches(BYTE_ORDER_MARK)
        .split('-')
        .next()
        .unwrap_or_default()
}

/// Joins two texts so that `lines` starts on a new line.
fn followed_by(head: &str, lines: &str) -> String {
    if head.is_empty() || head.ends_with('\n') {
        format!("{head}{lines}")
    } else {
        format!("{head}\n{lines}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_goes_into_any_layout_and_the_text_around_it_stays() {
        let added = [NewEntry {
            arn: "arn:new".into(),
            username: "yes".into(),
            groups: vec!["a: #b".into()],
        }];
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
            let edited = appended(Key::Roles, &format!("{head}{tail}"), &added)
                .unwrap_or_else(|| panic!("{head}"));
            assert!(
                edited.starts_with(head) && edited.ends_with(tail),
                "{edited}"
            );
            assert_eq!(entries(Key::Roles, &edited).unwrap().last(), added.last());
        }
        assert_eq!(appended(Key::Roles, "- [", &added), None);
    }

    #[test]
    fn an_entry_comes_out_of_a_block_or_of_json_and_comments_stay() {
        let cut = |text: &str| without(Key::Roles, text, &|entry| entry.arn == "b");
        let block = "# head\n  - rolearn: a\n  # about b\n  -\n    rolearn: b\n    groups:\n    - g\n\n  - rolearn: c # ours\n  - rolearn: b";
        assert_eq!(
            cut(block).unwrap(),
            "# head\n  - rolearn: a\n  # about b\n\n  - rolearn: c # ours\n"
        );
        assert_eq!(
            cut(r#"[{"rolearn":"b"}, {"note": 1}, {"rolearn":"c"}]"#).unwrap(),
            r#"[{"note": 1},{"rolearn":"c"}]"#
        );
        assert_eq!(
            cut("- {rolearn: b, groups: &g [x]}\n- {rolearn: c, groups: *g}\n"),
            None
        );
    }

    #[test]
    fn a_matcher_is_written_back_as_a_matcher() {
        let matcher = entries(
            Key::Roles,
            "- sso: {permissionSetName: Admin, accountID: '111122223333'}",
        )
        .unwrap();
        let text = appended(Key::Roles, "", &matcher).unwrap();
        assert!(text.starts_with("- sso: {"), "{text}");
    }
}
