//! One row of the migration's report: how far a principal of the map is from its access entry.

use serde::Serialize;

use super::wanted::Wanted;
use crate::aws_auth::PrincipalKey;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    /// Its access entry grants all that the map does.
    Covered,
    /// It has no access entry yet.
    Missing,
    /// Its access entry grants less than the map does.
    Different,
    /// No access entry can be equivalent.
    #[strum(to_string = "cannot move")]
    CannotMove,
    #[strum(to_string = "not checked")]
    NotChecked,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    /// The ARN as the map spells it.
    pub arn: String,
    pub status: Status,
    /// Whether it would, or might, lose access at the switch.
    pub blocks_switch: bool,
    /// Whether `--accept` names it.
    pub accepted: bool,
    pub notes: Vec<String>,
    /// What its access entry should be, if it is one that the user makes or keeps.
    pub entry: Option<Wanted>,
}

impl Row {
    pub(super) fn new(arn: &str, status: Status) -> Self {
        Self {
            arn: arn.to_owned(),
            status,
            blocks_switch: status != Status::Covered,
            accepted: false,
            notes: Vec::new(),
            entry: None,
        }
    }

    /// A map entry that grants nothing today. It must not become a working access entry unasked.
    pub(super) fn idle(arn: &str, why: &str) -> Self {
        let mut row = Self::new(arn, Status::CannotMove);
        row.blocks_switch = false;
        row.with_note(format!("it grants nothing today: {why}"))
    }

    pub(super) fn with_note(self, note: impl Into<String>) -> Self {
        self.with_notes([note.into()])
    }

    pub(super) fn with_notes(mut self, notes: impl IntoIterator<Item = String>) -> Self {
        self.notes.extend(notes);
        self
    }

    pub(super) fn with_entry(mut self, entry: Wanted) -> Self {
        self.entry = Some(entry);
        self
    }

    /// Marks the difference as intended, so that nothing is proposed to close it.
    pub(super) fn accept(&mut self) {
        self.accepted = true;
        self.blocks_switch = false;
        if self.entry.as_ref().is_some_and(Wanted::changes_anything) {
            self.entry = None;
        }
    }

    pub(super) fn key(&self) -> PrincipalKey {
        PrincipalKey::of(&self.arn)
    }
}
