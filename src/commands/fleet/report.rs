//! Joins the summaries of a fleet's clusters into one report.

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;

use super::member::Member;
use super::summary::{Advice, Summary};
use crate::commands::Exit;
use crate::render::access_sheet;
use crate::render::output::{ListOutputFlag, OutputFlag};
use crate::text::shown;
use crate::typed_text::{Text, text};

pub struct Fleet {
    /// Sorted by the name of the context.
    pub members: Vec<Member>,
}

/// One element of a fleet's JSON array.
#[derive(Serialize)]
pub struct Item<'a, Report> {
    pub context: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<&'a str>,
    #[serde(flatten)]
    pub report: Option<Report>,
}

impl Fleet {
    pub fn report(&self, output: &OutputFlag, text: Text) -> Result<Exit> {
        output.report(&self.items(), || text)?;
        Ok(self.worst_exit())
    }

    /// Like [`Self::report`], for a command that can also print CSV.
    pub fn report_list(&self, output: &ListOutputFlag, text: Text) -> Result<Exit> {
        let clusters = self.members.iter().map(|member| {
            let rows = match &member.outcome {
                Ok(summary) => Ok(summary.rows.as_slice()),
                Err(error) => Err(error.as_str()),
            };
            (member.context.as_str(), rows)
        });
        output.report(&self.items(), || text, || access_sheet::of(clusters))?;
        Ok(self.worst_exit())
    }

    pub fn worst_exit(&self) -> Exit {
        let status = |member: &Member| member.outcome.as_ref().map_or(2, Summary::status);
        Exit::Status(self.members.iter().map(status).max().unwrap_or_default())
    }

    /// A row for each cluster, what to look at, and a count such as "3 of 4 healthy".
    ///
    /// `passing` is the command's word for a cluster that passed.
    pub fn overview(&self, columns: &[&str], passing: &str) -> Text {
        let header = [&["CONTEXT"], columns].concat();
        let mut rows = Vec::new();
        for member in &self.members {
            let mut row = vec![member.context.clone()];
            match &member.outcome {
                Ok(summary) => row.extend(summary.cells.clone()),
                Err(_) => row.push("NOT READ".to_owned()),
            }
            rows.push(row);
        }
        let mut to_look_at = Vec::new();
        for (context, summary) in self.summaries() {
            for Advice(advice) in &summary.to_look_at {
                to_look_at.push(text![shown(context), ": ", advice]);
            }
        }
        let passed = self
            .summaries()
            .filter(|(_, summary)| summary.passed)
            .count();
        text![
            Text::table(&header, rows),
            Text::section("To look at", to_look_at),
            self.unread(),
            format!("\n{passed} of {} {passing}.", self.members.len()),
        ]
    }

    /// Each cluster's full report, under its name.
    pub fn one_by_one(&self) -> Text {
        let reports = self.summaries().map(|(context, summary)| {
            let report = &summary.text;
            let report = report.slice(0..report.trim_end().len());
            text![format!("=== {} ===\n", shown(context)), report, "\n"]
        });
        Text::join(reports, "\n") + self.unread()
    }

    /// A section that lists the clusters that could not be read.
    pub fn unread(&self) -> Text {
        let reasons = self.members.iter().filter_map(|member| {
            let reason = member.error()?.replace('\n', " ");
            Some(format!("{}: {reason}", shown(&member.context)))
        });
        Text::section("Could not be read", reasons)
    }

    /// The context and the summary of each cluster that could be read.
    pub fn summaries(&self) -> impl Iterator<Item = (&str, &Summary)> {
        self.members.iter().filter_map(|member| {
            let summary = member.outcome.as_ref().ok()?;
            Some((member.context.as_str(), summary))
        })
    }

    fn items(&self) -> Vec<Item<'_, &Value>> {
        let items = self.members.iter().map(|member| Item {
            context: &member.context,
            error: member.error(),
            report: member.outcome.as_ref().ok().map(|summary| &summary.json),
        });
        items.collect()
    }
}
