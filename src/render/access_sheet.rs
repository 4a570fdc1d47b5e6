//! What `show` and `doctor` see, as CSV: a row for each principal, and one for each finding about anything else.

use anyhow::Result;

use super::spreadsheet::csv;
use super::views::{WayIn, severity};
use crate::access::{IamArn, NotChecked};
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

/// Without the first column and the last.
pub type Row = [String; COLUMNS.len() - 2];

/// `findings` come most severe first.
pub fn rows(ways: &[WayIn], findings: &[Finding], not_checked: &NotChecked) -> Vec<Row> {
    let unseen = not_checked
        .topics()
        .map(|topic| topic.name())
        .collect::<Vec<_>>()
        .join(" ");
    let row = |[
        arn,
        by,
        kind,
        username,
        groups,
        policies,
        node,
        admin,
        works,
    ]: [String; 9],
               own: &[&Finding]| {
        let worst = own
            .first()
            .map(|finding| severity(finding, "error").to_owned())
            .unwrap_or_default();
        let said = own.iter().map(|finding| {
            format!(
                "{}: {}",
                finding.rule,
                finding.in_words().replace('\n', " ")
            )
        });
        let said = said.collect::<Vec<_>>().join(" | ");
        [
            arn,
            by,
            kind,
            username,
            groups,
            policies,
            node,
            admin,
            works,
            worst,
            said,
            unseen.clone(),
        ]
    };
    let mut about = std::collections::BTreeMap::<_, Vec<&Finding>>::new();
    for finding in findings {
        about
            .entry(finding.arn.as_deref().map(|arn| IamArn::new(arn).key()))
            .or_default()
            .push(finding);
    }
    let mut rows: Vec<Row> = Vec::new();
    for way in ways {
        rows.push(row(
            cells(way),
            &about
                .remove(&Some(IamArn::new(&way.arn).key()))
                .unwrap_or_default(),
        ));
    }
    for finding in about.into_values().flatten() {
        let mut cells = <[String; 9]>::default();
        cells[0] = finding.arn.clone().unwrap_or_default();
        rows.push(row(cells, &[finding]));
    }
    // A cluster with nobody in it must not drop out of a fleet's sheet.
    if rows.is_empty() {
        vec![row(Default::default(), &[])]
    } else {
        rows
    }
}

fn cells(way: &WayIn) -> [String; 9] {
    [
        way.arn.clone(),
        way.by.to_owned(),
        way.entry_type.clone().unwrap_or_default(),
        way.username.clone().unwrap_or_default(),
        way.groups.join(" | "),
        way.policies.join(" | "),
        way.node.to_string(),
        way.admin.to_string(),
        way.works
            .map_or("not checked".to_owned(), |works| works.to_string()),
    ]
}

/// Each cluster is a context, with its rows or with why it could not be read.
pub fn of<'a>(
    clusters: impl Iterator<Item = (&'a str, Result<&'a [Row], &'a str>)>,
) -> Result<String> {
    let lines = clusters.flat_map(|(context, read)| {
        let error = [read.err().unwrap_or_default().to_owned()];
        let rows = read.map_or_else(|_| vec![Row::default()], <[Row]>::to_vec);
        rows.into_iter()
            .map(move |row| [&[context.to_owned()][..], &row, &error].concat())
    });
    csv(&COLUMNS, lines)
}
