//! Where one principal of the map stands.

use serde::Serialize;

use super::equivalent::Wanted;
use crate::aws_auth::PrincipalKey;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    Covered,
    Missing,
    Different,
    #[strum(to_string = "cannot move")]
    CannotMove,
    #[strum(to_string = "not checked")]
    NotChecked,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    /// As the map has it.
    pub arn: String,
    pub status: Status,
    /// Whether it would, or might, lose access at the switch.
    pub blocks_switch: bool,
    /// `--accept` names it.
    pub accepted: bool,
    pub notes: Vec<String>,
    /// What its access entry should be, where that is for the user to make or keep.
    pub entry: Option<Wanted>,
}

impl Row {
    pub(super) fn new(arn: &str, status: Status, notes: impl IntoIterator<Item = String>) -> Self {
        let blocks_switch = status != Status::Covered;
        Self {
            arn: arn.to_owned(),
            status,
            blocks_switch,
            accepted: false,
            notes: notes.into_iter().collect(),
            entry: None,
        }
    }

    /// It grants nothing today, so it must not become a working entry unasked.
    pub(super) fn idle(arn: &str, why: &str) -> Self {
        Self {
            blocks_switch: false,
            ..Self::new(
                arn,
                Status::CannotMove,
                [format!("it grants nothing today: {why}")],
            )
        }
    }
}

impl Row {
    pub(super) fn key(&self) -> PrincipalKey {
        PrincipalKey::of(&self.arn)
    }
}
