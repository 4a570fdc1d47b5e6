//! Reads the three keys into lists, as the authenticator's parser does. Duplicates are still in
//! them.

use std::sync::Arc;

use super::arn;
use super::decode::decode;
use super::defect::{DefectKind, Defects};
use super::document::Document;
use super::entry::Entry;
use super::key::Key;
use super::yaml::{self, Layout, Node, Type, Unreadable, Value};

const MAX_MISSPELT_KEYS: usize = 8;

#[derive(Clone, Default)]
pub struct Reading {
    /// The users and then the roles. In this order, the last entry for an ARN is the one that
    /// counts.
    pub entries: Vec<Entry>,
    pub accounts: Vec<String>,
    pub unreadable: Vec<(Key, Unreadable)>,
    pub defects: Defects,
    /// Where the items start, for each key that is a plain block list with no defect.
    layouts: Vec<(Key, Layout)>,
}

impl Reading {
    pub fn of(document: &Document) -> Self {
        Self::after(&Document::default(), &Self::default(), document)
    }

    /// Reads a map that has only this key.
    pub fn of_key(key: Key, text: &str) -> Self {
        Self::of(&Document {
            data: [(key.name().to_owned(), text.to_owned())].into(),
            ..Document::default()
        })
    }

    /// Gives the same result as [`Self::of`], but parses only the part that differs from `old`.
    pub fn after(old: &Document, old_reading: &Self, document: &Document) -> Self {
        let mut reading = Self::default();
        for key in [Key::Users, Key::Roles, Key::Accounts] {
            let text = document.text(key).unwrap_or_default();
            // The authenticator takes each of these for an empty list.
            if matches!(text.trim(), "" | "``" | "\"\"" | "''") {
                continue;
            }
            if reading
                .read_edited_part(key, old, old_reading, text)
                .is_none()
            {
                reading.read_whole(key, text);
            }
        }
        reading.note_misspelt_keys(document);
        reading
    }

    /// Parses the edited items, and takes the others from `old_reading`.
    ///
    /// If that is not safe, or would save little, it adds nothing and returns `None`.
    fn read_edited_part(
        &mut self,
        key: Key,
        old: &Document,
        old_reading: &Self,
        text: &str,
    ) -> Option<()> {
        let old_layout = old_reading.layout(key)?;
        let old_text = old.text(key)?;
        let excerpt = old_layout.excerpt(old_text, text)?;
        let mut edited = Self::default();
        edited.read_whole(key, text.get(excerpt.range.clone())?);
        let excerpt_layout = edited.layout(key)?;
        let tail = old_layout.tail(&excerpt, excerpt_layout)?;

        let added_bytes = text.len() as isize - old_text.len() as isize;
        let layout = old_layout.spliced(&excerpt, excerpt_layout, &tail, added_bytes);
        self.layouts.push((key, layout));

        let old_entries = || old_reading.entries.iter().filter(|entry| entry.key == key);
        let moved = |mut entry: Entry, lines: i32| {
            entry.line = entry.line.saturating_add_signed(lines);
            entry
        };
        self.entries
            .reserve(old_reading.entries.len() + edited.entries.len());
        let before = old_entries()
            .take_while(|entry| entry.line < excerpt.first_line)
            .cloned();
        let within = edited
            .entries
            .into_iter()
            .map(|entry| moved(entry, excerpt.lines_above()));
        let after = old_entries()
            .filter(|entry| entry.line >= tail.line)
            .map(|entry| moved(entry.clone(), tail.added_lines));
        self.entries.extend(before);
        self.entries.extend(within);
        self.entries.extend(after);
        Some(())
    }

    fn layout(&self, wanted: Key) -> Option<&Layout> {
        let (_, layout) = self.layouts.iter().find(|(key, _)| *key == wanted)?;
        Some(layout)
    }

    fn read_whole(&mut self, key: Key, text: &str) {
        let entries_before = self.entries.len();
        let defects_before = self.defects.0.len();
        let ending = match yaml::read_list(text, |item| self.read_item(key, item)) {
            Ok(ending) => ending,
            Err(why) => {
                // The authenticator drops the whole key, including the items before the error.
                self.entries.truncate(entries_before);
                self.accounts.clear();
                self.defects.0.truncate(defects_before);
                return self.note_unreadable(key, why);
            }
        };
        if let Some(unread) = ending.unread {
            let after_line = unread.first_line.saturating_sub(1).max(1);
            let kind = DefectKind::NeverRead { after_line };
            return self.note_ignored(key, Some(unread.first_line), &unread.text, &kind);
        }
        // A later reading can take over entries, but not accounts or defects.
        let has_no_defect = self.defects.0.len() == defects_before && !self.defects.is_full();
        if key != Key::Accounts
            && has_no_defect
            && let Some(layout) = ending.layout
        {
            self.layouts.push((key, layout));
        }
    }

    fn read_item(&mut self, key: Key, item: Node) -> Result<(), Unreadable> {
        if key != Key::Accounts {
            item.check_json_can_hold()?;
            self.entries.extend(decode(key, item, &mut self.defects));
            return Ok(());
        }
        // The authenticator does not convert accounts to JSON, so a number keeps its digits as
        // written.
        let line = Some(item.at.line);
        match item.value {
            Value::Scalar(Type::Null, _) => self.accounts.push(String::new()),
            Value::Scalar(_, account) => {
                if !arn::is_account(&account) {
                    let kind = DefectKind::NeverMatches("an account is 12 digits");
                    self.defects
                        .add(key, line, Some(account.as_str().into()), kind);
                }
                self.accounts.push(account);
            }
            _ => self.defects.add(
                key,
                line,
                None,
                DefectKind::Skipped("it is not an account number"),
            ),
        }
        Ok(())
    }

    fn note_unreadable(&mut self, key: Key, why: Unreadable) {
        let line = match why {
            Unreadable::Syntax(at, _) => Some(at.line),
            _ => None,
        };
        self.defects
            .add(key, line, None, DefectKind::Unreadable(why.clone()));
        self.unreadable.push((key, why));
    }

    fn note_misspelt_keys(&mut self, document: &Document) {
        let misspelt = document.data.iter().filter_map(|(name, text)| {
            let meant = Key::resembling(name)?;
            (meant.name() != name).then_some((meant, name, text))
        });
        for (meant, name, text) in misspelt.take(MAX_MISSPELT_KEYS) {
            let kind = DefectKind::MisspeltKey(name.as_str().into());
            self.note_ignored(meant, None, text, &kind);
        }
    }

    /// Notes a defect for each ARN in text that is never read, or a single one if it has no ARN.
    fn note_ignored(&mut self, key: Key, line: Option<u32>, text: &str, kind: &DefectKind) {
        let mut arns = arn::mentioned_in(text).peekable();
        if arns.peek().is_none() {
            self.defects.add(key, line, None, kind.clone());
        }
        for arn in arns {
            self.defects
                .add(key, line, Some(Arc::from(arn)), kind.clone());
        }
    }
}

/// Panics unless reading `new` after `old` gives just what reading it alone gives.
#[cfg(any(fuzzing, test))]
pub fn assert_an_edit_reads_the_same(old: &Document, new: &Document) {
    Reading::after(old, &Reading::of(old), new).assert_is_of(new);
}

#[cfg(any(fuzzing, test))]
impl Reading {
    pub fn assert_is_of(&self, document: &Document) {
        let parsed = Self::of(document);
        let described = |of: &Self| {
            format!(
                "{:?}",
                (&of.entries, &of.accounts, &of.unreadable, &of.defects.0)
            )
        };
        assert_eq!(described(self), described(&parsed), "{document:?}");
        if parsed.defects.is_full() {
            return;
        }
        for (key, layout) in &self.layouts {
            let expected = parsed.layout(*key);
            assert!(
                expected.is_some_and(|expected| layout.can_stand_for(expected)),
                "the edit gave {key} a wrong layout: {document:?}"
            );
        }
    }
}
