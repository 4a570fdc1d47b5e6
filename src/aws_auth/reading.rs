//! The three keys as the authenticator's parser returns them, before duplicates are resolved.

use std::sync::Arc;

use super::defect::{Defects, Kind};
use super::entry::{self, Entry};
use super::yaml::{self, Node, Type, Unreadable, Value};
use super::{Document, Key, arn};

const MAX_MISSPELT_KEYS: usize = 8;

#[derive(Default)]
pub struct Reading {
    /// Users, then roles: in this order the last entry for an ARN wins.
    pub entries: Vec<Entry>,
    pub accounts: Vec<String>,
    pub unreadable: Vec<(Key, Unreadable)>,
    pub defects: Defects,
}

impl Reading {
    pub fn of(document: &Document) -> Self {
        let mut reading = Self::default();
        for key in [Key::Users, Key::Roles, Key::Accounts] {
            if let Some(text) = document.text(key).filter(|text| !matches!(text.trim(), "" | "``" | "\"\"" | "''")) {
                reading.read_key(key, text);
            }
        }
        let misspelt = document.data.iter().filter_map(|(name, text)| {
            Key::resembling(name).filter(|key| key.name() != name).map(|key| (key, name, text))
        });
        for (key, name, text) in misspelt.take(MAX_MISSPELT_KEYS) {
            reading.note_ignored(key, None, text, &Kind::MisspeltKey(name.as_str().into()));
        }
        reading
    }

    fn read_key(&mut self, key: Key, text: &str) {
        let (entries_before, defects_before) = (self.entries.len(), self.defects.0.len());
        match yaml::read_list(text, |item| self.read_item(key, item)) {
            Ok(None) => {}
            Ok(Some(unread)) => {
                let kind = Kind::NeverRead { after_line: unread.first_line.saturating_sub(1).max(1) };
                self.note_ignored(key, Some(unread.first_line), &unread.text, &kind);
            }
            Err(why) => {
                self.entries.truncate(entries_before);
                self.accounts.clear();
                self.defects.0.truncate(defects_before);
                let line = if let Unreadable::Syntax(at, _) = why { Some(at.line) } else { None };
                self.defects.add(key, line, None, Kind::Unreadable(why.clone()));
                self.unreadable.push((key, why));
            }
        }
    }

    fn read_item(&mut self, key: Key, item: Node) -> Result<(), Unreadable> {
        if key != Key::Accounts {
            item.check_json_can_hold()?;
            self.entries.extend(entry::decode(key, item, &mut self.defects));
            return Ok(());
        }
        // Accounts skip the JSON step, so a number keeps its digits as written.
        let line = Some(item.at.line);
        match item.value {
            Value::Scalar(Type::Null, _) => self.accounts.push(String::new()),
            Value::Scalar(_, account) => {
                if !arn::is_account(&account) {
                    let kind = Kind::NeverMatches("an account is 12 digits");
                    self.defects.add(key, line, Some(account.as_str().into()), kind);
                }
                self.accounts.push(account);
            }
            _ => self.defects.add(key, line, None, Kind::Skipped("it is not an account number")),
        }
        Ok(())
    }

    /// One defect for each ARN in text that is not read, or one for the text if it has none.
    fn note_ignored(&mut self, key: Key, line: Option<u32>, text: &str, kind: &Kind) {
        let mut arns = arn::mentioned_in(text).peekable();
        if arns.peek().is_none() {
            self.defects.add(key, line, None, kind.clone());
        }
        for arn in arns {
            self.defects.add(key, line, Some(Arc::from(arn)), kind.clone());
        }
    }
}
