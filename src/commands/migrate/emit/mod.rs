//! A migration's access entries, for the tool that the user manages the cluster with.

mod comments;
mod eksctl;
mod script;
mod terraform;

use super::report::Report;
use crate::repair::migration::{NextStep, Status};
use crate::sources::aws::Place;
use crate::text::shown;
use comments::comment;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Terraform,
    /// The access_entries value of terraform-aws-eks
    TerraformModule,
    Eksctl,
    AwsCli,
}

/// What the entries leave out.
pub fn caveats(report: &Report) -> impl Iterator<Item = String> {
    let first = match report.next {
        NextStep::TurnOnEntries => Some(
            "access entries are off, so EKS refuses all of these. Turn them on, then print this again: EKS makes some itself.",
        ),
        NextStep::MendMap => {
            Some("part of aws-auth is unreadable, and whoever is in that part is left out.")
        }
        _ => None,
    };
    let left_out = report.principals.iter().filter(|row| {
        row.status != Status::Covered
            && !row.accepted
            && row
                .entry
                .as_ref()
                .is_none_or(|entry| !entry.changes_anything())
    });
    first.map(str::to_owned).into_iter().chain(
        left_out.map(|row| format!("{} is left out: {}.", shown(&row.arn), row.notes.join("; "))),
    )
}

pub fn entries(format: Format, report: &Report, place: &Place) -> String {
    let lead = [
        format!(
            "Access entries for {}, from aws-auth-guard migrate.",
            place.arn
        ),
        "Each hides its principal's entry in aws-auth at once. Apply them, then run migrate again."
            .to_owned(),
    ];
    let header: String = lead
        .into_iter()
        .chain(caveats(report))
        .map(|line| comment("", &line))
        .collect();
    let entries = report.entries();
    match format {
        Format::Terraform => header + &terraform::resources(&entries, place),
        Format::TerraformModule => header + &terraform::module_input(&entries, place),
        Format::Eksctl => header + &eksctl::config(&entries, place),
        Format::AwsCli => format!("#!/bin/sh\n{header}{}", script::aws_cli(&entries, place)),
    }
}
