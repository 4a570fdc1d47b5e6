//! What a command found in one cluster, in a form that can be printed alone or as part of a fleet.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::membership::member_context;
use crate::commands::Exit;
use crate::render::access_sheet;
use crate::render::output::{ListOutputFlag, OutputFlag, print};
use crate::typed_text::{Text, WithTypes};

#[derive(Default, Serialize, Deserialize)]
pub struct Summary {
    pub passed: bool,
    /// The command saw too little to pass or fail.
    pub is_inconclusive: bool,
    pub json: Value,
    #[serde(with = "WithTypes")]
    pub text: Text,
    /// The cluster's row in the fleet's table.
    pub cells: Vec<String>,
    /// What someone should act on, and the row has no room for.
    pub to_look_at: Vec<Advice>,
    /// The cluster's part of the CSV.
    pub rows: Vec<access_sheet::Row>,
}

#[derive(Serialize, Deserialize)]
pub struct Advice(#[serde(with = "WithTypes")] pub Text);

impl Summary {
    pub fn of(report: &impl Serialize, passed: bool) -> Result<Self> {
        Ok(Self {
            passed,
            json: serde_json::to_value(report)?,
            ..Self::default()
        })
    }

    pub fn with_text(mut self, text: impl Into<Text>) -> Self {
        self.text = text.into();
        self
    }

    pub fn with_cells(mut self, cells: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.cells = cells.into_iter().map(Into::into).collect();
        self
    }

    pub fn with_advice(mut self, advice: impl IntoIterator<Item = impl Into<Text>>) -> Self {
        self.to_look_at
            .extend(advice.into_iter().map(|line| Advice(line.into())));
        self
    }

    pub fn with_rows(mut self, rows: Vec<access_sheet::Row>) -> Self {
        self.rows = rows;
        self
    }

    /// Prints the report for the user. A member sends the summary to its parent instead.
    pub fn deliver(self, report: &impl Serialize, output: &OutputFlag) -> Result<Exit> {
        if member_context().is_some() {
            return answer(Ok(self));
        }
        let status = self.status();
        output.report(report, || self.text)?;
        Ok(Exit::Status(status))
    }

    /// Like [`Self::deliver`], for a command that can also print CSV.
    pub fn deliver_list(
        self,
        report: &impl Serialize,
        output: &ListOutputFlag,
        context: &str,
    ) -> Result<Exit> {
        if member_context().is_some() {
            return answer(Ok(self));
        }
        let status = self.status();
        let csv = || access_sheet::of(std::iter::once((context, Ok(self.rows.as_slice()))));
        output.report(report, || &self.text, csv)?;
        Ok(Exit::Status(status))
    }

    pub fn status(&self) -> u8 {
        if self.is_inconclusive {
            2
        } else if self.passed {
            0
        } else {
            1
        }
    }
}

/// Sends a member's summary, or the reason why it has none, to its parent.
pub fn answer(outcome: Result<Summary, String>) -> Result<Exit> {
    print(&serde_json::to_string(&outcome)?)?;
    Ok(Exit::Passed)
}
