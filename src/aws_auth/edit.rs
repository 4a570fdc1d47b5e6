//! Adds entries to the text of a key, or takes some out, and leaves the rest of it as it is. Each
//! edit is a guess at the text's layout, so none is given out before our own reader has confirmed it.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::arn::{self, PrincipalKey};
use super::document::Document;
use super::entry::{Entry, Mapping};
use super::key::Key;
use super::node::NODES;
use super::reading::Reading;
use crate::text::inert_json;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NewEntry {
    pub arn: String,
    pub username: String,
    pub groups: Vec<String>,
}

impl From<&Entry> for NewEntry {
    fn from(entry: &Entry) -> Self {
        Self {
            arn: entry.arn.clone(),
            username: entry.username.clone(),
            groups: entry.groups.clone(),
        }
    }
}

impl NewEntry {
    pub fn key(&self) -> PrincipalKey {
        PrincipalKey::of(&self.arn)
    }

    /// The key that its kind of principal belongs in.
    pub fn usual_key(&self) -> Key {
        if self.key().is_role() {
            Key::Roles
        } else {
            Key::Users
        }
    }

    /// As if it stood in the map.
    pub fn as_entry(&self) -> Entry {
        let Self {
            arn,
            username,
            groups,
        } = self.clone();
        let mapping = Mapping {
            principal: self.key(),
            arn,
            flaw: None,
            username,
            groups,
        };
        Entry {
            mapping: mapping.into(),
            key: self.usual_key(),
            line: 0,
        }
    }

    /// As it reads under `key`. `None` if it could never match.
    pub fn read_under(&self, key: Key) -> Option<Entry> {
        read(key, &self.as_block(key, ""))
            .entries
            .pop()
            .filter(|entry| entry.flaw.is_none())
    }

    /// An entry that is there keeps its groups, and its username unless a node needs another.
    pub fn on_top_of(&self, old: Option<&Entry>) -> Option<Entry> {
        let Some(old) = old else {
            return self.read_under(self.usual_key());
        };
        let gained = self.groups.iter().filter(|group| !old.is_in(group));
        let is_new_node = self.groups.iter().any(|group| group == NODES)
            && !(old.is_in(NODES) && old.has_working_node_username());
        let username = if is_new_node || old.username.is_empty() {
            &self.username
        } else {
            &old.username
        };
        let groups = old.groups.iter().chain(gained).cloned().collect();
        Self {
            arn: old.arn.clone(),
            username: username.clone(),
            groups,
        }
        .read_under(old.key)
    }

    pub fn grants_the_same_as(&self, other: &Self) -> bool {
        let groups = |entry: &Self| {
            entry
                .groups
                .iter()
                .filter(|group| !group.is_empty())
                .cloned()
                .collect::<BTreeSet<_>>()
        };
        self.username == other.username && groups(self) == groups(other)
    }

    fn fields(&self, key: Key, quote: fn(&str) -> String) -> [(&'static str, String); 3] {
        let groups: Vec<String> = self.groups.iter().map(|group| quoted(group)).collect();
        let identity = match self.matcher() {
            Some((account, name)) => (
                "sso",
                format!(
                    "{{\"permissionSetName\": {}, \"accountID\": {}}}",
                    quoted(name),
                    quoted(account)
                ),
            ),
            None => (
                if key == Key::Roles {
                    "rolearn"
                } else {
                    "userarn"
                },
                quote(&self.arn),
            ),
        };
        [
            identity,
            ("username", quote(&self.username)),
            ("groups", format!("[{}]", groups.join(", "))),
        ]
    }

    /// The account and the permission set of an `sso:` matcher.
    fn matcher(&self) -> Option<(&str, &str)> {
        let (head, name) = self
            .arn
            .strip_prefix(arn::SSO_PREFIX)?
            .strip_suffix("_*")?
            .split_once(":role/awsreservedsso_")?;
        Some((head.rsplit(':').next()?, name))
    }

    fn as_block(&self, key: Key, indent: &str) -> String {
        let [arn, username, groups] = self
            .fields(key, plain_or_quoted)
            .map(|(name, value)| format!("{name}: {value}"));
        format!("{indent}- {arn}\n{indent}  {username}\n{indent}  {groups}\n")
    }

    fn as_json(&self, key: Key) -> String {
        format!(
            "{{{}}}",
            self.fields(key, quoted)
                .map(|(name, value)| format!("\"{name}\": {value}"))
                .join(", ")
        )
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
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || ":/_-+=.@{}".contains(c));
    if is_plain {
        text.to_owned()
    } else {
        quoted(text)
    }
}

fn read(key: Key, text: &str) -> Reading {
    Reading::of(&Document {
        data: [(key.name().to_owned(), text.to_owned())].into(),
        ..Document::default()
    })
}

/// Every entry in the order written, whether it counts or not. `None` if the text is unreadable.
fn entries(key: Key, text: &str) -> Option<Vec<NewEntry>> {
    let reading = read(key, text);
    reading
        .unreadable
        .is_empty()
        .then(|| reading.entries.iter().map(NewEntry::from).collect())
}

fn starts_item(line: &str) -> bool {
    let start = line.trim_start_matches('\u{feff}').trim();
    start == "-" || start.starts_with("- ")
}

/// Of a block list's dashes.
fn indent(text: &str) -> &str {
    let dash_line = text
        .lines()
        .find(|line| starts_item(line))
        .unwrap_or_default();
    dash_line
        .trim_start_matches('\u{feff}')
        .split('-')
        .next()
        .unwrap_or_default()
}

fn followed_by(head: &str, lines: &str) -> String {
    format!(
        "{head}{}{lines}",
        if head.is_empty() || head.ends_with('\n') {
            ""
        } else {
            "\n"
        }
    )
}

/// The text with `added` after its last entry. `None` if it is unreadable or has no place for them.
pub fn appended(key: Key, text: &str, added: &[NewEntry]) -> Option<String> {
    let wanted = [entries(key, text)?, added.to_vec()].concat();
    let indent = indent(text);
    let block: String = added
        .iter()
        .map(|entry| entry.as_block(key, indent))
        .collect();
    let block = if text.contains("\r\n") {
        block.replace('\n', "\r\n")
    } else {
        block
    };
    let json = added
        .iter()
        .map(|entry| entry.as_json(key))
        .collect::<Vec<_>>()
        .join(", ");

    let as_block_at = |end: usize| {
        let (head, tail) = text.split_at_checked(end)?;
        Some(followed_by(head, &block) + tail)
    };
    let in_brackets_at = |end: usize| {
        let (head, tail) = text.split_at_checked(end)?;
        Some(format!(
            "{head}{}{json}{tail}",
            if head.trim_end().ends_with(['[', ',']) {
                ""
            } else {
                ", "
            }
        ))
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
        .chain(
            text.rmatch_indices(']')
                .take(3)
                .filter_map(|(end, _)| in_brackets_at(end)),
        )
        .chain(early_ends.take(3).filter_map(as_block_at))
        .find(|candidate| entries(key, candidate).as_ref() == Some(&wanted))
}

/// `first` as it stands, then the entries of `second` with its comments. `None` if they do not join.
pub fn joined(key: Key, first: &str, second: &str) -> Option<String> {
    let added = entries(key, second)?;
    if added.is_empty() {
        return Some(first.to_owned());
    }
    let wanted = [entries(key, first)?, added.clone()].concat();
    let (old, new) = (indent(second), indent(first));
    let lines = second
        .split_inclusive('\n')
        .map(|line| format!("{new}{}", line.strip_prefix(old).unwrap_or(line)));
    let as_they_are = Some(followed_by(first, &lines.collect::<String>()))
        .filter(|text| entries(key, text) == Some(wanted));
    // Writing them afresh would lose comments, and whatever else the reader skips.
    as_they_are.or_else(|| {
        appended(key, first, &added)
            .filter(|_| !second.contains('#') && read(key, second).defects.0.is_empty())
    })
}

/// The text without the entries that `goes` picks. Comments on lines of their own stay. `None` if
/// it is unreadable or they cannot be cut out, as when one holds an anchor.
pub fn without(key: Key, text: &str, goes: &dyn Fn(&NewEntry) -> bool) -> Option<String> {
    let reading = Some(read(key, text)).filter(|reading| reading.unreadable.is_empty())?;
    let (going, staying): (Vec<_>, Vec<_>) = reading
        .entries
        .iter()
        .partition(|&entry| goes(&entry.into()));
    if going.is_empty() {
        return Some(text.to_owned());
    }
    let from_block = || {
        let (starts, indent): (HashSet<usize>, _) = (
            going.iter().map(|entry| entry.line as usize).collect(),
            indent(text),
        );
        let mut is_going = false;
        let kept = (1..)
            .zip(text.split_inclusive('\n'))
            .filter(|(number, line)| {
                let is_remark = line.trim().is_empty() || line.trim_start().starts_with('#');
                if !is_remark
                    && !line
                        .strip_prefix(indent)
                        .is_some_and(|rest| rest.starts_with(' '))
                {
                    // An entry may start on the line after its dash.
                    is_going = starts_item(line)
                        && starts.contains(&(number + usize::from(line.trim() == "-")));
                }
                is_remark || !is_going
            });
        kept.map(|(_, line)| line).collect::<String>()
    };
    let from_json = || {
        let mut items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
        items.retain(|item| {
            !entries(key, &format!("[{item}]"))
                .unwrap_or_default()
                .iter()
                .any(goes)
        });
        serde_json::to_string(&items).ok()
    };
    let wanted: Vec<NewEntry> = staying.into_iter().map(NewEntry::from).collect();
    from_json()
        .into_iter()
        .chain([from_block()])
        .find(|candidate| entries(key, candidate).as_ref() == Some(&wanted))
}

/// A plain list, for a text that cannot be edited in place. Comments go, and so does whatever the
/// authenticator skips. `None` if it is unreadable.
pub fn rewritten(
    key: Key,
    text: &str,
    goes: &dyn Fn(&NewEntry) -> bool,
    added: &[NewEntry],
) -> Option<String> {
    let wanted: Vec<NewEntry> = entries(key, text)?
        .into_iter()
        .filter(|entry| !goes(entry))
        .chain(added.to_vec())
        .collect();
    Some(
        wanted
            .iter()
            .map(|entry| entry.as_block(key, ""))
            .collect::<String>(),
    )
    .filter(|text| entries(key, text) == Some(wanted))
}

/// The text of `mapAccounts`, with those of `accounts` that it lacks.
pub fn with_accounts(text: &str, accounts: &BTreeSet<String>) -> String {
    let listed = |text: &str| {
        read(Key::Accounts, text)
            .accounts
            .into_iter()
            .collect::<BTreeSet<_>>()
    };
    let items = |accounts: &BTreeSet<String>, indent: &str| {
        accounts
            .iter()
            .map(|account| format!("{indent}- {}\n", quoted(account)))
            .collect::<String>()
    };
    let extended = followed_by(text, &items(&(accounts - &listed(text)), indent(text)));
    if listed(&extended).is_superset(accounts) {
        extended
    } else {
        items(accounts, "")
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
