//! Gives what `show` and `doctor` see as CSV. Each principal has a row, and so has each finding that
//! is about no listed principal.

use std::collections::BTreeMap;

use anyhow::Result;

use super::spreadsheet::csv;
use super::views::{WayIn, severity};
use crate::access::{IamArn, NotChecked};
use crate::aws_auth::PrincipalKey;
use crate::rules::Finding;

const COLUMNS: [&str; 14] = [
    "context",
    "arn",
    "by",
    "entryType",
    "username",
    "groups",
    "policies",
    "node",
    "admin",
    "works",
    "severity",
    "findings",
    "notChecked",
    "error",
];

/// Every cell but the context and the error, which belong to the cluster.
pub type Row = [String; COLUMNS.len() - 2];

/// The findings must come most severe first.
pub fn rows(principals: &[WayIn], findings: &[Finding], not_checked: &NotChecked) -> Vec<Row> {
    let topics: Vec<&str> = not_checked.topics().map(|topic| topic.name()).collect();
    let not_checked = topics.join(" ");
    let mut by_principal: BTreeMap<Option<PrincipalKey>, Vec<&Finding>> = BTreeMap::new();
    for finding in findings {
        let key = finding.key_without_path();
        by_principal.entry(key).or_default().push(finding);
    }

    let mut rows = Vec::new();
    for principal in principals {
        let key = Some(IamArn::new(&principal.arn).key());
        let findings = by_principal.remove(&key).unwrap_or_default();
        rows.push(row(
            &principal.arn,
            Some(principal),
            &findings,
            &not_checked,
        ));
    }
    for finding in by_principal.into_values().flatten() {
        let arn = finding.arn.as_deref().unwrap_or_default();
        rows.push(row(arn, None, &[finding], &not_checked));
    }
    // A cluster with nobody in it must not drop out of a fleet's sheet.
    if rows.is_empty() {
        rows.push(row("", None, &[], &not_checked));
    }
    rows
}

fn row(arn: &str, principal: Option<&WayIn>, findings: &[&Finding], not_checked: &str) -> Row {
    let cell = |value: fn(&WayIn) -> String| principal.map(value).unwrap_or_default();
    let worst = findings.first().map(|finding| severity(finding, "error"));
    let described: Vec<String> = findings
        .iter()
        .map(|finding| {
            format!(
                "{}: {}",
                finding.rule,
                finding.in_words().replace('\n', " ")
            )
        })
        .collect();
    [
        arn.to_owned(),
        cell(|principal| principal.by.to_owned()),
        cell(|principal| principal.entry_type.clone().unwrap_or_default()),
        cell(|principal| principal.username.clone().unwrap_or_default()),
        cell(|principal| principal.groups.join(" | ")),
        cell(|principal| principal.policies.join(" | ")),
        cell(|principal| principal.node.to_string()),
        cell(|principal| principal.admin.to_string()),
        cell(|principal| match principal.works {
            Some(works) => works.to_string(),
            None => "not checked".to_owned(),
        }),
        worst.unwrap_or_default().to_owned(),
        described.join(" | "),
        not_checked.to_owned(),
    ]
}

/// Makes one sheet of several clusters. Each comes as its context, with its rows or with the reason
/// why it could not be read.
pub fn of<'a>(
    clusters: impl Iterator<Item = (&'a str, Result<&'a [Row], &'a str>)>,
) -> Result<String> {
    let blank = [Row::default()];
    let mut lines = Vec::new();
    for (context, read) in clusters {
        let error = read.err().unwrap_or_default();
        for row in read.unwrap_or(&blank) {
            let mut line = vec![context.to_owned()];
            line.extend_from_slice(row);
            line.push(error.to_owned());
            lines.push(line);
        }
    }
    csv(&COLUMNS, lines.into_iter())
}
