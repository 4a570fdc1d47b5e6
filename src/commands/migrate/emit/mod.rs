//! Emits a migration's access entries as code for the tool that the user manages the cluster with.

mod comments;
mod eksctl;
mod hcl;
mod script;
mod terraform;

use super::report::Report;
use crate::repair::migration::{NextStep, Status, Wanted};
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

/// What the emitted entries leave out, and what would stop them from working.
pub fn caveats(report: &Report) -> Vec<String> {
    let mut caveats = Vec::new();
    match report.next {
        NextStep::TurnOnEntries => caveats.push(
            "access entries are off, so EKS refuses all of these. \
             Turn them on, then print this again: EKS makes some itself."
                .to_owned(),
        ),
        NextStep::MendMap => caveats.push(
            "part of aws-auth is unreadable, and whoever is in that part is left out.".to_owned(),
        ),
        _ => {}
    }
    for row in &report.principals {
        let is_settled = row.status == Status::Covered || row.accepted;
        let is_emitted = row.entry.as_ref().is_some_and(Wanted::changes_anything);
        if !is_settled && !is_emitted {
            caveats.push(format!(
                "{} is left out: {}.",
                shown(&row.arn),
                row.notes.join("; ")
            ));
        }
    }
    caveats
}

pub fn entries(format: Format, report: &Report, place: &Place) -> String {
    let mut header = comment(&format!(
        "Access entries for {}, from aws-auth-guard migrate.",
        place.arn
    ));
    header += &comment(
        "Each hides its principal's entry in aws-auth at once. Apply them, then run migrate again.",
    );
    for caveat in caveats(report) {
        header += &comment(&caveat);
    }
    let entries = report.entries();
    match format {
        Format::Terraform => header + &terraform::resources(&entries, place),
        Format::TerraformModule => header + &terraform::module_input(&entries, place),
        Format::Eksctl => header + &eksctl::config(&entries, place),
        Format::AwsCli => format!("#!/bin/sh\n{header}{}", script::aws_cli(&entries, place)),
    }
}
