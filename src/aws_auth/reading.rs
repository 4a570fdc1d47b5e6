//! The three keys as the authenticator's parser returns them, before duplicates are resolved.

use std::sync::Arc;

use super::arn;
use super::defect::{DefectKind, Defects};
use super::document::Document;
use super::entry::{self, Entry};
use super::key::Key;
use super::yaml::{self, Ending, Layout, Node, Type, Unreadable, Value};

const MAX_MISSPELT_KEYS: usize = 8;

#[derive(Clone, Default)]
pub struct Reading {
    /// Users, then roles: in this order the last entry for an ARN wins.
    pub entries: Vec<Entry>,
    pub accounts: Vec<String>,
    pub unreadable: Vec<(Key, Unreadable)>,
    pub defects: Defects,
    /// For each key that was read without a defect, and is laid out plainly.
    layouts: Vec<(Key, Layout)>,
}

impl Reading {
    pub fn of(document: &Document) -> Self {
        Self::after(&Document::default(), &Self::default(), document)
    }

    /// The same as [`Self::of`], but sooner where `document` shares most of its entries with `old`.
    pub fn after(old: &Document, earlier: &Self, document: &Document) -> Self {
        let mut reading = Self::default();
        for key in [Key::Users, Key::Roles, Key::Accounts] {
            let text = document
                .text(key)
                .filter(|text| !matches!(text.trim(), "" | "``" | "\"\"" | "''"));
            if let Some(text) = text
                && reading.read_edit(key, old, earlier, text).is_none()
            {
                reading.read_key(key, text);
            }
        }
        let misspelt = document.data.iter().filter_map(|(name, text)| {
            Key::resembling(name)
                .filter(|key| key.name() != name)
                .map(|key| (key, name, text))
        });
        for (key, name, text) in misspelt.take(MAX_MISSPELT_KEYS) {
            reading.note_ignored(
                key,
                None,
                text,
                &DefectKind::MisspeltKey(name.as_str().into()),
            );
        }
        reading
    }

    /// `None`, with nothing added, if the whole text must be read.
    fn read_edit(&mut self, key: Key, old: &Document, earlier: &Self, text: &str) -> Option<()> {
        let (_, layout) = earlier.layouts.iter().find(|(own, _)| *own == key)?;
        let old_text = old.text(key)?;
        let excerpt = layout.excerpt(old_text, text)?;
        let mut edited = Self::default();
        edited.read_key(key, text.get(excerpt.range.clone())?);
        let (_, read) = edited.layouts.first()?;
        let tail = layout.tail(&excerpt, read)?;
        self.layouts.push((
            key,
            layout.spliced(
                &excerpt,
                read,
                &tail,
                text.len() as isize - old_text.len() as isize,
            ),
        ));

        let old_entries = || earlier.entries.iter().filter(|entry| entry.key == key);
        let moved = |entry: Entry, shift| Entry {
            line: entry.line.saturating_add_signed(shift),
            ..entry
        };
        self.entries
            .reserve(earlier.entries.len() + edited.entries.len());
        self.entries.extend(
            old_entries()
                .take_while(|entry| entry.line < excerpt.first_line)
                .cloned(),
        );
        self.entries.extend(
            edited
                .entries
                .into_iter()
                .map(|entry| moved(entry, excerpt.first_line as i32 - 1)),
        );
        self.entries.extend(
            old_entries()
                .filter(|entry| entry.line >= tail.line)
                .map(|entry| moved(entry.clone(), tail.shift)),
        );
        Some(())
    }

    fn read_key(&mut self, key: Key, text: &str) {
        let (entries_before, defects_before) = (self.entries.len(), self.defects.0.len());
        match yaml::read_list(text, |item| self.read_item(key, item)) {
            Ok(Ending {
                unread: None,
                layout,
            }) => {
                let is_sound = key != Key::Accounts
                    && self.defects.0.len() == defects_before
                    && !self.defects.is_full();
                self.layouts
                    .extend(layout.filter(|_| is_sound).map(|layout| (key, layout)));
            }
            Ok(Ending {
                unread: Some(unread),
                ..
            }) => {
                let kind = DefectKind::NeverRead {
                    after_line: unread.first_line.saturating_sub(1).max(1),
                };
                self.note_ignored(key, Some(unread.first_line), &unread.text, &kind);
            }
            Err(why) => {
                self.entries.truncate(entries_before);
                self.accounts.clear();
                self.defects.0.truncate(defects_before);
                let line = if let Unreadable::Syntax(at, _) = why {
                    Some(at.line)
                } else {
                    None
                };
                self.defects
                    .add(key, line, None, DefectKind::Unreadable(why.clone()));
                self.unreadable.push((key, why));
            }
        }
    }

    fn read_item(&mut self, key: Key, item: Node) -> Result<(), Unreadable> {
        if key != Key::Accounts {
            item.check_json_can_hold()?;
            self.entries
                .extend(entry::decode(key, item, &mut self.defects));
            return Ok(());
        }
        // Accounts skip the JSON step, so a number keeps its digits as written.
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

    /// One defect for each ARN in text that is not read, or one for the text if it has none.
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
        for (key, layout) in self.layouts.iter().filter(|_| !parsed.defects.is_full()) {
            let own = parsed.layouts.iter().find(|(own, _)| own == key);
            assert!(
                own.is_some(),
                "only the edit gave {key} a layout: {document:?}"
            );
            own.into_iter()
                .for_each(|(_, own)| layout.assert_can_stand_for(own));
        }
    }
}
